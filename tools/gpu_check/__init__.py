"""The parts of tools/gpu-check. They need only the standard library, except for the peer."""

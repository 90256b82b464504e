"""The parts of tools/cpu-benchmark."""

"""What several tools, and the tests, share."""

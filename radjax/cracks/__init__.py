"""radjax."""

"""Samplers for an unknown number of components. Nothing here knows any physics or reads a file."""

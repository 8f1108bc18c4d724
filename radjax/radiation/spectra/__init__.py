"""Energy spectra: reading them, the physics of their shapes, and the nuclides that they name."""

"""The guide: a mixture of fits at the modes, from which the samplers start."""

"""Cracks as a `Model`: their coordinates, the likelihood, and the priors."""

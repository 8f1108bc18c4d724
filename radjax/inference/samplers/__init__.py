"""The samplers, one for each `method`."""

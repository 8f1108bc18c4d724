"""What is worked out from a result: hot spots, the fit check, detection limits, plans and studies."""

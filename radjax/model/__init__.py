"""What a problem supplies: a likelihood, priors, and the checks that they can be sampled."""

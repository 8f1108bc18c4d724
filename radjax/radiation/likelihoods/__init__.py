"""The measurement models, one a file.

Each has `log_likelihood`, its constant `offset`, `residuals` for the Fisher information, and
`mid_probabilities` for the fit check.
"""

from radjax.radiation.likelihoods import poisson, robust

LIKELIHOODS = {"robust": robust, "poisson": poisson}

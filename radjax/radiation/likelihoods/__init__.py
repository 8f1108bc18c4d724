"""The measurement models, one a file.

Each has `log_likelihood`, its constant `offset`, `residuals` for the Fisher information, and
`cdf_bounds` for the fit check. One that works something out beforehand does so in `prepare`.
"""

from radjax.radiation.likelihoods import gaussian, poisson, robust

LIKELIHOODS = {"robust": robust, "poisson": poisson, "gaussian": gaussian}

"""How counts scatter about their expectation. A new noise model is one file here, and a name below."""

from radjax.radiation.model.noise.base import Noise
from radjax.radiation.model.noise.gaussian import Gaussian
from radjax.radiation.model.noise.poisson import Poisson
from radjax.radiation.model.noise.robust import Robust

LIKELIHOODS: dict[str, type[Noise]] = {"robust": Robust, "poisson": Poisson, "gaussian": Gaussian}

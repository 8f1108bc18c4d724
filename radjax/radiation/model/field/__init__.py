"""A background that varies over the ground: a Gaussian process, fitted and then integrated out."""

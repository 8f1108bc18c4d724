"""A model that is neither of radjax's own: an unknown number of peaks in a spectrum."""

import jax.numpy as jnp
import numpy as np

import radjax

CHANNELS = np.linspace(0, 10, 48)
NOISE = 0.3


def residuals(scene, spectrum):
    peaks = scene.components
    shapes = jnp.exp(-((CHANNELS[:, None] - peaks["centre"]) ** 2) / 0.5)
    return (spectrum - scene.shared["floor"] - shapes @ (peaks["height"] * scene.live)) / NOISE


def log_likelihood(scene, spectrum):
    return -jnp.sum(residuals(scene, spectrum) ** 2) / 2


def spectrum(peaks, seed=0):
    noise = np.random.default_rng(seed).normal(0, NOISE, len(CHANNELS))
    return noise + sum(height * np.exp(-((CHANNELS - centre) ** 2) / 0.5) for centre, height in peaks)


def peaks_model(peaks=((3, 4), (7, 2)), **changes):
    settings = {
        "log_likelihood": log_likelihood,
        "component": {"centre": "uniform(0, 10)", "height": "gamma(2, 1.5)"},
        "shared": {"floor": "normal(0, 1)"},
        "count": "binomial(4, 0.4)",
        "data": spectrum(peaks),
        "residuals": residuals,
        "amount": "height",
    }
    return radjax.Model(**settings | changes)

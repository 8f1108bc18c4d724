"""The priors and moves of Yee, Gunatilaka and Ristic (2011) that change a survey's model."""

from radjax.inference.model import Model


def adapt(model: Model, likelihood: str) -> Model:
    """The model as the samplers take it."""
    return model

"""The priors and moves of Yee, Gunatilaka and Ristic (2011) that change a survey's model."""

from dataclasses import replace
from numbers import Real

from radjax.inference import priors
from radjax.inference.model import Model
from radjax.inference.moves.gibbs import gibbs_amount


def adapt(model: Model, likelihood: str) -> Model:
    """The model as the samplers take it."""
    readings = model.data
    family, numbers = priors.family(model.component["strength"])
    if family == "bernoulliuniform":
        # Equation 2.6. A source of no strength is no source, so its chance moves to the count's prior.
        chance, strongest = numbers
        model = replace(
            model,
            component={**model.component, "strength": f"uniform(0, {strongest!r})"},
            count=model.count if isinstance(model.count, Real) else priors.switched_on(model.count, chance),
        )
    is_linear = readings.dead_time is None and readings.position_variance is None
    if likelihood == "gaussian" and is_linear and family in ("uniform", "bernoulliuniform"):
        model = replace(model, moves=(*model.moves, gibbs_amount))
    return replace(model, measurements=int(readings.weight.sum()))

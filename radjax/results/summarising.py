"""From a sampler's latent draws to a `Result`."""

import math

import numpy as np

from radjax.inference.samples import Samples
from radjax.model import priors, quantiles
from radjax.model.checks import allowed_shares, log_prior_mass
from radjax.model.model import Model, TracedModel
from radjax.results.chunks import over_chunks
from radjax.results.predictive import predictor_of
from radjax.results.relabel import relabel
from radjax.results.result import Result
from radjax.results.viewing import Viewed, listing, on_circle, unwrap, values_of, viewed
from radjax.runtime.devices import describe_devices


def summarise(model: Model, traced: TracedModel, samples: Samples) -> Result:
    """Relabel and name the draws, and put back the constants that the sampler left out."""
    spec, counts = traced.spec, samples.count
    slots = (len(samples.flat) - spec.shared_size) // len(spec.names)
    drawn = traced if slots == spec.slots else traced.with_slots(slots)
    # A prior that ends is listed to its end, and any other as far as there were slots.
    most = len(priors.count_probabilities(model.count, model.max_count)) - 1
    length = (min(slots, most) if priors.is_unbounded(model.count) else most) + 1
    probabilities = np.bincount(counts, minlength=length) / len(counts)
    count = int(probabilities.argmax())
    if samples.count_probabilities is not None:
        probabilities = np.pad(samples.count_probabilities, (0, length))[:length]
    if samples.count_errors is not None:  # Then the probabilities are of more draws than these.
        count = int(np.where(np.bincount(counts, minlength=length), probabilities, 0).argmax())
    named = (
        _relabelled(model, drawn, samples, count)
        if model.view is None
        else viewed(model, drawn, samples, count)
    )
    for name in model.periodic.keys() & named.draws.keys():
        unwrap(named.draws[name], model.periodic[name])
    log_likelihood = samples.log_likelihood.astype(float) - named.log_weight + model.log_likelihood_offset
    draws = {"count": counts, **named.draws, "log_likelihood": log_likelihood}
    log_evidence = samples.log_evidence - log_prior_mass(model, traced)
    mean_log_likelihood = samples.mean_log_likelihood
    if mean_log_likelihood is None:
        mean_log_likelihood = float(samples.log_likelihood.mean(dtype=float))
    diagnostics = {**samples.all_diagnostics, "converged": not samples.is_rough, "device": describe_devices()}
    constant = samples.log_evidence + samples.power * model.log_likelihood_offset
    log_factors, errors = _count_evidences(drawn, samples, probabilities)
    return Result(
        count=count,
        count_probabilities=probabilities,
        log_evidence=log_evidence + samples.power * model.log_likelihood_offset,
        log_evidence_error=samples.log_evidence_error,
        count_log_evidence=constant + log_factors,
        count_log_evidence_error=errors,
        information_gain=samples.power * (mean_log_likelihood - float(np.mean(named.log_weight)))
        - log_evidence,
        draws={
            name: np.moveaxis(array, -1, 0).reshape(samples.chains, -1, *array.shape[:-1])
            for name, array in draws.items()
        },
        parameters=named.parameters,
        kinds=named.kinds,
        derived=[] if model.view is None else list(model.view.derived),
        diagnostics=diagnostics,
        traces=samples.traces,
        problem=model,
        warnings=[
            *samples.warnings,
            *named.warnings,
            *_doubts(drawn, samples, probabilities),
        ],
        **predictor_of(model, drawn, samples),
    )


def _count_evidences(
    traced: TracedModel, samples: Samples, probabilities: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each count's log evidence less the sampler's for all, and its error; NaN if it was never drawn."""
    prior = np.exp(np.asarray(traced.log_counts, float))
    if traced.spec.allowed is not None:
        prior *= allowed_shares.remembered(traced)
    prior, errors = np.pad(prior, (0, len(probabilities)))[: len(probabilities)], samples.count_errors
    if errors is None:
        effective = samples.all_diagnostics.get("effective_draws", len(samples.count))
        errors = np.sqrt(probabilities * (1 - probabilities) / effective) * (
            samples.count_probabilities is None
        )
    seen = np.where((probabilities > 0) & (prior > 0), probabilities, np.nan)
    return np.log(seen / prior), np.hypot(
        samples.log_evidence_error, np.pad(errors, (0, len(seen)))[: len(seen)] / seen
    )


def _relabelled(model: Model, traced: TracedModel, samples: Samples, count: int) -> Viewed:
    """Each parameter's values, draws last, with the reported components first and NaN for absent ones."""
    spec, tables = traced.spec, np.asarray(traced.tables)
    latent = spec.position(samples.flat, samples.count)
    reference = int(np.where(samples.count == count, samples.log_likelihood, -np.inf).argmax())
    marks = latent.components
    if angles := [name for name in spec.names if name in model.periodic]:
        values = values_of(traced, samples.flat, samples.count).components
        circles = [
            mark
            for name in angles
            for mark in on_circle(values[:, spec.names.index(name)], model.periodic[name])
        ]
        marks = np.concatenate([np.delete(marks, spec.rows_of(*angles), 1), np.stack(circles, 1)], 1)
    places = relabel(marks, samples.count, count, reference)
    flat = np.empty(samples.flat.shape, samples.flat.dtype)

    def to_values(some: slice) -> None:
        ordered = np.take_along_axis(latent.components[..., some], places[:, None, some], axis=0)
        coordinates = np.concatenate([ordered.reshape(-1, ordered.shape[-1]), latent.shared[:, some]])
        flat[:, some] = quantiles.to_values(tables, spec.rows, coordinates)

    over_chunks(to_values, len(samples.count))
    scene = spec.scene(spec.position(flat, samples.count), places >= 0)
    for values in scene.components.values():
        values[~scene.live] = np.nan
    order = listing(scene.components, count, spec.amount or spec.names[0], -1 if spec.amount else 1)
    for values in scene.components.values():
        values[:count] = values[order[:count]]
    return Viewed(
        {name: scene.components[name] for name in model.component} | scene.shared, list(model.component), {}
    )


def _doubts(traced: TracedModel, samples: Samples, probabilities: np.ndarray) -> list[str]:
    spec, doubts = traced.spec, []
    if samples.is_rough:
        advice = "raise `max_seconds`" if samples.is_timed else "use more particles"
        doubts.append(
            f"Independent runs disagree, or had not mixed, so the probabilities are rough; {advice}."
        )
    if spec.count_is_free and probabilities[-1] > 0.5 and len(probabilities) > 2:
        doubts.append(f"The count presses on its upper limit of {len(probabilities) - 1}; there may be more.")
    some = slice(None, None, math.ceil(len(samples.count) / 256))
    latent = spec.position(samples.flat[:, some], samples.count[some])
    extreme = np.abs(np.where(np.arange(spec.slots)[:, None, None] < latent.count, latent.components, 0)).max(
        axis=0
    )
    for name in np.array(spec.names)[np.mean(extreme > 4.5, axis=1) > 0.5]:
        doubts.append(
            f"The data ask for a value of {name} that its prior all but rules out; widen that prior."
        )
    return doubts

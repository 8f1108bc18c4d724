"""From a sampler's latent draws to a `Result`."""

import math

import numpy as np

from radjax.inference.samples import Samples
from radjax.model import priors, quantiles
from radjax.model.checks import log_allowed_share
from radjax.model.model import Model, TracedModel
from radjax.results.chunks import over_chunks
from radjax.results.posterior import CONVERGED
from radjax.results.relabel import relabel
from radjax.results.result import Result
from radjax.runtime.devices import describe_devices


def summarise(model: Model, traced: TracedModel, samples: Samples) -> Result:
    """Relabel and name the draws, and put back the constants that the sampler left out."""
    spec, counts = traced.spec, samples.count
    probabilities = np.bincount(
        counts, minlength=len(priors.count_probabilities(model.count, model.max_count))
    ) / len(counts)
    count = int(probabilities.argmax())
    if samples.count_probabilities is not None:
        probabilities = samples.count_probabilities[: len(probabilities)]
    draws = {
        "count": counts,
        **_relabelled_values(traced, samples, count),
        "log_likelihood": samples.log_likelihood.astype(float) + model.log_likelihood_offset,
    }
    log_evidence = samples.log_evidence - log_allowed_share(traced)
    mean_log_likelihood = samples.mean_log_likelihood
    if mean_log_likelihood is None:
        mean_log_likelihood = float(samples.log_likelihood.mean(dtype=float))
    diagnostics = {"r_hat": samples.r_hat, **samples.diagnostics, "device": describe_devices()}
    return Result(
        count=count,
        count_probabilities=probabilities,
        log_evidence=log_evidence + samples.power * model.log_likelihood_offset,
        log_evidence_error=samples.log_evidence_error,
        information_gain=samples.power * mean_log_likelihood - log_evidence,
        draws={
            name: np.moveaxis(array, -1, 0).reshape(samples.chains, -1, *array.shape[:-1])
            for name, array in draws.items()
        },
        parameters=list(spec.names),
        diagnostics=diagnostics,
        traces=samples.traces,
        problem=model,
        warnings=samples.warnings + _doubts(traced, samples, probabilities, diagnostics["r_hat"]),
    )


def _relabelled_values(traced: TracedModel, samples: Samples, count: int) -> dict[str, np.ndarray]:
    """Each parameter's values, draws last, with the reported components first and NaN for absent ones."""
    spec, tables = traced.spec, np.asarray(traced.tables)
    latent = spec.position(samples.flat, samples.count)
    reference = int(np.where(samples.count == count, samples.log_likelihood, -np.inf).argmax())
    places = relabel(latent.components, samples.count, count, reference)
    flat = np.empty(samples.flat.shape, samples.flat.dtype)

    def to_values(some: slice) -> None:
        ordered = np.take_along_axis(latent.components[..., some], places[:, None, some], axis=0)
        coordinates = np.concatenate([ordered.reshape(-1, ordered.shape[-1]), latent.shared[:, some]])
        flat[:, some] = quantiles.to_values(tables, spec.rows, coordinates)

    over_chunks(to_values, len(samples.count))
    scene = spec.scene(spec.position(flat, samples.count), places >= 0)
    for values in scene.components.values():
        values[~scene.live] = np.nan
    means = np.nanmean(scene.components[spec.amount or spec.names[0]][:count], axis=1, dtype=float)
    for values in scene.components.values():
        values[:count] = values[np.argsort(-means if spec.amount else means)]
    return {**scene.components, **scene.shared}


def _doubts(traced: TracedModel, samples: Samples, probabilities: np.ndarray, r_hat: float) -> list[str]:
    spec, doubts = traced.spec, []
    if r_hat > CONVERGED or samples.log_evidence_error > 0.5:
        doubts.append("Independent runs disagree, so the probabilities are rough; use more particles.")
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

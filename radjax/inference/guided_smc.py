"""The default sampler: islands of SMC from a tuned guide, checked against a last search for modes."""

import math
from dataclasses import dataclass

import jax
import numpy as np

from radjax.errors import SamplingError
from radjax.inference import smc
from radjax.inference.devices import in_parallel
from radjax.inference.guide import build_guide
from radjax.inference.model import TracedModel
from radjax.inference.modes import Mode
from radjax.inference.noise import make_key
from radjax.inference.population import acceptance_rates, default_sweep
from radjax.inference.samples import Progress, Samples, nan_warning, potential_scale_reduction
from radjax.inference.search import Search
from radjax.inference.target import Target
from radjax.inference.tuning import tuned_target

ISLANDS, MAX_ISLANDS, MAX_STAGES = 8, 32, 1000
PILOT = 2**20  # A number that no island has.
# Further islands run only while steps × (work + overhead) stays under this: half a second or so.
BUDGET, OVERHEAD = 7e8, 600
UNGUIDED_EFFORT = 3


def guided_smc(
    search: Search, *, guide: bool, particles: int | None, seed: int, progress: Progress | None
) -> Samples:
    """Sample the posterior, starting from the modes in `search` or, without the guide, from the prior."""
    traced, form = search.traced, search.form
    size = island_size(traced, particles)
    for attempt in range(3):
        run = Run(traced, size, default_sweep(form, guide), (seed, attempt), progress)
        target = tuned_target(
            search if guide else None, traced, make_key(seed, attempt, PILOT), size, run.moves
        )
        islands = run.islands(target, range(ISLANDS))
        if particles is None:
            islands += run.islands(
                target, range(ISLANDS, run.islands_needed(islands, 1 if guide else UNGUIDED_EFFORT))
            )
        samples = run.combine(islands, search.rng)
        missed = form.differentiable and _misses_a_mode(search, samples)
        if not (missed and guide):
            break
        search.run()
    samples.diagnostics.update(modes=int(target.guide.size), guided=guide, reruns=attempt)
    if missed:
        advice = "use more particles" if guide else "run with the guide"
        samples.warnings.append(f"A last search found a better explanation than the draws hold; {advice}.")
    return samples


def warm_up(traced: TracedModel, *, guide: bool, particles: int | None) -> None:
    """Compile the sampler's programs, by running no stage of one island."""
    target, moves = Target(traced, build_guide(traced), 0.0, 0.1), default_sweep(traced.form, guide)
    island, _ = smc.start(make_key(0), target, size=island_size(traced, particles), moves=moves)
    smc.advance(island, target, 0, smc.GUIDED, moves=moves)


def island_size(traced: TracedModel, particles: int | None) -> int:
    """An eighth of `particles`, rounded up to four significant bits so that it splits into blocks."""
    if particles is None:  # Fewer where each costs more, and more on an accelerator.
        size = int(np.clip(2 ** math.floor(math.log2(2**21 / traced.form.work)), 128, 1024))
        return size if jax.default_backend() == "cpu" else 16 * size
    size = -(-particles // ISLANDS)
    grain = 2 ** max(size.bit_length() - 4, 0)
    return -(-size // grain) * grain


@dataclass(frozen=True)
class Run:
    """Islands of one size, with one set of moves and one seed."""

    model: TracedModel
    size: int
    moves: tuple
    seed: tuple[int, ...]
    progress: Progress | None

    def islands(self, target: Target, numbers: range) -> list[smc.Island]:
        """Run these islands to the end. They come back in NumPy, without their caches."""
        betas = dict.fromkeys(numbers, 0.0)
        pace = smc.GUIDED if int(target.guide.size) else smc.UNGUIDED

        def run(number: int) -> smc.Island:
            island, *_ = smc.start(make_key(*self.seed, number), target, size=self.size, moves=self.moves)
            while betas[number] < 1:
                island = smc.advance(
                    island, target, MAX_STAGES if self.progress is None else 1, pace, moves=self.moves
                )
                betas[number] = float(island.beta)
                _check(island)
                if self.progress is not None:
                    self.progress((numbers.start + sum(betas.values())) / numbers.stop)
            return jax.device_get(island._replace(key=None, particles=island.particles._replace(match=None)))  # type: ignore[arg-type]

        return in_parallel(run, numbers)

    def islands_needed(self, islands: list[smc.Island], effort: int) -> int:
        """Enough for the evidence and the count probabilities, as far as the budget goes."""
        counts = np.concatenate([island.particles.position.count for island in islands])
        commonest = np.bincount(counts).max() / len(counts)
        wanted = max((_evidence(islands)[1] / 0.05) ** 2, 16 * commonest * (1 - commonest))
        steps = sum(int(island.sweeps) for island in islands) * len(self.moves) * self.size
        affordable = BUDGET / (steps * (self.model.form.work + OVERHEAD))
        return min(2 * int(ISLANDS / 2 * effort * min(wanted, affordable)), effort * MAX_ISLANDS)

    def combine(self, islands: list[smc.Island], rng: np.random.Generator) -> Samples:
        """Pool the islands, each in proportion to its evidence."""
        log_evidence, error, shares = _evidence(islands)
        counts = np.stack([island.particles.position.count for island in islands])
        log_likelihoods = np.stack([island.particles.log_likelihood for island in islands])
        flat = np.concatenate(
            [
                np.concatenate([p.components.reshape(-1, self.size), p.shared])
                for p in (island.particles.position for island in islands)
            ],
            axis=1,
        )
        marks = (np.arange(counts.size) + rng.random()) / counts.size
        chosen = (
            (np.interp(marks, np.r_[0, np.cumsum(shares)], np.arange(len(islands) + 1)) * self.size)
            .astype(int)
            .clip(max=counts.size - 1)
        )
        tally = np.sum([island.tally for island in islands], axis=0)
        diagnostics = {
            "method": "smc",
            "particles": counts.size,
            "islands": len(islands),
            "effective_islands": float(1 / (shares**2).sum()),
            "stages": max(int(island.stages) for island in islands),
            "sweeps": max(int(island.sweeps) for island in islands),
            "r_hat": max(potential_scale_reduction(counts), potential_scale_reduction(log_likelihoods)),
            "acceptance": acceptance_rates(tally, self.moves),
        }
        warnings = nan_warning(tally[:, 2].sum())
        return Samples(
            flat[:, chosen],
            counts.ravel()[chosen],
            log_likelihoods.ravel()[chosen],
            len(islands),
            log_evidence,
            error,
            diagnostics,
            warnings,
        )


def _check(island: smc.Island) -> None:
    if not math.isfinite(island.log_evidence):
        cause = "NaN" if np.asarray(island.tally)[:, 2].any() else "zero"
        raise SamplingError(
            f"the likelihood is {cause} at every point tried; check the data, the likelihood and the priors."
        )
    if int(island.stages) >= MAX_STAGES and float(island.beta) < 1:
        raise SamplingError(
            f"tempering reached only β = {float(island.beta):.3g} in {MAX_STAGES} stages; "
            "check the model's noise level."
        )


def _evidence(islands: list[smc.Island]) -> tuple[float, float, np.ndarray]:
    """The log of the islands' mean evidence, its standard error, and each island's share."""
    logs = np.array([island.log_evidence for island in islands], float)
    total = np.logaddexp.reduce(logs)
    return (
        float(total - math.log(len(logs))),
        float(logs.std(ddof=1) / math.sqrt(len(logs))),
        np.exp(logs - total),
    )


def _misses_a_mode(search: Search, samples: Samples) -> bool:
    """Whether editing some of the draws leads to a heavy mode that the draws do not visit."""
    form, parents = search.form, []
    for index in [samples.log_likelihood.argmax(), *search.rng.integers(len(samples.count), size=3)]:
        components, shared, count = form.position(samples.flat[:, index].astype(float), samples.count[index])
        residuals = search.modes[0].residuals if search.modes else np.zeros(0)
        parents.append(
            Mode(
                components[:count],
                shared,
                np.full((count, len(form.names)), 0.01),
                np.zeros(0),
                0,
                0,
                residuals,
            )
        )
    some = form.position(
        samples.flat[:, :: max(len(samples.count) // 2048, 1)],
        samples.count[:: max(len(samples.count) // 2048, 1)],
    )
    live = np.arange(form.slots)[:, None] < some.count
    for mode in search.edit(parents):
        expected = math.exp(min(search.log_mass(mode) - samples.log_evidence, 0))
        if expected > 0.1:
            offsets = (some.components - mode.components[:, None, :, None]) / mode.spreads[:, None, :, None]
            visits = ((np.abs(offsets) < 3).all(axis=2) & live).any(axis=1).all(axis=0) & (
                some.count >= mode.count
            )
            if visits.mean() < expected / 20:
                return True
    return False

"""The default sampler: search, build a guide, run islands of SMC, and check the answer against a last search."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import jax
import numpy as np

from radjax.errors import SamplingError
from radjax.inference import smc
from radjax.inference.devices import in_parallel
from radjax.inference.guide import MAX_MODES, build_guide
from radjax.inference.model import TracedModel
from radjax.inference.modes import Mode
from radjax.inference.noise import make_key
from radjax.inference.population import acceptance_rates, default_sweep
from radjax.inference.samples import Samples, nan_warning, potential_scale_reduction
from radjax.inference.search import Search
from radjax.inference.target import Target

ISLANDS, MAX_ISLANDS, MAX_STAGES = 8, 32, 1000
DEFENSIVE_SHARE = 0.03
# Further islands are run only while steps × (work + overhead) stays under this: about half a second on a laptop.
BUDGET, OVERHEAD = 1.5e9, 800

Progress = Callable[[float], None]


def guided_smc(
    search: Search, *, guide: bool, particles: int | None, seed: int, progress: Progress | None
) -> Samples:
    """Sample the posterior, starting from the modes in `search` or, without the guide, from the prior."""
    traced, form = search.traced, search.form
    size = default_island_size(traced) if particles is None else island_size(particles)
    for attempt in range(3):
        run = Run(traced, size, default_sweep(form, guide), (seed, attempt), progress)
        target = run.tuned_target(search) if guide else Target(traced, build_guide(traced), 0.0, 0.1)
        islands = run.islands(target, range(ISLANDS))
        if particles is None:
            islands += run.islands(target, range(ISLANDS, run.islands_needed(islands)))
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


def default_island_size(traced: TracedModel) -> int:
    """Fewer particles where each costs more, and more on an accelerator."""
    size = int(np.clip(2 ** math.floor(math.log2(2**21 / traced.form.work)), 128, 1024))
    return size if jax.default_backend() == "cpu" else 16 * size


def island_size(particles: int) -> int:
    """An eighth of `particles`, rounded up to four significant bits so that it splits into blocks."""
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

    def tuned_target(self, search: Search) -> Target:
        """The guide, with its shares first taken from Laplace's estimates and then from a pilot draw."""
        modes, log_counts = search.best(), np.asarray(self.model.log_counts, float)
        prior = np.exp(log_counts)
        if not modes:
            return Target(self.model, build_guide(self.model), 0.0, 0.1)
        masses = np.exp([search.log_mass(mode) - search.log_mass(modes[0]) for mode in modes])
        guess = np.array([mass**0.6 * _further_counts(log_counts, mode.count) for mode, mass in zip(modes, masses, strict=True)])
        guess = np.vstack([0.85 * guess / guess.sum(), 0.15 * prior])
        step = min(0.1, *(mode.spreads.min(initial=1) / 2 for mode in modes))
        target = Target(self.model, build_guide(self.model, modes, guess), 0.0, float(step))

        island, terms, log_weights = smc.start(make_key(*self.seed, MAX_ISLANDS), target, self.size, self.moves)
        log_weights = np.asarray(log_weights, float)
        if not np.isfinite(log_weights).any():
            return target
        # Clipping the few largest weights stops one lucky draw from taking the whole guide.
        ceiling = np.sort(log_weights[np.isfinite(log_weights)])[-8:][0]
        found = np.zeros((MAX_MODES + 1, len(prior)))
        np.add.at(found, (np.asarray(terms), np.asarray(island.particles.position.count)), np.exp(np.minimum(log_weights - ceiling, 0)))
        found = found[[*range(len(modes)), -1]] / found.sum()
        shares = 0.9 * found + 0.1 * guess
        shares[-1] = np.maximum(shares[-1], DEFENSIVE_SHARE * prior)
        keep = np.flatnonzero(np.maximum(found[:-1].sum(axis=1), masses / masses.sum()) > 1e-3)
        return target._replace(guide=build_guide(self.model, [modes[i] for i in keep], shares[[*keep, -1]]))

    def islands(self, target: Target, numbers: range) -> list[smc.Island]:
        """Run these islands to the end. They come back in NumPy, without their caches."""
        betas = dict.fromkeys(numbers, 0.0)

        def run(number: int) -> smc.Island:
            island, *_ = smc.start(make_key(*self.seed, number), target, self.size, self.moves)
            while betas[number] < 1:
                island = smc.advance(island, target, self.moves, MAX_STAGES if self.progress is None else 1)
                betas[number] = float(island.beta)
                _check(island)
                if self.progress is not None:
                    self.progress((numbers.start + sum(betas.values())) / numbers.stop)
            return jax.device_get(island._replace(key=None, particles=island.particles._replace(match=None)))  # type: ignore[arg-type]

        return in_parallel(run, numbers)

    def islands_needed(self, islands: list[smc.Island]) -> int:
        """Enough for the evidence and the count probabilities, as far as the budget goes."""
        counts = np.concatenate([island.particles.position.count for island in islands])
        commonest = np.bincount(counts).max() / len(counts)
        wanted = max((_evidence(islands)[1] / 0.05) ** 2, 16 * commonest * (1 - commonest))
        steps = sum(int(island.sweeps) for island in islands) * len(self.moves) * self.size
        affordable = BUDGET / (steps * (self.model.form.work + OVERHEAD))
        return min(2 * int(ISLANDS / 2 * min(wanted, affordable)), MAX_ISLANDS)

    def combine(self, islands: list[smc.Island], rng: np.random.Generator) -> Samples:
        """Pool the islands, each in proportion to its evidence."""
        log_evidence, error, shares = _evidence(islands)
        counts = np.stack([island.particles.position.count for island in islands])
        log_likelihoods = np.stack([island.particles.log_likelihood for island in islands])
        flat = np.concatenate([np.concatenate([p.components.reshape(-1, self.size), p.shared]) for p in (island.particles.position for island in islands)], axis=1)
        marks = (np.arange(counts.size) + rng.random()) / counts.size
        chosen = (np.interp(marks, np.r_[0, np.cumsum(shares)], np.arange(len(islands) + 1)) * self.size).astype(int).clip(max=counts.size - 1)
        tally = sum(island.tally for island in islands)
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
        return Samples(flat[:, chosen], counts.ravel()[chosen], log_likelihoods.ravel()[chosen], len(islands), log_evidence, error, diagnostics, warnings)


def _check(island: smc.Island) -> None:
    if not np.isfinite(island.log_evidence):
        cause = "NaN" if np.asarray(island.tally)[:, 2].any() else "zero"
        raise SamplingError(f"the likelihood is {cause} at every point tried; check the data, the likelihood and the priors.")
    if int(island.stages) >= MAX_STAGES and float(island.beta) < 1:
        raise SamplingError(f"tempering reached only β = {float(island.beta):.3g} in {MAX_STAGES} stages; check the model's noise level.")


def _evidence(islands: list[smc.Island]) -> tuple[float, float, np.ndarray]:
    """The log of the islands' mean evidence, its standard error, and each island's share."""
    logs = np.array([island.log_evidence for island in islands], float)
    total = np.logaddexp.reduce(logs)
    return float(total - math.log(len(logs))), float(logs.std(ddof=1) / math.sqrt(len(logs))), np.exp(logs - total)


def _further_counts(log_counts: np.ndarray, anchors: int) -> np.ndarray:
    """A first guess at how many components a mode has in all, if a third of the prior's go unseen."""
    counts = np.arange(len(log_counts))
    ways = np.array([math.comb(count, anchors) for count in counts])
    weights = np.exp(log_counts) * ways * 3.0**-counts
    return weights / weights.sum()


def _misses_a_mode(search: Search, samples: Samples) -> bool:
    """Whether editing some of the draws leads to a heavy mode that the draws do not visit."""
    form, parents = search.form, []
    for index in [samples.log_likelihood.argmax(), *search.rng.integers(len(samples.count), size=3)]:
        components, shared, count = form.position(samples.flat[:, index].astype(float), samples.count[index])
        residuals = search.modes[0].residuals if search.modes else np.zeros(0)
        parents.append(Mode(components[:count], shared, np.full((count, len(form.names)), 0.01), np.zeros(0), 0, 0, residuals))
    some = form.position(samples.flat[:, :: max(len(samples.count) // 2048, 1)], samples.count[:: max(len(samples.count) // 2048, 1)])
    live = np.arange(form.slots)[:, None] < some.count
    for mode in search.edit(parents):
        expected = math.exp(min(search.log_mass(mode) - samples.log_evidence, 0))
        if expected > 0.1:
            offsets = (some.components - mode.components[:, None, :, None]) / mode.spreads[:, None, :, None]
            visits = ((np.abs(offsets) < 3).all(axis=2) & live).any(axis=1).all(axis=0) & (some.count >= mode.count)
            if visits.mean() < expected / 20:
                return True
    return False

"""`method="pt"`: independent ensembles of tempered chains, which go on until their errors pass."""

import math
import time
from dataclasses import dataclass
from numbers import Real

import numpy as np

from radjax.errors import InputError
from radjax.inference.chains.ensemble import flattened, take
from radjax.inference.chains.rounds import COUNT_ERROR, Precision, settled
from radjax.inference.chains.sweeps import SWEEPS
from radjax.inference.chains.tempering_run import TemperingRun
from radjax.inference.chains.warm_up import padded
from radjax.inference.population import acceptance_rates
from radjax.inference.samplers.base import Run, Sampler
from radjax.inference.samples import Samples, nan_warning
from radjax.inference.search.search import Search
from radjax.model.packing import Packing
from radjax.runtime.arrays import join
from radjax.runtime.devices import broadcast_decision

MOST_CALLS = 600  # Effort runs out after about 10,000 sweeps.
EVIDENCE_STEPS = 100_000  # Of each chain.
COMPONENTS, FEWEST_DRAWS, MOST_DRAWS = 2**16, 2**11, 2**14  # By default, draws that hold so many components.
UNSETTLED = "The estimate of the evidence had not settled, and may be off by more than its stated error."


@dataclass(frozen=True)
class ParallelTempering(Sampler):
    """`method="pt"`. `particles` is the number of draws that it returns.

    Attributes:
        max_seconds: Stop after about so long, even if the answer is still rough. The result then says so.
    """

    max_seconds: float = 600.0

    uses_modes = False

    def __post_init__(self) -> None:
        if not (isinstance(self.max_seconds, Real) and self.max_seconds > 0):
            raise InputError(f"`max_seconds` is {self.max_seconds!r}; give a number above 0.")

    def sample(self, search: Search, run: Run) -> Samples:
        deadline, done = time.monotonic() + self.max_seconds, 0.0

        def is_late() -> bool:
            return bool(broadcast_decision(time.monotonic() > deadline))

        packing, start = Packing.of(search.model, search.traced), search.first_guess()
        tempering = TemperingRun(packing.model, run.guide, run.seed, run.sharding, is_late)
        if not tempering.resume(run.checkpoint, run.name):
            tempering.warm_up(start and (packing.pack(start[0]), start[1]))
        while calls := broadcast_decision(_calls_wanted(tempering, run.particles)):
            tempering.next_round(calls, _draws_wanted(tempering, run.particles))
            tempering.save(run.checkpoint, run.name)
            if tempering.rounds:
                shortfalls = [own.shortfall for own in _pursued(tempering, run.particles)]
                done = max(done, 0.9 / max(*shortfalls, 1 + tempering.scans_due))
                run.progress(done)
        run.progress(1.0)
        return _samples(tempering, packing, _draws_wanted(tempering, run.particles))


def _calls_wanted(tempering: TemperingRun, particles: int | None) -> int:
    """The next round's length: what the errors call for, within half of the run so far. Or none."""
    if not tempering.rounds:
        return 1
    so_far = sum(own.sweeps for own in tempering.rounds) / SWEEPS
    recorded = sum(own.count.size for own in settled(tempering.rounds))
    pursued = _pursued(tempering, particles)
    is_done = (all(own.is_enough for own in pursued) and not tempering.scans_due) or so_far >= MOST_CALLS
    if tempering.is_late() or (is_done and recorded >= (particles or 0)):
        return 0
    shortfall = max(*(own.shortfall for own in pursued), (particles or 0) / recorded)
    return math.ceil(so_far * np.clip(shortfall - 1, 1 / 6, 1 / 2)) + 1


def _pursued(tempering: TemperingRun, particles: int | None) -> list[Precision]:
    """The posterior, and the evidence too until that has had its share of effort.

    With `particles`, the count's probabilities are to be as good as one over their root, if that is better.
    """
    posterior, evidence = tempering.assessment.of_posterior, tempering.assessment.of_evidence
    posterior = posterior._replace(shortfall=posterior.shortfall * max((particles or 0) * COUNT_ERROR**2, 1))
    chains = sum(len(own.position.count) for own in tempering.ensembles)
    return [posterior, evidence] if tempering.runner.steps < EVIDENCE_STEPS * chains else [posterior]


def _draws_wanted(tempering: TemperingRun, particles: int | None) -> int:
    count = np.mean([own.position.count for own in tempering.ensembles])
    return particles or int(
        np.clip(2 ** round(math.log2(COMPONENTS / (count + 1))), FEWEST_DRAWS, MOST_DRAWS)
    )


def _samples(tempering: TemperingRun, packing: Packing, draws: int) -> Samples:
    """Draws spread evenly over the settled sweeps, an ensemble to a chain. None is repeated."""
    rounds, assessment, chains = settled(tempering.rounds), tempering.assessment, len(tempering.ensembles)
    slots, moves = tempering.runner.model.spec.slots, tempering.runner.moves
    sweeps, kept = np.array([(own.sweeps, own.drawn_log_likelihood.shape[-1]) for own in rounds]).T
    size = min(math.ceil(draws / chains), int((kept / sweeps).min() * sweeps.sum()))
    times = (np.arange(size) + 0.5) / size * sweeps.sum()
    chosen = np.interp(times, np.r_[0, sweeps.cumsum()], np.r_[0, kept.cumsum()]).astype(int)
    drawn = join([(padded(own.draws, slots), own.drawn_log_likelihood) for own in rounds])
    position, log_likelihood = flattened(take(drawn, chosen))
    outcomes = np.sum([own.outcomes for own in rounds], axis=(0, 1))
    diagnostics = {
        "particles": chains * size,
        "islands": chains,
        "converged": assessment.of_posterior.is_enough and not tempering.scans_due,
        "stages": len(tempering.ensembles[0].betas),
        "sweeps": sum(own.sweeps for own in tempering.rounds),
        "steps": tempering.runner.steps,
        "summed": tempering.runner.summed is not None,
        "acceptance": acceptance_rates(outcomes[1:, 1:4], moves[1:]),
    }
    return Samples(
        np.concatenate([packing.unpack(position.components).reshape(-1, chains * size), position.shared]),
        position.count,
        log_likelihood,
        chains,
        assessment.log_evidence,
        assessment.log_evidence_error,
        diagnostics,
        warnings=nan_warning(outcomes[:, 3].sum()) + [UNSETTLED] * (not assessment.of_evidence.has_mixed),
        count_probabilities=assessment.count_probabilities,
        count_errors=assessment.count_errors,
        is_timed=True,
    )

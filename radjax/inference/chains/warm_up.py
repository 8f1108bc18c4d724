"""From the prior to the posterior's neighbourhood, with no more slots than the draws need."""

import math
from collections.abc import Callable

import jax
import numpy as np

from radjax.inference.chains.amounts import find_amount
from radjax.inference.chains.ensemble import Ensemble, Runner, flattened, take
from radjax.inference.chains.ladder import first_betas
from radjax.inference.chains.learning import Knowledge
from radjax.inference.chains.sweeps import Record, Tally
from radjax.inference.chains.symmetries import find_symmetries
from radjax.inference.samples import nothing_possible
from radjax.model.checks import shape_with
from radjax.model.model import TracedModel, presses_on_cap
from radjax.model.position import Position

FEW_SLOTS = 16  # A wide prior starts with so many, unless it all but rules them out.


def first_slots(model: TracedModel) -> int:
    """Room for nearly all of the prior or, if that is wide, for its lower part."""
    if model.spec.slots <= FEW_SLOTS:
        return model.spec.slots
    log_counts = np.asarray(model.log_counts, float)
    low, high = np.exp(log_counts).cumsum().searchsorted([0.01, 0.999]).tolist()
    has_gaps = np.isinf(log_counts[low:high]).any()  # No draws would press on one.
    slots = _rounded(model, high if has_gaps else min(max(high, 1), max(FEW_SLOTS, 3 * low)))
    return model.spec.slots if shape_with(model, slots, model.spec.log_likelihood) is None else slots


def slots_needed(model: TracedModel, slots: int, counts: np.ndarray) -> int:
    """More, if these draws press on the slots that they have."""
    frequencies = np.bincount(np.ravel(counts).astype(int), minlength=slots + 1)
    if not presses_on_cap(frequencies):
        return slots
    return _rounded(model, 2 * slots if frequencies.argmax() == slots else slots + 1)


def _rounded(model: TracedModel, slots: int) -> int:
    """Up to 2, 3, 4, 6, 8, 12, 16 and so on, since each number is compiled anew."""
    grain = 2 ** max(slots.bit_length() - 2, 0)
    return min(-(-slots // grain) * grain, model.spec.slots)


def padded(position: Position, slots: int) -> Position:
    spare = [(0, 0)] * position.components.ndim
    spare[-3] = (0, slots - position.components.shape[-3])
    return position._replace(components=np.pad(position.components, spare))  # type: ignore[arg-type]


def from_prior(model: TracedModel, chains: int, hot_rungs: int, rng: np.random.Generator) -> Ensemble:
    return Ensemble(model.prior_draws(rng, chains), first_betas(hot_rungs), Knowledge.none(model.spec, rng))


def anneal(
    runner: Runner, ensembles: list[Ensemble], is_late: Callable[[], bool]
) -> list[tuple[Record, Tally]]:
    """Cool every chain from the prior, each by itself, into many modes. Returns the last call."""
    learned = [ensemble.knowledge.proposals(runner.model, False) for ensemble in ensembles]
    heights = np.stack([record.log_likelihood for record, _ in runner.advance(ensembles, learned, 0.0)])
    if not np.isfinite(heights[:, -1]).any(axis=-1).all():
        raise nothing_possible()
    median, upper = np.quantile(heights[np.isfinite(heights)], [0.5, 0.9]).tolist()
    spread = max(upper - median, 10)
    for index, (own, is_possible) in enumerate(zip(ensembles, np.isfinite(heights[:, -1]), strict=True)):
        stand_ins = runner.rng.choice(np.flatnonzero(is_possible), len(is_possible))
        position = take(own.position, np.where(is_possible, np.arange(len(is_possible)), stand_ins))
        ensembles[index] = own._replace(position=position)
    betas = np.geomspace(1 / spread, 1, round(math.log(spread)) + 1)[1:]
    for stage, beta in enumerate(betas):
        if beta < 1 and is_late():
            continue
        outcomes = runner.advance(ensembles, learned, beta)
        if stage % 2 and beta < 1:
            learn(
                runner,
                ensembles,
                [flattened(record.position) for record, _ in outcomes],
                [tally for _, tally in outcomes],
            )
            learned = [ensemble.knowledge.proposals(runner.model, False) for ensemble in ensembles]
    # The best start on the coldest rungs.
    for index, (own, (record, _)) in enumerate(zip(ensembles, outcomes, strict=True)):
        order = np.argsort(record.log_likelihood[-1]).reshape(own.rungs, -1).T.ravel()
        ensembles[index] = own._replace(position=take(own.position, order))
        outcomes[index] = take(record, order), outcomes[index][1]
    return outcomes


def learn(runner: Runner, ensembles: list[Ensemble], draws: list[Position], tallies: list[Tally]) -> None:
    """Refit each ensemble's knowledge, in place, to its own draws and to how its moves fared."""
    for index, (own, drawn, tally) in enumerate(zip(ensembles, draws, tallies, strict=True)):
        knowledge = own.knowledge.refitted(drawn, runner.rng).with_splits(tally.splits, runner.rng)
        knowledge = knowledge._replace(amount=find_amount(runner.model, runner.summed, drawn))
        if not (knowledge.symmetries.any() or len(knowledge.found.weight)):  # Until the first scan.
            knowledge = knowledge._replace(symmetries=find_symmetries(runner.model, own.position))
        ensembles[index] = own._replace(knowledge=knowledge)


def seeded(ensemble: Ensemble, components: np.ndarray, shared: np.ndarray | None) -> Ensemble:
    """With every other cold chain at a given start, in latent coordinates."""
    position, chosen = jax.tree.map(np.array, ensemble.position), np.flatnonzero(ensemble.all_betas == 1)[::2]
    position.components[: len(components), :, chosen], position.count[chosen] = (
        components[..., None],
        len(components),
    )
    if shared is not None:
        position.shared[:, chosen] = shared[:, None]
    return ensemble._replace(position=position)

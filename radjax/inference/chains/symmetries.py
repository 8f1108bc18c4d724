"""Finding which parameters of a component can follow a shared one, so that the likelihood does not notice."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from radjax.inference.chains.whole_moves import followed
from radjax.model.model import TracedModel
from radjax.model.position import Position
from radjax.runtime.programs import Program

# A power of the shared parameter's factor, or a multiple of its shift.
RULES = np.array([[0, 0], [1, 0], [-1, 0], [2, 0], [-2, 0], [0.5, 0], [-0.5, 0], [0, 1], [0, -1]])
TRIALS, STEP, UNNOTICED = 8, 0.2, 0.02
MOST_SHARED = 16


def find_symmetries(model: TracedModel, position: Position) -> np.ndarray:
    """As parameter × shared × 2, the rule by which one follows the other; zeros where none does.

    A rule is kept if it all but undoes the change that a step of the shared parameter makes. A wrong one
    would only waste steps, since the likelihood is still evaluated.
    """
    size, shared = len(model.spec.names), model.spec.shared_size
    found = np.zeros((size, shared, 2))
    some = jax.tree.map(lambda leaf: leaf[..., -TRIALS:], position)
    for row in range(min(shared, MOST_SHARED)):
        changes = np.nan_to_num(np.asarray(_changes(model, some, row)), nan=np.inf, posinf=np.inf)
        for parameter, own in enumerate(np.median(changes, axis=-1).reshape(size, len(RULES))):
            if own.min() < UNNOTICED * own[0] < np.inf:
                found[parameter, row] = RULES[own.argmin()]
    return found


@Program
def _changes(model: TracedModel, position: Position, row: Array) -> Array:
    """How far the log-likelihood moves under each rule for each parameter."""
    size = len(model.spec.names)
    rules = (np.eye(size)[:, None, :, None] * RULES[:, None]).reshape(-1, size, 2)

    def at(step: Array, rule: Array) -> Array:
        moved, log_jacobian = followed(model, position, row, position.shared[row] + step, rule)
        return model.log_likelihood(moved) + 0 * log_jacobian

    steps = jnp.full(len(rules) + 1, STEP).at[0].set(0)
    values = jax.lax.map(lambda own: at(*own), (steps, jnp.concatenate([rules[:1], rules])))
    return jnp.abs(values[1:] - values[0])

"""What a checkpoint recognises a user's model by."""

from typing import Any

import jax
import numpy as np

from radjax.model.model import Model, TracedModel
from radjax.model.precision import needs_float64
from radjax.runtime.fingerprints import OpaqueError, fingerprint


def identity(model: Model) -> Any:
    """The model's digest. If its likelihood holds something opaque, the program that JAX makes of it."""
    try:
        return fingerprint(model, file_names=False)
    except OpaqueError:
        with jax.enable_x64(jax.enable_x64.value or needs_float64(model)):
            return users_code(model.traced()), model.component, model.shared, model.count, model.data


def users_code(model: TracedModel) -> str:
    """A user's likelihood as the text of a program, with its constants."""
    position = model.spec.position(np.zeros(len(model.spec.rows)), np.int32(0))
    return jax.jit(lambda model, position: model.log_likelihood(position)).lower(model, position).as_text()

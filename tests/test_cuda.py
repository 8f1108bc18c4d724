"""Every sampler lowers for CUDA, with no product left to TF32 and no move that waits for the host."""

import re
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from cases import DATA, THREE_FREE

import radjax
from radjax.inference import smc
from radjax.inference.guide.mixture import build_guide
from radjax.inference.population import default_moves
from radjax.inference.search.climbing import Climbs, Spring, climb_all
from radjax.inference.search.search import Search
from radjax.inference.target import Target
from radjax.runtime.arrays import loop_up_to
from radjax.runtime.devices import own_cards
from radjax.runtime.programs import Program
from radjax.runtime.random_numbers import key_words

SURVEY = DATA / "three_sources_16s.csv"


def faults(text):
    products = re.findall(r"stablehlo\.(?:dot_general|convolution).*", text)
    return [line for line in products if "HIGHEST" not in line and "xf32>" in line] + re.findall(
        r"(?:callback|infeed|outfeed)\w*", text
    )


def open_loops(text):
    """How many loops do not count up to a constant. A GPU waits for the host at each of their turns."""
    counted = r"cond \{\s+(%\w+) = stablehlo.constant.*"
    counted += r"\s+%\w+ = stablehlo.compare +LT, %iterArg\w*, \1,.*\s+stablehlo.return"
    return text.count("stablehlo.while") - len(re.findall(counted, text))


def pretend_gpu(monkeypatch):
    card = SimpleNamespace(platform="gpu", process_index=0, memory_stats=lambda: {"bytes_limit": 60 * 2**30})
    monkeypatch.setattr("radjax.runtime.devices.devices", lambda: [card])


def lowered(jitted, *arguments, **static):
    return jitted(*static).trace(*arguments, **static).lower(lowering_platforms=("cuda",)).as_text()


def test_the_check_bites():
    matrix = jax.numpy.ones((2, 2))
    assert faults(lowered(lambda: jax.jit(lambda a: a @ a), matrix))
    assert faults("stablehlo.custom_call @xla_ffi_python_gpu_callback(%0)")

    def doubled(turns):
        return jax.lax.fori_loop(0, turns, lambda _, own: 2 * own, matrix)

    assert open_loops(lowered(lambda: jax.jit(doubled), 3)) == 1
    assert open_loops(lowered(lambda: jax.jit(lambda: doubled(3)))) == 0


@pytest.mark.parametrize("method", ["smc", "pc", "rjmcmc", "tempering"])
@pytest.mark.slow
def test_every_program_of_every_method(method, monkeypatch):
    texts, call = {}, Program.__call__

    def lower_and_call(program, *arguments, **static):
        if program not in texts:
            texts[program] = lowered(program.jitted, *arguments, **static)
        return call(program, *arguments, **static)

    monkeypatch.setattr(Program, "__call__", lower_and_call)
    assert radjax.locate(SURVEY, method=method, **THREE_FREE).count == 3
    assert len(texts) >= 2
    assert faults("\n".join(texts.values())) == []


class PosedError(Exception):
    """Carries the model out of a run before anything is compiled."""


@pytest.mark.parametrize(
    "job",
    [
        lambda: radjax.locate(SURVEY, attenuation=0.01, dead_time=1e-5, position_error=0.5, guide=False),
        lambda: radjax.locate(SURVEY, likelihood="gaussian", background=DATA / "faint.csv", guide=False),
        lambda: radjax.find_cracks(DATA / "three_cracks.csv", guide=False),
    ],
    ids=["robust", "gaussian", "cracks"],
)
@pytest.mark.slow
def test_every_likelihood_as_a_gpu_would_get_it(job, monkeypatch):
    def stop(search, model, traced, rng, start):
        raise PosedError(traced)

    monkeypatch.setattr(Search, "__init__", stop)
    with pytest.raises(PosedError) as posed:
        job()
    (model,) = posed.value.args
    target, moves = Target(model, build_guide(model), 0.0, 0.1), default_moves(model.spec)
    pretend_gpu(monkeypatch)
    island, _ = smc.start.jitted("size", "moves").eval_shape(key_words(0), target, size=2**20, moves=moves)
    text = lowered(smc.advance.jitted, island, target, 1, smc.GUIDED, moves=moves)
    assert faults(text) == []
    assert open_loops(text) == 3  # The stages, the search for a stage's temperature, and its passes of moves.
    springs = Spring(*np.zeros((2, 8, len(model.spec.rows))))
    climbs = Climbs(np.zeros((8, 8, len(model.spec.rows))), np.ones(8, np.int32), springs, np.zeros(8, bool))
    assert faults(lowered(climb_all.jitted, model, climbs)) == []


def test_a_gpu_throws_away_the_surplus_turns_of_a_loop(monkeypatch):
    pretend_gpu(monkeypatch)
    assert (
        jax.jit(lambda turns: loop_up_to(turns, 8, lambda index, total: total + index, 0))(4) == 0 + 1 + 2 + 3
    )


SLURM = {"SLURM_LOCALID": "2", "SLURM_NTASKS": "8", "SLURM_STEP_NUM_NODES": "2"}


@pytest.mark.parametrize(
    ("environment", "cards"),
    [
        ({}, None),
        (SLURM, [2]),
        (SLURM | {"CUDA_VISIBLE_DEVICES": "0,1,2,3"}, [2]),
        (SLURM | {"CUDA_VISIBLE_DEVICES": "2"}, [0]),
        (SLURM | {"JAX_LOCAL_DEVICE_IDS": "4,5"}, None),
        (SLURM | {"SLURM_LOCALID": "0", "SLURM_NTASKS": "2"}, None),
        (SLURM | {"OMPI_COMM_WORLD_LOCAL_RANK": "1", "OMPI_COMM_WORLD_LOCAL_SIZE": "4"}, [1]),
    ],
)
def test_tasks_that_share_a_node_take_a_card_each(environment, cards, monkeypatch):
    monkeypatch.setattr("radjax.runtime.devices.os", SimpleNamespace(environ=environment))
    assert own_cards() == cards

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from shared_data import DATA

from radjax.cracks.electrodes import electrode_angles
from radjax.cracks.forward.protocol import Protocol
from radjax.cracks.measurements import read_measurements
from radjax.cracks.order import choose_order, host_voltage_change
from radjax.cracks.simulation import PAPER_CRACKS
from radjax.cracks.solver import voltage_change

KINDS = ["insulating", "conducting"]
PAPER = np.array(PAPER_CRACKS)
TEE = np.array([[-0.4, 0.2, 0.3, 0.2], [0.0, 0.17, 0.0, -0.35]])
FEM = json.loads((DATA / "fem_cases.json").read_text())["cases"]
PROTOCOL = read_measurements(DATA / "three_cracks.csv").protocol


def solve(cracks, protocol=PROTOCOL, live=None, **settings):
    live = np.ones(len(cracks), bool) if live is None else live
    return voltage_change(*jnp.asarray(cracks).T, live, protocol, **settings)


def assert_close(actual, expected, share):
    """Within a share of the largest expected value."""
    np.testing.assert_allclose(actual, expected, rtol=0, atol=share * np.abs(expected).max())


def against_the_first(source, sink):
    """Senses each of 60 electrodes against the first; a crack's effect is finite even at driven ones."""
    return Protocol.from_rows(electrode_angles(60), [(source - 1, sink - 1, k, 0) for k in range(60)])


@pytest.mark.parametrize("case", FEM, ids=lambda case: case["name"])
def test_matches_finite_elements_at_the_chosen_order(case):
    protocol = against_the_first(case["source"], case["sink"])
    order = choose_order(case["cracks"], protocol, 2e-4 * np.abs(case["w"]).max()).order
    change = solve(case["cracks"], protocol, order=order)
    assert_close(change - change.mean(), case["w"], 2e-4)


def conductors_by_panels(cracks, angles, source, sink, panels=200):
    """Floating conductors by collocation: charge constant on graded panels, whose logarithm is exact."""
    tips = cracks[:, ::2] + 1j * cracks[:, 1::2]
    along = (1 - np.cos(np.linspace(0, np.pi, 2 * panels + 1))) / 2
    points = tips[:, :1] + along * (tips[:, 1:] - tips[:, :1])
    start, middle, end = points[:, :-1:2].ravel(), points[:, 1::2].ravel(), points[:, 2::2].ravel()

    def potential(z):
        s = (z[:, None] - start) / (end - start)
        direct = (s * np.log(s) - (s - 1) * np.log(s - 1)).real - 1 + np.log(abs(end - start))
        return direct + np.log(abs(1 - z[:, None] * np.conj(start + end) / 2))

    electrodes = np.exp(1j * angles)
    applied = np.log(abs(middle - electrodes[sink]) / abs(middle - electrodes[source])) / np.pi
    member = np.repeat(np.eye(len(cracks)), panels, axis=1)
    matrix = np.block([[potential(middle), member.T], [member, np.zeros((len(cracks),) * 2)]])
    charge = np.linalg.solve(matrix, np.r_[-applied, np.zeros(len(cracks))])[: len(middle)]
    return potential(electrodes) @ charge


@pytest.mark.parametrize(("cracks", "order"), [(PAPER, 8), (TEE, 32)])
def test_conducting_cracks_match_an_independent_discretisation(cracks, order):
    angles = np.sort(np.random.default_rng(0).uniform(0, 2 * np.pi, 20))
    protocol = Protocol.from_rows(angles, [(3, 11, k, 0) for k in range(20)])
    expected = conductors_by_panels(cracks, angles, 3, 11)
    assert_close(solve(cracks, protocol, order=order, kind="conducting"), expected - expected[0], 2e-4)


@pytest.mark.parametrize(
    ("kind", "unseen"), [("insulating", [-0.5, 0, 0.7, 0]), ("conducting", [0, -0.5, 0, 0.7])]
)
def test_a_crack_along_a_streamline_or_an_equipotential_is_unseen(kind, unseen):
    protocol, turned = against_the_first(1, 31), np.array(unseen)[[1, 0, 3, 2]]
    assert np.abs(host_voltage_change(unseen, protocol, order=8, kind=kind)).max() < 1e-12
    assert np.abs(host_voltage_change(turned, protocol, order=8, kind=kind)).max() > 0.1


@pytest.mark.parametrize("kind", KINDS)
def test_reciprocity(kind):
    rows = np.array([np.random.default_rng(seed).permutation(60)[:4] for seed in range(20)])
    protocol = Protocol.from_rows(electrode_angles(60), np.r_[rows, rows[:, [2, 3, 0, 1]]])
    for voltage in solve(TEE, protocol, order=4, kind=kind), protocol.crack_free_voltage():
        assert_close(voltage[:20], voltage[20:], 1e-5)


def test_the_true_cracks_explain_the_example_down_to_its_noise():
    measured = read_measurements(DATA / "three_cracks.csv")
    residual = measured.voltage - PROTOCOL.crack_free_voltage()
    assert np.var(residual) > 10
    assert np.var(residual - solve(PAPER)) == pytest.approx(0.25, abs=3 * 0.25 * np.sqrt(2 / 672))


def central_differences(cracks, kind, step=1e-6):
    steps = step * np.eye(cracks.size).reshape(-1, *cracks.shape)
    ahead, behind = (
        np.array([host_voltage_change(cracks + s, PROTOCOL, order=6, kind=kind) for s in sign * steps])
        for sign in (1, -1)
    )
    return ((ahead - behind) / (2 * step)).T.reshape(-1, *cracks.shape)


@pytest.mark.parametrize("kind", KINDS)
def test_batches_of_values_and_jacobians_match_float64_whatever_dead_slots_hold(kind):
    layouts = [PAPER, TEE, PAPER[:1], PAPER[:0]]
    live = np.arange(4)[:, None] < [len(cracks) for cracks in layouts]

    def one(cracks, live):
        return solve(cracks, live=live, kind=kind), jax.jacfwd(solve)(cracks, live=live, kind=kind)

    def run(filler):
        padded = [np.r_[cracks, np.broadcast_to(filler, (4 - len(cracks), 4))] for cracks in layouts]
        return batched(np.stack(padded, axis=-1), live)

    batched = jax.jit(jax.vmap(one, in_axes=-1))
    values, jacobians = run([-2.0, 0.0, 1.0, 0.0])
    for filler in 0.0, 1e30, PAPER[0]:
        assert all(map(np.array_equal, run(filler), (values, jacobians), strict=True))
    assert not values[-1].any()
    for cracks, value, jacobian in zip(layouts, values, jacobians, strict=True):
        assert not jacobian[:, len(cracks) :].any()
        if len(cracks):
            assert_close(value, host_voltage_change(cracks, PROTOCOL, order=6, kind=kind), 2e-5)
            assert_close(jacobian[:, : len(cracks)], central_differences(cracks, kind), 1e-4)


def test_reverse_mode_under_nested_batches():
    cracks = PAPER * np.linspace(0.5, 1, 6).reshape(2, 3, 1, 1)
    weights = np.random.default_rng(0).normal(size=672)
    gradients = jax.jit(jax.vmap(jax.vmap(jax.grad(lambda cracks: weights @ solve(cracks)))))(cracks)
    expected = np.tensordot(weights, central_differences(cracks[1, 0], "insulating"), 1)
    assert_close(gradients[1, 0], expected, 1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_any_proposal_gives_finite_values(kind):
    """A sampler solves before it rejects, so crossing, outside and degenerate cracks must not give NaN."""
    cracks = np.random.default_rng(0).uniform(-1.2, 1.2, (256, 3, 4))
    cracks[0, 0], cracks[1, 0], cracks[2, 0] = 0.3, [0.5, 0, 1, 0], cracks[2, 1]
    assert np.isfinite(jax.vmap(lambda cracks: solve(cracks, kind=kind))(cracks)).all()


def test_the_jacobian_traces_under_shard_map():
    mesh, spec = jax.sharding.Mesh(jax.devices()[:1], "device"), jax.sharding.PartitionSpec("device")
    sharded = jax.shard_map(jax.vmap(jax.jacfwd(solve)), mesh=mesh, in_specs=spec, out_specs=spec)
    assert jax.eval_shape(sharded, np.stack([PAPER, PAPER])).shape == (2, 672, 3, 4)


def test_lowers_for_a_gpu_with_every_product_at_full_precision():
    traced = jax.jit(jax.vmap(jax.jacfwd(solve))).trace(np.stack([PAPER, PAPER]))
    lines = traced.lower(lowering_platforms=("cuda",)).as_text().splitlines()
    products = [line for line in lines if "stablehlo.dot_general" in line]
    assert products
    assert all("HIGHEST" in line for line in products)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "cracks", [PAPER, TEE, [[0.5, 0.1, 0.995, 0.03]], [[-0.2, 0.3, 0.4, 0.3], [-0.1, 0.32, 0.45, 0.32]]]
)
def test_the_chosen_order_is_the_lowest_that_meets_the_tolerance(cracks, kind):
    order, error = choose_order(cracks, PROTOCOL, 0.1, kind=kind)
    exact, chosen = (host_voltage_change(cracks, PROTOCOL, order=n, kind=kind) for n in (160, order))
    assert error / 2 < np.linalg.norm(chosen - exact) < 1.2 * error
    assert error <= 0.1 < choose_order(cracks, PROTOCOL, 0.1, kind=kind, highest=order - 1).error


def test_an_order_that_is_not_enough_shows_in_its_error():
    order, error = choose_order(TEE, PROTOCOL, 0.05, highest=8)
    assert order == 8
    assert error > 0.05
    assert choose_order([], PROTOCOL, 0.05) == (2, 0)

"""NumPyro functions as models: their priors, their refusals, and their answers against exact ones."""

import pickle
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import numpyro.infer.reparam
import pytest
from matplotlib.figure import Figure
from numpyro import sample
from scipy import stats
from scipy.special import logsumexp

import radjax
from radjax.inference.moves.random_walk import nudge_component, nudge_shared, random_step
from radjax.model.model import TracedModel
from radjax.model.packing import Packing
from radjax.sweeps.jobs import model_job
from radjax.testing import prior_recovery

T = np.linspace(0, 10, 40)
Y = (
    4 * np.exp(-2 * (T - 3) ** 2)
    + 2 * np.exp(-2 * (T - 7) ** 2)
    + np.random.default_rng(0).normal(0, 0.3, 40)
)
DRAWS = 4000
ALARM = 1e-4  # Of each Kolmogorov-Smirnov test.


def peaks(t, y=None):
    scale = sample("scale", dist.LogNormal())
    with radjax.components("peaks", count=dist.Poisson(2), max_count=4, amount="height") as live:
        centre = sample("centre", dist.Uniform(0, 10))
        height = sample("height", dist.Exponential(1 / scale))
        numpyro.deterministic("area", height * np.sqrt(np.pi / 2))
    numpyro.deterministic("total", jnp.sum(live * height))
    sample("y", dist.Normal((live * height * jnp.exp(-2 * (t[:, None] - centre) ** 2)).sum(1), 0.3), obs=y)


def unseen(*values):
    sample("y", dist.Normal(0 * sum(map(jnp.sum, values)), 1), obs=0.0)


def assert_frequencies(values, exact, size=None):
    found = np.bincount(values.astype(int), minlength=len(exact))[: len(exact)] / len(values)
    exact = np.asarray(exact)
    assert np.all(np.abs(found - exact) <= 4 * np.sqrt(exact * (1 - exact) / (size or len(values))) + 1e-3)


def test_the_likelihood_is_that_of_the_function_at_any_number_of_slots():
    model = radjax.from_numpyro(peaks, T, y=Y)
    for slots in (2, 9):
        components = {"centre": np.resize([3.0, 7.0], slots), "height_base": np.resize([2.0, 1.0], slots)}
        scene = radjax.Scene(components, np.arange(slots) < 2, {"scale": 2.0})
        mean = 4 * np.exp(-2 * (T - 3) ** 2) + 2 * np.exp(-2 * (T - 7) ** 2)
        value, misses = jax.jit(lambda *both: (model.log_likelihood(*both), model.residuals(*both)))(
            scene, model.data
        )
        assert value == pytest.approx(stats.norm(mean, 0.3).logpdf(Y).sum(), abs=1e-3)
        assert misses == pytest.approx((Y - mean) / 0.3, abs=1e-4)


def test_new_data_give_the_same_program():
    assert (
        radjax.from_numpyro(peaks, T, y=Y).traced().spec == radjax.from_numpyro(peaks, T, y=-Y).traced().spec
    )


def test_dates_keep_their_digits_and_numpy_may_handle_the_arguments():
    def dated(t):
        start = sample("start", dist.Uniform(np.min(t), np.min(t) + np.ptp(t)))
        sample("t", dist.Normal(start, 0.01), obs=t)

    dates = 2_460_000 + np.array([0.01, 0.02, 0.04])
    model = radjax.from_numpyro(dated, dates)
    assert np.array_equal(model.data["t"], dates)
    assert (model.shared["start"].low, model.shared["start"].high) == (dates[0], dates[-1])


def refused(name, reason):
    def mark(function):
        return pytest.param(function, f"'{name}'.*{reason}", id=function.__name__)

    return mark


@refused("k", "Python or NumPy value")
def branches():
    k, other = sample("k", dist.Normal()), sample("other", dist.Normal())
    unseen(other if k > 0 else -other)


@refused("things", "Python or NumPy value")
def indexes_by_the_mask():
    with radjax.components("things", count="poisson(1)") as live:
        size = sample("size", dist.Normal())
    unseen(size[live])


@refused("size", "not live")
def forgets_the_mask():
    with radjax.components("things", count="poisson(1)"):
        size = sample("size", dist.Normal())
    sample("y", dist.Normal(size.sum()), obs=0.0)


@refused("things", "order_by")
def depends_on_the_order():
    with radjax.components("things", count="poisson(1)") as live:
        size = sample("size", dist.Normal())
    sample("y", dist.Normal(live[0] * size[0]), obs=0.0)


@refused("size", "differs from slot to slot")
def tells_slots_apart():
    with radjax.components("things", count="poisson(1)") as live:
        sample("size", dist.Normal(np.arange(len(live))))
    unseen()


@refused("things", "depends on another site")
def infers_the_count_prior():
    with radjax.components("things", count=dist.Poisson(sample("mean", dist.Exponential()))):
        sample("size", dist.Normal())


@refused("size", "cannot be nested")
def nests():
    with radjax.components("outer", count=1), radjax.components("inner", count=1):
        sample("size", dist.Normal())


@refused("seen", "after the block")
def observes_a_component():
    with radjax.components("things", count=1):
        sample("seen", dist.Normal(), obs=1.0)


@refused("flat", "proper")
def is_improper():
    unseen(sample("flat", dist.ImproperUniform(dist.constraints.real, (), ())))


@refused("matrix", "several numbers")
def has_a_correlation_matrix():
    unseen(sample("matrix", dist.LKJCholesky(2)))


@refused("n", "Categorical")
def has_an_unbounded_dependent_count():
    unseen(sample("n", dist.Poisson(sample("mean", dist.Exponential()))))


@refused("weight", "numpyro.param")
def has_a_param():
    numpyro.param("weight", 1.0)


@refused("rows", "subsample")
def subsamples():
    numpyro.plate("rows", 10, subsample_size=2)


@refused("count", "taken")
def takes_a_name_of_the_result():
    sample("count", dist.Normal())


@refused("y", "NaN")
def observes_nan():
    sample("y", dist.Normal(sample("mean", dist.Normal())), obs=np.array([1, np.nan]))


@refused("y", "Poisson cannot give")
def observes_a_negative_count():
    sample("y", dist.Poisson(sample("mean", dist.Exponential())), obs=np.array([1, -1]))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        branches,
        indexes_by_the_mask,
        forgets_the_mask,
        depends_on_the_order,
        tells_slots_apart,
        infers_the_count_prior,
        nests,
        observes_a_component,
        is_improper,
        has_a_correlation_matrix,
        has_an_unbounded_dependent_count,
        has_a_param,
        subsamples,
        takes_a_name_of_the_result,
        observes_nan,
        observes_a_negative_count,
    ],
)
def test_what_cannot_be_supported_is_refused_by_name(function, message):
    with pytest.raises(radjax.InputError, match=message):
        radjax.from_numpyro(function)


def test_forgotten_data_and_a_block_outside_radjax_are_refused():
    with pytest.raises(radjax.InputError, match="no observed site"):
        radjax.from_numpyro(peaks, T)
    with pytest.raises(radjax.InputError, match="'peaks' was run outside radjax"):
        numpyro.handlers.seed(peaks, 0)(T)


def many_priors():
    a, b = sample("a", dist.Uniform(1, 3)), sample("b", dist.Gamma(4, 2))
    for name, prior in {
        "normal": dist.Normal(a, b),
        "student": dist.StudentT(4, a, b),
        "half_cauchy": dist.HalfCauchy(b),
        "uniform": dist.Uniform(-a, b),
        "rate": dist.Gamma(2, b),
        "shape": dist.Gamma(a, b),
        "beta": dist.Beta(a, b + 0.5),
        "weibull": dist.Weibull(b, a),
        "pareto": dist.Pareto(b, a),
        "lognormal": dist.LogNormal(a, b),
        "truncated": dist.TruncatedNormal(a, b, low=0),
        "angle": dist.VonMises(a, 2),
        "vector": dist.MultivariateNormal(a * np.ones(2), b * np.array([[1, 0.8], [0.8, 1]])),
        "simplex": dist.Dirichlet(np.array([1.0, 2.0, 5.0])),
        "sorted": dist.TransformedDistribution(
            dist.Normal(a, 1).expand([3]), dist.transforms.OrderedTransform()
        ),
        "coin": dist.Bernoulli(a / 3),
        "choice": dist.Categorical(logits=jnp.array([0, a, -b])),
        "successes": dist.Binomial(5, a / 3),
        "events": dist.Poisson(3),
    }.items():
        sample(name, prior)
    unseen(a)


@pytest.mark.slow
def test_dependent_vector_and_discrete_priors_are_those_that_numpyro_draws():
    mine = radjax.prior_predictive(radjax.from_numpyro(many_priors), DRAWS)
    sites = numpyro.infer.Predictive(many_priors, num_samples=DRAWS)(jax.random.key(0))
    assert len(sites) == 22
    for name in sites.keys() - {"y"}:
        # Scaling by the parents tests the dependence, which the margins alone would not.
        for power in (0, 1):
            pair = (
                np.reshape(own[name], (DRAWS, -1)).T * (own["a"] / own["b"]) ** power for own in (mine, sites)
            )
            for one, other in zip(*pair, strict=True):
                assert stats.ks_2samp(one, np.asarray(other)).pvalue > ALARM, name


def structured():
    with radjax.components("steps", count="uniform(1, 3)", order_by="start", spacing=2) as live:
        level = sample("level", dist.Normal(np.array([0.0, 10.0]), 1).to_event(1))
        start = sample("start", dist.Uniform(0, 1))
        radjax.weights("weight", 2.0)
        numpyro.deterministic("gap", jnp.diff(start, prepend=0))
        numpyro.deterministic("echo", level[:, 0] + start)
    unseen(live)


@pytest.mark.slow
def test_ordered_positions_weights_and_vectors_have_their_exact_priors():
    draws = radjax.prior_predictive(radjax.from_numpyro(structured), DRAWS)
    assert_frequencies(
        draws["count"], [0, 1 / 3, 1 / 3, 1 / 3], DRAWS / 1.2
    )  # Resampled from 16 times as many.
    np.testing.assert_allclose(np.nansum(draws["weight"], axis=1), 1, atol=1e-5)
    np.testing.assert_allclose(draws["echo"], draws["level[0]"] + draws["start"], atol=1e-5)
    np.testing.assert_allclose(np.nansum(draws["gap"], axis=1), np.nanmax(draws["start"], axis=1), atol=1e-5)
    assert np.nanmin(draws["gap"]) >= 0
    three = {name: values[draws["count"] == 3] for name, values in draws.items()}
    for values, exact in [
        (three["start"].min(axis=1), stats.beta(2, 6)),
        (three["weight"][:, 0], stats.beta(2, 4)),
        (three["level[1]"][:, 0], stats.norm(10)),
    ]:
        assert stats.kstest(values, exact.cdf).pvalue > ALARM


def two_kinds(first, second, most, seen):
    with radjax.components("ups", count=first, max_count=most) as is_up:
        up = sample("up", dist.Normal(2, 0.5))
    with radjax.components("downs", count=second, max_count=3) as is_down:
        down = sample("down", dist.Normal(-1, 0.5))
    sample("y", dist.Normal(jnp.stack([(is_up * up).sum(), (is_down * down).sum()]), 0.7), obs=seen)


def test_kinds_that_share_their_coordinates_keep_their_own_priors():
    def shapes(y):
        level = sample("level", dist.Normal())
        with radjax.components("steps", count=dist.Poisson(1), max_count=2) as is_step:
            step = sample("place", dist.Uniform(0, 10)) + sample("rise", dist.Normal(level, 1))
        with radjax.components("waves", count=dist.Poisson(1), max_count=2) as is_wave:
            wave = sample("size", dist.Exponential(2)) * jnp.cos(sample("phase", dist.Uniform(0, 2 * np.pi)))
        sample("y", dist.Normal(jnp.sum(is_step * step + is_wave * wave), 1), obs=y)

    model = radjax.from_numpyro(shapes, 1.0)
    whole = model.traced()
    packing = Packing.of(model, whole)
    assert packing.model.spec.names[1:] == ("place", "rise_base", "phase")
    packed = packing.model.prior_draws(np.random.default_rng(0), 32)
    unpacked = packed._replace(components=packing.unpack(packed.components))
    evaluate = jax.jit(TracedModel.log_likelihood)
    np.testing.assert_allclose(evaluate(packing.model, packed), evaluate(whole, unpacked), rtol=1e-5)
    start = np.array([[1.0, 0, 0, 0.5, -2]])  # A wave.
    assert packing.pack(start).tolist() == [[1, 0.5, 0, -2]]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first", "second", "most", "priors"),
    [
        ("poisson(1)", "poisson(2)", 3, (stats.poisson(1).pmf(range(4)), stats.poisson(2).pmf(range(4)))),
        ("uniform(0, 3)", "binomial(3, 0.3)", None, (np.ones(4), stats.binom(3, 0.3).pmf(range(4)))),
        (2, "poisson(1)", None, (np.eye(4)[2], stats.poisson(1).pmf(range(4)))),
    ],
)
def test_each_kind_has_its_own_count_and_the_evidence_is_exact(first, second, most, priors, tmp_path):
    seen, k = np.array([3.6, -1.2]), np.arange(4)
    result = radjax.infer(radjax.from_numpyro(two_kinds, first, second, most, seen), particles=8192)
    log_evidence = 0
    for kind, prior, value, mean in zip(("ups", "downs"), priors, seen, (2, -1), strict=True):
        mass = prior / prior.sum() * stats.norm(mean * k, np.sqrt(0.49 + 0.25 * k)).pdf(value)
        assert result.counts[kind][:4] == pytest.approx(mass / mass.sum(), abs=4 * 0.5 / np.sqrt(2000))
        log_evidence += np.log(mass.sum())
    assert result.log_evidence == pytest.approx(log_evidence, abs=4 * result.log_evidence_error + 0.01)
    assert [(one["kind"], *one.keys() & {"up", "down"}) for one in result.components] == [
        ("ups", "up"),
        ("ups", "up"),
        ("downs", "down"),
    ]
    assert "Count of downs" in result.summary()
    result.save(tmp_path / "kinds.nc")
    assert radjax.load(tmp_path / "kinds.nc").to_dict() == result.to_dict()
    assert result.to_arviz().posterior["down"].dims == ("chain", "draw", "downs")


@pytest.mark.slow
def test_a_hierarchy_is_reported_in_the_users_own_terms(tmp_path):
    result = radjax.infer(radjax.from_numpyro(peaks, T, y=Y), particles=4096)
    assert result.counts["peaks"].argmax() == 2
    assert result.parameters == ["centre", "height", "area"]
    for peak, (centre, height) in zip(result.components, [(3, 4), (7, 2)], strict=True):
        assert abs(peak["centre"]["mean"] - centre) < 4 * peak["centre"]["sd"] < 0.5
        assert abs(peak["height"]["mean"] - height) < 4 * peak["height"]["sd"] < 2
    np.testing.assert_allclose(result.draws["area"], result.draws["height"] * np.sqrt(np.pi / 2), rtol=1e-5)
    np.testing.assert_allclose(result.draws["total"], np.nansum(result.draws["height"], axis=-1), rtol=1e-5)
    replicates = result.posterior_predictive()["y"]
    assert np.abs((Y - replicates.mean(axis=0)) / replicates.std(axis=0)).max() < 4
    assert 0.29 < np.median(replicates.std(axis=0)) < 0.35
    assert pickle.loads(pickle.dumps(result)).to_dict() == result.to_dict()
    result.report(tmp_path / "page.html")
    assert "area" in (tmp_path / "page.html").read_text()


@pytest.mark.slow
def test_a_sweep_varies_the_prior_of_a_site():
    vary = {"scale_prior": ["lognormal(0, 1)", "lognormal(0.2, 0.9)", "lognormal(3, 0.1)"]}
    swept = radjax.sweep(radjax.from_numpyro(peaks, T, y=Y), vary=vary, particles=4096)
    assert swept["scale_mean"].values[-1] == pytest.approx(np.exp(3), rel=0.05)
    assert swept["height_mean"].values[:, 0] == pytest.approx(4, abs=0.6)


def wave(t, y):
    offset = sample("offset", dist.Uniform(-np.pi, np.pi))
    with radjax.components("waves", count="uniform(0, 1)") as live:
        phase = sample("phase", dist.Uniform(0, 2 * np.pi))
    sample("y", dist.Normal(offset + (live * jnp.cos(t[:, None] + phase)).sum(1), 0.3), obs=y)


def test_a_uniform_site_is_periodic_only_if_the_likelihood_repeats():
    assert radjax.from_numpyro(wave, T, np.cos(T)).periodic == {"phase": pytest.approx(2 * np.pi)}


def two_angles(scene, _):
    return 0.0


def test_steps_round_the_circle_cross_the_seam_and_keep_the_prior():
    model = radjax.Model(
        two_angles,
        component={"phase": "uniform(0, 1)", "size": "normal(0, 1)"},
        shared={"turn": "uniform(0, 360)"},
        count=1,
        periodic={"phase": 1, "turn": 360},
    )
    recovery = prior_recovery(model, [nudge_component, nudge_shared])
    assert recovery.passed, recovery
    spec = model.traced().spec
    stepped = random_step(spec, np.arange(3), jnp.full(3, 3.0), jnp.ones(3), jnp.array(0.03))
    assert np.sign(stepped).tolist() == [-1, 1, -1]


def wave_by_hand(scene, y):
    waves = scene.live * jnp.cos(T[:, None] + scene.components["phase"])
    return -jnp.sum((y - waves.sum(1)) ** 2) / (2 * 0.3**2)


@pytest.mark.slow
@pytest.mark.parametrize("by_hand", [False, True])
def test_a_phase_on_the_seam_is_summarised_on_the_circle(by_hand):
    own = {"component": {"phase": f"uniform(0, {2 * np.pi})"}, "periodic": {"phase": 2 * np.pi}}
    model = (
        radjax.Model(wave_by_hand, count="uniform(0, 1)", data=np.cos(T), **own)
        if by_hand
        else radjax.from_numpyro(wave, T, np.cos(T))
    )
    result = radjax.infer(model, method="smc", particles=4096)
    phase, sd = result.components[0]["phase"], 0.3 / np.sqrt(np.sum(np.sin(T) ** 2))
    assert np.sin(phase["mean"] / 2) == pytest.approx(0, abs=sd / 4)
    assert phase["sd"] == pytest.approx(sd, rel=0.15)
    assert result.modes == [[]]


EFFECTS, ERRORS = np.array([28.0, 8, -3, 7, -1, 1, 18, 12]), np.array([15.0, 10, 16, 11, 9, 11, 10, 18])


def schools(errors, effects):
    mu, tau = sample("mu", dist.Normal(0, 5)), sample("tau", dist.HalfCauchy(5))
    with numpyro.plate("schools", len(errors)):
        sample("effects", dist.Normal(sample("theta", dist.Normal(mu, tau)), errors), obs=effects)


@pytest.mark.slow
def test_eight_schools_agree_with_nuts_and_have_their_exact_evidence():
    result = radjax.infer(radjax.from_numpyro(schools, ERRORS, EFFECTS))
    non_centred = numpyro.handlers.reparam(schools, {"theta": numpyro.infer.reparam.LocScaleReparam(0)})
    nuts = numpyro.infer.MCMC(
        numpyro.infer.NUTS(non_centred, target_accept_prob=0.9),
        num_warmup=500,
        num_samples=8000,
        progress_bar=False,
    )
    nuts.run(jax.random.key(0), ERRORS, EFFECTS)
    for name in ("mu", "tau", "theta"):
        mine, theirs = (
            np.reshape(draws, (-1, *result.draws[name].shape[2:]))
            for draws in (result.draws[name], nuts.get_samples()[name])
        )
        for share in (0.1, 0.5, 0.9):  # Each sampler has 2,000 effective draws or more.
            below = np.mean(mine < np.quantile(theirs, share, axis=0), axis=0)
            assert below == pytest.approx(share, abs=4 * np.sqrt(2 * share * (1 - share) / 2000))
    taus = stats.halfcauchy(0, 5).ppf((np.arange(1000) + 0.5) / 1000)
    heights = [
        stats.multivariate_normal(cov=25 + np.diag(ERRORS**2 + tau**2)).logpdf(EFFECTS) for tau in taus
    ]
    exact = logsumexp(heights) - np.log(len(taus))
    assert result.log_evidence == pytest.approx(exact, abs=4 * result.log_evidence_error + 0.005)
    assert "theta[7]" in result.summary()
    assert result.counts == {}
    assert result.plot(Figure().add_subplot()).get_xlabel() == "mu"


def sums(y):
    level = sample("level", dist.Normal())
    with radjax.components("terms", count="binomial(2, 0.5)") as live:
        size = sample("size", dist.Normal(level + 2, 1))
    sample("y", dist.Normal(jnp.stack([level, (live * size).sum()]), 0.5), obs=y)


@pytest.mark.slow
def test_calibration_passes_a_right_model_and_fails_one_that_is_too_sure():
    model = radjax.from_numpyro(sums, np.zeros(2))
    assert radjax.calibrate(model, 40, method="smc", particles=1024).passed
    sure = replace(model, log_likelihood=lambda *both: 25 * model.log_likelihood(*both), residuals=None)
    assert not radjax.calibrate(sure, 40, method="smc", particles=1024).passed


@pytest.mark.slow
def test_prior_predictive_counts_are_negative_binomial():
    model = radjax.from_numpyro(lambda: sample("n", dist.Poisson(sample("mean", dist.Gamma(2))), obs=1))
    assert_frequencies(radjax.prior_predictive(model, DRAWS)["n"], stats.nbinom(2, 0.5).pmf(range(6)))


class OnlyADensity(dist.Distribution):
    support = dist.constraints.real

    def __init__(self, centre):
        self.centre = centre
        super().__init__()

    def log_prob(self, value):
        return dist.Normal(self.centre).log_prob(value)


@pytest.mark.slow
def test_a_distribution_that_cannot_draw_is_still_saved_with_its_log_likelihood(tmp_path):
    model = radjax.from_numpyro(
        lambda: sample("y", OnlyADensity(sample("mean", dist.Normal())), obs=np.ones(3))
    )
    radjax.infer(model, particles=1024).save(tmp_path / "result.nc")
    loaded = radjax.load(tmp_path / "result.nc")
    assert loaded.to_arviz().log_likelihood["y"].sizes["row"] == 3
    with pytest.raises(radjax.InputError, match="cannot draw data"):
        loaded.posterior_predictive()
    with pytest.raises(radjax.InputError, match="'y' cannot draw data"):
        radjax.prior_predictive(model)


def test_a_sweep_cannot_replace_the_total_count_of_several_kinds():
    job = model_job(radjax.from_numpyro(two_kinds, "poisson(1)", "poisson(1)", 3, np.zeros(2)))
    assert set(job.priors) == {"up_prior", "down_prior"}


def test_data_cannot_be_drawn_from_a_factor():
    model = radjax.from_numpyro(lambda: numpyro.factor("pull", -(sample("x", dist.Normal()) ** 2)))
    with pytest.raises(radjax.InputError, match="'pull' is a factor"):
        radjax.calibrate(model)

import numpy as np
import pymc as pm
import pytest
from scipy import stats
from scipy.special import gammaln, logsumexp

import pymc_mrf as mrf
from pymc_mrf.hidden.regions.counts import draw_in_range
from pymc_mrf.hidden.spatial.moves.fields import STEP_SIZE
from pymc_mrf.mcmc.blocks import law_of
from tests.checks import INTERPRETED, Z_LIMIT
from tests.hidden.regions import cases
from tests.hidden.regions.cases import KINDS, exact_draws, features, step_for, tiny_model

POTTS, SOFTMAX, GROUPED = KINDS
MOVED_BY = [
    (POTTS, (), "allocation"),
    (POTTS, "sites", "allocation"),
    (POTTS, "levels", "slope"),
    (POTTS, "psi", "psi"),
    (POTTS, "birth", "k"),
    (POTTS, "split", "k"),
    (SOFTMAX, "field", "fields"),
    (GROUPED, "cuts", "cuts"),
    *[
        (kind, *pair)
        for kind in (SOFTMAX, GROUPED)
        for pair in zip(
            ("fields", "shift", "psi", "levels", "jump"),
            ("fields", "fields", "psi", "slope", "k"),
            strict=True,
        )
    ],
]


def first_of(draws):
    return {name: np.array(values[0]) for name, values in draws.items()}


def restart(run, state):
    """Put a run in another state, without the cost of reading the model again."""
    rows, slope = run.regions.rows, run.regions.slopes.value
    rows.predictor[:] += cases.X[rows.region] * (state["slope"] - slope[0])
    rows.exposure[:], slope[:] = np.exp(rows.predictor), state["slope"]
    for name, value in state.items():
        run.point[name][...] = value


def begin(kind, seed, **options):
    (plan,) = step_for(kind, tiny_model(kind), **options).plans
    run = plan.begin(first_of(exact_draws(kind)), np.random.default_rng(seed), 0, 0, None)
    run.warmup.sweeps = {POTTS: 8, SOFTMAX: 6, GROUPED: 2}[kind]
    return run


@pytest.mark.parametrize(("kind", "move", "name"), MOVED_BY)
def test_each_move_alone_keeps_the_posterior(kind, move, name):
    before, run, points = exact_draws(kind), begin(kind, 2, moves=move), []
    if move == "fields":
        run.tuning[STEP_SIZE] = 0.8  # Long steps leave much for the acceptance test to correct.
    for i in range(len(before["k"])):
        restart(run, {key: values[i] for key, values in before.items()})
        run.draw()
        points.append({key: value.copy() for key, value in run.point.items()})
    after = cases.stack(points)
    # Entry 0 is in use whenever k > 1, so padding does not count as movement.
    several = before["k"] > 1
    old, new = (draws[name][several].reshape(several.sum(), -1)[:, 0] for draws in (before, after))
    assert np.mean(np.abs(new - old) > 1e-9) > 0.1
    change = features(after) - features(before)
    assert np.all(np.abs(change.mean(axis=0)) <= Z_LIMIT * stats.sem(change) + 1e-9)


@pytest.mark.parametrize("observed", [True, False], ids=["posterior", "likelihood off"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_chain_returns_the_exact_law(kind, observed):
    model = tiny_model(kind, observed)
    draws = cases.run_chain(step_for(kind, model), model.initial_point(), 2000)
    cases.assert_like_exact(draws, exact_draws(kind, observed))


def draw_from_laws(model, rng):
    laws = {rv.name: law_of(rv) for rv in model.free_RVs}
    state = {"k": laws["k"].draw(rng, np.log(cases.K_WEIGHTS)), "psi": laws["psi"].draw(rng)}
    state |= {name: laws[name].draw(rng, state["k"]) for name in ("fields", "cuts") if name in laws}
    state["allocation"] = laws["allocation"].draw(rng, *state.values())
    state["levels"] = laws["levels"].draw(rng, state["k"], *cases.LEVELS)
    return state | {"slope": rng.normal(*cases.SLOPE)}


@pytest.mark.parametrize("kind", KINDS)
def test_prior_draws_follow_the_prior(kind):
    rng = np.random.default_rng(3)
    draws = cases.stack([draw_from_laws(tiny_model(kind), rng) for _ in range(800)])
    cases.assert_like_exact(draws, exact_draws(kind, observed=False))


@pytest.mark.parametrize("kind", KINDS)
def test_calibration_by_simulation(kind):
    truths, run, rng = exact_draws(kind, observed=False), begin(kind, 4), np.random.default_rng(5)
    rows, ranks, kept = run.regions.rows, [], 9

    def quantities(state):
        means = (
            cases.EXPECTED * np.exp(cases.X * state["slope"]) * state["levels"][state["allocation"]]
        )
        fit = rows.least @ np.log(means[rows.region]) - means[rows.region].sum()
        return np.array([state["k"] + rng.random(), state["psi"], state["slope"], fit, *means])

    for i in range(200):
        truth = {name: values[i] for name, values in truths.items()}
        rows.least[:] = rows.most[:] = rows.value[:] = rng.poisson(
            quantities(truth)[4:][rows.region]
        )
        below, true = 0, quantities(truth)
        run.sweep(8 * run.warmup.sweeps)
        for _ in range(kept):
            run.sweep(2 * run.warmup.sweeps)
            run.draw()
            below += quantities(run.point) < true
        ranks.append(below)
    counts = np.array([np.bincount(column, minlength=kept + 1) for column in np.transpose(ranks)])
    assert stats.chisquare(counts, axis=1).pvalue.min() > 1e-4


def reference_logp(kind, draws):
    k, used = draws["k"], np.arange(cases.CAP) < draws["k"][:, None]
    gamma = stats.gamma(cases.LEVELS[0], scale=1 / cases.LEVELS[1]).logpdf(draws["levels"])
    total = np.log(cases.K_WEIGHTS[k - 1] / np.ptp(cases.PSI)) + gammaln(k + 1)
    total += np.where(used, gamma, -draws["levels"]).sum(axis=1)
    total += stats.norm(*cases.SLOPE).logpdf(draws["slope"]) + cases.log_likelihood(draws)
    if kind == POTTS:
        theta = [cases.exact_theta(*pair) for pair in zip(k, draws["psi"], strict=True)]
        return total + draws["psi"] * cases.like_weight(draws["allocation"]) - theta
    if kind == GROUPED:
        total += gammaln(k) + stats.norm.logpdf(draws["cuts"]).sum(axis=1)
    precision = np.linalg.inv(cases.field_covariance(kind))
    total -= np.einsum("dfi,ij,dfj->d", draws["fields"], precision, draws["fields"]) / 2
    chosen = np.take_along_axis(cases.level_weights(kind, draws), draws["allocation"][:, None], 1)
    return total + np.log(chosen).sum(axis=(1, 2))


@pytest.mark.parametrize("kind", KINDS)
def test_logp_is_the_joint_density(kind):
    model, draws = tiny_model(kind), {name: v[:25] for name, v in exact_draws(kind).items()}
    logp = model.compile_logp(**INTERPRETED)
    points = [{name: values[i] for name, values in draws.items()} for i in range(25)]
    law = law_of(model["allocation"])
    tolerance = Z_LIMIT * law.normaliser.errors.max() if kind == POTTS else 1e-8
    np.testing.assert_allclose([*map(logp, points)], reference_logp(kind, draws), atol=tolerance)
    point = next(point for point in points if point["k"] == 3)
    assert logp(point | {"allocation": np.full(5, 3)}) == -np.inf
    assert logp(point | {"levels": point["levels"][[1, 0, 2, 3]]}) == -np.inf


def test_k_and_psi_match_enumeration_on_a_lattice():
    lattice = mrf.Grid(np.arange(4), np.arange(4))
    edges, counts = lattice.edges, np.array([1, 2, 9, 0, 4, 11, 2, 5, 14])
    with pm.Model() as model:
        risks = mrf.PottsField("", mrf.Graph.from_edges(edges), k=[1, 1, 1, 1], psi=(0, 1.5))
        mrf.RegionCounts("y", risks, 4.0, observed=counts)
    psi, joint = (np.arange(60) + 0.5) / 40, []
    for k in range(1, 5):
        colours = cases.colourings(k, 9)
        totals = [((colours == j) @ counts, 4 * np.sum(colours == j, axis=1)) for j in range(k)]
        evidence = sum(gammaln(1 + y) - (1 + y) * np.log(1 + e) for y, e in totals)
        like = cases.like_weight(colours, edges, np.ones(12)).astype(int)
        pulls = np.outer(psi, np.arange(13))
        sums = [logsumexp(pulls, 1, np.bincount(like, w, 13)) for w in (np.exp(evidence), None)]
        joint.append(np.exp(sums[0] - sums[1]).reshape(3, 20).sum(axis=1))
    joint = np.ravel(joint) / np.sum(joint)
    draws = cases.run_chain(step_for(POTTS, model), model.initial_point(), 15_000)
    cell = 3 * (draws["k"] - 1) + (2 * draws["psi"]).astype(int)
    likely, error = np.flatnonzero(joint > 0.002), law_of(risks.allocation).normaliser.errors.max()
    assert likely.size >= 8
    cases.assert_means(1.0 * (cell[:, None] == likely), joint[likely], error * joint[likely])


@pytest.mark.parametrize(
    ("mean", "least", "most"), [(3, 1, 4), (0.01, 5, 9), (400, 1, 9), (900, 880, np.inf)]
)
def test_a_count_is_drawn_from_its_range(mean, least, most):
    rng, values = np.random.default_rng(6), np.arange(least, min(most, 1300) + 1)
    drawn = [draw_in_range(float(mean), float(least), float(most), rng) for _ in range(4000)]
    log_p = stats.poisson.logpmf(values, mean)
    p = np.exp(log_p - logsumexp(log_p))
    assert least <= min(drawn) <= max(drawn) <= most
    assert abs(np.mean(drawn) - p @ values) < Z_LIMIT * np.sqrt(
        p @ (values - p @ values) ** 2 / 4000
    )

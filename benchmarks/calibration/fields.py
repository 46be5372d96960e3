"""Fields on a line, on a graph, and added to one another."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

import pymc_mrf as mrf
from benchmarks.calibration.harness import Case, placeholder

# Equal widths would hide a wrong weight.
CELLS = mrf.Partition(np.linspace(0, 2, 13) + np.linspace(0, 1, 13) ** 2)
OPEN_CELLS = mrf.Partition([*CELLS.edges[:-1], np.inf])
PROBED = [0, 4, 8, 11]
# A lattice of 3 x 4 with one diagonal, a pair, and an island.
MAP = mrf.Graph.from_edges(
    [
        *((i, i + 1) for i in range(12) if i % 4 < 3),
        *((i, i + 4) for i in range(8)),
        (0, 5),
        (12, 13),
    ],
    15,
)
EXPECTED = np.resize([2.0, 10, 5, 20], len(MAP))


def field_case(quantities, thin, tune=100, **options):
    step = mrf.SegmentRescaleMetropolis(pm.modelcontext(None).free_RVs)
    return Case(step, quantities, thin, tune, **options)


def shape_of(nu, probed=PROBED):
    log_p = pt.special.log_softmax(nu, axis=-1)
    return {"log p": log_p[probed], "roughness": pt.abs(pt.diff(nu, 2)).sum()}


def _counted(nu):
    mrf.CellCounts("y", nu, n=60, observed=placeholder("y", np.full(len(CELLS), 5)))
    return shape_of(nu)


def _smooth(cells=CELLS, **terms):
    return mrf.MRFLogIntensity("nu", cells, precision=pm.LogNormal("precision", 1, 1), **terms)


def _covariates(rows):
    """Return two correlated columns that are not centred."""
    return np.random.default_rng(0).normal(0.5, 1, (rows, 2)) @ [[1, 0.5], [0, 1]]


def paper():
    terms = {"alpha": 2, "beta": np.linspace(1, 4, 12), "gamma": 1, "delta": -0.5, "epsilon": 1}
    nu = mrf.MRFLogIntensity("nu", OPEN_CELLS, **terms)
    return field_case(_counted(nu) | {"level": pt.logsumexp(nu)}, thin=2)


def tabulated():
    nu = _smooth(alpha=2, beta=np.linspace(1, 4, 12), gamma=2, epsilon=1)
    return field_case(_counted(nu), thin=4)


def cauchy():
    nu = _smooth(OPEN_CELLS, gamma=2, curvature=4, third=1, df=1, level=(0, 0.01))
    return field_case(_counted(nu), thin=4)


def log_concave():
    return field_case(_counted(_smooth(gamma=0.5, curvature=10, constraints=mrf.LogConcave())), 4)


def staircase():
    terms = {"gamma": 1e4, "df": 0.5, "constraints": mrf.Decreasing()}
    return field_case(_counted(mrf.MRFLogIntensity("nu", CELLS, **terms)), thin=4)


def decreasing():
    return field_case(_counted(_smooth(gamma=2, df=4, constraints=mrf.Decreasing())), thin=4)


def unimodal():
    return field_case(_counted(_smooth(gamma=2, constraints=mrf.Unimodal())), thin=2, tune=60)


def known_shape():
    nu = _smooth(curvature=100, df=1, level=(0, 0.01))
    mrf.KnownShape("shape", nu, mrf.Unimodal())
    return field_case(_counted(nu), thin=4)


def brackets(each=200):
    nu, edges = _smooth(OPEN_CELLS, gamma=1, curvature=2), [0, 0.3, 0.8, 1.2, 2, np.inf]
    mrf.BracketCounts("y", nu, OPEN_CELLS, edges, observed=placeholder("y", np.full(5, each)))
    return field_case(shape_of(nu), thin=3)


def census():
    return brackets(each=200_000)


def hazard(rows=40):
    nu, slope = (
        _smooth(gamma=2, curvature=4, level=(-0.5, 0.5)),
        pm.Normal("slope", 0, 0.5, shape=2),
    )
    entry, end = np.resize([0, 0, 0.4], rows), np.linspace(1, 3, rows)
    events, log_risk = pm.Data("events", np.ones(rows)), _covariates(rows) @ slope
    rest = {"event_observed": events, "entry": entry, "log_risk": log_risk}
    mrf.CellHazard("y", nu, CELLS, **rest, observed=placeholder("y", end))

    def censor(drawn, rng):
        return {"y_data": np.minimum(drawn["y"], end), "events": drawn["y"] < end}

    return field_case({"nu": nu[PROBED], "slope": slope}, thin=3, record=censor)


def regression(rows=48):
    nu, slope = _smooth(gamma=1, curvature=4, level=(1, 1)), pm.Normal("slope", 0, 0.5, shape=2)
    logit = nu[np.arange(rows) % len(CELLS)] + _covariates(rows) @ slope
    pm.Binomial("y", 3, logit_p=logit, observed=placeholder("y", np.ones(rows, int)))
    return field_case({"nu": nu[PROBED], "slope": slope}, thin=3)


def bym2():
    sigma, rho = pm.HalfNormal("sigma", 1), pm.Beta("rho", 0.5, 0.5)
    phi = mrf.MRFLogIntensity("phi", MAP.scaled(), gamma=1)
    effect = pt.sqrt(rho) * phi + pt.sqrt(1 - rho) * pm.Normal("theta", shape=len(MAP))
    trend = (
        pm.Normal("intercept", 0, 0.5) + pm.Normal("slope", 0, 0.3) * _covariates(len(MAP))[:, 0]
    )
    log_risk = trend + sigma * effect
    pm.Poisson("y", EXPECTED * pt.exp(log_risk), observed=placeholder("y", EXPECTED.astype(int)))
    some = [0, 6, 12, 14]
    return field_case({"log risk": log_risk[some], "phi": phi[some]}, thin=3)


def _curves(name, scale, count):
    """Return the coefficients of some curves of a learned size, and the curves on the cells."""
    coefficients = mrf.MRFLogIntensity(
        name,
        mrf.Partition(np.arange(6)),
        gamma=1,
        curvature=1,
        precision=pm.HalfNormal(scale, 1) ** -2,
        level=(0, 0.01),
        shape=(count, 5),
    )
    basis = np.array([np.interp(CELLS.centres, np.linspace(0, 3, 5), hat) for hat in np.eye(5)])
    return coefficients, coefficients @ basis


def _table_case(changes, coefficients, sizes):
    shared = _smooth(gamma=1, curvature=4, level=(0, 0.01))
    nu, counts = shared + changes, np.outer(sizes, np.ones(len(CELLS), int)) // len(CELLS)
    mrf.CellCounts("y", nu, n=np.array(sizes), observed=placeholder("y", counts))
    own = {"group's log p": pt.special.log_softmax(nu, axis=-1)[:3, 4]}
    tilt = coefficients[:, -1] - coefficients[:, 0]
    return field_case(shape_of(shared) | own | {"tilt": tilt}, thin=3)


def pooled():
    deviation, curves = _curves("deviation", "scale", 3)
    return _table_case(curves, deviation, (12, 36, 120))


def covariates(strata=6):
    """Each of two covariates has a line and a bend, and a scale of its own."""
    effects, curves = zip(*(_curves(f"effect_{i}", f"scale_{i}", 2) for i in (0, 1)), strict=True)
    designs = [np.column_stack([z, np.cos(2 * z)]) for z in _covariates(strata).T]
    changes = designs[0] @ curves[0] + designs[1] @ curves[1]
    return _table_case(changes, pt.concatenate(effects), np.resize([12, 36, 120], strata))


CASES = (
    *(paper, tabulated, cauchy, log_concave, decreasing, staircase, unimodal, known_shape),
    *(brackets, census, hazard, regression, bym2, pooled, covariates),
)

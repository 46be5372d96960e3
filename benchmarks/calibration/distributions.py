"""Two models with a `FieldDistribution`, under the default `StandardField`."""

from functools import partial

import numpy as np
import pymc as pm
from scipy import linalg
from scipy.special import softmax

import pymc_mrf as mrf
from benchmarks.calibration.fields import field_case, shape_of
from benchmarks.calibration.harness import placeholder
from benchmarks.errors_peers import gaussian_prior
from pymc_mrf.field.continuous.prior import PIN_SD

PROBED = [0, 12, 21, 30]


def _pinned_fields(model, count, rng, batch=50_000):
    """Return exact draws of the precision and field given the pseudo-observations, by rejection."""
    rough, jumps, centre = gaussian_prior(model["nu"])
    scaled, basis = linalg.eigh(rough, rough + jumps + 1)
    means = [model[f"nu_{name}"].owner.inputs[2] for name in ("location", "spread")]
    values, kept = np.array([mean.owner.inputs[1].data for mean in means]), []
    while len(kept) < count:
        log_precision = rng.normal(0, 2, batch)
        spread = np.exp(-np.outer(log_precision, scaled > 0.5) / 2)
        fields = centre + rng.normal(0, spread) @ basis.T
        misses = softmax(fields, axis=1) @ values.T / PIN_SD
        keep = np.sum(misses**2, axis=1) / 2 < rng.standard_exponential(batch)
        kept += zip(np.exp(log_precision[keep]), fields[keep], strict=True)
    return dict(zip(("nu_precision", "nu"), zip(*kept, strict=True), strict=True))


def _case(nu, quantities, thin):
    given = partial(_pinned_fields, pm.modelcontext(None))
    return field_case(shape_of(nu, PROBED) | quantities, thin, tune=150, given=given)


def unknown_errors(rows=100):
    nu, x = mrf.StandardField("nu"), np.linspace(-1, 2, rows)
    loc, sigma = pm.Normal("intercept") + pm.Normal("slope") * x, pm.LogNormal("sigma", 0, 0.3)
    mrf.FieldDistribution("y", nu, loc=loc, scale=sigma, observed=placeholder("y", x))
    return _case(nu, {}, thin=3)


def random_intercepts(groups=20, size=5):
    group, x = np.arange(groups * size) % groups, np.linspace(-1, 2, groups * size)
    nu, loc, sigma = mrf.StandardField("nu"), pm.Normal("intercept"), pm.LogNormal("sigma", 0, 0.3)
    effect = mrf.FieldDistribution("effect", nu, loc=loc, scale=sigma, shape=groups)
    mean = effect[group] + pm.Normal("slope") * x
    pm.Normal("y", mean, pm.LogNormal("noise", -0.5, 0.3), observed=placeholder("y", x))
    density = pm.logp(mrf.FieldDistribution.dist(nu), (effect - loc) / sigma, warn_rvs=False).sum()
    named = {"first effect": effect[0], "largest effect": effect.max(), "their density": density}
    return _case(nu, named, thin=3)


def concave_errors(rows=20):
    """Few cells and values need no pins, and leave kinks free to swap."""
    cells = mrf.Partition([-np.inf, -2, -1.2, -0.9, 0.1, 0.5, 1.7, 2.5, np.inf], tails=1)
    terms = {"gamma": 1, "curvature": 2, "df": 3, "precision": pm.LogNormal("precision", 0, 0.5)}
    nu, x = mrf.MRFLogIntensity("nu", cells, **terms, constraints=mrf.LogConcave()), np.arange(rows)
    loc, sigma = pm.Normal("intercept"), pm.LogNormal("sigma", 0, 0.3)
    mrf.FieldDistribution("y", nu, loc=loc, scale=sigma, observed=placeholder("y", x / rows))
    return field_case(shape_of(nu, [1, 3, 4, 6]), thin=1, tune=40)


CASES = (unknown_errors, random_intercepts, concave_errors)

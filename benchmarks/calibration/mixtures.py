"""Normal mixtures, trees of beta splits, and measurement error."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

import pymc_mrf as mrf
from benchmarks.calibration.fields import CELLS, PROBED
from benchmarks.calibration.harness import Case, placeholder
from pymc_mrf.mixtures.errors.model import Design
from pymc_mrf.mixtures.errors.step import StudyStep

SPAN, ROUNDING = (-1, 1), 0.1
STUDY_PRIOR = {"k": [1, 1, 1, 1], "mean_prior": (0, 0.7), "rate_prior": (4, 20)}


def _shape_of(mixture):
    """Return quantities that do not depend on the components' labels."""
    weights, means, sigmas = mixture[:3]
    z = (np.array([[-1], [0], [2]]) - means) / sigmas
    return {
        "density": pt.exp(-(z**2) / 2) @ (weights / sigmas),
        "largest weight": weights.max(),
        "mean log sigma": weights @ pt.log(sigmas),
    }


def _rounded(x):
    return (x / ROUNDING).round() * ROUNDING


def finite_mixture(size=30):
    mixture = mrf.NormalMixturePrior("", SPAN, max_components=8)
    x = placeholder("x", np.linspace(*SPAN, size))
    mrf.MixtureValues("x", mixture, rounding=0, observed=x)
    return Case(mrf.MixtureJumps(), _shape_of(mixture), thin=1, tune=50)


def process_mixture(size=30):
    mixture = mrf.DirichletProcessMixture("", SPAN)
    x = placeholder("x", np.linspace(*SPAN, size))
    mrf.MixtureValues("x", mixture, rounding=ROUNDING, observed=x)

    def record(drawn, rng):
        return {"x_data": _rounded(drawn["x"])}

    return Case(mrf.MixtureJumps(), _shape_of(mixture), thin=1, tune=50, record=record)


def latent_mixture(size=12):
    mixture = mrf.DirichletProcessMixture("", SPAN, mean_prior=(1, 1), rate_prior=(4, 20))
    x = mrf.MixtureValues("x", mixture, shape=size)
    pm.Poisson("y", pt.exp(x), observed=placeholder("y", np.ones(size, int)))
    named = _shape_of(mixture) | {"first value": x[0], "their sd": x.std()}
    return Case(mrf.MixtureJumps(sweeps=3), named, thin=4, tune=40)


def _tree_case(nu, thin):
    named = {"log p": pt.special.log_softmax(nu, axis=-1)[PROBED], "level": pt.logsumexp(nu)}
    return Case(mrf.ConjugateSplits(), named, thin, tune=10)


def dirichlet_process():
    nu = mrf.DirichletProcess("nu", CELLS, concentration=5)
    mrf.CellCounts("y", nu, observed=placeholder("y", np.full(len(CELLS), 5)))
    return _tree_case(nu, thin=1)


def polya_tree():
    """Brackets that cut cells are not conjugate."""
    nu, edges = mrf.PolyaTree("nu", CELLS), [0, 0.3, 0.8, 1.2, 2, 3]
    mrf.BracketCounts("y", nu, CELLS, edges, observed=placeholder("y", np.full(5, 8)))
    return _tree_case(nu, thin=1)


class FixedDesign(Design):
    """The priors of `fit_measurement_error` are scaled by the data. These can be drawn from."""

    def origins(self):
        return 0.2, 0.5

    def coefficient_sds(self):
        return np.array([1.0, 0.8, 0.5])

    def error_prior(self):
        return np.array([[0.3, 0.5], [1.0, 0.3], [4.0, 1.0]])


def measurement_error(size=30, known=8, is_log=True, calibrate=True):
    """Subjects have two surrogates, one or none. The validated values are rounded."""
    mixture, age = mrf.NormalMixturePrior("", SPAN, **STUDY_PRIOR), np.resize([1.0, 2, 4], size)
    true = placeholder("validated", np.linspace(*SPAN, known))
    validated = mrf.MixtureValues("validated", mixture, rounding=ROUNDING, observed=true)
    latent = mrf.MixtureValues("latent", mixture, shape=size - known)
    t = mean = pt.concatenate([_rounded(validated), latent])
    if calibrate:
        mean = pm.Normal("error_level", 0.3, 0.5) + pm.Normal("error_slope", 1, 0.3) * (t - 0.2)
    sigma = pm.Gamma("error_precision", 4, 1, default_transform=None) ** -0.5
    seen = np.arange(2) < np.append(np.resize([2, 1], size - 1), 0)[:, None]
    u = placeholder("surrogate", np.zeros(seen.sum()))
    pm.Normal("surrogate", mean[seen.nonzero()[0]], sigma, observed=u)
    logit = pm.Normal("level") + pm.Normal("slope", 0, 0.8) * ((pt.exp(t) if is_log else t) - 0.5)
    other = pm.Normal("covariate_slope", 0, 0.5, shape=1)
    logit += other * (age - age.mean())
    pm.Bernoulli("y", logit_p=logit, observed=placeholder("y", np.zeros(size, int)))
    step = StudyStep(pm.modelcontext(None).free_RVs, design=None, sweeps=10)

    def record(drawn, rng):
        true, surrogates = _rounded(drawn["validated"]), np.full(seen.shape, np.nan)
        surrogates[seen] = drawn["surrogate"]
        data = drawn["y"], surrogates, true, np.full(known, ROUNDING), age[:, None]
        step.plans[0].design = FixedDesign(*data, is_log, calibrate, None)
        return {"validated_data": true}

    named = _shape_of(mixture) | {"covariate slope": other[0], "latent": latent[[0, -1]]}
    return Case(step, named, thin=2, record=record)


CASES = (
    finite_mixture,
    process_mixture,
    latent_mixture,
    dirichlet_process,
    polya_tree,
    measurement_error,
)

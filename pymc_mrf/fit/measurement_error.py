"""`fit_measurement_error`: logistic regression on a covariate that is seen through surrogates."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pymc_mrf.domains.columns import check_columns, name_of
from pymc_mrf.fit.mixture_sampling import sample_mixture
from pymc_mrf.fit.sampling import read_options
from pymc_mrf.fit.study import read_subjects
from pymc_mrf.mixtures.errors.model import build
from pymc_mrf.mixtures.errors.step import StudyStep
from pymc_mrf.mixtures.runs import MAX_VALUES
from pymc_mrf.report import MeasurementErrorFit

PRIORS = ("mixture", "normal")
MAX_STORED_VALUES = 50_000_000


def fit_measurement_error(
    y: ArrayLike,
    surrogate: ArrayLike,
    true: ArrayLike | None = None,
    *,
    covariates: Any = None,
    error: str = "normal",
    prior: str = "mixture",
    calibrate: bool | None = None,
    error_sigma: float | None = None,
    max_components: int = 30,
    label: str | None = None,
    draws: int = 1000,
    tune: int | None = None,
    chains: int = 4,
    cores: int = 1,
    random_seed: Any = None,
    progressbar: bool = False,
) -> MeasurementErrorFit:
    """Fit logit P(y = 1) = intercept + slope x + ..., where x is mostly seen with error.

    Parameters
    ----------
    y : array_like
        Each subject's outcome, 0 or 1.
    surrogate : array_like
        Each subject's measurement of x, or a row of replicates. NaN marks a missing one.
    true : array_like, optional
        x itself in the validation group, and NaN elsewhere.
    covariates : DataFrame, mapping or array_like, optional
        Further covariates, known for everyone.
    error : {"normal", "lognormal"}
        surrogate = error_intercept + error_slope x + normal error; or the same in logs, in which
        case the prior is that of log x.
    prior : {"mixture", "normal"}
        The prior of x: `NormalMixturePrior`, or its case of one component.
    calibrate : bool, optional
        Whether the error's intercept and slope are learned, or are 0 and 1. By default they are
        learned if there is a validation group.
    error_sigma : float, optional
        The error's standard deviation, if it is known.
    max_components : int
        The cap on the mixture's components.
    label : str, optional
        The name of x in plots, by default that of `true`.
    draws, tune, chains, cores, random_seed, progressbar
        Passed to `pm.sample`.
    """
    options = read_options(draws, tune, chains, cores, random_seed, progressbar)
    check_columns(MAX_VALUES, y=y, surrogate=surrogate, true=true, covariates=covariates)
    if prior not in PRIORS:
        raise ValueError(f"prior must be one of {PRIORS}; got {prior!r}.")
    design, order, names = read_subjects(
        y, surrogate, true, covariates, error, calibrate, error_sigma
    )
    known = design.true.size
    coords = {"unseen": order[known:]} | ({"covariate": names} if names else {})
    is_kept = (order.size - known) * draws * (chains or 2) <= MAX_STORED_VALUES

    def pose(**cap: Any) -> tuple[Any, Any]:
        model, mixture = build(design, coords, **({"k": 1} if prior == "normal" else cap))
        if not is_kept:
            options["var_names"] = [v.name for v in model.unobserved_RVs if v.name != "latent"]
        return model, mixture

    step = partial(StudyStep, design=design)
    idata, model, notes = sample_mixture(
        pose, max_components, options, step, _covariate_slopes, order.size
    )
    back = np.argsort(order)
    data = {
        "y": design.outcome[back],
        "true": np.append(design.true, np.full(order.size - known, np.nan))[back],
        "covariates": design.covariates[back],
    }
    return MeasurementErrorFit.of(
        idata, model, data, design.is_log, name_of(true, label, "x"), notes
    )


def _covariate_slopes(posterior: Any) -> list[Any]:
    return [values for values in posterior.data_vars.values() if "covariate" in values.dims]

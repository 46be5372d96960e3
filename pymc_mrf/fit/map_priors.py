"""The priors of a disease map: the caller's, or defaults that do not depend on units."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size
from pytensor.tensor import TensorVariable

from pymc_mrf.fit.map_data import MapData

LEVEL_SD = 5.0
SLOPE_SD = 2.5


def require_known(priors: Mapping[str, Any], names: Collection[str], model: str) -> None:
    if unknown := [name for name in priors if name not in names]:
        raise ValueError(
            f"The model {model!r} has no prior called {unknown[0]!r}. Choose from {list(names)}."
        )


def add_prior(
    name: str,
    prior: Any,
    bounds: tuple[float, float] = (-np.inf, np.inf),
    dims: str | None = None,
) -> TensorVariable:
    """Register a copy of a `.dist()` in the current model, as a scalar or along `dims`."""
    model = pm.modelcontext(None)
    if not (isinstance(prior, TensorVariable) and prior.owner and _is_distribution(prior)):
        raise TypeError(
            f"The prior of {name} must be an unnamed PyMC distribution, such as "
            f"pm.HalfNormal.dist(1); got {prior!r}."
        )
    shape = () if dims is None else (len(model.coords[dims]),)
    if prior.type.shape not in ((), shape):
        raise ValueError(f"The prior of {name} needs the shape {shape}; got {prior.type.shape}.")
    variable = change_dist_size(prior, shape)
    for outside in filter(np.isfinite, (bounds[0] - 1e-9, bounds[1] + 1e-9)):
        if pm.logp(variable, outside).eval(mode="FAST_COMPILE") > -np.inf:
            raise ValueError(f"The prior of {name} must lie within {bounds}. Truncate it.")
    return model.register_rv(variable, name, dims=dims)


def _is_distribution(prior: TensorVariable) -> bool:
    return hasattr(prior.owner.op, "ndim_supp") and prior.name is None


def add_regression(data: MapData, priors: Mapping[str, Any]) -> TensorVariable:
    """Add `intercept` and `slope` to the current model, and return their part of the log risk.

    The default prior is on `level`, the log risk at the mean of the covariates, so that neither
    their units nor their origins matter.
    """
    centre, trend, shift = data.covariates.mean(axis=0), 0.0, 0.0
    if data.covariate_names:
        default = pm.Normal.dist(0, SLOPE_SD / data.covariates.std(axis=0))
        slope = add_prior("slope", priors.get("slope", default), dims="covariate")
        columns = data.covariates if "intercept" in priors else data.covariates - centre
        trend, shift = pt.dot(columns, slope), pt.dot(centre, slope)
    elif "slope" in priors:
        raise ValueError("priors has a slope, but there are no covariates. Leave it out.")
    if "intercept" in priors:
        return add_prior("intercept", priors["intercept"]) + trend
    level = pm.Normal("level" if data.covariate_names else "intercept", _crude(data), LEVEL_SD)
    if data.covariate_names:
        pm.Deterministic("intercept", level - shift)
    return level + trend


def _crude(data: MapData) -> float:
    """Return the log of the overall ratio of cases to expected cases."""
    seen = data.informative
    if not seen.any():
        return 0.0
    return float(np.log((data.ranges[seen, 0].sum() + 0.5) / data.expected[seen].sum()))

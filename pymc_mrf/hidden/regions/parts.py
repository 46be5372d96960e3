"""The variables, arguments and likelihood that every allocation of risks has."""

from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pytensor.graph.basic import Variable
from scipy.special import gammaln

from pymc_mrf.domains.graph import Graph
from pymc_mrf.domains.inputs import as_finite, as_floats, as_non_negative, as_vector, refuse
from pymc_mrf.field.ranges import PoissonRanges
from pymc_mrf.mcmc.blocks import Count, Part, Parts

DEFAULT_MAX_K = 12
LARGEST_MAX_K = 50
MEAN_EXTRA_LEVELS = 3


class AllocatedRisks(NamedTuple):
    """The variables of a block that gives each region one of k levels of risk."""

    k: Variable
    psi: Variable
    """The strength of the spatial dependence."""
    levels: Variable
    """The first k are in increasing order, and the rest are padding."""
    allocation: Variable
    """Each region's level, counted from zero."""
    risk: Variable
    """`levels[allocation]`, for use in the mean of a count."""
    graph: Graph


class Uniform(Part):
    def __init__(self, lower: float, upper: float) -> None:
        self.lower, self.upper = lower, upper

    def draw(self, rng: np.random.Generator, *parameters: Any) -> Any:
        return rng.uniform(self.lower, self.upper)

    def logp(self, value: Any, *parameters: Any) -> Variable:
        return pm.logp(pm.Uniform.dist(self.lower, self.upper), value)

    def start(self, *parameters: Any) -> Any:
        return np.float64((self.lower + self.upper) / 2)


def log_ordering(value: Any, count: Any) -> Variable:
    """Return what sorting its first `count` independent entries adds to a vector's logp."""
    in_order = (value[1:] >= value[:-1]) | (pt.arange(1, value.shape[0]) >= count)
    return pt.switch(in_order.all(), pt.gammaln(count + 1.0), -np.inf)


class Levels(Part):
    """Given k, a shape and a rate: k sorted gamma variables, then unit exponentials."""

    def __init__(self, cap: int) -> None:
        self.cap = cap

    def shape(self, *parameters: Any) -> tuple[Any, ...]:
        return (self.cap,)

    def draw(self, rng: np.random.Generator, *parameters: Any) -> Any:
        k, shape, rate = parameters
        used = np.sort(rng.gamma(shape, 1 / rate, int(k)))
        return np.concatenate([used, rng.exponential(size=self.cap - int(k))])

    def logp(self, value: Any, *parameters: Any) -> Variable:
        k, shape, rate = parameters
        used = pm.logp(pm.Gamma.dist(shape, rate), value)
        each = pt.switch(np.arange(self.cap) < k, used, pm.logp(pm.Exponential.dist(1.0), value))
        return each.sum() + log_ordering(value, k)

    def start(self, *parameters: Any) -> Any:
        return np.float64(1)


class Allocation(Part):
    """A level for each region. Its first two parameters are k and psi."""

    dtype = "int64"

    def __init__(self, size: int) -> None:
        self.size = size

    def shape(self, *parameters: Any) -> tuple[Any, ...]:
        return (self.size,)

    def logp(self, value: Any, *parameters: Any) -> Variable:
        k, psi = parameters[:2]
        inside = pt.clip(value, 0, k - 1)
        logp = pt.switch(pt.eq(inside, value).all(), self.log_mass(inside, *parameters), -np.inf)
        return check_parameters(logp, psi >= 0, msg="psi >= 0")

    def log_mass(self, value: Any, *parameters: Any) -> Variable:
        """Return the logp of a value whose levels all exist."""
        raise NotImplementedError

    def log_conditional(self, value: Any, *parameters: Any) -> np.ndarray:
        """From arrays: each level's log chance in each region, given the other regions' levels."""
        raise NotImplementedError

    def start(self, *parameters: Any) -> Any:
        return 0


def log_weights_of_k(k: Any, max_k: int | None) -> np.ndarray:
    """Return the log prior weights of 1, 2, ... levels, up to the cap."""
    if k is None:
        extra = np.arange(whole_count(DEFAULT_MAX_K if max_k is None else max_k, "max_k"))
        return np.asarray(extra * np.log(MEAN_EXTRA_LEVELS) - gammaln(extra + 1))
    if isinstance(k, Variable):
        raise ValueError(f"k cannot be a variable; got {k}. Give its prior weights as numbers.")
    if max_k is not None:
        raise ValueError(f"k={k!r} sets the most levels itself. Leave out max_k={max_k!r}.")
    if np.ndim(k) == 0:
        return np.where(np.arange(1, whole_count(k, "k") + 1) == k, 0.0, -np.inf)
    weights = np.trim_zeros(as_vector(as_non_negative(k, "k"), "k"), "b")
    if not 0 < weights.size <= LARGEST_MAX_K or not np.trim_zeros(weights).all():
        raise ValueError(
            f"k must hold the prior weights of 1, 2, ... levels, up to {LARGEST_MAX_K}, some "
            f"positive and with no zero between those; got {k!r}."
        )
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(weights))


def whole_count(value: Any, name: str) -> int:
    if isinstance(value, bool) or not (
        isinstance(value, int | np.integer) and 0 < value <= LARGEST_MAX_K
    ):
        raise ValueError(f"{name} must be a whole number from 1 to {LARGEST_MAX_K}; got {value!r}.")
    return int(value)


def read_psi(psi: Any, default_upper: float) -> Uniform | Variable:
    """Return the law of psi, or the tensor that gives it."""
    if psi is None:
        return Uniform(0.0, default_upper)
    if isinstance(psi, Variable):
        return _scalar(psi, "psi")
    values = as_non_negative(psi, "psi")
    if values.ndim == 0:
        return pt.as_tensor(values)
    if values.shape != (2,) or values[0] >= values[1]:
        raise ValueError(
            "psi must be a number, a scalar variable, or the ends (lower, upper) of a uniform "
            f"prior; got {psi!r}."
        )
    return Uniform(*values.tolist())


def _scalar(value: Variable, name: str) -> Variable:
    if value.ndim:
        raise ValueError(f"{name} must be a scalar; got {value} with {value.ndim} dimensions.")
    return value.astype("float64")


def _level_prior(level_prior: Any) -> list[Any]:
    if not hasattr(level_prior, "__len__") or len(level_prior) != 2:
        raise ValueError(f"level_prior must be a pair (shape, rate); got {level_prior!r}.")
    for value in level_prior:
        if not isinstance(value, Variable):
            number = as_finite(value, "level_prior")
            refuse(number <= 0, number, "level_prior", "zero or negative")
    return [_scalar(pt.as_tensor(value), "each part of level_prior") for value in level_prior]


def add_shared_parts(
    parts: Parts, log_weights: np.ndarray, capped: bool, psi: Uniform | Variable, level_prior: Any
) -> tuple[Variable, Variable, Variable]:
    """Register k, psi and the levels. If `capped`, a posterior at the cap gives a warning."""
    prior, cap = _level_prior(level_prior), log_weights.size
    lowest = int(np.isfinite(log_weights).argmax()) + 1
    count = Count(lowest, cap, "max_k" if capped and cap > 1 else "")
    k = parts.add("k", count, log_weights[lowest - 1 :])
    strength = parts.add("psi", psi) if isinstance(psi, Uniform) else psi
    return k, strength, parts.add("levels", Levels(cap), k, *prior)


def region_dims(dims: Any, graph: Graph) -> tuple[str] | None:
    """Return the name of the regions' dimension, which is added to the model if it is new."""
    if dims is None:
        return None
    model, (name, *more) = pm.modelcontext(None), [dims] if isinstance(dims, str) else dims
    if name not in model.coords:
        model.add_coord(name, graph.labels.tolist())
    if more or len(model.coords[name] or graph.labels) != len(graph):
        raise ValueError(f"dims must name one dimension of {len(graph)} regions; got {dims!r}.")
    return (name,)


def RegionCounts(
    name: str, risks: AllocatedRisks, expected: Any, *, observed: Any = None, dims: Any = None
) -> Variable:
    """Poisson counts with means `expected * risks.risk`.

    Parameters
    ----------
    risks
        What `PottsField` or `SpatialMixture` returned.
    expected : array_like or tensor
        A value for each region. It may depend on other variables, as `E * pt.exp(X @ slope)` does.
    observed : array_like, optional
        A count for each region, with NaN for a missing one, or a row `(least, most)` for each.
        Labelled data are matched to the regions by label.
    """
    if not isinstance(risks, AllocatedRisks):
        raise TypeError(f"risks must come from PottsField or SpatialMixture; got {risks!r}.")
    if not isinstance(expected, Variable):
        if np.ndim(expected):
            expected = as_vector(
                as_floats(risks.graph.align(expected, "expected"), "expected"), "expected"
            )
        expected = as_non_negative(expected, "expected")
    mean, dims = expected * risks.risk, region_dims(dims, risks.graph)
    if observed is not None and not isinstance(observed, Variable):
        observed = _counts_or_ranges(risks.graph.align(observed, "observed"))
    if np.ndim(observed) < 2:
        return pm.Poisson(name, mean, observed=observed, dims=dims)
    if dims:
        pm.modelcontext(None).add_coord("end", ["least", "most"])
    return PoissonRanges(name, mean, observed=observed, dims=dims and (*dims, "end"))


def _counts_or_ranges(observed: Any) -> np.ndarray:
    values = as_floats(observed, "observed")
    if values.shape[1:] == (2,):
        return values
    values = as_vector(values, "observed")
    missing = np.isnan(values)
    counts = as_non_negative(np.where(missing, 0, values), "observed")
    refuse(counts % 1 != 0, counts, "observed", "not whole numbers", "Give numbers of cases.")
    if missing.any():
        return np.column_stack([counts, np.where(missing, np.inf, counts)])
    return counts.astype(np.int64)

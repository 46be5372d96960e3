"""The two priors on a normal mixture, and the values that are drawn from one."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pytensor.graph.basic import Variable
from pytensor.tensor import TensorVariable
from scipy.optimize import brentq
from scipy.special import digamma

from pymc_mrf.domains.inputs import (
    as_finite,
    as_floats,
    as_non_negative,
    as_sample,
    as_vector,
    refuse,
)
from pymc_mrf.mcmc.arguments import as_pair, positive, scalar, whole_number
from pymc_mrf.mcmc.blocks import Count, Parts, observe
from pymc_mrf.mcmc.graphs import current_value
from pymc_mrf.mixtures import laws
from pymc_mrf.mixtures.rounding import resolution

FAMILY = "normal mixture"
MAX_CAP = 1000
CONCENTRATION_PRIOR = (2.0, 2.0)


class NormalMixture(NamedTuple):
    """The variables of a mixture. Each array has `max_components` entries, in no fixed order."""

    weights: TensorVariable
    means: TensorVariable
    sigmas: TensorVariable
    k: TensorVariable
    """How many of the entries count. It is the constant cap for a Dirichlet process."""
    shares: TensorVariable
    """The free variable behind the weights: the masses, or the sticks."""
    rate: TensorVariable
    concentration: TensorVariable
    span: np.ndarray
    is_process: bool


class NormalMixturePrior:
    """Richardson and Green's prior on a normal mixture with an unknown number of components.

    Parameters
    ----------
    name : str
        The variables are `<name>_k`, `_masses`, `_weights`, `_means`, `_sigmas` and `_rate`.
    span : array_like
        The data, or two ends between which they are expected. Its range R scales the priors.
    k : int, array_like or SciPy distribution, optional
        The number of components, empty ones included; or the prior weights of 1, 2, ...; or its
        distribution. By default it is uniform from 1 to `max_components`.
    max_components : int
        The cap on k. A posterior that reaches it gives a warning.
    delta : float
        The weights are Dirichlet(delta, ..., delta).
    mean_prior : (mu, sigma), optional
        The means' normal prior, by default the middle of `span` and R.
    precision_shape, precision_rate : float
        Each 1 / sigma^2 is gamma distributed. By default the rate is learned.
    rate_prior : (shape, rate), optional
        The gamma prior of a learned rate, by default (0.2, 10 / R^2).

    Examples
    --------
    >>> x = [9.2, 9.6, 19.3, 20.2, 22.9, 23.7, 33.0]
    >>> with pm.Model() as model:
    ...     mixture = NormalMixturePrior("mix", span=x)
    ...     velocity = MixtureValues("velocity", mixture, observed=x)
    >>> model.free_RVs
    [mix_k, mix_masses, mix_rate, mix_means, mix_sigmas]
    """

    def __new__(  # type: ignore[misc]
        cls,
        name: str,
        span: ArrayLike,
        *,
        k: Any = None,
        max_components: int = 30,
        delta: Any = 1.0,
        mean_prior: tuple[Any, Any] | None = None,
        precision_shape: Any = 2.0,
        precision_rate: Any = None,
        rate_prior: tuple[Any, Any] | None = None,
    ) -> NormalMixture:
        base = _Base.read(span, mean_prior, precision_shape, precision_rate, rate_prior)
        chances, is_cut = _count_prior(
            k, whole_number(max_components, "max_components", 1, MAX_CAP)
        )
        cap, delta, parts = chances.size, positive(delta, "delta"), Parts(FAMILY, name)
        with np.errstate(divide="ignore"):
            count = parts.add("k", Count(1, cap, "max_components" * is_cut), np.log(chances))
        masses = parts.add("masses", laws.Masses(cap), count, delta, dims=_dims(parts))
        return base.complete(parts, cap, count, masses, delta)


class DirichletProcessMixture:
    """A normal mixture whose means and variances are drawn from a Dirichlet process.

    Parameters
    ----------
    name : str
        The variables are `<name>_concentration`, `_sticks`, `_weights`, `_means`, `_sigmas` and
        `_rate`.
    concentration : float, optional
        By default it is learned, under a gamma prior with the shape and rate `concentration_prior`,
        which are (2, 2) unless given.
    expected_clusters, n : float and int, optional
        Fixes the concentration so that `n` values are expected to form this many clusters.
    max_components : int
        How many of the process's components are kept. The last takes all the remaining weight, and
        there is a warning if that matters.
    span, mean_prior, precision_shape, precision_rate, rate_prior
        The base measure, as in `NormalMixturePrior`.
    """

    def __new__(  # type: ignore[misc]
        cls,
        name: str,
        span: ArrayLike,
        *,
        concentration: Any = None,
        concentration_prior: tuple[Any, Any] | None = None,
        expected_clusters: float | None = None,
        n: int | None = None,
        max_components: int = 50,
        mean_prior: tuple[Any, Any] | None = None,
        precision_shape: Any = 2.0,
        precision_rate: Any = None,
        rate_prior: tuple[Any, Any] | None = None,
    ) -> NormalMixture:
        base = _Base.read(span, mean_prior, precision_shape, precision_rate, rate_prior)
        cap, parts = whole_number(max_components, "max_components", 2, MAX_CAP), Parts(FAMILY, name)
        _at_most_one(
            concentration=concentration,
            concentration_prior=concentration_prior,
            expected_clusters=expected_clusters,
        )
        if expected_clusters is not None or n is not None:
            concentration = concentration_for(expected_clusters, n)
        if concentration is None:
            given = CONCENTRATION_PRIOR if concentration_prior is None else concentration_prior
            prior = _gamma_prior(given, "concentration_prior")
            concentration = parts.add("concentration", laws.Positive(), *prior)
        concentration = positive(concentration, "concentration")
        dims = _dims(parts, "stick")
        sticks = parts.add("sticks", laws.Sticks(cap - 1), concentration, dims=dims)
        return base.complete(parts, cap, None, sticks, concentration)


class MixtureValues:
    """A sample from a mixture: observed, or a latent vector for the rest of the model to use.

    Parameters
    ----------
    mixture : NormalMixture
        What `NormalMixturePrior` or `DirichletProcessMixture` returned.
    observed : array_like, optional
    rounding : float or array_like, optional
        Each observed value stands for the interval of this width around it, and scores its mean
        density there. By default, data with ties are taken as rounded to the step that they share.
    frequencies : array_like, optional
        How many times each observed value was seen.
    shape, dims : optional
        The length of a latent vector, or its dimension.
    """

    def __new__(  # type: ignore[misc]
        cls,
        name: str,
        mixture: NormalMixture,
        *,
        observed: Any = None,
        rounding: ArrayLike | None = None,
        frequencies: ArrayLike | None = None,
        shape: Any = None,
        dims: Any = None,
    ) -> TensorVariable:
        if not isinstance(mixture, NormalMixture):
            raise TypeError(
                "mixture must be what NormalMixturePrior or DirichletProcessMixture returns, not "
                f"{type(mixture).__name__}."
            )
        if observed is None:
            if rounding is not None or frequencies is not None:
                raise ValueError("rounding and frequencies describe observed, which is not given.")
            length, widths, copies = _length(name, shape, dims), np.zeros(()), np.ones(())
        else:
            x, widths, copies = read_values(current_value(observed), rounding, frequencies)
            if (shape, dims) != (None, None):
                _require_length(name, _length(name, shape, dims), x.size)
            observed = observed if isinstance(observed, Variable) else x
            length = observed.shape[0]
        law = laws.Values(mixture.is_process, bool(widths.any()))
        spread = pt.broadcast_to if isinstance(length, Variable) else np.broadcast_to
        each = [spread(column, (length,)).copy() for column in (widths, copies)]
        own = mixture.k, mixture.shares, mixture.means, mixture.sigmas
        return observe(name, law, *own, *each, mixture.span, observed=observed, dims=dims)


def read_values(
    observed: Any, rounding: Any, frequencies: Any, name: str = "observed"
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the values, and their widths and frequencies, which may be one number for all."""
    x = as_sample(observed, name)
    copies = _per_value(1 if frequencies is None else frequencies, x.size, "frequencies")
    refuse(copies % 1 != 0, copies, "frequencies", "not whole numbers")
    if rounding is None:
        rounding = resolution(x, np.broadcast_to(copies, x.shape))
    return x, _per_value(rounding, x.size, "rounding"), copies


def concentration_for(expected_clusters: Any, n: Any) -> float:
    """Return the concentration under which `n` values form this many clusters on average.

    >>> round(concentration_for(1.5, 2), 6)
    1.0
    """
    if expected_clusters is None or not isinstance(n, Integral):
        raise ValueError(
            "expected_clusters and n, the whole number of values that form them, go together; got "
            f"{expected_clusters} and {n}."
        )
    clusters, size = as_finite(expected_clusters, "expected_clusters"), int(n)

    def excess(log_c: float) -> float:
        c = np.exp(log_c)
        return float(1 + c * (digamma(c + size) - digamma(c + 1)) - clusters)

    if clusters.ndim or not excess(-30) < 0 < excess(15):
        raise ValueError(
            f"expected_clusters must lie between 1 and n = {n}; got {expected_clusters}."
        )
    return float(np.exp(brentq(excess, -30, 15)))


class _Base(NamedTuple):
    """The prior of one component's mean and sigma."""

    span: np.ndarray
    mean_prior: tuple[TensorVariable, TensorVariable]
    shape: TensorVariable
    rate: TensorVariable | None
    rate_prior: tuple[TensorVariable, ...]

    @classmethod
    def read(cls, span: Any, mean_prior: Any, shape: Any, rate: Any, rate_prior: Any) -> "_Base":
        values = as_sample(current_value(span), "span")
        if not values.size or not np.ptp(values) > 0:
            raise ValueError(
                f"span needs two different values to give the priors a scale; got {values[:3]}. "
                "Write span=(lower, upper)."
            )
        _at_most_one(precision_rate=rate, rate_prior=rate_prior)
        ends, extent = np.array([values.min(), values.max()]), np.ptp(values)
        mean_prior = (ends.mean(), extent) if mean_prior is None else mean_prior
        mu, sigma = as_pair(mean_prior, "mean_prior", "(mu, sigma)")
        return cls(
            ends,
            (scalar(mu, "mean_prior"), positive(sigma, "the sigma of mean_prior")),
            positive(shape, "precision_shape"),
            None if rate is None else positive(rate, "precision_rate"),
            _gamma_prior((0.2, 10 / extent**2) if rate_prior is None else rate_prior, "rate_prior"),
        )

    def complete(
        self, parts: Parts, cap: int, k: Any, shares: TensorVariable, concentration: Any
    ) -> NormalMixture:
        """Register the components of a mixture, which is a process if `k` is None."""
        rate, dims = self.rate, _dims(parts)
        if rate is None:
            rate = parts.add("rate", laws.Positive(), *self.rate_prior)
        count = pt.as_tensor(np.int64(cap)) if k is None else k
        means = parts.add("means", laws.Means(cap), count, *self.mean_prior, dims=dims)
        sigmas = parts.add("sigmas", laws.Sigmas(cap), count, self.shape, rate, dims=dims)
        weights = pm.Deterministic(parts.named("weights"), laws.weights_of(shares, k), dims=dims)
        return NormalMixture(
            weights, means, sigmas, count, shares, rate, concentration, self.span, k is None
        )


def _dims(parts: Parts, kind: str = "component") -> tuple[str]:
    # Two submodels may each have a block of one name, with different caps.
    return (pm.modelcontext(None).name_for(parts.named(kind)),)


def _gamma_prior(given: Any, name: str) -> tuple[TensorVariable, ...]:
    return tuple(positive(value, name) for value in as_pair(given, name, "(shape, rate)"))


def _at_most_one(**arguments: Any) -> None:
    if len(given := [name for name, value in arguments.items() if value is not None]) > 1:
        raise ValueError(f"Give only one of {' and '.join(given)}.")


def _count_prior(k: Any, cap: int) -> tuple[np.ndarray, bool]:
    """Return the prior weights of 1, 2, ..., and whether the cap cuts them short."""
    if k is None:
        return np.ones(cap), cap > 1
    if isinstance(k, Variable):
        raise TypeError("k cannot be a variable of the model. Give its prior as weights instead.")
    if hasattr(k, "pmf"):
        chances, is_cut = k.pmf(np.arange(1, cap + 1)), bool(k.sf(cap) > 0)
    elif as_floats(k, "k").ndim == 0:
        chances, is_cut = np.eye(whole_number(k, "k", 1, MAX_CAP))[-1], False
    else:
        chances, is_cut = as_vector(as_non_negative(k, "k"), "k"), False
    if not (chances.sum() > 0 and chances.size <= MAX_CAP):
        raise ValueError(
            f"k must give weight to some number from 1 to {cap if is_cut else MAX_CAP}, and have "
            f"no more entries than that; got {chances.size} weights that add up to {chances.sum()}."
        )
    return chances, is_cut


def _per_value(given: Any, size: int, name: str) -> np.ndarray:
    values = as_non_negative(given, name)
    if values.ndim and (values := as_vector(values, name)).size != size:
        raise ValueError(f"{name} needs one number, or one for each of {size}; got {values.size}.")
    return values


def _length(name: str, shape: Any, dims: Any) -> Any:
    """Return the length that `shape` or `dims` give to a vector."""
    dims = [] if dims is None else [dims] if isinstance(dims, str) else list(dims)
    lengths = [pm.modelcontext(None).dim_lengths.get(dim) for dim in dims]
    if shape is not None:
        given = list(shape) if isinstance(shape, tuple | list) else [shape]
        if len(given) == len(lengths) == 1 and lengths[0] is not None:
            _require_length(name, lengths[0], current_value(given[0]))
        lengths = given
    if len(lengths) != 1 or lengths[0] is None:
        raise ValueError(
            f"{name} is a vector, and needs observed, one length as shape, or one of the model's "
            f"dimensions as dims; got shape={shape} and dims={dims or None}."
        )
    return lengths[0]


def _require_length(name: str, length: Any, size: int) -> None:
    if (found := current_value(length)) != size:
        raise ValueError(f"{name} has {size} values, but its shape or dims have length {found}.")

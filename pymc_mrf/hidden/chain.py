"""`HiddenChain`, a Markov chain of regimes, and its likelihoods for counts and normal values."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.tensor import TensorVariable

from pymc_mrf.domains.inputs import as_non_negative
from pymc_mrf.domains.markov import log_weights_of_k
from pymc_mrf.hidden.chain_laws import Means, Path, Rates, Sigmas, Transition
from pymc_mrf.hidden.chain_series import StateCounts, StateValues, with_gaps
from pymc_mrf.hidden.chain_step import ForwardBackward
from pymc_mrf.mcmc.arguments import (
    as_counts,
    as_pair,
    exposure_tensor,
    positive,
    scalar,
    whole_number,
)
from pymc_mrf.mcmc.blocks import Count, Parts, observe
from pymc_mrf.mcmc.graphs import current_value, is_random

DEFAULT_CAP = 10
MAX_STATES = 50
MAX_LENGTH = 1_000_000


@dataclass(init=False, eq=False)
class HiddenChain:
    """A stationary Markov chain of k states, each with its own rate, or mean and sd.

    The states are numbered from zero in order of their rate or mean. Each row of the transition
    matrix is Dirichlet, with a weight of one on each other state.

    Parameters
    ----------
    name : str
        The variables are `<name>_k` (unless `states` is given), `<name>_transition`, `<name>_path`,
        and `<name>_rates` or `<name>_means` and `<name>_sigmas`. An empty name gives `k` and so on.
    length : int
        The number of periods.
    states : int, optional
        Fixes k.
    mean_states, max_states : float, int
        Otherwise k - 1 is Poisson, with the mean `mean_states - 1`, and k is at most `max_states`.
    stickiness : float or random variable
        Extra Dirichlet weight on staying in the same state.
    rate_prior : (shape, rate)
        For counts: the gamma prior of each state's rate.
    mean_prior, precision_prior : (mu, sigma), (shape, rate)
        For normal values: the priors of each state's mean and of one over its variance.
        The entries of all three may be random variables.

    Attributes
    ----------
    k, transition, path, rates, means, sigmas : tensor
        Only the first k rates, and so on, count. The rest is padding. What does not apply is None.

    Examples
    --------
    >>> import pymc as pm
    >>> with pm.Model() as model:
    ...     chain = HiddenChain("regime", 4, states=2, rate_prior=(1, 0.1))
    ...     counts = ChainCounts("counts", chain, observed=[3, 2, 15, 11])
    >>> model.free_RVs
    [regime_transition, regime_rates, regime_path]
    """

    k: TensorVariable
    transition: TensorVariable
    path: TensorVariable
    rates: Any = None
    means: Any = None
    sigmas: Any = None

    def __init__(
        self,
        name: str,
        length: int,
        *,
        states: int | None = None,
        mean_states: float = 3,
        max_states: int = DEFAULT_CAP,
        stickiness: Any = 0,
        rate_prior: tuple[Any, Any] | None = None,
        mean_prior: tuple[Any, Any] | None = None,
        precision_prior: tuple[Any, Any] | None = None,
    ) -> None:
        length = whole_number(length, "length", 1, MAX_LENGTH)
        priors = _priors(rate_prior, mean_prior, precision_prior)
        stickiness = scalar(stickiness, "stickiness")
        if not is_random(stickiness):
            as_non_negative(current_value(stickiness), "stickiness")
        parts = Parts(ForwardBackward.family, name)
        if states is None:
            cap = whole_number(max_states, "max_states", 2, MAX_STATES)
            self.k = parts.add("k", Count(1, cap, "max_states"), log_weights_of_k(mean_states, cap))
        else:
            cap = whole_number(states, "states", 1, MAX_STATES)
            self.k = pt.constant(cap, dtype="int64")
        state, dims = parts.named("state"), (parts.named("state"), parts.named("next_state"))
        self.transition = parts.add("transition", Transition(cap), self.k, stickiness, dims=dims)
        for role, (law, a, b) in priors.items():
            setattr(self, role, parts.add(role, law(cap), self.k, a, b, dims=(state,)))
        period = (parts.named("period"),)
        self.path = parts.add("path", Path(length, cap), self.k, self.transition, dims=period)


def _priors(rate_prior: Any, mean_prior: Any, precision_prior: Any) -> dict[str, tuple[Any, ...]]:
    def gamma(pair: Any, name: str) -> list[TensorVariable]:
        return [positive(value, name) for value in as_pair(pair, name, "(shape, rate)")]

    given = [prior is not None for prior in (rate_prior, mean_prior, precision_prior)]
    if given == [True, False, False]:
        return {"rates": (Rates, *gamma(rate_prior, "rate_prior"))}
    if given != [False, True, True]:
        raise ValueError(
            "Give rate_prior for counts, or both mean_prior and precision_prior for normal values."
        )
    mu, sigma = as_pair(mean_prior, "mean_prior", "(mu, sigma)")
    return {
        "means": (Means, scalar(mu, "mean_prior"), positive(sigma, "mean_prior's sigma")),
        "sigmas": (Sigmas, *gamma(precision_prior, "precision_prior")),
    }


def _require(chain: HiddenChain, role: str, priors: str, size: int) -> None:
    if not isinstance(chain, HiddenChain):
        raise TypeError(f"chain must be a HiddenChain; got {chain!r}.")
    if getattr(chain, role) is None:
        raise ValueError(f"chain has no {role}. Build it with {priors}.")
    if size != chain.path.type.shape[0]:
        raise ValueError(f"observed has {size} values, but chain has {chain.path.type.shape[0]}.")


class ChainCounts:
    """A Poisson count for each period, whose mean is its exposure times its state's rate.

    Parameters
    ----------
    chain : HiddenChain
    exposure : array_like or tensor
        It may depend on other random variables, such as slopes. Zero, with a count of zero, marks
        a period that was not watched.
    """

    def __new__(  # type: ignore[misc]
        cls, name: str, chain: HiddenChain, *, exposure: Any = 1, observed: Any, dims: Any = None
    ) -> TensorVariable:
        counts = as_counts(current_value(observed), "observed")
        _require(chain, "rates", "rate_prior", counts.size)
        parameters = chain.path, chain.rates, exposure_tensor(exposure, counts)
        observed = observed if isinstance(observed, Variable) else counts
        return observe(name, StateCounts(), *parameters, observed=observed, dims=dims)


class ChainValues:
    """A normal value for each period, with its state's mean and standard deviation.

    Parameters
    ----------
    chain : HiddenChain
    offset : array_like or tensor
        Added to the mean. It may depend on other random variables, such as slopes.
    rounding : float
        Each value stands for an interval of this width around it.
    unobserved : array_like, optional
        A mask, or the indices, of periods with no value. These may be NaN, and are stored as zero.
    """

    def __new__(  # type: ignore[misc]
        cls,
        name: str,
        chain: HiddenChain,
        *,
        offset: Any = 0,
        rounding: float = 0,
        unobserved: Any = None,
        observed: Any,
        dims: Any = None,
    ) -> TensorVariable:
        values, missing = with_gaps(current_value(observed), unobserved, "observed")
        _require(chain, "means", "mean_prior and precision_prior", values.size)
        width = float(as_non_negative(rounding, "rounding"))
        law = StateValues(width, float(values[np.argmin(missing)]), ~missing)
        offset = pt.broadcast_to(pt.as_tensor(offset).astype("float64"), values.shape)
        observed = observed if isinstance(observed, Variable) else values
        parameters = chain.path, chain.means, chain.sigmas, offset
        return observe(name, law, *parameters, observed=observed, dims=dims)

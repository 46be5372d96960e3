"""The likelihoods of a step intensity: the times of events, or their counts in periods."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.tensor import TensorVariable

from pymc_mrf.changepoints.distribution import StepIntensity, knots, step_index
from pymc_mrf.changepoints.moves.state import Events
from pymc_mrf.domains.inputs import as_sample, refuse
from pymc_mrf.domains.steps import StepFunctions
from pymc_mrf.mcmc.arguments import as_counts, as_exposure, exposure_tensor
from pymc_mrf.mcmc.blocks import Part, observe
from pymc_mrf.mcmc.graphs import current_value, is_random

# With this many events at one time, a step of no length has unbounded evidence.
IMPROPER_TIES = 3


class Times(Part):
    """Its parameters are k, the positions, the heights and the number of events."""

    def __init__(self, window: tuple[float, float], refuses_ties: bool) -> None:
        self.window, self.refuses_ties = window, refuses_ties

    def shape(self, *parameters: Any) -> tuple[Any]:
        return (parameters[3],)

    def draw(self, rng: np.random.Generator, *parameters: Any) -> np.ndarray:
        ends, totals = StepFunctions.of(self.window, *parameters[:3]).cumulative(0)
        return np.interp(totals[-1] * np.sort(rng.random(parameters[3])), totals, ends)

    def logp(self, value: Any, *parameters: Any) -> Variable:
        k, positions, heights, _ = parameters
        expected = pt.sum(heights * pt.diff(knots(self.window, k, positions)))
        total = pt.log(heights[step_index(k, positions, value)]).sum() - expected
        inside = pt.all((value >= self.window[0]) & (value <= self.window[1]))
        return pt.switch(inside, total, -np.inf)

    def events(self, observed: Any, _: Any = None) -> Events:
        (start, end), times = self.window, as_sample(observed, "observed")
        fault = f"outside the window {self.window}"
        refuse((times < start) | (times > end), times, "observed", fault, "Widen the window.")
        times, lag = np.sort(times), IMPROPER_TIES - 1
        if self.refuses_ties and (tied := times[lag:][times[lag:] == times[:-lag]]).size:
            raise ValueError(
                f"{IMPROPER_TIES} or more observed times equal {tied[0]}, which makes the "
                "posterior improper. Count the events in the periods that they were rounded to, "
                "and use PeriodCounts."
            )
        edges = np.concatenate([[start], times, [end]])
        before = np.minimum(np.arange(edges.size, dtype=float), times.size)
        return Events(False, edges, before, edges - start)


class Counts(Part):
    """Its parameters are k, the positions, the heights and each period's exposure."""

    dtype = "int64"

    def __init__(self, window: tuple[float, float], edges: np.ndarray) -> None:
        self.window, self.edges = window, edges

    def shape(self, *parameters: Any) -> tuple[int]:
        return (self.edges.size - 1,)

    def draw(self, rng: np.random.Generator, *parameters: Any) -> np.ndarray:
        ends, totals = StepFunctions.of(self.window, *parameters[:3]).cumulative(0)
        means = np.maximum(np.diff(np.interp(self.edges, ends, totals)), 0)
        return rng.poisson(means * parameters[3])

    def logp(self, value: Any, *parameters: Any) -> Variable:
        k, positions, heights, exposure = parameters
        ends, index = knots(self.window, k, positions), step_index(k, positions, self.edges)
        areas = heights * pt.diff(ends)
        totals = (pt.cumsum(areas) - areas)[index] + heights[index] * (self.edges - ends[index])
        # A difference of totals would lose a short period to rounding.
        whole = heights[index[1:]] * np.diff(self.edges)
        means = pt.switch(pt.eq(index[1:], index[:-1]), whole, pt.maximum(pt.diff(totals), 0))
        return pm.logp(pm.Poisson.dist(means * exposure), value)

    def events(self, observed: Any, exposure: Any) -> Events:
        counts = as_counts(observed, "observed")
        if counts.size != self.edges.size - 1:
            raise ValueError(
                f"There are {counts.size} counts, so edges must have {counts.size + 1} values; "
                f"got {self.edges.size}."
            )
        lengths = as_exposure(exposure, counts) * np.diff(self.edges)
        # Any part of the window beyond the periods was not watched.
        edges = np.unique(np.concatenate([self.window, self.edges]))
        sums = (np.interp(edges, self.edges, np.r_[0, v.cumsum()]) for v in (counts, lengths))
        return Events(True, edges, *sums)


def _variables(steps: StepIntensity) -> list[TensorVariable]:
    if not isinstance(steps, StepIntensity):
        raise TypeError(f"steps must be a StepIntensity; got {steps!r}.")
    return [steps.k, steps.positions, steps.heights]


class EventTimes:
    """The exact times of all the events of a Poisson process in the window.

    Predictive draws keep the observed number of events. For rounded times, use `PeriodCounts`.

    Parameters
    ----------
    steps : StepIntensity
    observed : array_like or pm.Data
        Numbers, in any order.
    """

    def __new__(  # type: ignore[misc]
        cls, name: str, steps: StepIntensity, *, observed: Any, dims: Any = None
    ) -> TensorVariable:
        variables, law = _variables(steps), Times(steps.window, is_random(steps.rate))
        law.events(current_value(observed))
        observed = observed if isinstance(observed, Variable) else as_sample(observed, "observed")
        size = pt.as_tensor(observed.shape[0], dtype="int64")
        return observe(name, law, *variables, size, observed=observed, dims=dims)


class PeriodCounts:
    """The number of events of a Poisson process in each period. A change may fall inside one.

    Parameters
    ----------
    steps : StepIntensity
    edges : array_like
        The n + 1 increasing edges of n periods, within the window.
    exposure : array_like or tensor
        Multiplies the intensity in each period. It may depend on other random variables. Zero,
        with a count of zero, marks a period that was not watched.
    """

    def __new__(  # type: ignore[misc]
        cls,
        name: str,
        steps: StepIntensity,
        edges: Any,
        *,
        exposure: Any = 1,
        observed: Any,
        dims: Any = None,
    ) -> TensorVariable:
        variables, edges = _variables(steps), as_sample(edges, "edges")
        refuse(np.diff(edges, prepend=-np.inf) <= 0, edges, "edges", "not above the one before")
        outside = (edges < steps.window[0]) | (edges > steps.window[1])
        refuse(outside, edges, "edges", f"outside the window {steps.window}", "Widen the window.")
        law, counts = Counts(steps.window, edges), as_counts(current_value(observed), "observed")
        law.events(counts, 1)
        observed = observed if isinstance(observed, Variable) else counts
        exposure = exposure_tensor(exposure, counts)
        return observe(name, law, *variables, exposure, observed=observed, dims=dims)

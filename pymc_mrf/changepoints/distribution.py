"""`StepIntensity`, Green's prior on step functions."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pytensor.tensor import TensorVariable
from scipy.special import gammaln

from pymc_mrf.changepoints.moves.state import LEAST_HEIGHT
from pymc_mrf.domains.inputs import as_finite
from pymc_mrf.domains.times import Clock
from pymc_mrf.mcmc.arguments import as_pair, positive, whole_number
from pymc_mrf.mcmc.blocks import Count, Part, Parts
from pymc_mrf.mcmc.graphs import current_value, is_random

FAMILY = "StepIntensity"
DEFAULT_CAP = 30
MAX_CAP = 1000
SHAPE_PRIOR = (2.0, 2.0)


def knots(window: tuple[float, float], k: Any, positions: Any) -> TensorVariable:
    """Return the ends of all the steps. Those after the last have no length."""
    changes = pt.switch(pt.arange(positions.shape[0]) < k, positions, window[1])
    return pt.concatenate([np.array(window[:1]), changes, np.array(window[1:])])


def step_index(k: Any, positions: Any, times: Any) -> TensorVariable:
    changes = pt.switch(pt.arange(positions.shape[0]) < k, positions, np.inf)
    return pt.searchsorted(changes, times, side="left")


class Positions(Part):
    """The even order statistics of 2k + 1 uniforms, padded with uniforms beyond the window."""

    def __init__(self, window: tuple[float, float], cap: int) -> None:
        self.window, self.cap, self.length = window, cap, window[1] - window[0]

    def shape(self, *parameters: Any) -> tuple[int]:
        return (self.cap,)

    def draw(self, rng: np.random.Generator, *parameters: Any) -> np.ndarray:
        k = int(parameters[0])
        changes = np.sort(rng.random(2 * k + 1))[1::2]
        return self.window[0] + self.length * np.append(changes, 1 + rng.random(self.cap - k))

    def logp(self, value: Any, *parameters: Any) -> Any:
        k, end, length = parameters[0], self.window[1], np.float64(self.length)
        gaps = pt.diff(knots(self.window, k, value)) / length
        gaps = pt.switch(pt.arange(self.cap + 1) <= k, gaps, 1)
        padded = (np.arange(self.cap) < k) | ((value >= end) & (value <= end + length))
        total = pt.gammaln(2.0 * k + 2) + pt.log(gaps).sum() - self.cap * np.log(length)
        return pt.switch(pt.all(gaps > 0) & pt.all(padded), total, -np.inf)

    def start(self, *parameters: Any) -> Any:
        k, order = parameters[0], np.arange(1.0, self.cap + 1)
        return self.window[0] + self.length * pt.switch(order <= k, order / (k + 1), 1.5)


class Heights(Part):
    """k + 1 gamma variables, padded with standard uniforms."""

    def __init__(self, cap: int) -> None:
        self.size = cap + 1

    def shape(self, *parameters: Any) -> tuple[int]:
        return (self.size,)

    def draw(self, rng: np.random.Generator, *parameters: Any) -> np.ndarray:
        k, shape, rate = parameters
        heights = np.maximum(rng.gamma(shape, 1 / rate, self.size), LEAST_HEIGHT)
        return np.where(np.arange(self.size) <= k, heights, rng.random(self.size))

    def logp(self, value: Any, *parameters: Any) -> Any:
        k, shape, rate = parameters
        used = np.arange(self.size) <= k
        gamma = pm.logp(pm.Gamma.dist(shape, rate), pt.switch(used, value, 1))
        return pt.switch(used, gamma, pt.switch((value >= 0) & (value <= 1), 0, -np.inf)).sum()

    def start(self, *parameters: Any) -> Any:
        k, shape, rate = parameters
        return pt.switch(np.arange(self.size) <= k, shape / rate, 0.5)


class Gamma(Part):
    """A parameter of the heights' prior, which the block's own step updates."""

    def draw(self, rng: np.random.Generator, *parameters: Any) -> Any:
        return rng.gamma(parameters[0]) / parameters[1]

    def logp(self, value: Any, *parameters: Any) -> Any:
        return pm.logp(pm.Gamma.dist(*parameters), value)

    def start(self, *parameters: Any) -> Any:
        return parameters[0] / parameters[1]


@dataclass(init=False, eq=False)
class StepIntensity:
    """A step function on a window, with an unknown number of changes.

    The number of changes k is Poisson. Their positions have a density proportional to the product
    of the k + 1 lengths between them, which discourages short steps. The heights are independent
    gamma variables.

    Parameters
    ----------
    name : str
        The variables are `<name>_k`, `<name>_positions` and `<name>_heights`, and, if the heights'
        prior is learned, `<name>_shape` and `<name>_rate`. An empty name gives `k` and so on.
    window : (start, end)
        Numbers.
    mean_changes : float or random variable
        The Poisson mean of k.
    max_changes : int, optional
        The cap on k: by default 30, or more under a large `mean_changes`.
    height_prior : (shape, rate), optional
        Numbers or random variables. Give this or `typical_rate`.
    typical_rate : float, optional
        A rough number of events per unit of time. The heights' shape is then Gamma(2, 2), and
        their rate Gamma(1, typical_rate).

    Attributes
    ----------
    k, positions, heights : tensor
        Only the first k positions and k + 1 heights count. The rest is padding.

    Examples
    --------
    >>> with pm.Model() as model:
    ...     steps = StepIntensity("steps", (0, 10), height_prior=(2, 1))
    >>> model.free_RVs
    [steps_k, steps_positions, steps_heights]
    """

    window: tuple[float, float]
    k: TensorVariable
    positions: TensorVariable
    heights: TensorVariable
    shape: TensorVariable
    rate: TensorVariable

    def __init__(
        self,
        name: str,
        window: tuple[float, float],
        *,
        mean_changes: Any = 3,
        max_changes: int | None = None,
        height_prior: tuple[Any, Any] | None = None,
        typical_rate: Any = None,
    ) -> None:
        self.window = Clock().window(window)
        mean = positive(mean_changes, "mean_changes")
        cap = _default_cap(mean) if max_changes is None else max_changes
        cap = whole_number(cap, "max_changes", 1, MAX_CAP)
        if (height_prior is None) == (typical_rate is None):
            raise ValueError(
                "Give either height_prior=(shape, rate), or typical_rate, a rough number of "
                "events per unit of time, to have that prior learned."
            )
        parts = Parts(FAMILY, name)
        if height_prior is None:
            typical = positive(typical_rate, "typical_rate")
            self.shape = parts.add("shape", Gamma(), *np.array(SHAPE_PRIOR))
            self.rate = parts.add("rate", Gamma(), np.float64(1), typical)
        else:
            pair = as_pair(height_prior, "height_prior", "(shape, rate)")
            self.shape, self.rate = (positive(value, "height_prior") for value in pair)
        counts = np.arange(cap + 1.0)
        log_weights = counts * pt.log(mean) - gammaln(counts + 1)
        log_weights = check_parameters(log_weights, mean > 0, msg="mean_changes > 0")
        self.k = parts.add("k", Count(0, cap, "max_changes"), log_weights)
        dims = parts.named("change"), parts.named("step")
        self.positions = parts.add("positions", Positions(self.window, cap), self.k, dims=dims[:1])
        self.heights = parts.add(
            "heights", Heights(cap), self.k, self.shape, self.rate, dims=dims[1:]
        )

    def at(self, times: Any) -> TensorVariable:
        """Return the intensity at these times."""
        times = times if isinstance(times, TensorVariable) else as_finite(times, "times")
        times = pt.as_tensor(times)
        index = step_index(self.k, self.positions, times.ravel())
        return self.heights[index].reshape(times.shape, ndim=times.ndim)


def _default_cap(mean: TensorVariable) -> int:
    if is_random(mean):
        return DEFAULT_CAP
    value = float(current_value(mean))
    return int(np.clip(2 * value + 6 * np.sqrt(value), DEFAULT_CAP, MAX_CAP))

"""The laws of a hidden chain's variables. Whatever lies beyond the k states is standard uniform."""

from bisect import bisect
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pytensor.graph.basic import Variable

from pymc_mrf.domains.markov import stationary
from pymc_mrf.hidden.moves.chain_jumps import LEAST_RATE
from pymc_mrf.mcmc.blocks import Part


def _padding(used: Any, value: Any) -> Variable:
    return pt.switch(pt.all(used | ((value >= 0) & (value <= 1))), 0, -np.inf)


class Transition(Part):
    """Dirichlet rows, with weights of one, and `1 + stickiness` on the diagonal."""

    def __init__(self, cap: int) -> None:
        self.cap, self.later = cap, np.maximum.outer(np.arange(cap), np.arange(cap))

    def shape(self, *parameters: Any) -> tuple[int, int]:
        return self.cap, self.cap

    def draw(self, rng: np.random.Generator, *parameters: Any) -> np.ndarray:
        k, stickiness = parameters
        matrix, rows = rng.random(self.shape()), rng.gamma(1 + stickiness * np.eye(k))
        matrix[:k, :k] = rows / rows.sum(axis=1, keepdims=True)
        return matrix

    def logp(self, value: Any, *parameters: Any) -> Variable:
        k, stickiness = parameters
        used, rows = self.later < k, np.arange(self.cap) < k
        total = k * (pt.gammaln(k + stickiness) - pt.gammaln(1 + stickiness))
        total += stickiness * pt.log(pt.switch(rows, pt.diagonal(value), 1)).sum()
        valid = pt.all(abs((value * used).sum(axis=1) - rows) < 1e-8) & pt.all(value >= 0)
        total = pt.switch(valid, total + _padding(used, value), -np.inf)
        return check_parameters(total, stickiness >= 0, msg="stickiness >= 0")

    def start(self, *parameters: Any) -> Any:
        return 1.0 / parameters[0].astype("float64")


class PerState(Part):
    """Independent variables with two parameters, sorted if they are the states' levels."""

    is_sorted = True

    def __init__(self, cap: int) -> None:
        self.order = np.arange(cap)

    def shape(self, *parameters: Any) -> tuple[int]:
        return (self.order.size,)

    def draw(self, rng: np.random.Generator, *parameters: Any) -> np.ndarray:
        k, a, b = parameters
        drawn = self.draw_each(rng, a, b, k)
        return np.append(
            np.sort(drawn) if self.is_sorted else drawn, rng.random(self.order.size - k)
        )

    def logp(self, value: Any, *parameters: Any) -> Variable:
        k, a, b = parameters
        used = self.order < k
        each = self.logp_each(pt.switch(used, value, 1), a, b)
        total = pt.switch(used, each, 0).sum() + _padding(used, value)
        if not self.is_sorted:
            return total
        in_order = pt.all((value[1:] >= value[:-1]) | ~used[1:])
        return pt.switch(in_order, total + pt.gammaln(k.astype("float64") + 1), -np.inf)

    def start(self, *parameters: Any) -> Any:
        return pt.switch(self.order < parameters[0], self.typical(*parameters[1:]), 0.5)

    def draw_each(self, rng: np.random.Generator, a: float, b: float, k: int) -> np.ndarray:
        raise NotImplementedError

    def logp_each(self, value: Any, a: Any, b: Any) -> Variable:
        raise NotImplementedError

    def typical(self, a: Any, b: Any) -> Any:
        raise NotImplementedError


class Rates(PerState):
    def draw_each(self, rng: np.random.Generator, a: float, b: float, k: int) -> np.ndarray:
        return np.maximum(rng.gamma(a, 1 / b, k), LEAST_RATE)

    def logp_each(self, value: Any, a: Any, b: Any) -> Variable:
        return pm.logp(pm.Gamma.dist(a, b), value)

    def typical(self, a: Any, b: Any) -> Any:
        return a / b


class Means(PerState):
    def draw_each(self, rng: np.random.Generator, a: float, b: float, k: int) -> np.ndarray:
        return rng.normal(a, b, k)

    def logp_each(self, value: Any, a: Any, b: Any) -> Variable:
        return pm.logp(pm.Normal.dist(a, b), value)

    def typical(self, a: Any, b: Any) -> Any:
        return a


class Sigmas(PerState):
    """Standard deviations whose precisions are gamma variables."""

    is_sorted = False

    def draw_each(self, rng: np.random.Generator, a: float, b: float, k: int) -> np.ndarray:
        return rng.gamma(a, 1 / b, k) ** -0.5

    def logp_each(self, value: Any, a: Any, b: Any) -> Variable:
        total = pm.logp(pm.Gamma.dist(a, b), value**-2) + np.log(2) - 3 * pt.log(value)
        return pt.switch(value > 0, total, -np.inf)

    def typical(self, a: Any, b: Any) -> Any:
        return pt.sqrt(b / a)


class Path(Part):
    """A stationary Markov chain. One byte a period keeps long traces small."""

    dtype = "int8"

    def __init__(self, length: int, cap: int) -> None:
        self.length, self.cap = length, cap

    def shape(self, *parameters: Any) -> tuple[int]:
        return (self.length,)

    def draw(self, rng: np.random.Generator, *parameters: Any) -> np.ndarray:
        k, matrix = parameters
        rows = np.vstack([matrix[:k, :k], stationary(matrix[:k, :k])])
        limits, path = rows.cumsum(axis=1)[:, :-1].tolist(), [int(k)]
        for chance in rng.random(self.length).tolist():
            path.append(bisect(limits[path[-1]], chance))
        return np.array(path[1:])

    def logp(self, value: Any, *parameters: Any) -> Variable:
        k, matrix = parameters
        used, state = np.arange(self.cap) < k, pt.clip(value, 0, k - 1)
        system = np.eye(self.cap) + pt.outer(used, used) * (1 - matrix)
        first = pt.linalg.solve(system.T, used.astype("float64"))[state[0]]
        total = pt.log(first) + pt.log(matrix[state[:-1], state[1:]]).sum()
        return pt.switch(pt.all(pt.eq(state, value)), total, -np.inf)

    def start(self, *parameters: Any) -> Any:
        return 0

"""The density and the prior draws of each variable of a normal mixture.

Arrays have an entry for each of `cap` components. Those past the first k are padding, which has a
fixed density of its own and enters nothing else.
"""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import log_diff_normal_cdf
from pytensor.graph.basic import Variable

from pymc_mrf.mcmc.blocks import Part

# Narrower intervals, in standard deviations, are scored at their middle.
NARROW = 1e-5


def weights_of(shares: Any, k: Any = None, xp: Any = pt) -> Any:
    """Return the weights for the first `k` masses, or for sticks if `k` is None.

    >>> weights_of(np.log([2, 4]), xp=np)
    array([0.5  , 0.375, 0.125])
    """
    if k is not None:
        masses = xp.where(xp.arange(shares.shape[-1]) < k, shares, 0)
        return masses / masses.sum()
    left = xp.exp(-xp.concatenate([xp.zeros(1), xp.cumsum(shares)]))
    return left * xp.concatenate([-xp.expm1(-shares), xp.ones(1)])


def _gamma_logp(value: Any, shape: Any, rate: Any) -> Variable:
    return pm.logp(pm.Gamma.dist(shape, rate), value)


def _gamma_draw(rng: np.random.Generator, shape: Any, size: int | None = None) -> Any:
    return np.maximum(rng.standard_gamma(shape, size), 1e-200)


class Positive(Part):
    """A gamma variate. Its parameters are the shape and the rate."""

    def draw(self, rng: np.random.Generator, *parameters: Any) -> Any:
        return _gamma_draw(rng, parameters[0]) / parameters[1]

    def logp(self, value: Any, *parameters: Any) -> Variable:
        return _gamma_logp(value, *parameters)

    def start(self, *parameters: Any) -> Any:
        return parameters[0] / parameters[1]


class _Vector(Part):
    def __init__(self, size: int) -> None:
        self.size = size

    def shape(self, *parameters: Any) -> tuple[Any, ...]:
        return (self.size,)

    def _padded(self, k: Any, used: Any, padding: Any) -> Any:
        xp = pt if isinstance(k, Variable) else np
        return xp.where(np.arange(self.size) < k, used, padding)


class Masses(_Vector):
    """Gamma(delta) variates, whose shares are Dirichlet weights. The parameters are k and delta."""

    def draw(self, rng: np.random.Generator, *parameters: Any) -> Any:
        return _gamma_draw(rng, self._padded(parameters[0], parameters[1], 1.0))

    def logp(self, value: Any, *parameters: Any) -> Variable:
        return _gamma_logp(value, self._padded(parameters[0], parameters[1], 1.0), 1.0).sum()

    def start(self, *parameters: Any) -> Any:
        return 1.0


class Sticks(_Vector):
    """Minus the log of the part that each break leaves. The parameter is the concentration."""

    def draw(self, rng: np.random.Generator, *parameters: Any) -> Any:
        return rng.standard_exponential(self.size) / parameters[0]

    def logp(self, value: Any, *parameters: Any) -> Variable:
        return pm.logp(pm.Exponential.dist(parameters[0]), value).sum()

    def start(self, *parameters: Any) -> Any:
        return 1 / parameters[0]


class Means(_Vector):
    """The parameters are k, and the mean and standard deviation of the prior."""

    def _moments(self, k: Any, location: Any, spread: Any) -> tuple[Any, Any]:
        return self._padded(k, location, 0.0), self._padded(k, spread, 1.0)

    def draw(self, rng: np.random.Generator, *parameters: Any) -> Any:
        return rng.normal(*self._moments(*parameters))

    def logp(self, value: Any, *parameters: Any) -> Variable:
        return pm.logp(pm.Normal.dist(*self._moments(*parameters)), value).sum()

    def start(self, *parameters: Any) -> Any:
        return parameters[1]


class Sigmas(_Vector):
    """The parameters are k, and the shape and rate of the gamma prior of 1 / sigma^2."""

    def draw(self, rng: np.random.Generator, *parameters: Any) -> Any:
        k, shape, rate = parameters
        used = np.sqrt(rate / _gamma_draw(rng, shape, self.size))
        return self._padded(k, used, rng.standard_exponential(self.size))

    def logp(self, value: Any, *parameters: Any) -> Variable:
        k, shape, rate = parameters
        used = _gamma_logp(value**-2, shape, rate) + np.log(2) - 3 * pt.log(value)
        return pt.switch(value > 0, self._padded(k, used, -value), -np.inf).sum()

    def start(self, *parameters: Any) -> Any:
        return pt.sqrt(parameters[2] / parameters[1])


class Values(Part):
    """A sample from the mixture, with a term of logp for each value.

    The parameters are k, the masses or sticks, the means and the sigmas; each value's rounding and
    frequency; and the two ends of the range in which a latent sample starts.
    """

    def __init__(self, is_process: bool, is_rounded: bool) -> None:
        self.is_process, self.is_rounded = is_process, is_rounded

    def shape(self, *parameters: Any) -> tuple[Any, ...]:
        rounding = parameters[4]
        return (rounding.shape[0] if rounding.type.shape[0] is None else rounding.type.shape[0],)

    def draw(self, rng: np.random.Generator, *parameters: Any) -> Any:
        k, shares, means, sigmas, rounding, *_ = parameters
        weights = weights_of(shares, None if self.is_process else k, np)
        label = rng.choice(means.size, rounding.size, p=weights)
        return rng.normal(means[label], sigmas[label])

    def logp(self, value: Any, *parameters: Any) -> Variable:
        k, shares, means, sigmas, rounding, frequencies, _ = parameters
        weights = weights_of(shares, None if self.is_process else k)
        x, width = value[:, None], rounding[:, None]
        each = -0.5 * ((x - means) / sigmas) ** 2 - pt.log(sigmas) - 0.5 * np.log(2 * np.pi)
        if self.is_rounded:
            wide = width > NARROW * sigmas
            width = pt.switch(wide, width, sigmas)
            within = log_diff_normal_cdf(means, sigmas, x + width / 2, x - width / 2)
            each = pt.switch(wide, within - pt.log(width), each)
        # The inner switch keeps the gradient finite.
        log_weights = pt.switch(weights > 0, pt.log(pt.switch(weights > 0, weights, 1)), -np.inf)
        return frequencies * pt.logsumexp(log_weights + each, axis=-1)

    def start(self, *parameters: Any) -> Any:
        """Return distinct values, since equal ones would draw a component down onto them."""
        size, (lower, upper) = self.shape(*parameters)[0], parameters[6]
        return lower + (upper - lower) * (pt.arange(size) + 1) / (size + 1)

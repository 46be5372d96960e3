"""Functions without branches or calls, so that loops over rows are vectorised."""

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import erfcx

from pymc_mrf.mcmc.compiled import exp, inlined

_ARTANH = tuple(2 / n for n in range(17, 0, -2))
_ROOT_HALF_BITS = int(np.sqrt(0.5).view(np.int64))
_PIVOT = 4.0
_ROOT_TWO_PI = np.sqrt(2 * np.pi)
# Below this change in log density across an interval, its two tails cancel.
_NARROW = 1e-4


def _tail_series() -> np.ndarray:
    def scaled(s: np.ndarray) -> np.ndarray:
        z = _PIVOT * (1 + s) / (1 - s)
        return np.asarray((z + _PIVOT) * erfcx(z / np.sqrt(2)) / 2)

    return Chebyshev.interpolate(scaled, 19).convert(kind=Polynomial).coef[::-1]


# Two short loops are unrolled, where one long one would keep its caller from being vectorised.
_TAIL_ODD, _TAIL_EVEN = (tuple(_tail_series()[first::2]) for first in range(2))


@inlined
def _polynomial(coefficients: tuple[float, ...], x: float) -> float:
    total = 0.0
    for coefficient in coefficients:
        total = total * x + coefficient
    return total


@inlined
def log(x: float) -> float:
    """`np.log` of a positive, normal float, to 15 digits."""
    bits = np.float64(x).view(np.int64)
    doublings = (bits - _ROOT_HALF_BITS) >> 52
    rest = np.int64(bits - (doublings << 52)).view(np.float64)
    s = (rest - 1.0) / (rest + 1.0)
    return doublings * np.log(2) + s * _polynomial(_ARTANH, s * s)


@inlined
def scaled_tail(z: float) -> float:
    """Return the normal probability beyond z >= 0, times exp(z^2 / 2)."""
    inverse = 1.0 / (z + _PIVOT)
    s = 1.0 - 2.0 * _PIVOT * inverse
    return (_polynomial(_TAIL_EVEN, s * s) + s * _polynomial(_TAIL_ODD, s * s)) * inverse


@inlined
def mean_density(z: float, half: float, lift: float) -> float:
    """Return the mean of exp(lift - t^2 / 2) over t within `half` of z."""
    near, far = abs(z) - half, abs(z) + half
    at_near, at_far = exp(lift - 0.5 * near * near), exp(lift - 0.5 * far * far)
    beyond_near, beyond_far = at_near * scaled_tail(abs(near)), at_far * scaled_tail(far)
    whole = exp(lift)
    inside = (beyond_near if near >= 0.0 else whole - beyond_near) - beyond_far
    narrow = half * max(far, 1.0) < _NARROW
    return 0.5 * (at_near + at_far) if narrow else inside * (0.5 * _ROOT_TWO_PI) / half

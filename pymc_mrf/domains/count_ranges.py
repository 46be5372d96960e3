"""The Poisson probability of a range of counts.

The formulas take their libraries as `xp` and `sp`, so NumPy and PyTensor run the same ones.
"""

from typing import Any

import numpy as np
from scipy import special

TINY = 1e-300


def log_chance(ranges: Any, mu: Any, xp: Any = np, sp: Any = special) -> Any:
    """Return the log probability that a count with mean `mu` lies in each row (least, most)."""
    least, most, mean = ranges[..., 0], ranges[..., 1], xp.maximum(mu, TINY)
    nearest = xp.clip(xp.floor(mean), least, most)
    likeliest = nearest * xp.log(mean) - mean - sp.gammaln(nearest + 1)
    if xp is np and np.array_equal(least, most):
        return likeliest
    chance = _chance(least, most, mean, xp, sp)
    # Where a range's probability underflows, its likeliest count holds most of it.
    return xp.where((least < most) & (chance > TINY), xp.log(xp.maximum(chance, TINY)), likeliest)


def _chance(least: Any, most: Any, mean: Any, xp: Any, sp: Any) -> Any:
    """Return it as a difference of whichever tails are small."""
    bounded, first = ~xp.isinf(most), xp.maximum(least, 1)
    past = xp.where(bounded, most + 1, 1)
    up_to_most = xp.where(bounded, sp.gammaincc(past, mean), 1)
    from_below = up_to_most - (least > 0) * sp.gammaincc(first, mean)
    from_above = sp.gammainc(first, mean) - bounded * sp.gammainc(past, mean)
    return xp.where(mean < least, from_above, from_below)

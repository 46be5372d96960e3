"""The posterior of a number of components, states or changes."""

from typing import Any

import numpy as np
import pandas as pd


def shares_of_k(draws: Any) -> pd.Series:
    """Return the probability of each k, from the least that was drawn to the greatest."""
    k = np.ravel(draws)
    shares = np.bincount(k) / k.size
    index = pd.RangeIndex(k.min(), shares.size, name="k")
    return pd.Series(shares[k.min() :], index, name="probability")

"""How much lumpier counts are than those of a random sample from a smooth density."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

FEWEST_BINS = 10
# The mean of the lower nine tenths of a chi-squared variable on one degree of freedom.
TRIMMED_MEAN = 0.623


def dispersion(lower: np.ndarray, upper: np.ndarray, counts: np.ndarray) -> float:
    """Return the variance of the counts in some bins about a smooth curve, over Poisson's.

    It is read from third differences of the log density. Their largest tenth is left out, as
    belonging to real features.
    """
    if counts.size < FEWEST_BINS:
        return 1.0
    counts = counts + 0.5
    places, log_density, variance = (
        sliding_window_view(column, 4)
        for column in ((lower + upper) / 2, np.log(counts / (upper - lower)), 1 / counts)
    )
    places = (places - places[:, :1]) / np.ptp(places, axis=1, keepdims=True)
    divided = 1 / np.prod(places[:, :, None] - places[:, None, :] + np.eye(4), axis=-1)
    squares = np.sum(divided * log_density, axis=1) ** 2 / np.sum(divided**2 * variance, axis=1)
    return float(np.sort(squares)[: int(0.9 * squares.size)].mean() / TRIMMED_MEAN)

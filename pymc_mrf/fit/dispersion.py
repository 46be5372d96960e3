"""How much lumpier counts are than those of a random sample from a smooth density."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pymc_mrf.fit.records import Records

FEWEST_BINS = 10
# The mean of the lower nine tenths of a chi-squared variable on one degree of freedom.
TRIMMED_MEAN = 0.623
# Brackets are wide enough for real features to pass as lumps, so a table may keep this much.
TABLE_DISPERSION = 3.0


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


def table_worth(table: Records) -> tuple[float, tuple[str, ...]]:
    """Return the share of its total count that a table is worth, and a note if not all.

    Published counts are often survey estimates of heaped values. Following their every lump
    would take so rough a density that nothing is known of it within a bracket.
    """
    closed = table.take(np.isfinite(table.upper - table.lower))
    found = dispersion(closed.lower, closed.upper, closed.weight)
    if found <= TABLE_DISPERSION:
        return 1.0, ()
    worth, total = TABLE_DISPERSION / found, table.weight.sum()
    note = (
        f"The counts vary about a smooth curve {found:,.0f} times as much as a random sample's "
        f"would, so their total of {total:,.0f} is taken to be worth {worth * total:,.0f}. If you "
        "know the sample size, give it as effective_n."
    )
    return worth, (note,)

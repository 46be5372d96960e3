"""Local linear contrasts of the log density, on cells of unequal width.

A set of contrasts is an array `rows[j, i]`: the coefficient of cell i + j in the one that starts
at cell i. Terms and constraints alike are functions of such contrasts.
"""

from math import factorial
from typing import Any

import numpy as np

from pymc_mrf.mcmc.banded import WIDTH


def pad(values: np.ndarray, size: int) -> np.ndarray:
    """Extend the last axis with zeros to `size`."""
    padded = np.zeros((*values.shape[:-1], size), dtype=values.dtype)
    padded[..., : values.shape[-1]] = values
    return padded


def windows(flags: np.ndarray, length: int) -> np.ndarray:
    """For each position, whether `length` flags in a row hold from there on."""
    totals = np.concatenate([[0], np.cumsum(flags)])
    return pad(totals[length:] - totals[:-length] == length, flags.size)


def derivative(widths: np.ndarray, order: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the divided differences for a derivative, and the length that each stands for."""
    size, count = widths.size, max(widths.size - order, 0)
    gaps = (widths[:-1] + widths[1:]) / 2
    offsets = np.cumsum([np.zeros(count), *(gaps[j : j + count] for j in range(order))], axis=0)
    rows, length = np.zeros((WIDTH, size)), np.ones(size)
    for j in range(order + 1):
        apart = offsets[j] - np.delete(offsets, j, axis=0)
        rows[j, :count] = factorial(order) / apart.prod(axis=0)
    length[:count] = offsets[-1] / order
    return rows, length


def difference(widths: np.ndarray, order: int) -> np.ndarray:
    """Return the paper's contrasts: the drop d, the dip c below the chord, or a third difference.

    >>> difference(np.array([1.0, 1.0, 5.0]), 2)[:, 0]
    array([ 0.75, -1.  ,  0.25,  0.  ])
    """
    rows, length = derivative(widths, order)
    if order == 2:
        return rows / np.where(rows[1] == 0, 1, -rows[1])
    return rows * length**order * (-1 if order == 1 else 1)


def apply(rows: np.ndarray, x: Any, order: int) -> Any:
    """Return the k - `order` contrasts along the last axis of an array or tensor."""
    count = max(rows.shape[-1] - order, 0)
    return sum(rows[..., j, :count] * x[..., j : j + count] for j in range(order + 1))


def apply_padded(rows: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Return k values for each set in a stack of `rows`, zero where no contrast starts."""
    size = rows.shape[-1]
    x = pad(x[..., None, :size], size + WIDTH)
    return np.sum([rows[:, j] * x[..., j : j + size] for j in range(WIDTH)], axis=0)

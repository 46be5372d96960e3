"""Tied values, onto which a component could shrink for ever unless they are read as rounded."""

import numpy as np

MOST_STEPS = 100


def resolution(x: np.ndarray, copies: np.ndarray) -> float:
    """Return the step to which the values were rounded, or zero if no two are equal.

    It is the longest step that divides all their gaps, or failing that the shortest gap.

    >>> resolution(np.array([4.5, 4.5, 5.5, 8.0]), np.ones(4))
    0.5
    """
    values = np.unique(x[copies > 0])
    # 0.1 + 0.2 is tied with 0.3.
    gaps = np.diff(values)
    gaps = gaps[gaps > 4 * np.spacing(np.abs(values[1:]))]
    if gaps.size + 1 >= copies.sum():
        return 0.0
    if not gaps.size:
        raise ValueError(
            f"All the values equal {values[0]:g}. Give the step that they were rounded to as "
            "rounding."
        )
    # An error in the shortest gap grows with the multiple, so only short gaps are evidence.
    short = gaps[gaps < MOST_STEPS * gaps.min()] / gaps.min()
    for parts in range(1, MOST_STEPS + 1):
        if np.all(np.abs(short * parts - np.round(short * parts)) < 0.005 + 1e-4 * short):
            return float(gaps.min() * short.sum() / np.round(short * parts).sum())
    return float(gaps.min())


def merge_rows(x: np.ndarray, widths: np.ndarray, copies: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the distinct pairs of a value and a width in order, and how often each was seen."""
    x, widths, copies = (column[copies > 0] for column in (x, widths, copies))
    rows, which = np.unique(x + 1j * widths, return_inverse=True)
    return rows.real, rows.imag, np.bincount(which, copies, rows.size).astype(int)


def require_proper(x: np.ndarray, widths: np.ndarray, copies: np.ndarray, limit: float) -> None:
    """Refuse merged rows in which `limit` or more exact values repeat an earlier one."""
    repeats = (copies - 1) * (widths == 0)
    if repeats.sum() >= limit:
        raise ValueError(
            f"{repeats.sum()} values repeat an earlier one, {x[repeats.argmax()]:g} most often. "
            "Taken as exact they leave the mixture no proper posterior. Give the step that they "
            "were rounded to as rounding."
        )

"""Turn the masses of k equal cells of [0, 1] into a continuous density with the same total.

The density joins the cells' midpoints by straight lines. It is flat in the outer half cells, unless
the ends are `periodic`. So each mass is spread as a triangle, folded or wrapped at the ends.
"""

import numpy as np
from scipy import sparse


def heights(t: np.ndarray, shape: tuple[int, ...], periodic: bool = False) -> sparse.csr_array:
    """Return the matrix whose product with a lattice's masses is the density at each row of t."""
    cell, weight = _pair(t[:, 0], shape[0], periodic)
    if len(shape) == 2:
        column, factor = _pair(t[:, 1], shape[1], periodic)
        cell = cell[:, :, None] * shape[1] + column[:, None]
        weight = weight[:, :, None] * factor[:, None]
    starts = np.arange(len(t) + 1) * 2 ** len(shape)
    return sparse.csr_array((weight.ravel(), cell.ravel(), starts), (len(t), np.prod(shape)))


def _pair(t: np.ndarray, k: int, periodic: bool) -> tuple[np.ndarray, np.ndarray]:
    left, past = np.divmod(t * k - 0.5, 1)
    cell = left.astype(int)[:, None] + [0, 1]
    return cell % k if periodic else cell.clip(0, k - 1), k * np.column_stack([1 - past, past])


def shares_below(t: np.ndarray, k: int, periodic: bool = False) -> np.ndarray:
    """Return the part of each cell's mass that lies below `t`, along a new last axis."""
    distance = t[..., None] * k - (np.arange(-1, k + 1) + 0.5)
    shares = _triangle_cdf(distance) - _triangle_cdf(-(np.arange(-1, k + 1) + 0.5))
    first, last = (k, 1) if periodic else (1, k)
    shares[..., first] += shares[..., 0]
    shares[..., last] += shares[..., -1]
    return shares[..., 1:-1]


def _triangle_cdf(x: np.ndarray) -> np.ndarray:
    x = np.clip(x, -1, 1)
    return np.asarray(0.5 + x - x * np.abs(x) / 2)


def cell_of(t: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return the cell that holds each row of t."""
    return np.asarray(np.ravel_multi_index(tuple((t * shape).astype(int).T), shape, mode="clip"))


def midpoints(shape: tuple[int, ...]) -> np.ndarray:
    """Return a row for each cell."""
    return np.asarray((np.indices(shape).reshape(len(shape), -1).T + 0.5) / shape)


def draw(
    masses: np.ndarray, shape: tuple[int, ...], size: int, rng: np.random.Generator, periodic: bool
) -> np.ndarray:
    """Return `size` rows drawn from the density."""
    t = midpoints(shape)[rng.choice(masses.size, size, p=masses)]
    t += rng.triangular(-1, 0, 1, t.shape) / shape
    return np.asarray(t % 1 if periodic else 1 - np.abs(1 - np.abs(t)))

"""Sparse triangular solves of several fields at once.

A solve spends its time in following indices, so eight fields side by side cost as much as one.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from pymc_mrf.mcmc.compiled import kernel
from pymc_mrf.mcmc.lanes import LANES, load, plus_scaled, store


class Substitution(NamedTuple):
    """A linear map: multiply by `scale`, then add each factor times its source to its target."""

    scale: np.ndarray
    targets: np.ndarray
    sources: np.ndarray
    factors: np.ndarray
    lanes: np.ndarray
    """Room for the fields, with a row for each region."""


def factorise(precision: sparse.sparray) -> tuple[Substitution, Substitution]:
    """Return the map from white noise to a draw with this precision, and the matrix's inverse."""
    found = splu(precision.tocsc(), "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True})
    region, pivots = np.argsort(found.perm_c).astype(np.uint32), found.U.diagonal()
    down = sparse.tril(found.L, -1, "csc").tocoo()
    up = down.tocsr().tocoo()
    forward = region[down.row], region[down.col], -down.data * pivots[down.col] / pivots[down.row]
    back = region[up.col[::-1]], region[up.row[::-1]], -up.data[::-1]
    # A row that straddled two cache lines would take twice as long.
    room = np.zeros((region.size + 1) * LANES)
    start = -room.ctypes.data // room.itemsize % LANES
    lanes, scale = room[start : start - LANES].reshape(-1, LANES), 1 / pivots[found.perm_c]
    both = map(np.concatenate, zip(forward, back, strict=True))
    return Substitution(scale**0.5, *back, lanes), Substitution._make([scale, *both, lanes])


@kernel
def substitute(how: Substitution, fields: np.ndarray, out: np.ndarray) -> None:
    """Apply the map to each row of `fields`. `out` may be the same array."""
    scale, lanes = how.scale, how.lanes
    targets, sources, factors = how.targets, how.sources, how.factors
    for first in range(0, len(fields), LANES):
        count = min(len(fields) - first, LANES)
        # What is left in the idle lanes would dwindle to subnormal numbers, which are slow.
        lanes.fill(0.0)
        for j in range(count):
            field = fields[first + j]
            for i in range(scale.size):
                lanes[i, j] = scale[i] * field[i]
        for i in range(factors.size):
            into, source = LANES * targets[i], load(lanes, LANES * sources[i])
            store(lanes, into, plus_scaled(load(lanes, into), factors[i], source))
        for j in range(count):
            field = out[first + j]
            for i in range(scale.size):
                field[i] = lanes[i, j]


@kernel
def draw_fields(colouring: Substitution, out: np.ndarray, rng: np.random.Generator) -> None:
    for j in range(len(out)):
        for i in range(out.shape[1]):
            out[j, i] = rng.standard_normal()
    substitute(colouring, out, out)

"""Sparse triangular solves of several fields at once.

A solve spends its time in following indices, so eight fields side by side cost as much as one.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from scipy import sparse
from scipy.sparse.linalg import splu

from pymc_mrf.mcmc.compiled import kernel

LANES = 8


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


@intrinsic
def _add_row(typing_context: Any, lanes: Any, target: Any, source: Any, factor: Any) -> Any:
    """`lanes[target] += factor * lanes[source]`, which numba would not vectorise."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(ir.DoubleType(), LANES)
        data = context.make_array(lanes)(context, builder, args[0]).data
        rows = builder.bitcast(data, vector.as_pointer())
        into, out_of = (builder.gep(rows, [index]) for index in args[1:3])
        factors = vector(None)
        for lane in range(LANES):
            factors = builder.insert_element(factors, args[3], ir.IntType(32)(lane))
        change = builder.fmul(factors, builder.load(out_of, align=8), flags=["contract"])
        builder.store(
            builder.fadd(builder.load(into, align=8), change, flags=["contract"]), into, 8
        )
        return context.get_dummy_value()

    return types.none(lanes, types.intp, types.intp, types.float64), generate


@kernel
def substitute(how: Substitution, fields: np.ndarray, out: np.ndarray) -> None:
    """Apply the map to each row of `fields`. `out` may be the same array."""
    scale, targets, sources, factors, lanes = (
        how.scale,
        how.targets,
        how.sources,
        how.factors,
        how.lanes,
    )
    for first in range(0, len(fields), LANES):
        count = min(len(fields) - first, LANES)
        # What is left in the idle lanes would dwindle to subnormal numbers, which are slow.
        lanes.fill(0.0)
        for j in range(count):
            field = fields[first + j]
            for i in range(scale.size):
                lanes[i, j] = scale[i] * field[i]
        for i in range(factors.size):
            _add_row(lanes, targets[i], sources[i], factors[i])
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

"""Eight doubles in vector registers, for loops that numba would leave scalar or keep in memory.

LLVM splits them into the vectors that the machine has.
"""

from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from pymc_mrf.mcmc.compiled import inlined

leaf = partial(inlined, _nrt=False)
"""For an inner loop on plain arrays, which it neither makes nor returns.

It counts no references to them. Each count is a call, at which the vector registers are spilled.
"""
LANES = 8
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


class _Lanes(types.Type):
    pass


_LANES = _Lanes("Lanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array, start = context.make_array(signature.args[0])(context, builder, args[0]), args[1]
    if context.enable_boundscheck:
        for index in (start, builder.add(start, start.type(LANES - 1))):
            cgutils.do_boundscheck(context, builder, index, array.nitems)
    return builder.bitcast(builder.gep(array.data, [start]), _VECTOR.as_pointer())


@intrinsic
def zeros(typing_context: Any) -> Any:
    return _LANES(), lambda *_: _VECTOR(None)


@intrinsic
def load(typing_context: Any, values: Any, start: Any) -> Any:
    """Return `values.flat[start : start + LANES]`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=8)

    return _LANES(values, types.intp), generate


@intrinsic
def store(typing_context: Any, values: Any, start: Any, lanes: Any) -> Any:
    """Set `values.flat[start : start + LANES]`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _address(context, builder, signature, args), align=8)
        return context.get_dummy_value()

    return types.none(values, types.intp, lanes), generate


@intrinsic
def plus_scaled(typing_context: Any, lanes: Any, scale: Any, other: Any) -> Any:
    """Return `lanes + scale * other`, for a number `scale`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        scales = _VECTOR(None)
        for lane in range(LANES):
            scales = builder.insert_element(scales, args[1], ir.IntType(32)(lane))
        product = builder.fmul(scales, args[2], flags=["contract"])
        return builder.fadd(args[0], product, flags=["contract"])

    return _LANES(lanes, types.float64, other), generate


@leaf
def add_run(
    scale: float, source: np.ndarray, start: int, target: np.ndarray, at: int, length: int
) -> None:
    """Add `scale * source[start : start + length]` to `target[at : at + length]`."""
    whole = length - length % LANES
    for i in range(0, whole, LANES):
        store(target, at + i, plus_scaled(load(target, at + i), scale, load(source, start + i)))
    for i in range(whole, length):
        target[np.uint64(at + i)] += scale * source[np.uint64(start + i)]


@leaf
def dot_run(left: np.ndarray, start: int, right: np.ndarray, at: int, length: int) -> float:
    """Return `left[start : start + length] @ right[at : at + length]`."""
    total = 0.0
    for i in range(length):
        total += left[np.uint64(start + i)] * right[np.uint64(at + i)]
    return total

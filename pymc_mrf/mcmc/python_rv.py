"""Random variables that are drawn by Python code, without object-mode warnings."""

import inspect
from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from hashlib import sha256
from typing import Any
from weakref import WeakSet
from zlib import crc32

import cloudpickle
import numpy as np
from numba import objmode, types
from pytensor.link.numba.dispatch.basic import numba_njit
from pytensor.link.numba.dispatch.random import numba_core_rv_funcify
from pytensor.tensor.random.op import RandomVariable


class Law:
    """Draws one number or array. It may hold objects that numba cannot."""

    @cached_property
    def key(self) -> int:
        """A digest of its contents, so that the same law finds the same compiled function again."""
        return int.from_bytes(sha256(cloudpickle.dumps(self)).digest()[:7])

    def __repr__(self) -> str:
        return type(self).__name__  # PyTensor's cache key holds this, so it must not vary

    def draw(self, rng: np.random.Generator, *parameters: Any) -> np.ndarray:
        raise NotImplementedError


class PythonRV(RandomVariable):
    """A variable drawn by its `law`, whose `key` must be its first parameter.

    The compiled function finds the law through that key, so one compiled core serves them all,
    and the disk cache holds no code of theirs that could go stale.
    """

    __props__ = (*RandomVariable.__props__, "law")

    def __init__(self, law: Law, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.law = law

    def rng_fn(self, rng: np.random.Generator, key: np.ndarray, *arguments: Any) -> np.ndarray:
        *parameters, size = arguments

        def draw_one(_: int, *values: np.ndarray) -> np.ndarray:
            return self.law.draw(np.random.default_rng(rng.integers(2**62)), *values)

        keys = key if size is None else np.broadcast_to(key, size)
        return np.vectorize(draw_one, signature=self.signature, otypes=[self.dtype])(
            keys, *parameters
        )


# Copies of a law share its key, and any one that is still alive will do.
_LAWS: defaultdict[int, WeakSet[Law]] = defaultdict(WeakSet)


def _draw(key: int, seed: Any, parameters: tuple[Any, ...], dtype: str) -> np.ndarray:
    drawn = next(iter(_LAWS[key])).draw(np.random.default_rng(seed), *parameters)
    return np.array(drawn, dtype, order="C")[()]


@numba_core_rv_funcify.register(PythonRV)
def _numba_core(op: PythonRV, node: Any) -> tuple[Callable[..., np.ndarray], int]:
    _LAWS[op.law.key].add(op.law)
    dtype, rank = op.dtype, op.ndim_supp
    result = types.Array(getattr(types, dtype), rank, "C") if rank else getattr(types, dtype)

    @numba_njit
    def core(rng: np.random.Generator, key: int, *parameters: Any) -> np.ndarray:
        seed = rng.integers(0, 2**62)
        with objmode(drawn=result):
            drawn = _draw(key, seed, parameters, dtype)
        return drawn

    return core, crc32(f"{inspect.getsource(_numba_core)}{result}".encode())

"""Checks on a block's arguments, which may be numbers or expressions in the model."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.tensor import TensorVariable

from pymc_mrf.domains.inputs import as_finite, as_non_negative, as_sample, refuse
from pymc_mrf.mcmc.graphs import current_value, is_random

MAX_COUNT = 1e12


def scalar(value: Any, name: str) -> TensorVariable:
    tensor = pt.as_tensor(value if isinstance(value, Variable) else as_finite(value, name))
    if tensor.ndim:
        raise ValueError(f"{name} must be a single number; got {value}.")
    return tensor.astype("float64")


def positive(value: Any, name: str) -> TensorVariable:
    tensor = scalar(value, name)
    if not is_random(tensor) and not (number := current_value(tensor)) > 0:
        raise ValueError(f"{name} must be positive; got {number}.")
    return tensor


def whole_number(value: Any, name: str, least: int, most: int) -> int:
    number = as_finite(value, name)
    if number.ndim or number % 1 or not least <= number <= most:
        raise ValueError(f"{name} must be a whole number from {least} to {most:,}; got {value}.")
    return int(number)


def as_pair(value: Any, name: str, form: str) -> tuple[Any, Any]:
    if not isinstance(value, tuple | list | np.ndarray) or np.shape(np.array(value, object)) != (
        2,
    ):
        raise ValueError(f"{name} must be a pair {form}; got {value!r}.")
    return value[0], value[1]


def as_counts(data: Any, name: str) -> np.ndarray:
    counts = as_non_negative(as_sample(data, name), name)
    refuse(counts % 1 != 0, counts, name, "not whole numbers")
    refuse(counts > MAX_COUNT, counts, name, f"above the limit of {MAX_COUNT:g}")
    return counts.astype(np.int64)


def as_exposure(exposure: Any, counts: np.ndarray) -> np.ndarray:
    """Return an exposure for each count."""
    values = as_non_negative(as_sample(exposure, "exposure"), "exposure")
    if values.size not in (1, counts.size):
        raise ValueError(f"exposure has {values.size} values, but there are {counts.size} counts.")
    values = np.broadcast_to(values, counts.shape).copy()
    refuse((values == 0) & (counts > 0), counts, "the counts", "positive where exposure is zero")
    return values


def exposure_tensor(exposure: Any, counts: np.ndarray) -> TensorVariable:
    """Return an exposure for each count. An expression is checked when the step reads it."""
    if not isinstance(exposure, Variable):
        return pt.as_tensor(as_exposure(exposure, counts))
    return pt.broadcast_to(pt.as_tensor(exposure).astype("float64"), counts.shape)

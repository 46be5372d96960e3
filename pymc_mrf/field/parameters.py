"""A field's parameters: which may be random, their present values, and batches of them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pymc_mrf.field.layout import QUADRATIC, Layout, Parameters
from pymc_mrf.mcmc.graphs import Reader, is_random

SCALARS = ("level_mean", "level_sd", "precision")
_REMEDIES = dict.fromkeys(
    QUADRATIC, "Give it fixed values, and write precision=<random variable> to learn its scale."
) | {
    "level": "Keep it fixed, and add a random intercept to the field in the likelihood.",
    "centre": "A random centre is exact only in a Gaussian field with no constraints, delta, "
    "epsilon or cliques. Leave those out, or fix the centre.",
}


def refuse_random(name: str, value: Any) -> None:
    if is_random(value):
        remedy = _REMEDIES.get(name, "Pass numbers or pm.Data; precision may be random.")
        raise ValueError(
            f"{name} cannot be a random variable: the prior's normalising constant depends on it "
            f"and is not known, so the posterior would be wrong. {remedy}"
        )


def refuse_inexact(layout: Layout, values: Parameters) -> None:
    """Raise a `ValueError` if a parameter is random, and the posterior would not be exact."""
    for name, value in values._asdict().items():
        if name != "precision" and not (name == "centre" and layout.shifts_with_centre):
            refuse_random(name.split("_")[0], value)


def fixed_values(values: Parameters, flat: np.ndarray) -> Parameters:
    """Return the present values. A random centre reads as `flat`, and a random precision as 1."""
    stand_ins = {"centre": flat, "precision": np.array(1.0)}
    known = [stand_ins[name] if is_random(v) else v for name, v in values._asdict().items()]
    return Parameters(*Reader(known)({}))


def batch_shape(values: Parameters) -> tuple[int, ...]:
    shapes = {
        name: np.shape(value) if name in SCALARS else np.shape(value)[:-1]
        for name, value in values._asdict().items()
    }
    try:
        return np.broadcast_shapes(*shapes.values())
    except ValueError:
        batched = {name: shape for name, shape in shapes.items() if shape}
        raise ValueError(f"The parameters' batch shapes do not match: {batched}.") from None


def members(values: Parameters, batch: tuple[int, ...] = ()) -> Iterator[Parameters]:
    """Yield the parameters of each field in a batch, in row-major order."""
    batch = np.broadcast_shapes(batch, batch_shape(values))
    full = [
        np.broadcast_to(value, batch if name in SCALARS else (*batch, np.shape(value)[-1]))
        for name, value in values._asdict().items()
    ]
    for index in np.ndindex(batch):
        yield Parameters(*(np.array(value[index], float) for value in full))

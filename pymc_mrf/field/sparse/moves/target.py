"""The log target of a sparse block, and its gradient."""

import numpy as np

from pymc_mrf.field.sparse.moves.state import Block, Parts, Target
from pymc_mrf.mcmc.banded import add_scaled, copy
from pymc_mrf.mcmc.compiled import call_python, inlined, kernel
from pymc_mrf.mcmc.responses import log_responses


@kernel
def set_scalars(block: Block, scalars: np.ndarray) -> float:
    """Move the target to new hyperparameters; return the normal rows' normalising terms."""
    target, values, total = block.target, block.work.multipliers, 0.0
    multipliers, lists = target.multipliers, target.multipliers.scalars
    for m in range(values.size):
        product = 1.0
        for i in range(lists.starts[m], lists.starts[m + 1]):
            product *= scalars[lists.members[i]]
        values[m] = product ** multipliers.power[m]
        if multipliers.rows[m]:
            total += multipliers.rows[m] * multipliers.power[m] / 2 * np.log(product)
    _add_up(target.parts, values, target.entries)
    _add_up(target.precision, values, target.normal.size)
    return total


@kernel
def _add_up(parts: Parts, multipliers: np.ndarray, sums: np.ndarray) -> None:
    entry, base, multiplier = parts.entry, parts.base, parts.multiplier
    sums[:] = 0.0
    for i in range(base.size):
        sums[entry[i]] += base[i] * multipliers[multiplier[i]]


@inlined
def row_value(target: Target, r: int, x: np.ndarray) -> float:
    starts, columns, entries = target.columns.starts, target.columns.members, target.entries
    total = entries[np.uint64(columns.size + r)]
    for e in range(starts[r], starts[r + 1]):
        total += entries[e] * x[columns[e]]
    return total


@inlined
def add_row(target: Target, r: int, scale: float, vector: np.ndarray) -> None:
    starts, columns, entries = target.columns.starts, target.columns.members, target.entries
    for e in range(starts[r], starts[r + 1]):
        vector[columns[e]] += scale * entries[e]


@kernel
def predict(target: Target, x: np.ndarray, predictor: np.ndarray) -> None:
    for r in range(predictor.size):
        predictor[r] = row_value(target, r, x)


@kernel
def push(target: Target, force: np.ndarray, gradient: np.ndarray) -> None:
    """Set `gradient` to the transpose of the rows, applied to `force`."""
    gradient[:] = 0.0
    for r in range(force.size):
        add_row(target, r, force[r], gradient)


@kernel
def log_foreign(target: Target, x: np.ndarray) -> float:
    copy(x[: target.foreign.x.size], target.foreign.x)
    call_python(target.foreign.address)
    return target.foreign.value[0]


@kernel
def log_target(block: Block, x: np.ndarray) -> float:
    """Return the log target, and leave its gradient and each row's terms in `block.work`."""
    target, work = block.target, block.work
    predictor, score, information = work.predictor, work.score, work.information
    predict(target, x, predictor)
    a = target.normal.value.size
    b = a + target.poisson.value.size
    total = log_responses(target.normal, predictor, score, information)
    total += log_responses(target.poisson, predictor[a:], score[a:], information[a:])
    total += log_responses(target.binomial, predictor[b:], score[b:], information[b:])
    push(target, score[: b + target.binomial.value.size], work.gradient)
    if target.foreign.address:
        total += log_foreign(target, x)
        add_scaled(1.0, target.foreign.gradient, work.gradient)
    return total

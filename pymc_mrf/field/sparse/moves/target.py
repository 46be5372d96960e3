"""The log target of a sparse block, and its gradient."""

import numpy as np

from pymc_mrf.field.sparse.moves.state import Block, Factored, Parts, Target
from pymc_mrf.mcmc.banded import add_scaled, copy
from pymc_mrf.mcmc.compiled import call_python, inlined, kernel
from pymc_mrf.mcmc.lanes import add_run, dot_run, leaf
from pymc_mrf.mcmc.responses import log_responses

Rows = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Where each row starts, and the columns and values of the entries."""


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
    for i in range(base.size):
        sums[entry[i]] = 0.0
    for i in range(base.size):
        sums[entry[i]] += base[i] * multipliers[multiplier[i]]


@inlined
def rows_of(target: Target) -> Rows:
    return target.columns.starts, target.columns.members, target.entries


@leaf
def row_value(rows: Rows, r: int, x: np.ndarray) -> float:
    starts, columns, entries = rows
    total = entries[np.uint64(columns.size + r)]
    for e in range(starts[np.uint64(r)], starts[np.uint64(r + 1)]):
        total += entries[e] * x[columns[e]]
    return total


@leaf
def add_row(rows: Rows, r: int, scale: float, vector: np.ndarray) -> None:
    starts, columns, entries = rows
    for e in range(starts[np.uint64(r)], starts[np.uint64(r + 1)]):
        vector[columns[e]] += scale * entries[e]


@kernel
def _add_factored(factored: Factored, x: np.ndarray, table: np.ndarray) -> None:
    runs, shapes, curves, cells = factored.runs, factored.shapes, factored.curves, factored.cells
    pairs, weights = factored.pairs, factored.weights
    curves[:] = 0.0
    for i in range(len(runs)):
        add_run(x[runs[i, 0]], shapes, runs[i, 1], curves, runs[i, 2], runs[i, 3])
    for i in range(len(pairs)):
        add_run(weights[i], curves, pairs[i, 1] * cells, table, pairs[i, 0] * cells, cells)


@kernel
def _push_factored(factored: Factored, table: np.ndarray, gradient: np.ndarray) -> None:
    runs, shapes, curves, cells = factored.runs, factored.shapes, factored.curves, factored.cells
    pairs, weights = factored.pairs, factored.weights
    curves[:] = 0.0
    for i in range(len(pairs)):
        add_run(weights[i], table, pairs[i, 0] * cells, curves, pairs[i, 1] * cells, cells)
    for i in range(len(runs)):
        gradient[runs[i, 0]] += dot_run(shapes, runs[i, 1], curves, runs[i, 2], runs[i, 3])


@kernel
def predict(target: Target, x: np.ndarray, predictor: np.ndarray) -> None:
    rows, first, stop = rows_of(target), target.factored.first, target.factored.stop
    for start, end in ((0, first), (stop, predictor.size)):
        for r in range(start, end):
            predictor[np.uint64(r)] = row_value(rows, r, x)
    offsets = target.entries[target.columns.members.size :]
    copy(offsets[first:stop], predictor[first:stop])
    _add_factored(target.factored, x, predictor[first:stop])


@kernel
def push(target: Target, force: np.ndarray, gradient: np.ndarray) -> None:
    """Set `gradient` to the transpose of the rows, applied to `force`."""
    rows, first, stop = rows_of(target), target.factored.first, target.factored.stop
    gradient[:] = 0.0
    for start, end in ((0, first), (stop, force.size)):
        for r in range(start, end):
            add_row(rows, r, force[np.uint64(r)], gradient)
    _push_factored(target.factored, force[first:stop], gradient)


@kernel
def log_foreign(target: Target, x: np.ndarray) -> float:
    copy(x[: target.foreign.x.size], target.foreign.x)
    call_python(target.foreign.address)
    return target.foreign.value[0]


@kernel
def log_target(block: Block, x: np.ndarray) -> float:
    """Return the log target, and leave each row's terms in `block.work`."""
    target, work = block.target, block.work
    predictor, score, information = work.predictor, work.score, work.information
    predict(target, x, predictor)
    a = target.normal.value.size
    b = a + target.poisson.value.size
    total = log_responses(target.normal, predictor, score, information)
    total += log_responses(target.poisson, predictor[a:], score[a:], information[a:])
    total += log_responses(target.binomial, predictor[b:], score[b:], information[b:])
    return total + log_foreign(target, x) if target.foreign.address else total


@kernel
def fill_gradient(block: Block) -> None:
    """Put in `work.gradient` that of the last `log_target`."""
    target, work = block.target, block.work
    terms = target.normal.value.size + target.poisson.value.size + target.binomial.value.size
    push(target, work.score[:terms], work.gradient)
    if target.foreign.address:
        add_scaled(1.0, target.foreign.gradient, work.gradient)

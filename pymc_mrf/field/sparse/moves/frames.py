"""The Gaussian that approximates a sparse block's target, and the moves that are made in it.

A pinned mean gets an auxiliary miss, with a narrow normal prior, so that the frame can be a
Gaussian of full rank. The target is read with the miss taken off.
"""

import numpy as np

from pymc_mrf.field.sparse.moves.state import Block, Frame, Target
from pymc_mrf.field.sparse.moves.target import (
    add_row,
    fill_gradient,
    log_target,
    predict,
    push,
    row_value,
    rows_of,
)
from pymc_mrf.mcmc.banded import add_columns, add_scaled, colour, copy, pull_back, whiten
from pymc_mrf.mcmc.compiled import kernel
from pymc_mrf.mcmc.hamiltonian import arrive, depart, drift, rotate
from pymc_mrf.mcmc.sparse import cholesky

RIDGE = 1e-13
"""The sparse part of the precision must be invertible without the dense rows."""


@kernel
def fit_frame(block: Block, frame: Frame) -> None:
    """Make `frame` the Gaussian at the present hyperparameters."""
    target, expansion, work = block.target, block.expansion, block.work
    weights, pull, force = expansion.weights, expansion.pull, work.information
    for r, value in enumerate(target.normal.value):
        weights[r] = target.normal.size[r]
        pull[r] = weights[r] * value
    _fill_precision(block, frame.factor.values)
    frame.log_det[0] = cholesky(frame.factor, RIDGE) + add_columns(frame.factor, work.dense)
    predict(target, expansion.point, force)
    for r in range(force.size):
        force[r] = pull[r] - weights[r] * force[r]
    push(target, force, frame.mean)
    pull_back(frame.factor, frame.mean)
    colour(frame.factor, frame.mean)
    add_scaled(1.0, expansion.point, frame.mean)


@kernel
def _fill_precision(block: Block, values: np.ndarray) -> None:
    target, expansion, dense = block.target, block.expansion, block.work.dense
    starts, _, entries = rows = rows_of(target)
    slots, weights, long_rows = expansion.slots, expansion.weights, expansion.dense
    copy(expansion.factored, values)
    dense[:] = 0.0
    for i, r in enumerate(long_rows):
        add_row(rows, r, np.sqrt(weights[r]), dense[i])
    pair = done = 0
    for start, end in ((0, target.factored.first), (target.factored.stop, weights.size)):
        for r in range(start, end):
            if done < long_rows.size and long_rows[done] == r:
                done += 1
                continue
            for e in range(starts[r], starts[r + 1]):
                weighted = weights[r] * entries[e]
                for f in range(starts[r], e + 1):
                    values[slots[np.uint64(pair)]] += weighted * entries[np.uint64(f)]
                    pair += 1


@kernel
def _pinned(target: Target, r: int) -> np.ndarray:
    return target.columns.members[target.columns.starts[r] : target.columns.starts[r + 1]]


@kernel
def _shift_pinned(target: Target, r: int, amount: float, x: np.ndarray) -> None:
    for site in _pinned(target, r):
        x[site] += amount


@kernel
def _log_pinned(block: Block, frame: Frame) -> float:
    """Take the misses off `block.trial`, and return the log density of its whitened form."""
    target, misses, total = block.target, block.work.misses, -frame.log_det[0]
    for r in range(target.pins):
        misses[r] = row_value(rows_of(target), r, block.trial) - target.normal.value[r]
        _shift_pinned(target, r, -misses[r], block.trial)
        total -= 0.5 * target.normal.size[r] * misses[r] ** 2
    return total + log_target(block, block.trial)


@kernel
def _fill_pinned_gradient(block: Block) -> None:
    """Put in `work.gradient` that of the last `_log_pinned`."""
    target, gradient = block.target, block.work.gradient
    fill_gradient(block)
    for r in range(target.pins):
        force = target.normal.size[r] * block.work.misses[r]
        for site in _pinned(target, r):
            force += gradient[site]
        add_row(rows_of(target), r, -force, gradient)


@kernel
def lift(block: Block, frame: Frame) -> float:
    """Whiten the state into `work.z`, and return the log density of that."""
    target, z = block.target, block.work.z
    copy(block.x, block.trial)
    for r in range(target.pins):
        miss = block.rng.standard_normal() / np.sqrt(target.normal.size[r])
        _shift_pinned(target, r, miss, block.trial)
    copy(block.trial, z)
    add_scaled(-1.0, frame.mean, z)
    whiten(frame.factor, z)
    return _log_pinned(block, frame)


@kernel
def place(block: Block, frame: Frame) -> float:
    """Put the state at `work.z` in `block.trial`; return the log density of the former."""
    copy(block.work.z, block.trial)
    colour(frame.factor, block.trial)
    add_scaled(1.0, frame.mean, block.trial)
    return _log_pinned(block, frame)


@depart.register(Block)
def _depart(block: Block, frame: Frame) -> float:
    value = lift(block, frame)
    _fill_pinned_gradient(block)
    return value


@drift.register(Block)
def _drift(block: Block, frame: Frame, angle: float, is_last: bool) -> float:
    rotate(block.work.z, block.work.momentum, np.cos(angle), np.sin(angle))
    value = place(block, frame)
    _fill_pinned_gradient(block)
    return value


@arrive.register(Block)
def _arrive(block: Block, turn: float) -> None:
    copy(block.trial, block.x)

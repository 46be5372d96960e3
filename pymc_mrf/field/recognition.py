"""Recognise the likelihoods that reduce to arrays. Whatever is not recognised stays exact."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pytensor.tensor as pt
from pymc import Model
from pytensor import scalar
from pytensor.compile.ops import ViewOp
from pytensor.graph.basic import Variable, equal_computations
from pytensor.graph.replace import graph_replace
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.math import Sum
from pytensor.tensor.random.basic import MultinomialRV, NormalRV, PoissonRV
from pytensor.tensor.special import Softmax
from pytensor.tensor.subtensor import AdvancedSubtensor, Subtensor

from pymc_mrf.domains.inputs import as_non_negative
from pymc_mrf.field.counts import WeightedSums, require_total
from pymc_mrf.field.evidence import Evidence, require_possible
from pymc_mrf.field.hazards import CellHazardRV, add_spells
from pymc_mrf.field.observations import ObservationRV, add_observations
from pymc_mrf.mcmc.graphs import parents


class Likelihood(NamedTuple):
    """`add` takes the evidence of each field in a batch, then the values of `inputs`."""

    inputs: list[Variable]
    add: Callable[..., None]


class _Intensity(NamedTuple):
    """`multiplier * exp(nu)`, at the cells whose row-major numbers are in `cells`."""

    cells: Variable
    multiplier: Variable
    whole: bool
    """Every row of `cells` is one field, in order."""

    def times(self, *factors: Variable) -> "_Intensity":
        return self._replace(multiplier=pt.mul(self.multiplier, *factors))


def unwrap(variable: Variable) -> Variable:
    """Look through names and leading axes of length one."""
    while variable.owner and (
        isinstance(variable.owner.op, ViewOp)
        or (isinstance(variable.owner.op, DimShuffle) and variable.owner.op.is_left_expand_dims)
    ):
        variable = variable.owner.inputs[0]
    return variable


def operands(variable: Variable, kind: type) -> list[Variable]:
    """Return the inputs of `variable` if an op, or an elementwise op, of this kind made it."""
    node = unwrap(variable).owner
    op = node and (node.op.scalar_op if isinstance(node.op, Elemwise) else node.op)
    return list(node.inputs) if isinstance(op, kind) else []


def _on_last_axis(variable: Variable) -> bool:
    node = unwrap(variable).owner
    last = node.inputs[0].ndim - 1
    return bool(node.op.axis in ((last,), (-1,)) or (node.op.axis is None and last == 0))


def before_normalising(p: Variable) -> Variable | None:
    """Return `w` if `p` is `w / w.sum(axis=-1, keepdims=True)`."""
    if not (quotient := operands(p, scalar.TrueDiv)):
        return None
    weights, total = map(unwrap, quotient)
    if operands(total, DimShuffle) and total.owner.op.is_right_expand_dims:
        total = total.owner.inputs[0]
    elif total.ndim:
        return None
    if (summed := operands(total, Sum)) and _on_last_axis(total):
        return weights if equal_computations([unwrap(summed[0])], [weights]) else None
    return None


class Recogniser:
    """Matches the terms of a model against one field, of a known `shape`."""

    def __init__(self, model: Model, nu: Variable, shape: tuple[int, ...]) -> None:
        self.model, self.nu = model, nu
        self.numbers = pt.as_tensor(np.arange(np.prod(shape), dtype=float).reshape(shape))

    def likelihood(self, rv: Variable) -> Likelihood | None:
        """Return the term as arrays, none of which depends on the field, or `None`."""
        if rv not in self.model.basic_RVs or self.model.rvs_to_transforms[rv] is not None:
            return None
        op, inputs = rv.owner.op, rv.owner.inputs[2:]
        found = None
        if isinstance(op, PoissonRV):
            arrays = self._counts(inputs[0], normalised=False)
            found = Likelihood(arrays, _add_poisson) if arrays else None
        elif isinstance(op, MultinomialRV):
            found = self._multinomial(*inputs)
        elif isinstance(op, NormalRV):
            found = self._mean(*inputs)
        elif isinstance(op, ObservationRV) and rv in self.model.observed_RVs:
            found = self._observations(partial(_add_records, type(op)), inputs)
        elif isinstance(op, CellHazardRV) and rv in self.model.observed_RVs:
            found = self._observations(add_spells, inputs)
        if found is None:
            return None
        observed = self.model.rvs_to_values[rv] if rv in self.model.observed_RVs else rv
        everything = [observed, *found.inputs]
        return None if any(map(self._involves, everything)) else Likelihood(everything, found.add)

    def _involves(self, variable: Variable) -> bool:
        return self.nu in parents(self.model, [variable])

    def _multinomial(self, n: Variable, p: Variable) -> Likelihood | None:
        weights = p if operands(p, Softmax) else before_normalising(p)
        arrays = [] if weights is None else self._counts(weights, normalised=True)
        return Likelihood([n, *arrays], _add_multinomial) if arrays else None

    def _counts(self, mean: Variable, normalised: bool) -> list[Variable]:
        """Return the cells, their exposure and any brackets' shares; or nothing."""
        mean, *shares = operands(mean, WeightedSums) or [mean]
        found = self._intensity(mean, normalised)
        if found is None or ((normalised or shares) and not found.whole):
            return []
        if any(matrix.ndim != 2 for matrix in shares):
            return []
        return [found.cells, found.multiplier, *shares]

    def _mean(self, mean: Variable, sigma: Variable) -> Likelihood | None:
        if not (parts := operands(mean, WeightedSums)):
            return None
        p, values = parts
        if values.ndim == 1 and (logits := operands(p, Softmax)) and _on_last_axis(p):
            found = self._cells(logits[0])
            if found is not None and found.whole:
                return Likelihood([found.cells, values, sigma], _add_mean)
        return None

    def _observations(
        self, add_rows: Callable[..., None], inputs: Sequence[Variable]
    ) -> Likelihood | None:
        found = self._cells(inputs[0])
        if found is None or not found.whole:
            return None

        def add(
            fields: list[Evidence], seen: np.ndarray, cells: np.ndarray, *rest: np.ndarray
        ) -> None:
            add_rows(_field_of(fields, cells), seen, *rest)

        return Likelihood([found.cells, *inputs[1:]], add)

    def _intensity(self, value: Variable, normalised: bool) -> _Intensity | None:
        """Match a product with one factor `exp(nu + offset)` or, if `normalised`, its softmax."""
        if logs := operands(value, scalar.Exp):
            return self._log_intensity(logs[0])
        if normalised and (logs := operands(value, Softmax)) and _on_last_axis(value):
            return self._log_intensity(logs[0])
        factors = operands(value, scalar.Mul)
        if (quotient := operands(value, scalar.TrueDiv)) and not self._involves(quotient[1]):
            factors = [quotient[0], np.float64(1) / quotient[1]]
        inner, others = self._split(factors)
        found = None if inner is None else self._intensity(inner, normalised)
        return found.times(*others) if found else None

    def _log_intensity(self, value: Variable) -> _Intensity | None:
        terms = operands(value, scalar.Add)
        if difference := operands(value, scalar.Sub):
            terms = [difference[0], -difference[1].astype("float64")]
        if not terms:
            return self._cells(value)
        inner, others = self._split(terms)
        found = None if inner is None else self._log_intensity(inner)
        return found.times(pt.exp(pt.add(np.float64(0), *others))) if found else None

    def _split(self, parts: list[Variable]) -> tuple[Variable | None, list[Variable]]:
        """Return the one operand that involves the field, and the rest."""
        inner = [operand for operand in parts if self._involves(operand)]
        others = [operand for operand in parts if operand not in inner]
        return inner[0] if len(inner) == 1 else None, others

    def _cells(self, value: Variable) -> _Intensity | None:
        """Match the field, or an indexing of it."""
        value, one = unwrap(value), pt.as_tensor(np.float64(1))
        if value is self.nu:
            return _Intensity(self.numbers, one, True)
        parts = operands(value, Subtensor) or operands(value, AdvancedSubtensor)
        if not parts or parts[0] is not self.nu or any(map(self._involves, parts[1:])):
            return None
        (source, *indices), op = parts, value.owner.op
        whole = len(op.idx_list) < source.ndim and all(index.ndim <= 1 for index in indices)
        return _Intensity(graph_replace(value, {source: self.numbers}), one, whole)


def _field_of(fields: list[Evidence], cells: np.ndarray) -> Evidence:
    return fields[int(cells[0]) // fields[0].counts.size]


def _rows(*arrays: np.ndarray) -> list[tuple[np.ndarray, ...]]:
    """Broadcast all but the last axis, and pair up the rows."""
    batch = np.broadcast_shapes(*(array.shape[:-1] for array in arrays))
    full = [np.broadcast_to(a, (*batch, a.shape[-1])).reshape(-1, a.shape[-1]) for a in arrays]
    return list(zip(*full, strict=True))


def _add_records(kind: type[ObservationRV], evidence: Evidence, *arrays: np.ndarray) -> None:
    add_observations(evidence, kind, *arrays)


def _add_poisson(
    fields: list[Evidence],
    counts: np.ndarray,
    cells: np.ndarray,
    exposure: np.ndarray,
    *shares: np.ndarray,
) -> None:
    counts, exposure = as_non_negative(counts, "observed"), as_non_negative(exposure, "exposure")
    for evidence in fields:
        evidence.sees_level = True
    if shares:
        for seen, row, weights in _rows(counts, *np.broadcast_arrays(cells, exposure)):
            _field_of(fields, row).add_sums(shares[0] * weights, seen)
            _field_of(fields, row).exposure += shares[0].sum(axis=0) * weights
        return
    counts, cells, exposure = (a.ravel() for a in np.broadcast_arrays(counts, cells, exposure))
    require_possible(np.all((exposure > 0) | (counts == 0)))
    size = len(fields) * fields[0].counts.size
    totals = [
        np.bincount(cells.astype(int), a, size).reshape(len(fields), -1) for a in (counts, exposure)
    ]
    for evidence, seen, exposed in zip(fields, *totals, strict=True):
        evidence.counts += seen
        evidence.exposure += exposed


def _add_multinomial(
    fields: list[Evidence],
    counts: np.ndarray,
    n: np.ndarray,
    cells: np.ndarray,
    exposure: np.ndarray,
    *shares: np.ndarray,
) -> None:
    counts, exposure = as_non_negative(counts, "observed"), as_non_negative(exposure, "exposure")
    require_total(counts, n)
    for seen, row, weights in _rows(counts, *np.broadcast_arrays(cells, exposure)):
        evidence = _field_of(fields, row)
        if shares:
            evidence.add_sums(shares[0] * weights, seen)
            weights = shares[0].sum(axis=0) * weights
        else:
            if seen.size != weights.size:
                raise ValueError(f"There are {seen.size} observed counts for {weights.size} cells.")
            require_possible(np.all((weights > 0) | (seen == 0)))
            evidence.counts += seen
        evidence.add_sums(weights[None], -seen.sum(keepdims=True))


def _add_mean(
    fields: list[Evidence],
    means: np.ndarray,
    cells: np.ndarray,
    values: np.ndarray,
    sigma: np.ndarray,
) -> None:
    if not np.all(sigma > 0):
        raise ValueError(f"sigma must be positive; got {sigma}.")
    for mean, row, sd in _rows(means[..., None], cells, sigma[..., None]):
        _field_of(fields, row).means.append((values, float(mean[0]), float(sd[0])))

"""Read an expression as a sparse linear function of some variables of a model.

Hyperparameters may enter as scalar factors, as in `sigma * (effect[index] + X @ slope)`.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from math import prod
from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt
from pymc import Model
from pytensor import scalar
from pytensor.compile.ops import ViewOp
from pytensor.graph.basic import Apply, Variable
from pytensor.tensor.basic import Alloc
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.math import Dot, Sum
from pytensor.tensor.shape import Reshape, SpecifyShape
from pytensor.tensor.special import Softmax
from pytensor.tensor.subtensor import AdvancedSubtensor, Subtensor
from scipy import sparse

from pymc_mrf.mcmc.graphs import Reader, parents

Key = tuple[int, ...]
"""The numbers of the scalars whose product multiplies a part."""
_REARRANGING = (ViewOp, DimShuffle, Subtensor, AdvancedSubtensor, Reshape, SpecifyShape, Alloc)


class NotLinearError(Exception):
    """Its argument is the expression at which reading stopped."""


class Form(NamedTuple):
    """A sum of matrices with a row for each entry. Their last column is the constant term."""

    shape: tuple[int, ...]
    parts: dict[Key, sparse.csr_array]

    @classmethod
    def constant(cls, values: Any, width: int, key: Key = ()) -> "Form":
        flat = np.ravel(values).astype(float)
        layout = (flat, np.full(flat.size, width - 1), np.arange(flat.size + 1))
        return cls(np.shape(values), {key: sparse.csr_array(layout, (flat.size, width))})

    @property
    def positions(self) -> np.ndarray:
        return np.arange(prod(self.shape)).reshape(self.shape)

    def take(self, positions: np.ndarray) -> "Form":
        rows = np.ravel(positions).astype(int)
        return Form(np.shape(positions), {key: part[rows] for key, part in self.parts.items()})

    def broadcast(self, shape: tuple[int, ...]) -> "Form":
        shape = np.broadcast_shapes(self.shape, shape)
        return self if shape == self.shape else self.take(np.broadcast_to(self.positions, shape))

    def through(self, matrix: Any, shape: tuple[int, ...]) -> "Form":
        """Return `matrix` applied to the flattened entries."""
        parts = {key: sparse.csr_array(matrix @ part) for key, part in self.parts.items()}
        return Form(shape, parts)

    def plus(self, other: "Form") -> "Form":
        left, right = self.broadcast(other.shape), other.broadcast(self.shape)
        shared = {
            key: left.parts[key] + right.parts[key] for key in left.parts if key in right.parts
        }
        return Form(left.shape, left.parts | right.parts | shared)

    def times(self, values: Any, key: Key = ()) -> "Form":
        wide = self.broadcast(np.shape(values))
        diagonal = sparse.diags_array(np.broadcast_to(values, wide.shape).ravel().astype(float))
        parts = wide.through(diagonal, wide.shape).parts
        return Form(wide.shape, {tuple(sorted(own + key)): part for own, part in parts.items()})


class LinearReader:
    """Reads expressions in the `latents`, which lie end to end in one vector of `size` entries.

    The `hyperparameters` change while the forms are in use. Expressions in them are collected in
    `scalars`. Any other variable is read from `point`, and `names` says which were.
    """

    def __init__(
        self,
        model: Model,
        latents: Mapping[Variable, tuple[int, ...]],
        hyperparameters: Iterable[Variable],
        compile_kwargs: Mapping[str, Any],
    ) -> None:
        self.model, self.shapes, self.options = model, dict(latents), compile_kwargs
        self.moved = {*latents, *hyperparameters}
        ends = np.cumsum([0, *map(prod, latents.values())]).tolist()
        self.spans = {rv: slice(*ends[i : i + 2]) for i, rv in enumerate(latents)}
        self.size, self.point = ends[-1], dict[str, np.ndarray]()
        self.scalars: list[Variable] = []
        self._numbers: dict[tuple[Variable, Any], int] = {}
        self._readers: dict[Variable, Reader] = {}
        self._parents: dict[Variable, set[Variable]] = {}

    @property
    def names(self) -> set[str]:
        return {name for reader in self._readers.values() for name in reader.names}

    def moving(self, variable: Variable) -> set[Variable]:
        """Return the latents and hyperparameters that enter `variable`."""
        if variable not in self._parents:
            self._parents[variable] = parents(self.model, [variable]) & self.moved
        return self._parents[variable]

    def has_latents(self, variable: Variable) -> bool:
        return not self.moving(variable).isdisjoint(self.spans)

    def value(self, variable: Variable) -> np.ndarray:
        """Return the value of an expression that holds still."""
        if self.moving(variable):
            raise NotLinearError(variable)
        if variable not in self._readers:
            self._readers[variable] = Reader.of(self.model, [variable], self.options)
        return self._readers[variable](self.point)[0]

    def number(self, variable: Variable, function: Callable[..., Any] = pt.identity) -> int:
        """Return the place in `scalars` of a function of an expression in the hyperparameters."""
        if (variable, function) not in self._numbers:
            result = function(variable)
            if self.has_latents(variable) or not all(result.type.broadcastable):
                raise NotLinearError(variable)
            self._numbers[variable, function] = len(self.scalars)
            self.scalars.append(result.reshape(()).astype("float64"))
        return self._numbers[variable, function]

    def factor(self, variable: Variable) -> tuple[np.ndarray, Key]:
        """Return an expression with no latents as an array times some scalars."""
        if self.has_latents(variable):
            raise NotLinearError(variable)
        form = self.form(variable)
        if len(form.parts) > 1:
            raise NotLinearError(variable)
        ((key, part),) = form.parts.items()
        return part[:, [-1]].toarray().reshape(form.shape), key

    def form(self, variable: Variable, normalised: bool = False) -> Form:
        """Return the expression as a linear function, or raise `NotLinearError`.

        If `normalised`, it may be out by a constant along the last axis.
        """
        if variable in self.spans:
            span = self.spans[variable]
            rows = sparse.eye_array(span.stop - span.start, self.size + 1, k=span.start)
            return Form(self.shapes[variable], {(): rows.tocsr()})
        if not self.moving(variable):
            return Form.constant(self.value(variable), self.size + 1)
        if self._is_scalar(variable):
            return self._scalar(variable, pt.identity)
        node, op = variable.owner, _core(variable)
        if isinstance(op, _REARRANGING):
            return self._rearranged(node, self.form(node.inputs[0], normalised and _keeps_rows(op)))
        if isinstance(op, scalar.Add):
            return reduce(Form.plus, map(self.form, node.inputs))
        if isinstance(op, scalar.Neg):
            return self.form(node.inputs[0]).times(-1)
        if isinstance(op, scalar.Sub):
            return self.form(node.inputs[0]).plus(self.form(node.inputs[1]).times(-1))
        if isinstance(op, scalar.Mul | scalar.TrueDiv):
            return self._product(node, isinstance(op, scalar.TrueDiv))
        if isinstance(op, Dot) and variable.ndim == 2:
            return self._dot(*node.inputs)
        if isinstance(op, Sum):
            return _summed(self.form(node.inputs[0]), op.axis)
        if isinstance(op, scalar.Log):
            return self.log_form(node.inputs[0], normalised)
        raise NotLinearError(variable)

    def log_form(self, variable: Variable, normalised: bool = False) -> Form:
        """Return the log of the expression; if `normalised`, up to a constant in each row."""
        if not self.moving(variable):
            with np.errstate(divide="ignore", invalid="ignore"):
                return Form.constant(np.log(self.value(variable), dtype=float), self.size + 1)
        if self._is_scalar(variable):
            return self._scalar(variable, pt.log)
        node, op = variable.owner, _core(variable)
        last = getattr(op, "axis", None) in ((variable.ndim - 1,), (-1,))
        if isinstance(op, scalar.Exp) or (normalised and isinstance(op, Softmax) and last):
            return self.form(node.inputs[0])
        if isinstance(op, _REARRANGING):
            return self._rearranged(
                node, self.log_form(node.inputs[0], normalised and _keeps_rows(op))
            )
        if isinstance(op, scalar.Mul | scalar.TrueDiv):
            first, *others = (self.log_form(part, normalised) for part in node.inputs)
            sign = -1 if isinstance(op, scalar.TrueDiv) else 1
            return reduce(Form.plus, (other.times(sign) for other in others), first)
        raise NotLinearError(variable)

    def _is_scalar(self, variable: Variable) -> bool:
        return all(variable.type.broadcastable) and not self.has_latents(variable)

    def _scalar(self, variable: Variable, function: Callable[..., Any]) -> Form:
        key = (self.number(variable, function),)
        return Form.constant(np.ones([1] * variable.ndim), self.size + 1, key)

    def _rearranged(self, node: Apply, form: Form) -> Form:
        """Run the op on the entries' positions, to see where it sends them."""
        output: list[list[Any]] = [[None]]
        node.op.perform(node, [form.positions * 1.0, *map(self.value, node.inputs[1:])], output)
        return form.take(output[0][0])

    def _product(self, node: Apply, divides: bool) -> Form:
        first, *others = node.inputs
        if not divides:
            first, *others = sorted(node.inputs, key=self.has_latents, reverse=True)
        if any(map(self.has_latents, others)):
            raise NotLinearError(node.outputs[0])
        form = self.form(first)
        for other in others:
            if not divides:
                form = form.times(*self.factor(other))
            elif self.moving(other):
                form = form.times(1.0, (self.number(other, pt.reciprocal),))
            else:
                form = form.times(1.0 / self.value(other))
        return form

    def _dot(self, left: Variable, right: Variable) -> Form:
        if self.moving(left):
            form, matrix = self.form(left), self.value(right)
            spread = sparse.kron(sparse.eye_array(form.shape[0]), matrix.T, "csr")
            return form.through(spread, (form.shape[0], matrix.shape[1]))
        matrix, form = self.value(left), self.form(right)
        spread = sparse.kron(matrix, sparse.eye_array(form.shape[1]), "csr")
        return form.through(spread, (matrix.shape[0], form.shape[1]))


def _core(variable: Variable) -> Any:
    """Return the op that made `variable`, without its elementwise or blockwise wrapper."""
    op = variable.owner.op
    return op.scalar_op if isinstance(op, Elemwise) else op.core_op if type(op) is Blockwise else op


def _keeps_rows(op: Any) -> bool:
    return isinstance(op, ViewOp | SpecifyShape) or getattr(op, "is_left_expand_dims", False)


def _summed(form: Form, axes: tuple[int, ...] | None) -> Form:
    kept = np.zeros(form.shape).sum(axis=axes, keepdims=True)
    rows = np.broadcast_to(np.arange(kept.size).reshape(kept.shape), form.shape).ravel()
    adder = sparse.csr_array((np.ones(rows.size), (rows, np.arange(rows.size))))
    return form.through(adder, np.squeeze(kept, axes).shape)

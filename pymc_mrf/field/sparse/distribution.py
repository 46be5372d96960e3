"""The random variable of a field on a graph, and its log prior in PyTensor."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import _support_point
from pymc.distributions.transforms import _default_transform
from pymc.logprob.abstract import _logprob
from pymc.logprob.transforms import Transform
from pytensor.graph.basic import Variable
from scipy import sparse

from pymc_mrf.field.names import OP_NAME
from pymc_mrf.field.sparse.arguments import fixed_values, refuse_inexact
from pymc_mrf.field.sparse.layout import GraphLayout, GraphParameters
from pymc_mrf.field.sparse.normaliser import log_normaliser
from pymc_mrf.field.sparse.prior_draws import GraphLaw
from pymc_mrf.mcmc.python_rv import PythonRV


class GraphFieldRV(PythonRV):
    law: GraphLaw
    name = OP_NAME
    signature = "()," + "(k)," * 3 + "()," * 6 + "()->(k)"
    dtype = "float64"
    _print_name = ("MRFLogIntensity", "\\operatorname{MRFLogIntensity}")


def graph_layout_of(variable: Variable) -> GraphLayout | None:
    """Return the layout of a field on a graph, or `None` for any other variable."""
    op = getattr(variable.owner, "op", None)
    return op.law.layout if isinstance(op, GraphFieldRV) else None


def parameters_of(inputs: Sequence[Variable]) -> GraphParameters:
    return GraphParameters(*inputs[3:])


def apply(matrix: sparse.sparray, x: Variable) -> Variable:
    """Return `matrix @ x` along the last axis."""
    entries = matrix.tocoo()
    zeros = pt.zeros((*tuple(x.shape)[:-1], matrix.shape[0]))
    rows, columns = pt.as_tensor(entries.row), pt.as_tensor(entries.col)
    return zeros[..., rows].inc(entries.data * x[..., columns])


def _level_misses(layout: GraphLayout, nu: Variable, values: GraphParameters) -> Variable:
    return apply(layout.means, nu - layout.log_areas) - values.level_mean[..., None]


@_logprob.register(GraphFieldRV)
def _logp(op: GraphFieldRV, value: Sequence[Variable], *inputs: Variable, **kwargs: Any) -> Any:
    layout, values, nu = op.law.layout, parameters_of(inputs), value[0]
    refuse_inexact(layout, values)
    total = -log_normaliser(layout, values)
    for name, strength in layout.strengths(values).items():
        total -= strength / 2 * pt.sum(apply(layout.rows[name], nu - values.centre) ** 2, axis=-1)
    if not layout.gaussian:
        total += pt.sum(values.alpha * nu - values.beta * pt.exp(nu), axis=-1)
    if "epsilon" in layout.used:
        dips = values.epsilon[..., None] * apply(layout.dips, nu - layout.log_areas)
        total -= pt.neq(values.epsilon, 0) * pt.sum(layout.dip_weights * pt.exp(dips), axis=-1)
    if layout.pinned:
        astray = abs(_level_misses(layout, nu, values)).max(axis=-1)
        total += pt.where(astray <= 1e-8 * (1 + abs(nu).max(axis=-1)), 0.0, -np.inf)
    elif layout.means.shape[0]:
        total -= pt.sum(_level_misses(layout, nu, values) ** 2, axis=-1) / values.level_sd**2 / 2
    conditions = values.precision > 0, values.dependence >= 0, values.dependence < 1
    return check_parameters(total, *conditions, msg="precision > 0; 0 <= dependence < 1")


@_support_point.register(GraphFieldRV)
def _start(op: GraphFieldRV, rv: Variable, *inputs: Variable) -> Variable:
    # `rv.shape` would run the generator.
    shape = op._infer_shape(inputs[1], inputs[2:]) if rv.ndim > 1 else rv.type.shape
    return pt.broadcast_to(default_start(op, inputs), shape)


def default_start(op: GraphFieldRV, inputs: Sequence[Variable]) -> np.ndarray:
    return op.law.layout.start(next(fixed_values(parameters_of(inputs)).members()))


class PinnedMeans(Transform):
    """Lets gradient samplers move a field whose components have fixed means.

    The value keeps every entry. Each spare level gets a normal prior, and is taken off.
    """

    name = "pinned"
    is_fixed = True

    def __init__(self, layout: GraphLayout) -> None:
        self.layout = layout

    def forward(self, value: Variable, *inputs: Variable) -> Variable:
        return value

    def backward(self, value: Variable, *inputs: Variable) -> Variable:
        return value - apply(self.layout.means.T.sign(), self._spare_levels(value))

    def log_jac_det(self, value: Variable, *inputs: Variable) -> Variable:
        # A sum over n nodes with unit variance keeps the level as stiff as the other directions.
        sizes = np.diff(self.layout.means.indptr)
        return -pt.sum(sizes * self._spare_levels(value) ** 2, axis=-1) / 2

    def _spare_levels(self, value: Variable) -> Variable:
        return apply(self.layout.means, value - self.layout.log_areas)


@_default_transform.register(GraphFieldRV)
def _transform(op: GraphFieldRV, rv: Variable) -> Transform | None:
    return PinnedMeans(op.law.layout) if op.law.layout.pinned else None

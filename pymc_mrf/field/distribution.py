"""`MRFLogIntensity`, the Markov random field prior."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import Continuous, _support_point
from pymc.distributions.transforms import _default_transform
from pymc.logprob.abstract import _logprob
from pymc.logprob.transforms import Transform
from pytensor.graph.basic import Variable
from pytensor.tensor import TensorVariable

from pymc_mrf.domains.graph import Graph
from pymc_mrf.domains.partition import Partition
from pymc_mrf.field import arguments
from pymc_mrf.field.cliques import Clique
from pymc_mrf.field.constraints import Constraint
from pymc_mrf.field.layout import QUADRATIC, Layout, Parameters
from pymc_mrf.field.names import OP_NAME
from pymc_mrf.field.normaliser import log_normaliser
from pymc_mrf.field.parameters import batch_shape, fixed_values, members, refuse_inexact
from pymc_mrf.field.prior_draws import FieldLaw
from pymc_mrf.field.sparse import arguments as graph_arguments
from pymc_mrf.field.sparse.distribution import GraphFieldRV
from pymc_mrf.field.sparse.prior_draws import GraphLaw
from pymc_mrf.field.tensors import log_prior
from pymc_mrf.mcmc.graphs import current_value, is_random
from pymc_mrf.mcmc.python_rv import PythonRV


class FieldRV(PythonRV):
    law: FieldLaw
    name = OP_NAME
    signature = "()," + "(k)," * 9 + "(),(),()->(k)"
    dtype = "float64"
    _print_name = ("MRFLogIntensity", "\\operatorname{MRFLogIntensity}")


def layout_of(variable: Variable) -> Layout | None:
    """Return the layout of an `MRFLogIntensity` variable, or `None` for any other."""
    op = getattr(variable.owner, "op", None)
    return op.law.layout if isinstance(op, FieldRV) else None


def parameters_of(inputs: Sequence[Variable]) -> Parameters:
    """Return the parameters among the inputs of a field's node."""
    return Parameters(*inputs[3:])


class MRFLogIntensity(Continuous):
    """Wolpert and Lavine's Markov random field prior on the log intensities `nu` of some cells.

    With `g = nu - log(width)` the log density, `d` its drop from one cell to the next, `c` its dip
    below the chord of two neighbours and `t` its third difference, the log prior is::

        sum(alpha nu - beta exp(nu)) - sum(exp(delta d)) - sum(exp(epsilon c))
            - precision / 2 * sum(gamma d^2 + curvature c^2 + third t^2)

    Parameters
    ----------
    domain : Partition, Grid or Graph
        The k cells or nodes. On a grid or a graph, `d` is the difference along an edge, whose
        weight multiplies `gamma`, and `c` is the weighted mean of a node's neighbours less the
        node. `gamma`, `curvature` and `epsilon` are then scalars, and `third`, `delta`,
        `constraints`, `df`, `breaks`, `axis` and `cliques` do not apply.
    alpha, beta : array_like, optional
        k shapes and rates. Without them the field is Gaussian.
    gamma, curvature, third : array_like
        k - 1, k - 2 and k - 3 weights for continuity, straightness and constant curvature.
        Scalars broadcast, leaving out the terms that touch an infinite cell.
    delta : array_like
        k - 1 values. Positive ones favour an increasing density, negative ones a decreasing one.
    epsilon : array_like
        k - 2 values that favour a log-concave density.
    precision : float or random variable
        Scales `gamma`, `curvature` and `third`. It may have any prior.
    constraints : sequence of Increasing, Decreasing, LogConcave and Unimodal
        Shapes that every draw has.
    centre : SciPy distribution, PyMC `.dist()` or k masses, optional
        The quadratic terms shrink towards this guess instead of towards a flat density.
    level : (mu, sigma), optional
        In a Gaussian field, a normal prior on the mean of `g`, which is otherwise zero. On a
        graph, each connected component has its own.
    dependence : float or random variable, optional
        On a graph, makes the `gamma` term a proper conditional autoregression: each node's
        conditional mean is this share, from 0 up to 1, of its neighbours' mean.
    df : float, optional
        Makes the quadratic terms Student t, so that smoothness adapts locally.
    patches : int or array_like, optional
        With `df`: this many equal stretches, or those between these places, each have one
        local precision. By default every cell has its own.
    per_unit : bool
        Read the parameters as weights on integrals of derivatives, and `alpha` as a density,
        so that they mean the same on any partition.
    breaks : array_like
        Edges across which no smoothness is assumed.
    axis : callable, optional
        An increasing function, such as `np.log`. The quadratic terms then smooth the density
        of the transformed variable.
    cliques : sequence of Clique
        Further local terms.

    Examples
    --------
    >>> import pymc as pm
    >>> nu = MRFLogIntensity.dist(Partition([0, 1, 2, 4]), alpha=2, beta=1, gamma=10)
    >>> pm.draw(nu, 5).shape
    (5, 3)
    """

    rv_type = FieldRV

    @classmethod
    def dist(
        cls,
        domain: Partition | Graph,
        *,
        alpha: ArrayLike | None = None,
        beta: ArrayLike | None = None,
        gamma: ArrayLike = 0,
        delta: ArrayLike = 0,
        epsilon: ArrayLike = 0,
        curvature: ArrayLike = 0,
        third: ArrayLike = 0,
        precision: Any = 1,
        constraints: Sequence[Constraint] | Constraint = (),
        centre: Any = None,
        level: tuple[Any, Any] | None = None,
        dependence: Any = None,
        df: float | None = None,
        patches: int | ArrayLike | None = None,
        per_unit: bool = False,
        breaks: ArrayLike = (),
        axis: Callable[..., Any] | None = None,
        cliques: Sequence[Clique] | Clique = (),
        shape: Any = None,
        size: Any = None,
        return_next_rng: bool = False,
    ) -> TensorVariable:
        if not isinstance(domain, Partition | Graph):
            raise TypeError(
                f"domain must be a Partition, a Grid or a Graph, not {type(domain).__name__}. "
                "Write mrf.Partition(edges) or mrf.Graph(neighbours)."
            )
        if shape is not None:
            _require_cells_last(shape, len(domain))
        strengths: dict[str, Any] = {
            "alpha": alpha,
            "beta": beta,
            "gamma": gamma,
            "curvature": curvature,
        }
        law: FieldLaw | GraphLaw
        values: tuple[Any, ...]
        line_options: dict[str, Any] = {
            "constraints": constraints,
            "cliques": cliques,
            "df": df,
            "patches": patches,
        }
        line_options |= {"breaks": breaks, "axis": axis}
        if isinstance(domain, Graph):
            _refuse_line_options(third=third, delta=delta, **line_options)
            strengths |= {"epsilon": epsilon, "dependence": dependence, "precision": precision}
            graph_layout, values = graph_arguments.parse(domain, strengths, centre, level, per_unit)
            law = GraphLaw(graph_layout)
        elif dependence is not None:
            raise ValueError("dependence applies on a Graph or a Grid, not on a Partition.")
        else:
            strengths |= {"third": third, "delta": delta, "epsilon": epsilon}
            layout, values = arguments.parse(
                domain,
                strengths,
                precision=precision,
                centre=centre,
                level=level,
                per_unit=per_unit,
                **line_options,
            )
            law = FieldLaw(layout)
        # Constants, since PyMC takes any shared variable but a `pm.Data` for changed data.
        inputs = [np.int64(law.key), *(pt.as_tensor(v).astype("float64") for v in values)]
        return super().dist(
            inputs, law=law, shape=shape, size=size, return_next_rng=return_next_rng
        )

    @classmethod
    def rv_op(cls, *inputs: Variable, law: FieldLaw | GraphLaw, size: Any = None) -> TensorVariable:
        rng = pt.random.shared_rng(seed=None)
        op = FieldRV(law) if isinstance(law, FieldLaw) else GraphFieldRV(law)
        return op(*inputs, size=size, rng=rng, return_next_rng=True)[1]


def _refuse_line_options(**options: Any) -> None:
    for name, value in options.items():
        if value is not None and (not isinstance(value, int | float | tuple | list) or value):
            raise ValueError(f"{name} needs cells in a row, so it does not apply on a graph.")


def _require_cells_last(shape: Any, size: int) -> None:
    lengths = shape if isinstance(shape, tuple | list) else [shape]
    last = lengths[-1] if len(lengths) else 0
    last = np.ravel(current_value(last))[-1]
    if last != size:
        raise ValueError(
            f"The last entry of shape or dims must have length {size}, one per cell; got {last}."
        )


@_logprob.register(FieldRV)
def _logp(op: FieldRV, value: Sequence[Variable], *inputs: Variable, **kwargs: Any) -> Variable:
    layout, values = op.law.layout, parameters_of(inputs)
    refuse_inexact(layout, values)
    total = log_prior(layout, value[0], values)
    if is_random(values.precision):
        total -= log_normaliser_of(layout, values)
    conditions = [values.precision > 0]
    for name in sorted(layout.mutable & {"alpha", "beta", "epsilon", *QUADRATIC}):
        conditions.append(getattr(values, name) >= 0)
        if name in layout.present:
            used = (getattr(values, name) > 0) & layout.terms[name].allowed
            conditions.append(pt.eq(used, layout.present[name]))
    message = "precision > 0; no negative parameter but delta; zeros stay in the same cells"
    return check_parameters(total, *conditions, msg=message)


def log_normaliser_of(layout: Layout, values: Parameters) -> Variable:
    fixed = fixed_values(values, layout.log_widths)
    batch, log_precision = batch_shape(fixed), pt.log(values.precision)
    tables = [log_normaliser(layout, member) for member in members(fixed)]
    if all(table.grid.size == 2 for table in tables):
        return np.reshape([table.at(1.0) for table in tables], batch) * log_precision
    # Each table counts for its own member of the batch.
    own = np.eye(len(tables)).reshape(-1, *batch)
    return sum(
        mask * pt.interp(log_precision, table.grid, table.log_z)
        for mask, table in zip(own, tables, strict=True)
    )


@_support_point.register(FieldRV)
def _start(op: FieldRV, rv: TensorVariable, *inputs: Variable) -> Variable:
    # `rv.shape` would run the generator.
    shape = op._infer_shape(inputs[1], inputs[2:]) if rv.ndim > 1 else rv.type.shape
    return pt.broadcast_to(op.law.layout.start, shape)


class Pinned(Transform):
    """Lets gradient samplers move a field whose level is fixed.

    The value keeps all k entries. Its spare level gets a unit normal prior, and is taken off.
    """

    name = "pinned"
    is_fixed = True

    def forward(self, value: Variable, *inputs: Variable) -> Variable:
        return value

    def backward(self, value: Variable, *inputs: Variable) -> Variable:
        return value - self._spare_level(value, inputs)[..., None]

    def log_jac_det(self, value: Variable, *inputs: Variable) -> Variable:
        return -(self._spare_level(value, inputs) ** 2) / 2

    def _spare_level(self, value: Variable, inputs: Sequence[Variable]) -> Variable:
        values = parameters_of(inputs)
        return pt.sum(values.level_weights * value, axis=-1) - values.level_mean


@_default_transform.register(FieldRV)
def _transform(op: FieldRV, rv: Variable) -> Transform | None:
    return Pinned() if op.law.layout.pinned else None

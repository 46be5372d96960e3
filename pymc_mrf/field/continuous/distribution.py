"""`FieldDistribution`: a field as the shape of a location-scale family."""

from typing import Any, Literal

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_icdf_parameters, check_icdf_value, check_parameters
from pymc.distributions.distribution import Continuous, SymbolicRandomVariable, _support_point
from pymc.distributions.shape_utils import maybe_resize, rv_size_is_none
from pymc.logprob.abstract import _icdf, _logccdf, _logcdf, _logprob
from pymc.pytensorf import normalize_rng_param
from pytensor.graph.basic import Variable
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.utils import normalize_size_param

from pymc_mrf.domains.inputs import as_finite, refuse
from pymc_mrf.domains.partition import Partition
from pymc_mrf.field.continuous.outline import Outline
from pymc_mrf.field.continuous.tensors import Curve
from pymc_mrf.field.counts import field_on
from pymc_mrf.field.distribution import layout_of


class FieldDistributionRV(SymbolicRandomVariable):
    """Parameters: nu, loc, scale."""

    outline: Outline
    name = "field_distribution"
    extended_signature = "[rng],[size],(k),(),()->[rng],()"
    _print_name = ("FieldDistribution", "\\operatorname{FieldDistribution}")

    @classmethod
    def rv_op(
        cls, *parameters: Any, outline: Outline, size: Any = None, rng: Any = None
    ) -> TensorVariable:
        rng, size = normalize_rng_param(rng), normalize_size_param(size)
        outer = [pt.as_tensor(value) for value in parameters]
        inner = [value.type() for value in outer]
        shape = pt.broadcast_shape(*inner[1:]) if rv_size_is_none(size) else size
        next_rng, uniform = pt.random.uniform(size=shape, rng=rng, return_next_rng=True)
        op = cls(
            inputs=[rng, size, *inner], outputs=[next_rng, _quantile(outline, uniform, *inner)]
        )
        op.outline = outline
        return op(rng, size, *outer)

    def rebuild_rv(self, *parameters: Any, **kwargs: Any) -> TensorVariable:
        return self.rv_op(*parameters, outline=self.outline, **kwargs)


class FieldDistribution(Continuous):
    """A continuous distribution whose shape is a field, observed or latent.

    The log density joins those of the cells with straight lines between their centres, so it
    keeps the field's hard constraints. Infinite cells become exponential tails. That curve is
    shifted and stretched so that `loc` and `scale` mean the same for every field.

    Parameters
    ----------
    nu : tensor
        One field, best a `StandardField`. From a batch, pass `nu[i]` and `cells`.
    cells : Partition, optional
        By default those of the field.
    loc, scale : tensor_like
    identify : {"mean", "median"}
        With "mean", `loc` is the mean and `scale` the standard deviation. With "median", `loc` is
        the median and `scale` the interquartile range over 1.349, which suits heavy tails.

    Examples
    --------
    >>> import pymc as pm
    >>> cells = Partition([0, 1, 2, 3, np.inf])
    >>> skewed = FieldDistribution.dist([0, -1, -2, -2.5], cells, loc=7, identify="median")
    >>> print(pm.icdf(skewed, 0.5).eval(mode="FAST_COMPILE"))
    7.0
    """

    rv_type = FieldDistributionRV
    rv_op = FieldDistributionRV.rv_op

    @classmethod
    def dist(
        cls,
        nu: Any,
        cells: Partition | None = None,
        *,
        loc: Any = 0.0,
        scale: Any = 1.0,
        identify: Literal["mean", "median"] = "mean",
        **kwargs: Any,
    ) -> TensorVariable:
        nu, loc, scale = map(_as_parameter, (nu, loc, scale), ("nu", "loc", "scale"))
        if isinstance(scale, pt.TensorConstant):
            refuse(scale.data <= 0, scale.data, "scale", "zero or negative")
        if cells is None:
            if (layout := layout_of(nu)) is None:
                raise TypeError(
                    "nu is not itself a field on a Partition, so its cells are unknown. Pass cells."
                )
            cells = layout.cells
        if field_on(nu, cells).ndim != 1:
            raise ValueError(
                f"nu must be one field, not a batch of {nu.type.shape}: pass nu[i] and cells."
            )
        return super().dist([nu, loc, scale], outline=Outline.of(cells, identify), **kwargs)


def _as_parameter(value: Any, name: str) -> TensorVariable:
    if isinstance(value, list | tuple) and any(isinstance(entry, Variable) for entry in value):
        value = pt.stack(value)
    tensor = pt.as_tensor(value if isinstance(value, Variable) else as_finite(value, name))
    return tensor.astype("float64")


def _quantile(outline: Outline, p: Any, nu: Any, loc: Any, scale: Any) -> Any:
    curve = Curve(outline, nu)
    centre, spread = curve.standard()
    return loc + scale * (curve.quantile(p) - centre) / spread


def _evaluate(
    op: FieldDistributionRV, value: Any, inputs: tuple[Variable, ...], end: int | None
) -> Variable:
    """Return the log density at `value`, or the log probability between it and an `end`."""
    _, size, nu, loc, scale = inputs
    curve, infinite = Curve(op.outline, nu), pt.isinf(value)
    centre, spread = curve.standard()
    # An infinite limit of censoring or truncation must not reach the gradient.
    u = centre + spread * (pt.where(infinite, 0, value) - loc) / scale
    if end is None:
        result = pt.where(infinite, -np.inf, curve.log_density(u) + pt.log(spread / scale))
    else:
        limit = pt.where(value > 0 if end else value < 0, -np.inf, 0)
        result = pt.where(infinite, limit, curve.log_side(u, end))
    return maybe_resize(check_parameters(result, scale > 0, msg="scale > 0"), size)


@_logprob.register(FieldDistributionRV)
def _logp(op: FieldDistributionRV, values: Any, *inputs: Variable, **kwargs: Any) -> Variable:
    return _evaluate(op, values[0], inputs, None)


@_logcdf.register(FieldDistributionRV)
def _log_below(op: FieldDistributionRV, value: Any, *inputs: Variable) -> Variable:
    return _evaluate(op, value, inputs, 0)


@_logccdf.register(FieldDistributionRV)
def _log_above(op: FieldDistributionRV, value: Any, *inputs: Variable) -> Variable:
    return _evaluate(op, value, inputs, -1)


@_icdf.register(FieldDistributionRV)
def _inverse(op: FieldDistributionRV, value: Any, *inputs: Variable) -> Variable:
    _, size, nu, loc, scale = inputs
    result = check_icdf_value(_quantile(op.outline, value.astype("float64"), nu, loc, scale), value)
    return maybe_resize(check_icdf_parameters(result, scale > 0, msg="scale > 0"), size)


@_support_point.register(FieldDistributionRV)
def _start(op: FieldDistributionRV, rv: TensorVariable, *inputs: Variable) -> Variable:
    _, size, _, loc, scale = inputs
    return maybe_resize(pt.broadcast_arrays(loc, scale)[0], size)

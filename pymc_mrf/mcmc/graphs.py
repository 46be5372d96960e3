"""Reading a PyMC model: what depends on what, and the current value of an expression."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc import Model
from pymc.distributions.transforms import log, logodds
from pymc.logprob.abstract import MeasurableOp
from pymc.pytensorf import compile as compile_graph
from pytensor.compile import SharedVariable
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.traversal import ancestors, graph_inputs


def is_random(variable: Any) -> bool:
    """Whether a random variable, or its value in a logp graph, enters `variable`."""
    return isinstance(variable, Variable) and any(
        isinstance(v.owner.op, MeasurableOp)
        if v.owner
        else not isinstance(v, Constant | SharedVariable)
        for v in ancestors([variable])
    )


def parents(model: Model, variables: Iterable[Variable]) -> set[Variable]:
    """Return the free variables whose sampled values decide `variables`.

    A transformed variable may take its bounds from its own parents, so they count as well.
    """
    found = set(ancestors(list(variables), blockers=model.basic_RVs)) & set(model.free_RVs)
    for rv in list(found):
        transform = model.rvs_to_transforms[rv]
        if transform not in (None, log, logodds) and not getattr(transform, "is_fixed", False):
            found |= parents(model, rv.owner.inputs)
    return found


def term_parents(model: Model, term: Variable) -> set[Variable]:
    """Return the free variables in the logp of a random variable or a potential."""
    if term in model.potentials:
        return parents(model, [term])
    return parents(model, term.owner.inputs) | ({term} & set(model.free_RVs))


def named_data(variables: Iterable[Variable]) -> list[SharedVariable]:
    """Return the `pm.Data` that enter `variables`."""
    return [v for v in graph_inputs(list(variables)) if isinstance(v, SharedVariable) and v.name]


def current_value(value: Any) -> Any:
    """Return the value of an expression in constants and data. Anything else is left as it is."""
    return Reader([value])({})[0] if isinstance(value, Variable) else value


def share_vector(point: dict[str, np.ndarray], names: Sequence[str]) -> np.ndarray:
    """Return the named entries of `point` end to end, and make them views of that vector."""
    vector = np.concatenate([[], *(point[name].ravel() for name in names)])
    start = 0
    for name in names:
        point[name] = vector[start : start + point[name].size].reshape(point[name].shape)
        start += point[name].size
    return vector


def _is_stored(value: Any) -> bool:
    return isinstance(value, Constant | SharedVariable) or not isinstance(value, Variable)


def _stored(value: Any) -> np.ndarray:
    if isinstance(value, SharedVariable):
        return np.asarray(value.get_value())
    return np.asarray(value.data if isinstance(value, Constant) else value)


class Reader:
    """Evaluates expressions in value variables at a point, compiling only those that need it."""

    def __init__(
        self, outputs: Sequence[Any], compile_kwargs: Mapping[str, Any] | None = None
    ) -> None:
        self.outputs = list(outputs)
        computed = [
            pt.as_tensor(v, allow_xtensor_conversion=True) for v in outputs if not _is_stored(v)
        ]
        inputs = [v for v in graph_inputs(computed) if not _is_stored(v)]
        self.names = [v.name for v in inputs]
        self._all_computed = len(computed) == len(outputs)
        # What no sampler changes is read once a chain, and is not worth compiling.
        options = (compile_kwargs or {}) if inputs else {"mode": "FAST_COMPILE"}
        self._function = None
        if computed:
            self._function = compile_graph(inputs, computed, **{**options, "trust_input": True})

    @classmethod
    def of(
        cls, model: Model, outputs: Sequence[Variable], compile_kwargs: Mapping[str, Any]
    ) -> "Reader":
        """Return a reader of expressions in the model's random variables."""
        if any(map(is_random, outputs)):
            replaced = model.replace_rvs_by_values(list(outputs))
            outputs = [
                v if _is_stored(v) else new for v, new in zip(outputs, replaced, strict=True)
            ]
        return cls(outputs, compile_kwargs)

    def __call__(self, point: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        results = self._function(*[point[name] for name in self.names]) if self._function else []
        if self._all_computed:
            return results
        computed = iter(results)
        return [_stored(v) if _is_stored(v) else next(computed) for v in self.outputs]


class Positive:
    """Reads a positive expression. A variable sampled on the log scale needs no compiling."""

    def __init__(self, model: Model, value: Variable, compile_kwargs: Mapping[str, Any]) -> None:
        self.parents, self._reader = parents(model, [value]), None
        if model.rvs_to_transforms.get(value) is log and not value.ndim:
            self._logged = model.rvs_to_values[value].name
        else:
            self._reader = Reader.of(model, [value], compile_kwargs)

    def __call__(
        self, point: Mapping[str, np.ndarray], shape: tuple[int, ...] = (), index: int = 0
    ) -> float:
        """Return one entry of the expression, broadcast to `shape`."""
        if self._reader is None:
            return math.exp(min(float(point[self._logged]), 700))
        (values,) = self._reader(point)
        return float(np.ravel(np.broadcast_to(values, shape) if shape else values)[index])

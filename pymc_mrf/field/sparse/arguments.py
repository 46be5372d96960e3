"""Check the arguments of `MRFLogIntensity` on a graph, and turn them into a layout and values."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from pymc_mrf.domains.graph import Graph
from pymc_mrf.domains.inputs import as_finite, as_non_negative, refuse
from pymc_mrf.field.parameters import refuse_random
from pymc_mrf.field.sparse.layout import GraphLayout, GraphParameters
from pymc_mrf.mcmc.graphs import Reader, current_value, is_random

RANDOM_CENTRE = (
    "On a graph, centre cannot be a random variable. Give the field a fixed centre, and add the "
    "random part to it in the likelihood."
)


def parse(
    graph: Graph, given: dict[str, Any], centre: Any, level: Any, per_unit: bool
) -> tuple[GraphLayout, GraphParameters]:
    """Return the layout, and the parameters as arrays or, where they were given so, tensors."""
    gaussian = given["alpha"] is None
    if gaussian != (given["beta"] is None):
        raise ValueError(
            "With only one of alpha and beta the prior is improper. Give both or neither."
        )
    if level is not None and not (gaussian and isinstance(level, tuple | list) and len(level) == 2):
        raise ValueError(f"level must be a pair (mu, sigma), for a Gaussian field; got {level!r}.")
    scalars = {
        name: _scalar(name, given[name], graph) for name in ("gamma", "curvature", "epsilon")
    }
    used = {name for name, v in scalars.items() if isinstance(v, Variable) or np.any(v)}
    used |= {
        name for name, v in (("dependence", given["dependence"]), ("level", level)) if v is not None
    }
    alpha, beta = (_per_node(name, given[name], graph) for name in ("alpha", "beta"))
    values = GraphParameters(
        alpha=alpha * graph.areas if per_unit else alpha,
        beta=beta,
        centre=_centre(centre, graph),
        **scalars,
        dependence=0.0 if given["dependence"] is None else given["dependence"],
        level_mean=0.0 if level is None else level[0],
        level_sd=1.0 if level is None else level[1],
        precision=given["precision"],
    )
    if "dependence" in used and ("gamma" not in used or level is not None or not gaussian):
        raise ValueError(
            "dependence makes the gamma term of a Gaussian field a proper autoregression. Give "
            "gamma with it, and neither level nor alpha and beta; an intercept can be added to the "
            "field in the likelihood."
        )
    if gaussian and not used & {"gamma", "curvature"}:
        raise ValueError("The prior is improper. Give alpha and beta, gamma or curvature.")
    layout = GraphLayout(graph, frozenset(used), gaussian, per_unit)
    refuse_inexact(layout, values)
    for member in fixed_values(values).members():
        check(layout, member)
    return layout, values


def refuse_inexact(layout: GraphLayout, values: GraphParameters) -> None:
    """Raise a `ValueError` if a parameter is random, and the posterior would not be exact."""
    if is_random(values.centre):
        raise ValueError(RANDOM_CENTRE)
    for name, value in values._asdict().items():
        if name not in ("precision", "dependence"):
            refuse_random(name.split("_")[0], value)
    if is_random(values.dependence) and layout.used & {"curvature", "epsilon"}:
        raise ValueError(
            "dependence can be a random variable only beside gamma alone, where the prior's "
            "normalising constant is known. Fix it, or leave out curvature and epsilon."
        )


def fixed_values(values: GraphParameters) -> GraphParameters:
    """Return the present values. A random precision or dependence reads as one half."""
    return GraphParameters(*Reader([np.array(0.5) if is_random(v) else v for v in values])({}))


def check(layout: GraphLayout, values: GraphParameters) -> None:
    """Raise a `ValueError` unless the values of one field make a proper prior."""
    for name, value in values._asdict().items():
        (as_finite if name in ("centre", "level_mean") else as_non_negative)(value, name)
    refuse(values.level_sd <= 0, values.level_sd, "level's sigma", "zero")
    refuse(values.precision <= 0, values.precision, "precision", "zero")
    refuse(
        values.dependence >= 1,
        values.dependence,
        "dependence",
        "one or more",
        "Leave it out for the intrinsic field.",
    )
    if layout.gaussian and not values.gamma + values.curvature > 0:
        raise ValueError("The prior is improper: gamma and curvature are both zero.")
    if not layout.gaussian:
        tied = values.gamma + values.curvature > 0
        part = layout.graph.components if tied else np.arange(layout.size)
        loose = np.bincount(part, values.alpha) * np.bincount(part, values.beta) == 0
        if loose.any():
            raise ValueError(
                f"The prior is improper: alpha or beta is zero at node {np.argmax(loose[part])}, "
                "and at every node that is tied to it. Make both positive, or leave both out for "
                "a Gaussian field."
            )


def _scalar(name: str, given: Any, graph: Graph) -> Any:
    refuse_random(name, given)
    values = as_non_negative(current_value(given), name)
    if values.ndim and values.shape[-1] != 1:
        raise ValueError(
            f"On a graph, {name} must be a scalar; got shape {values.shape}. Put the weights on "
            "the graph's edges. For a batch of fields, end the shape in 1."
        )
    given = given if isinstance(given, Variable) else values
    return given[..., 0] if values.ndim else given


def _per_node(name: str, given: Any, graph: Graph) -> Any:
    refuse_random(name, given)
    if not isinstance(given, Variable):
        given = as_non_negative(0 if given is None else _in_order(given, graph, name), name)
    shape = np.shape(current_value(given))
    if shape[-1:] not in ((), (1,), (len(graph),)):
        raise ValueError(f"{name} needs {len(graph)} values, or a scalar; got shape {shape}.")
    return given * np.ones(len(graph))


def _in_order(given: Any, graph: Graph, name: str) -> Any:
    """Match a labelled column to the nodes, and flatten a table that has a lattice's shape."""
    if np.shape(given) == getattr(graph, "shape", None):
        return np.ravel(given)
    return graph.align(given, name) if np.shape(given) == (len(graph),) else given


def _centre(masses: Any, graph: Graph) -> Any:
    if masses is None:
        return np.log(graph.areas)
    if is_random(masses):
        raise ValueError(RANDOM_CENTRE)
    masses = _per_node("centre", masses, graph)
    now = current_value(masses)
    refuse(now <= 0, now, "centre", "not positive", "Give every node some mass.")
    return (pt.log if isinstance(masses, Variable) else np.log)(masses)

"""Check the arguments of `MRFLogIntensity`, and turn them into a layout and parameters."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from pymc_mrf.domains.inputs import as_finite, as_floats, as_non_negative, as_sample, refuse
from pymc_mrf.domains.partition import Partition
from pymc_mrf.field import assembly
from pymc_mrf.field.cliques import Clique
from pymc_mrf.field.constraints import Walls, as_constraints
from pymc_mrf.field.contrasts import pad, windows
from pymc_mrf.field.guess import log_masses, symbolic_log_masses
from pymc_mrf.field.layout import ORDERS, QUADRATIC, SOFT, Axis, Layout, Parameters
from pymc_mrf.field.parameters import fixed_values, members, refuse_random
from pymc_mrf.mcmc.graphs import current_value, is_random


def parse(
    cells: Partition,
    strengths: dict[str, Any],
    *,
    precision: Any,
    centre: Any,
    level: Any,
    constraints: Any,
    cliques: Any,
    df: float | None,
    patches: Any,
    breaks: Any,
    axis: Callable[..., Any] | None,
    per_unit: bool,
) -> tuple[Layout, Parameters]:
    """Return the layout, and the parameters as arrays or, where they were given so, tensors."""
    gaussian = strengths["alpha"] is None
    if gaussian != (strengths["beta"] is None):
        raise ValueError(
            "With only one of alpha and beta the prior is improper. Give both or neither."
        )
    if level is not None and not gaussian:
        raise ValueError("level is for a Gaussian field; alpha and beta already set the level.")
    scale = Axis(cells, breaks, axis, per_unit)
    given = {
        name: _strength(name, 0 if value is None else value, cells)
        for name, value in strengths.items()
    }
    if per_unit:
        given["alpha"] = given["alpha"] * cells.geometry.scale
    values = Parameters(
        **given,
        centre=_centre(scale, centre),
        **_level(scale, level, gaussian),
        precision=_precision(precision),
    )
    mutable = {name for name, value in values._asdict().items() if isinstance(value, Variable)}
    terms = {n: scale.term(n) for n in ORDERS if n in mutable or np.any(given[n])}
    terms = {name: term for name, term in terms.items() if term.allowed.any()}
    now = fixed_values(values, np.log(scale.widths))
    first = next(members(now))
    present = {
        name: (getattr(first, name) > 0) & term.allowed
        for name, term in terms.items()
        if name in QUADRATIC and (gaussian or df is not None)
    }
    layout = Layout(
        axis=scale,
        terms=terms,
        walls=Walls(cells, as_constraints(constraints)),
        start=np.log(cells.geometry.scale),
        gaussian=gaussian,
        pinned=gaussian and level is None,
        cliques=_cliques(cliques, scale),
        df=_df(df, patches),
        patch_edges=_patch_edges(patches, scale),
        mutable=frozenset(name.split("_")[0] for name in mutable),
        present=present,
    )
    if not layout.shifts_with_centre:
        refuse_random("centre", values.centre)
    for member in members(now):
        layout.check(member)
    layout.start = support_point(layout, first)
    return layout, values


def _strength(name: str, given: Any, cells: Partition) -> Any:
    """Return one value for each cell, ending in zeros for the contrasts that do not exist."""
    refuse_random(name, given)
    order, size = ORDERS.get(name, 0), len(cells)
    symbolic, count = isinstance(given, Variable), max(size - order, 0)
    values = (as_finite if name == "delta" else as_non_negative)(current_value(given), name)
    if values.shape == (count, 1):
        values, given = values[:, 0], given[:, 0] if symbolic else given
    if values.shape[-1:] not in ((), (count,)) and not (values.ndim > 1 and values.shape[-1] == 1):
        raise ValueError(
            f"{name} needs {count} values for {size} cells, or a scalar; got shape {values.shape}."
        )
    if order and values.shape[-1:] == (count,):
        remedy = "An infinite cell has no density to compare: set them to 0, or pass a scalar."
        touching = (values != 0) & ~windows(cells.finite, order + 1)[:count]
        refuse(touching, values, name, "on an infinite cell but not zero", remedy)
    if not symbolic:
        return pad(values * np.ones(count), size)
    given = pt.specify_shape(given, values.shape) * np.ones(count)
    return pt.concatenate([given, np.zeros((*values.shape[:-1], size - count))], axis=-1)


def _centre(scale: Axis, guess: Any) -> Any:
    if guess is None:
        return np.log(scale.widths)
    if not isinstance(guess, Variable):
        return log_masses(scale.cells, guess, "centre")
    logs = symbolic_log_masses(scale.cells, guess)
    if not is_random(logs):
        log_masses(scale.cells, np.exp(np.maximum(current_value(logs), -700)), "centre")
    if logs.ndim == 0 or logs.type.shape[-1] not in (None, len(scale.cells)):
        raise ValueError(f"centre needs a mass for each of the {len(scale.cells)} cells.")
    return pt.specify_shape(logs, (*[None] * (logs.ndim - 1), len(scale.cells)))


def _level(scale: Axis, level: Any, gaussian: bool) -> dict[str, Any]:
    cells = scale.cells
    weights = cells.finite * (scale.widths if scale.per_unit else 1.0) * gaussian
    weights = weights / (weights.sum() or 1)
    mean = sd = np.zeros(())
    if level is not None:
        if not isinstance(level, tuple | list) or len(level) != 2:
            raise ValueError(f"level must be a pair (mu, sigma); got {level!r}.")
        for part in level:
            refuse_random("level", part)
        mean, sd = (v if isinstance(v, Variable) else as_finite(v, "level") for v in level)
        spread = current_value(sd)
        refuse(spread <= 0, spread, "level's sigma", "zero or negative")
    offset = weights @ np.log(cells.geometry.scale)
    return {"level_weights": weights, "level_mean": mean + offset, "level_sd": sd}


def _precision(given: Any) -> Any:
    if is_random(given):
        return given
    values = as_finite(current_value(given), "precision")
    refuse(values <= 0, values, "precision", "zero or negative")
    return given if isinstance(given, Variable) else values


def _cliques(given: Any, scale: Axis) -> tuple[Clique, ...]:
    cliques = tuple(given) if isinstance(given, list | tuple) else (given,)
    for clique in cliques:
        if not isinstance(clique, Clique):
            raise TypeError(f"Wrap each potential as mrf.Clique(potential, size); got {clique!r}.")
        if not scale.allowed(clique.size - 1).any():
            raise ValueError(f"There are no {clique.size} finite cells in a row for the clique.")
    return cliques


def _df(df: float | None, patches: Any) -> float:
    if df is None:
        if patches is not None:
            raise ValueError(
                "patches share a local precision, which only heavy tails have: give df."
            )
        return np.inf
    refuse_random("df", df)
    if isinstance(df, Variable) or np.ndim(df) or not as_floats(df, "df") > 0:
        raise ValueError(f"df must be a positive number; got {df}.")
    return float(df)


def _patch_edges(patches: Any, scale: Axis) -> np.ndarray | None:
    """Return the places where one patch ends and the next begins."""
    if patches is None:
        return None
    if np.ndim(patches):
        return np.sort(as_sample(patches, "patches"))
    if not isinstance(patches, int | np.integer) or patches < 1:
        raise ValueError(f"patches must be a positive integer or a list of places; got {patches}.")
    cells = scale.cells
    along = np.concatenate([[0], np.cumsum(scale.widths[cells.finite])])
    cuts = np.arange(1, patches) / patches * along[-1]
    return np.asarray(np.interp(cuts, along, cells.edges[np.isfinite(cells.edges)]))


def support_point(layout: Layout, values: Parameters) -> np.ndarray:
    """Return a field within the walls at which no term of the prior is extreme."""
    if layout.walls:
        return assembly.modest_start(layout, values, layout.walls.interior())
    if layout.terms.keys() & SOFT.keys() or layout.cliques:
        return assembly.modest_start(layout, values, layout.log_widths)
    if not layout.gaussian and np.all(values.alpha * values.beta > 0):
        return np.asarray(np.log(values.alpha) - np.log(values.beta))
    return assembly.modest_start(layout, values, values.centre)

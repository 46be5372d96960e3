"""Decide which of a step's variables move together, and by which engine."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from pymc import Model
from pytensor.graph.basic import Variable

from pymc_mrf.field.continuous.runs import ContinuousPlan, shapes_a_distribution
from pymc_mrf.field.names import is_field
from pymc_mrf.field.runs import MAX_BORROWED, LinePlan
from pymc_mrf.field.sparse.distribution import graph_layout_of
from pymc_mrf.field.sparse.fields import LineField
from pymc_mrf.field.sparse.reading import BlockReading, is_coefficient
from pymc_mrf.field.sparse.runs import BlockPlan
from pymc_mrf.mcmc.graphs import parents, term_parents
from pymc_mrf.mcmc.step import Point


def plan_fields(
    model: Model,
    fields: list[Variable],
    listed: list[Variable],
    moves: Sequence[str],
    point: Point,
    options: Mapping[str, Any],
) -> list[Any]:
    """Return a plan for the fields that move each along its own line, and one for the rest.

    Fields on graphs form one sparse block. So do fields on partitions that meet another field in
    a term, provided that all their terms can be read as rows of the block.
    """
    shapes = {rv: point[model.rvs_to_values[rv].name].shape for rv in model.free_RVs}
    borrows = "smoothing" in moves
    plans: list[Any] = []
    for rv in [rv for rv in fields if shapes_a_distribution(model, rv)]:
        fields = [other for other in fields if other is not rv]
        own = [v for v in listed if not fields or v in parents(model, rv.owner.inputs)]
        own += _borrowed(model, [rv], listed, shapes) * borrows
        plans.append(ContinuousPlan(model, rv, own, moves, point, options))
        listed = [v for v in listed if model.rvs_to_values[v].name not in plans[-1].written]

    def read_block(members: list[Variable]) -> BlockReading | None:
        if not members:
            return None
        others = listed + _companions(model, members, listed, shapes) * borrows
        return BlockReading(model, members, others, shapes, point, options)

    on_graphs, joined = [rv for rv in fields if graph_layout_of(rv)], _joined(model, fields)
    block = read_block(on_graphs + joined)
    if block and any(term_parents(model, term) & {*joined} for term in block.foreign):
        block, joined = read_block(on_graphs), []
    if alone := [rv for rv in fields if rv not in on_graphs + joined]:
        others = listed + _borrowed(model, alone, listed, shapes) * borrows
        plans.append(LinePlan(model, alone, others, shapes, moves, options))
    return [*plans, BlockPlan(block, moves)] if block else plans


def _joined(model: Model, fields: list[Variable]) -> list[Variable]:
    """Return the fields on partitions that a block could take, and that meet another such field."""
    able = {rv for rv in fields if graph_layout_of(rv) or LineField.accepts(model, rv)}
    terms = model.basic_RVs + model.potentials if len(able) > 1 else []
    meetings = [met for term in terms if len(met := _reached(model, term) & able) > 1]
    return [rv for rv in fields if not graph_layout_of(rv) and any(rv in met for met in meetings)]


def _reached(model: Model, term: Variable) -> set[Variable]:
    """Return a term's variables, and those on which the normal ones among them are centred."""
    direct = term_parents(model, term)
    normals = [rv for rv in direct if rv in model.free_RVs and is_coefficient(model, rv)]
    return direct.union(*(term_parents(model, rv) for rv in normals))


def _borrowed(
    model: Model, fields: list[Variable], owned: list[Variable], shapes: dict[Variable, Any]
) -> list[Variable]:
    """Return the priors' small continuous parents, which only a joint move lets mix."""
    found = parents(model, [value for rv in fields for value in rv.owner.inputs[2:]])
    return [
        rv
        for rv in model.free_RVs
        if rv in found
        and rv not in owned
        and not is_field(rv)
        and rv.dtype == "float64"
        and np.prod(shapes[rv]) <= MAX_BORROWED
    ]


def _companions(
    model: Model, fields: list[Variable], owned: list[Variable], shapes: dict[Variable, Any]
) -> list[Variable]:
    """Return the coefficients and scales that share a term with the fields, or with one another.

    On a map they trade off against the field, so only a joint move lets them mix.
    """
    eligible = {
        rv
        for rv in model.free_RVs
        if is_coefficient(model, rv)
        or (not is_field(rv) and rv.dtype == "float64" and np.prod(shapes[rv]) == 1)
    }
    groups = [term_parents(model, term) for term in model.basic_RVs + model.potentials]
    found = set(fields)
    while more := {rv for group in groups if group & found for rv in group & eligible} - found:
        found |= more
    return [rv for rv in model.free_RVs if rv in found and rv not in owned + fields]

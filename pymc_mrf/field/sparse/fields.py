"""A field variable, or a batch of them, as terms of a sparse block."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc import Model
from pytensor.graph.basic import Variable
from scipy import sparse

from pymc_mrf.field import assembly, parameters
from pymc_mrf.field import distribution as on_line
from pymc_mrf.field.layout import Layout, Parameters
from pymc_mrf.field.sparse import arguments
from pymc_mrf.field.sparse import distribution as on_graph
from pymc_mrf.field.sparse.normaliser import log_normaliser
from pymc_mrf.field.sparse.system import PIN, Term
from pymc_mrf.mcmc.graphs import is_random
from pymc_mrf.mcmc.linear import Form, Key, LinearReader
from pymc_mrf.mcmc.responses import NORMAL, POISSON


class GraphField:
    def __init__(self, model: Model, rv: Variable, shape: tuple[int, ...]) -> None:
        if not isinstance(model.rvs_to_transforms[rv], on_graph.PinnedMeans | None):
            raise ValueError(f"The step cannot update {rv} under a transform. Remove it.")
        self.rv, self.batch, self.layout = rv, shape[:-1], rv.owner.op.law.layout
        self.values = on_graph.parameters_of(rv.owner.inputs)
        arguments.refuse_inexact(self.layout, self.values)
        self.strengths = {
            name: _each(strength, self.batch)
            for name, strength in self.layout.strengths(self.values).items()
        }
        self.adjacency = self.layout.graph.adjacency
        self.start = on_graph.default_start(rv.owner.op, rv.owner.inputs)

    def log_normaliser(self) -> Variable:
        return log_normaliser(self.layout, self.values)

    def terms(self, reader: LinearReader) -> Iterator[Term]:
        members = arguments.fixed_values(self.values).members(self.batch)
        for i, (values, field) in enumerate(zip(members, _rows(reader.form(self.rv)), strict=True)):
            arguments.check(self.layout, values)
            strengths = {name: _factor(reader, each[i]) for name, each in self.strengths.items()}
            yield from self.layout.terms(field, values, strengths)


class LineField:
    """A field on a partition, which may be added to others in a predictor."""

    def __init__(self, model: Model, rv: Variable, shape: tuple[int, ...]) -> None:
        self.rv, self.batch, self.layout = rv, shape[:-1], rv.owner.op.law.layout
        self.values = on_line.parameters_of(rv.owner.inputs)
        parameters.refuse_inexact(self.layout, self.values)
        self.precisions = _each(self.values.precision, self.batch)
        finite = self.layout.cells.finite
        size, links = finite.size, 1.0 * (finite[:-1] & finite[1:])
        self.adjacency = sparse.diags_array(
            [links, links], offsets=[-1, 1], shape=(size, size)
        ).tocsr()
        self.start = self.layout.start

    @staticmethod
    def accepts(model: Model, rv: Variable) -> bool:
        layout = on_line.layout_of(rv)
        is_plain = isinstance(model.rvs_to_transforms[rv], on_line.Pinned | None)
        return layout is not None and is_plain and not (layout.walls or layout.cliques)

    def log_normaliser(self) -> Variable:
        if not is_random(self.values.precision):
            return pt.zeros(())
        return on_line.log_normaliser_of(self.layout, self.values)

    def terms(self, reader: LinearReader) -> Iterator[Term]:
        layout, field = self.layout, reader.form(self.rv)
        # No term sees the level of the centre, so its masses need no normalising.
        deviation = field.plus(reader.form(self.values.centre, normalised=True).times(-1))
        fixed = parameters.fixed_values(self.values, layout.log_widths)
        members = parameters.members(fixed, self.batch)
        for values, *own, precision in zip(
            members, _rows(field), _rows(deviation), self.precisions, strict=True
        ):
            layout.check(values)
            yield from _smoothness(layout, values, own[1], *_factor(reader, precision))
            yield from _other_terms(layout, values, own[0])


def _smoothness(
    layout: Layout, values: Parameters, deviation: Form, precision: float, key: Key
) -> Iterator[Term]:
    names, stencil = (
        assembly.scaled_terms(layout, values),
        assembly.quadratic_stencil(layout, values),
    )
    used, scaled = stencil.weight > 0, np.arange(len(stencil.weight))[:, None] < len(names)
    patches = layout.patches(names)
    patches = patches._replace(index=patches.index[used[: len(names)]])
    yield Term.of(
        deviation,
        _matrix(stencil.rows, used & scaled),
        (NORMAL, 0, precision * stencil.weight[used & scaled]),
        precision=(key, 1.0),
        patches=patches if np.isfinite(patches.df) else None,
    )
    jumps = used & ~scaled
    yield Term.of(deviation, _matrix(stencil.rows, jumps), (NORMAL, 0, stencil.weight[jumps]))
    yield Term.of(deviation, sparse.csr_array(layout.anchors.trends), (NORMAL, 0, 1), is_mean=True)


def _other_terms(layout: Layout, values: Parameters, field: Form) -> Iterator[Term]:
    if layout.gaussian:
        family, size = (PIN, 1.0) if layout.pinned else (NORMAL, values.level_sd**-2)
        whole = field.through(sparse.csr_array(np.ones((1, layout.size))), (1,))
        weights = sparse.csr_array(values.level_weights[None])
        yield Term.of(field, weights, (family, values.level_mean, size), is_mean=True, levels=whole)
    else:
        yield Term.of(field, sparse.eye_array(layout.size), (POISSON, values.alpha, values.beta))
    soft = assembly.soft_stencil(layout, values)
    used = soft.weight > 0
    yield Term.of(field, _matrix(soft.rows, used), (POISSON, 0, np.exp(soft.offset[used])))


def _matrix(rows: np.ndarray, used: np.ndarray) -> sparse.csr_array:
    """Return the used contrasts of a stencil, one to a row."""
    term, start = np.nonzero(used)
    row, step = np.nonzero(rows[term, :, start])
    entries = rows[term[row], step, start[row]], (row, start[row] + step)
    return sparse.csr_array(entries, (term.size, rows.shape[-1]))


def _each(value: Variable, batch: tuple[int, ...]) -> list[Variable]:
    """Return a scalar for each field in a batch. A shared one stays one expression."""
    shared = all(value.type.broadcastable)
    return [value if shared else pt.broadcast_to(value, batch)[i] for i in np.ndindex(batch)]


def _rows(form: Form) -> Iterator[Form]:
    return map(form.take, form.positions.reshape(-1, form.shape[-1]))


def _factor(reader: LinearReader, value: Any) -> tuple[float, Key]:
    number, key = reader.factor(value)
    return number.item(), key

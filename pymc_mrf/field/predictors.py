"""Read a likelihood of `offset + X @ slope + nu[index]`, or a hazard with coefficients."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from pymc import Model
from pytensor import scalar
from pytensor.graph.basic import Variable
from pytensor.tensor.random.basic import BernoulliRV, BinomialRV, NormalRV, PoissonRV

from pymc_mrf.domains.inputs import as_finite, as_non_negative, refuse
from pymc_mrf.field.evidence import Evidence, require_possible
from pymc_mrf.field.hazards import CellHazardRV, add_events, cells_of, read_spells
from pymc_mrf.field.moves.slopes import Slopes, Spells
from pymc_mrf.field.moves.state import Outcomes
from pymc_mrf.field.recognition import operands, unwrap
from pymc_mrf.field.sampler import FieldSampler
from pymc_mrf.field.slope_sampler import SlopeSampler
from pymc_mrf.field.tensors import gradient
from pymc_mrf.mcmc.compiled import Foreign
from pymc_mrf.mcmc.graphs import Positive, Reader, parents, share_vector, term_parents
from pymc_mrf.mcmc.linear import Form, LinearReader, NotLinearError
from pymc_mrf.mcmc.responses import BINOMIAL, NORMAL, POISSON, Responses
from pymc_mrf.mcmc.step import Point

FAMILIES = {PoissonRV: POISSON, BinomialRV: BINOMIAL, BernoulliRV: BINOMIAL, NormalRV: NORMAL}
NO_SPELLS = Spells(np.zeros(0), np.zeros((2, 0), np.uint32), np.zeros((2, 0)))


class _Rows(NamedTuple):
    """The predictors `offset + design @ slopes + load * nu[cell]`."""

    offset: np.ndarray
    design: np.ndarray
    load: np.ndarray
    cell: np.ndarray


class LinearTerm:
    """An observed variable whose predictor is linear in one field and some coefficients.

    Raises `NotLinearError` if the term has any other form.
    """

    def __init__(
        self,
        model: Model,
        nu: Variable,
        term: Variable,
        shapes: Mapping[Variable, tuple[int, ...]],
        options: Mapping[str, Any],
    ) -> None:
        """`shapes` has the field first, then the variables that may be moved as coefficients."""
        self.term, self.observed = term, model.rvs_to_values[term]
        self.family = FAMILIES.get(type(term.owner.op))
        self.predictor, self.fixed = _parts(nu, term)
        found = parents(model, [self.predictor])
        self.rvs = [rv for rv in shapes if rv in found and rv is not nu]
        if not found <= {*self.rvs, *([] if self.family is None else [nu])}:
            raise NotLinearError(self.predictor)
        self.names = [model.rvs_to_values[rv].name for rv in self.rvs]
        latents = {rv: shapes[rv] for rv in (nu, *self.rvs)}
        self.reader = LinearReader(model, latents, model.free_RVs, options)
        self.size = self.reader.spans[nu].stop
        self.noise = self._read_noise(model, options) if self.family == NORMAL else None
        if parents(model, [] if self.noise else self.fixed):
            raise NotLinearError(term)
        self._rows(self.reader.value(self.observed).shape)
        self._read_priors(model, options)

    def bind(self, point: Point) -> Callable[..., FieldSampler]:
        """Read the data and take over the coefficients' entries; return what makes the sampler."""
        self.point, value = point, share_vector(point, self.names)
        seen = as_finite(self.reader.value(self.observed), f"the observed {self.term.name}")
        try:
            rows, self.count, self.scatter = self._rows(seen.shape), seen.size, 0.0
        except NotLinearError:
            raise ValueError(
                f"The new data make a row of {self.term.name} depend on several cells. "
                "Create the step again."
            ) from None
        self.spells, self.outcomes = NO_SPELLS, Outcomes.none()
        if self.family is None:
            packed, entry, events = map(self.reader.value, self.fixed)
            self.spells = read_spells(cells_of(packed), seen, entry, events)
        else:
            sizes = np.broadcast_to(self._sizes(), seen.shape).ravel()
            rows, responses, self.scatter = _merge(self.family, rows, seen.ravel(), sizes)
            self.outcomes = Outcomes.of(responses, rows.cell, rows.load, rows.offset)
        call = self._call_foreign if self.rest else None
        self.foreign = Foreign(id(call) if call else 0, value, np.zeros(1), np.zeros(value.size))
        design = np.ascontiguousarray(rows.design.T)
        slopes = Slopes(value, design, rows.offset, *self._priors(), self.foreign, self.spells)
        return partial(SlopeSampler, slopes=slopes, call_foreign=call) if self.rvs else FieldSampler

    def add(self, evidence: Evidence) -> None:
        add_events(evidence, self.spells)
        evidence.outcomes = self.outcomes

    def fidelity(self, point: Point) -> float:
        """Return the factor by which the noise scale multiplies the rows' precisions, or NaN."""
        scale = 1.0 if self.noise is None else self.noise(point)
        return scale**-2 if 1e-150 < scale < 1e150 else math.nan

    def log_noise(self, point: Point) -> float:
        """Return the part of a normal log likelihood that the predictor does not enter."""
        fidelity = self.fidelity(point)
        return (self.count * math.log(fidelity) - self.scatter * fidelity) / 2

    def _read_noise(self, model: Model, options: Mapping[str, Any]) -> Positive | None:
        """Return the scalar that multiplies fixed standard deviations, if there is one."""
        (sigma,) = self.fixed
        key = self.reader.factor(sigma)[1]
        if not key:
            return None
        if all(sigma.type.broadcastable):
            return Positive(model, unwrap(sigma), options)
        return Positive(model, pt.prod([self.reader.scalars[i] for i in key]), options)

    def _sizes(self) -> np.ndarray:
        """Return each row's precision or number of trials."""
        if self.family != NORMAL:
            return (
                as_non_negative(self.reader.value(*self.fixed), "n") if self.fixed else np.ones(1)
            )
        spread = as_finite(self.reader.factor(*self.fixed)[0], "sigma")
        refuse(spread <= 0, spread, "sigma", "zero or negative")
        return spread**-2.0

    def _rows(self, shape: tuple[int, ...]) -> _Rows:
        read = self.reader.log_form if self.family == POISSON else self.reader.form
        form: Form = read(self.predictor).broadcast(shape)
        if set(form.parts) != {()} or form.shape != shape or not np.prod(shape):
            raise NotLinearError(self.predictor)
        matrix = form.parts[()]
        field, rest = matrix[:, : self.size].tocoo(), matrix[:, self.size :].toarray()
        if np.unique(field.row).size < field.nnz:
            raise NotLinearError(self.predictor)
        load, cell = np.zeros(len(rest)), np.zeros(len(rest), int)
        load[field.row], cell[field.row] = field.data, field.col
        return _Rows(rest[:, -1].copy(), rest[:, :-1], load, cell)

    def _read_priors(self, model: Model, options: Mapping[str, Any]) -> None:
        """Leave to PyTensor every term of the coefficients but a fixed normal prior."""
        self.normal = [
            rv
            for rv in self.rvs
            if isinstance(rv.owner.op, NormalRV) and not parents(model, rv.owner.inputs)
        ]
        others = [
            term
            for term in model.basic_RVs + model.potentials
            if term not in [self.term, *self.normal] and term_parents(model, term) & {*self.rvs}
        ]
        self.rest = None
        if others:
            total = model.logp(others)
            slopes = [gradient(total, model.rvs_to_values[rv]).ravel() for rv in self.rvs]
            self.rest = Reader([total, pt.concatenate(slopes)], options)

    def _priors(self) -> tuple[np.ndarray, np.ndarray]:
        mean, precision = np.zeros((2, self.reader.size))
        for rv in self.normal:
            span, shape = self.reader.spans[rv], self.reader.shapes[rv]
            mu, sd = (np.broadcast_to(self.reader.value(v), shape) for v in rv.owner.inputs[2:])
            refuse(~(sd > 0), sd, f"the sigma of {rv.name}", "zero or negative")
            mean[span], precision[span] = mu.ravel(), sd.ravel().astype(float) ** -2
        return mean[self.size :], precision[self.size :]

    def _call_foreign(self) -> None:
        assert self.rest is not None
        self.foreign.value[0], self.foreign.gradient[:] = self.rest(self.point)


def _parts(nu: Variable, term: Variable) -> tuple[Variable, Sequence[Variable]]:
    """Return a term's predictor (for Poisson counts, their mean) and its other parameters."""
    op, parameters = term.owner.op, term.owner.inputs[2:]
    if isinstance(op, CellHazardRV) and unwrap(parameters[0]) is nu:
        return parameters[-1], parameters[1:-1]
    if isinstance(op, PoissonRV | NormalRV):
        return parameters[0], parameters[1:]
    if isinstance(op, BinomialRV | BernoulliRV):
        for log_odds in operands(parameters[-1], scalar.Sigmoid):
            return log_odds, parameters[:-1]
    raise NotLinearError(term)


def _merge(
    family: int, rows: _Rows, value: np.ndarray, size: np.ndarray
) -> tuple[_Rows, Responses, float]:
    """Join the rows that have one predictor. Also return the sum of squares that this hides."""
    offset = rows.offset
    if family == NORMAL:
        value, offset = (value - offset) * size, np.zeros(value.size)
    elif family == POISSON:
        unexposed = np.isneginf(offset)
        require_possible(not value[unexposed].any())
        size, offset = ~unexposed * 1.0, np.where(unexposed, 0, offset)
    table = np.column_stack([rows.cell, rows.load, offset, rows.design])
    frame = pd.DataFrame(as_finite(table, "the predictor"))
    group = frame.groupby(list(frame)).ngroup().to_numpy()
    merged = np.empty((group.max() + 1, table.shape[1]))
    merged[group] = table
    totals, sizes, scatter = np.bincount(group, value), np.bincount(group, size), 0.0
    if family == NORMAL:
        totals /= sizes
        scatter = float(size @ (value / size - totals[group]) ** 2)
    rows = _Rows(merged[:, 2].copy(), merged[:, 3:], merged[:, 1], merged[:, 0])
    return rows, Responses.of(family, totals, sizes), scatter

"""Read a model as a sparse block: its latents, their terms, and the terms that are left over."""

from collections.abc import Iterator, Mapping, Sequence
from math import prod
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc import Model
from pymc.distributions.continuous import FlatRV
from pytensor import scalar
from pytensor.graph.basic import Variable
from pytensor.tensor.random.basic import BernoulliRV, BinomialRV, MultinomialRV, NormalRV, PoissonRV
from scipy import sparse

from pymc_mrf.domains.inputs import as_non_negative
from pymc_mrf.field.counts import require_total
from pymc_mrf.field.evidence import require_possible
from pymc_mrf.field.ranges import PoissonRangesRV
from pymc_mrf.field.recognition import before_normalising, operands
from pymc_mrf.field.sparse.distribution import graph_layout_of
from pymc_mrf.field.sparse.fields import GraphField, LineField
from pymc_mrf.field.sparse.system import GUIDE, Term
from pymc_mrf.mcmc.graphs import term_parents
from pymc_mrf.mcmc.linear import Form, LinearReader, NotLinearError
from pymc_mrf.mcmc.responses import BINOMIAL, NORMAL, POISSON, Responses
from pymc_mrf.mcmc.step import Point

Shapes = Mapping[Variable, tuple[int, ...]]


def is_coefficient(model: Model, rv: Variable) -> bool:
    """Whether `rv` could join the fields in the block."""
    is_plain = model.rvs_to_transforms[rv] is None and rv.dtype == "float64"
    return is_plain and isinstance(rv.owner.op, NormalRV | FlatRV)


class BlockReading:
    """Sorts the moved variables into latents and hyperparameters, and the terms by their form.

    A normal variable is a latent unless it is a scalar that some term is not linear in.
    """

    def __init__(
        self,
        model: Model,
        fields: Sequence[Variable],
        others: Sequence[Variable],
        shapes: Shapes,
        point: Point,
        options: Mapping[str, Any],
    ) -> None:
        self.model, self.shapes = model, shapes
        self.fields = {
            rv: (GraphField if graph_layout_of(rv) else LineField)(model, rv, shapes[rv])
            for rv in fields
        }
        self.latents = [*fields, *(rv for rv in others if is_coefficient(model, rv))]
        while True:
            self.hyper = [rv for rv in others if rv not in self.latents]
            latents = {rv: shapes[rv] for rv in self.latents}
            self.reader = LinearReader(model, latents, self.hyper, options)
            self.reader.point = point
            blamed = self._sort_terms()
            if not (demoted := {rv for rv in blamed - {*fields} if prod(shapes[rv]) == 1}):
                break
            self.latents = [rv for rv in self.latents if rv not in demoted]
        self.guides = [*dict.fromkeys(v for t in self.foreign for v in self._linear_inputs(t))]

    def terms(self, point: Point) -> list[Term]:
        """Return the block's terms, at the present data and values of other steps' variables."""
        self.reader.point = point
        terms = [term for rv in self.native for term in self._read(rv)]
        for form in map(self.reader.form, self.guides):
            terms.append(Term(form, Responses.of(GUIDE, np.zeros(prod(form.shape)), 0)))
        return terms

    def log_rest(self) -> Variable:
        """Return the terms in the hyperparameters alone, with the fields' normalising constants."""
        total = self.model.logp(self.rest) if self.rest else pt.zeros(())
        for field in self.fields.values():
            (log_z,) = self.model.replace_rvs_by_values([field.log_normaliser()])
            total -= pt.broadcast_to(log_z, field.batch).sum()
        return total

    def adjacency(self) -> sparse.csr_array:
        blocks = []
        for rv, shape in self.reader.shapes.items():
            own = self.fields[rv].adjacency if rv in self.fields else sparse.csr_array((1, 1))
            blocks.append(sparse.kron(sparse.eye_array(prod(shape) // own.shape[0]), own, "csr"))
        return sparse.csr_array(sparse.block_diag(blocks, "csr"))

    def _sort_terms(self) -> set[Variable]:
        """Return the latents in the expressions that could not be read."""
        self.native, self.foreign, self.rest, blamed = [], [], [], set()
        for term in self.model.basic_RVs + self.model.potentials:
            involved = term_parents(self.model, term)
            if involved.isdisjoint(self.latents):
                self.rest += [term] * (not involved.isdisjoint(self.hyper))
                continue
            try:
                self._read(term)
                self.native.append(term)
            except NotLinearError as error:
                self.foreign.append(term)
                if error.args:
                    blamed |= self.reader.moving(error.args[0]) & {*self.latents}
        return blamed

    def _linear_inputs(self, variable: Variable) -> Iterator[Variable]:
        """Yield the largest linear expressions through which a foreign term sees the latents."""
        if variable in self.latents:
            yield variable
        waiting, seen = list(variable.owner.inputs), set()
        while waiting:
            if (candidate := waiting.pop()) in seen or not self.reader.has_latents(candidate):
                continue
            seen.add(candidate)
            try:
                self.reader.form(candidate)
                yield candidate
            except NotLinearError:
                waiting += candidate.owner.inputs

    def _read(self, rv: Variable) -> list[Term]:
        model, reader, op = self.model, self.reader, getattr(rv.owner, "op", None)
        if rv in self.fields:
            return list(self.fields[rv].terms(reader))
        if rv not in model.basic_RVs or model.rvs_to_transforms[rv] is not None:
            raise NotLinearError
        seen, inputs = (
            model.rvs_to_values[rv] if rv in model.observed_RVs else rv,
            rv.owner.inputs[2:],
        )
        if isinstance(op, FlatRV):
            return []
        if isinstance(op, NormalRV) and rv not in self.hyper:
            return [self._normal(seen, *inputs)]
        if isinstance(op, PoissonRV):
            return [_poisson(reader.log_form(inputs[0]), reader.value(seen))]
        if isinstance(op, PoissonRangesRV):
            least, most = np.moveaxis(reader.value(seen), -1, 0)
            return [_poisson(reader.log_form(inputs[0]), least, most - least)]
        if isinstance(op, MultinomialRV):
            return [self._multinomial(reader.value(seen), *inputs)]
        if isinstance(op, BinomialRV | BernoulliRV) and (
            odds := operands(inputs[-1], scalar.Sigmoid)
        ):
            trials = reader.value(inputs[0]) if isinstance(op, BinomialRV) else 1
            return [_binomial(reader.form(odds[0]), reader.value(seen), trials)]
        raise NotLinearError

    def _normal(self, value: Variable, mean: Variable, sigma: Variable) -> Term:
        spread, key = self.reader.factor(sigma)
        if not np.all(spread > 0):
            raise ValueError(f"sigma must be positive; got {spread}.")
        miss = self.reader.form(mean).plus(self.reader.form(value).times(-1))
        miss = miss.broadcast(spread.shape)
        sizes = np.broadcast_to(spread**-2.0, miss.shape).ravel()
        return Term(miss, Responses.of(NORMAL, 0, sizes), (key, -2.0), is_normalised=True)

    def _multinomial(self, counts: np.ndarray, n: Variable, p: Variable) -> Term:
        """Poisson counts whose log total has a flat prior are multinomial."""
        weights = before_normalising(p)
        if weights is None and not operands(p, pt.special.Softmax):
            raise NotLinearError
        form = self.reader.log_form(p if weights is None else weights, normalised=True)
        require_total(counts, self.reader.value(n))
        form = form.broadcast(counts.shape)
        counts = np.broadcast_to(counts, form.shape)
        seen = counts.sum(axis=-1) > 0
        return _poisson(form.take(form.positions[seen]), counts[seen])._replace(
            shared=form.shape[-1]
        )


def _poisson(log_mean: Form, counts: np.ndarray, slack: Any = 0) -> Term:
    """Rows whose mean is zero keep their place, with no exposure."""
    log_mean = log_mean.broadcast(counts.shape)
    counts, slack = (np.broadcast_to(a, log_mean.shape).ravel() for a in (counts, slack))
    exposed = np.ones(counts.size, bool)
    if () in log_mean.parts:
        fixed = log_mean.parts[()].copy()
        if np.isnan(fixed.data).any() or np.isposinf(fixed.data).any():
            raise ValueError("The means of the counts must be finite, and not negative.")
        exposed[fixed.tocoo().row[np.isinf(fixed.data)]] = False
        fixed.data[np.isinf(fixed.data)] = 0
        log_mean = log_mean._replace(parts=log_mean.parts | {(): fixed})
    require_possible(np.all(exposed | (as_non_negative(counts, "observed") == 0)))
    says_something = exposed & ~((counts == 0) & np.isinf(slack))
    slack = np.where(says_something, slack, 0)
    return Term(log_mean, Responses.of(POISSON, counts, says_something, slack))


def _binomial(log_odds: Form, successes: np.ndarray, trials: Any) -> Term:
    log_odds = log_odds.broadcast(successes.shape)
    successes, trials = (np.broadcast_to(a, log_odds.shape).ravel() for a in (successes, trials))
    as_non_negative(np.minimum(successes, trials - successes), "the successes and failures")
    return Term(log_odds, Responses.of(BINOMIAL, successes, trials))

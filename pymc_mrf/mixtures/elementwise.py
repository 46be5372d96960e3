"""Split the likelihood of a latent vector into a term for each entry, where the model allows."""

from functools import cache

import numpy as np
import pytensor.tensor as pt
from pymc import Model
from pymc.logprob.utils import CheckParameterValue
from pytensor.graph.basic import Variable, equal_computations
from pytensor.graph.traversal import ancestors
from pytensor.tensor.basic import Alloc, MakeVector, ScalarFromTensor
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.math import All
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape
from pytensor.tensor.subtensor import AdvancedSubtensor, Subtensor

from pymc_mrf.mcmc.graphs import term_parents

# These only move the entries of their first input about.
REARRANGING = (DimShuffle, Subtensor, AdvancedSubtensor, Reshape, SpecifyShape, Alloc)


class Coupled(Exception):
    """Some term of the likelihood depends on several entries at once."""


def likelihood_by_entry(model: Model, latent: list[Variable]) -> Variable:
    """Return the logp of all the children of the `latent` vectors, laid end to end.

    The result has an entry for each of theirs, and is an expression in value variables.
    """
    values = [model.rvs_to_values[rv] for rv in latent]
    ends = pt.cumsum([value.shape[0] for value in values])
    owners = {v: pt.arange(v.shape[0]) + ends[i] - v.shape[0] for i, v in enumerate(values)}
    terms = [t for t in model.basic_RVs + model.potentials if term_parents(model, t) & {*latent}]
    terms = [term for term in terms if term not in latent]
    total, tracer = pt.zeros(ends[-1]), _Tracer(owners)
    for logp in model.logp(terms, sum=False) if terms else []:
        logp, owner = tracer.trace(logp)
        if owner is not None:
            total = total[pt.broadcast_to(owner, logp.shape).ravel()].inc(logp.ravel())
    return total


class _Tracer:
    def __init__(self, owners: dict[Variable, Variable]) -> None:
        self.owners = owners
        self.trace = cache(self._trace)

    def _trace(self, v: Variable) -> tuple[Variable, Variable | None]:
        """Return `v` with its checks made entry by entry, and the latent entry behind each."""
        if v in self.owners:
            return v, self.owners[v]
        if not self._depends(v):
            return v, None
        op, (first, *rest) = v.owner.op, v.owner.inputs
        if isinstance(op, CheckParameterValue):
            for condition in (leaf for check in rest for leaf in _conditions(check)):
                first = pt.switch(condition, first, -np.inf) if self._depends(condition) else first
            return self.trace(first)
        if isinstance(op, REARRANGING) and not any(map(self._depends, rest)):
            inner, owner = self.trace(first)
            return op(inner, *rest), op(pt.broadcast_to(owner, inner.shape), *rest)
        if not isinstance(op, Elemwise) or len(v.owner.outputs) > 1:
            raise Coupled
        inputs, found = zip(*map(self.trace, v.owner.inputs), strict=True)
        owner, *others = (owner for owner in found if owner is not None)
        if not all(equal_computations([owner], [other]) for other in others):
            raise Coupled
        return op(*inputs), owner

    def _depends(self, v: Variable) -> bool:
        shapes = [a for a in ancestors([v]) if a.owner and isinstance(a.owner.op, Shape | Shape_i)]
        return any(a in self.owners for a in ancestors([v], blockers=shapes))


def _conditions(check: Variable) -> list[Variable]:
    """Return the arrays that must be true throughout for `check` to hold."""
    if check.owner and isinstance(check.owner.op, All | MakeVector | ScalarFromTensor):
        return [leaf for part in check.owner.inputs for leaf in _conditions(part)]
    return [check]

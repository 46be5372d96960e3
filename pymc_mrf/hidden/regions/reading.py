"""Read the counts that depend on allocated risks, and the slopes that their step updates too."""

from typing import Any

import numpy as np
import pymc as pm
from pymc import Model
from pytensor.graph.basic import Variable
from pytensor.tensor.subtensor import AdvancedSubtensor
from scipy import sparse

from pymc_mrf.field.ranges import PoissonRanges
from pymc_mrf.hidden.regions.counts import Rows, Slopes
from pymc_mrf.mcmc.blocks import Block
from pymc_mrf.mcmc.graphs import term_parents
from pymc_mrf.mcmc.linear import Form, LinearReader, NotLinearError
from pymc_mrf.mcmc.step import Point


class CountReader(LinearReader):
    """Reads each log mean as linear in the regions' log risks, which come first, and the slopes."""

    def __init__(self, model: Model, block: Block, compile_kwargs: dict[str, Any]) -> None:
        self.block, self.parts = block, set(block.parts.values())
        self.risk_inputs = [block.parts["levels"], block.parts["allocation"]]
        (self.regions,) = block.parts["allocation"].type.shape
        shapes = model.eval_rv_shapes() if _has_unknown_shape(block.others) else {}
        slopes = {rv: shapes.get(rv.name, rv.type.shape) for rv in block.others}
        latents = {block.parts["levels"]: (self.regions,), **slopes}
        super().__init__(model, latents, self.parts, compile_kwargs)
        self._check_terms()

    def _check_terms(self) -> None:
        for term in self.block.children:
            if term in self.model.potentials or not isinstance(
                term.owner.op, pm.Poisson | PoissonRanges
            ):
                raise ValueError(self._refusal(term))
        for rv in self.block.others:
            terms = self.model.basic_RVs + self.model.potentials
            users = {term for term in terms if rv in term_parents(self.model, term)}
            plain = isinstance(rv.owner.op, pm.Normal) and self.model.rvs_to_transforms[rv] is None
            if not plain or users - {rv, *self.block.children}:
                raise ValueError(
                    f"This step can also update normal slopes that only its counts depend on, "
                    f"which {rv} is not. Leave it out, and PyMC will assign it a step."
                )

    def _refusal(self, term: Variable) -> str:
        return (
            f"{term} depends on the block of {self.block.parts['allocation']} in a way that its "
            "step cannot handle exactly. Write RegionCounts, or a pm.Poisson whose mean is the "
            "block's `.risk` times other factors, with any slopes of this step in exp(X @ slope)."
        )

    def form(self, variable: Variable, normalised: bool = False) -> Form:
        if variable in self.parts:
            raise NotLinearError(variable)
        return super().form(variable, normalised)

    def log_form(self, variable: Variable, normalised: bool = False) -> Form:
        node = variable.owner
        if node and isinstance(node.op, AdvancedSubtensor) and node.inputs == self.risk_inputs:
            return super().form(self.risk_inputs[0])
        return super().log_form(variable, normalised)

    def read(self, point: Point) -> tuple[Rows, Slopes]:
        """Return the rows that say something about the risks, at the slopes in `point`."""
        self.point = point
        terms = [(sparse.csr_array((0, self.size + 1)), np.zeros((0, 2)))]
        terms += map(self._term, self.block.children)
        matrix = sparse.vstack([term[0] for term in terms], "csr")
        least, most = np.vstack([term[1] for term in terms]).T
        dense = matrix[:, self.regions :].toarray()
        design, offset = dense[:, :-1], dense[:, -1]
        if np.any(np.isnan(offset) | (offset == np.inf) | ((offset == -np.inf) & (least > 0))):
            raise ValueError(
                f"The counts that depend on {self.block.parts['allocation']} have expected values "
                "that are negative, not finite, or zero where there are cases. Correct those."
            )
        kept = (offset > -np.inf) & ((least > 0) | np.isfinite(most))
        slopes = self._slopes(design[kept], least[kept])
        predictor = offset[kept] + design[kept] @ slopes.value
        region = matrix[kept][:, : self.regions].indices.astype(np.uint32)
        data = least[kept], most[kept], least[kept], predictor, np.exp(predictor)
        return Rows(region, *data, np.zeros(self.regions), np.zeros(self.regions)), slopes

    def _term(self, term: Variable) -> tuple[sparse.csr_array, np.ndarray]:
        """Return a row of coefficients and a row (least, most) for each count."""
        is_observed = term in self.model.observed_RVs
        try:
            ranges = self.value(self.model.rvs_to_values[term] if is_observed else term)
            form = self.log_form(term.owner.op.dist_params(term.owner)[0])
        except NotLinearError:
            raise ValueError(self._refusal(term)) from None
        if isinstance(term.owner.op, pm.Poisson):
            ranges = np.stack([ranges, ranges], axis=-1)
        form = form.broadcast(ranges.shape[:-1])
        risks = form.parts[()][:, : self.regions] if form.parts.keys() == {()} else None
        if risks is None or np.any(np.diff(risks.indptr) != 1) or np.any(risks.data != 1):
            raise ValueError(self._refusal(term))
        if np.any(ranges < 0):
            raise ValueError(f"The counts {term} must not be negative; got {ranges.min()}.")
        return form.parts[()], np.broadcast_to(ranges, (*form.shape, 2)).reshape(-1, 2)

    def _slopes(self, design: np.ndarray, counts: np.ndarray) -> Slopes:
        columns = [np.zeros((3, 0))]
        for rv in self.block.others:
            prior = map(self.value, rv.owner.op.dist_params(rv.owner))
            columns.append(np.reshape(np.broadcast_arrays(self.point[rv.name], *prior), (3, -1)))
        value, mean, sd = np.hstack(columns)
        weights = counts + 0.1
        centre = weights @ design / (weights.sum() + 1.0)
        centred = design - centre
        information = centred.T * weights @ centred + np.outer(centre, centre) + np.diag(sd**-2.0)
        directions = np.ascontiguousarray(np.linalg.inv(np.linalg.cholesky(information)))
        return Slopes(value, mean, sd**-2.0, directions, directions @ design.T, directions @ centre)

    def write(self, slopes: np.ndarray, point: Point) -> None:
        for rv in self.block.others:
            span = self.spans[rv]
            point[rv.name].flat = slopes[span.start - self.regions : span.stop - self.regions]


def _has_unknown_shape(variables: list[Variable]) -> bool:
    return any(None in rv.type.shape for rv in variables)

"""The variables that the step moves together with its fields."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc import Model
from pytensor.graph.basic import Variable

from pymc_mrf.field.reading import FieldReading, Smoothing, closed_form_prior
from pymc_mrf.mcmc.graphs import Reader, term_parents
from pymc_mrf.mcmc.step import Point


class ModelHyperparameters:
    """Keeps the hyperparameters in one vector, of which the point's entries are views."""

    def __init__(
        self,
        model: Model,
        rvs: Sequence[Variable],
        fields: Sequence[FieldReading],
        smoothings: Sequence[Smoothing],
        compile_kwargs: Mapping[str, Any],
    ) -> None:
        self.rvs, self.names = rvs, [model.rvs_to_values[rv].name for rv in rvs]
        self.fields, self.smoothings = fields, smoothings
        native = {term for field in fields for term in field.native}
        carried = {s.field.rv for s in smoothings if s.parents & set(rvs)}
        terms = [
            term
            for term in model.basic_RVs + model.potentials
            if term not in native and term_parents(model, term) & {*rvs, *carried}
        ]
        known = {rv: closed_form_prior(model, rv) for rv in rvs}
        self.priors = [prior for prior in known.values() if prior is not None]
        parts = [f.log_cliques(model.rvs_to_values[f.rv]) for f in fields if f.layout.cliques]
        if unknown := [term for term in terms if known.get(term) is None]:
            parts.append(model.logp(unknown))
        self.rest = Reader([pt.sum(parts)], compile_kwargs) if parts else None

    def bind(self, point: Point) -> None:
        """Take over the hyperparameters' entries in `point`, which the step must own."""
        self.point = point
        self.theta = np.concatenate([point[name].ravel() for name in self.names], dtype=float)
        by_field = {smoothing.field: smoothing for smoothing in self.smoothings}
        self._rows = [
            (by_field.get(f), row) for f in self.fields for row in range(len(f.rows(point)))
        ]
        self.drives: Sequence[Sequence[int]] = []
        for rv, name in zip(self.rvs, self.names, strict=True):
            start, size = len(self.drives), point[name].size
            point[name] = self.theta[start : start + size].reshape(point[name].shape)
            driven = [i for i, (s, _) in enumerate(self._rows) if s and rv in s.parents]
            self.drives = [*self.drives, *[driven] * size]

    def smoothing(self, field: int) -> tuple[float, np.ndarray | None]:
        smoothing, row = self._rows[field]
        assert smoothing is not None
        return smoothing.precision_of(self.point, row), smoothing.centre_of(self.point, row)

    def log_rest(self, fields: Sequence[np.ndarray]) -> float:
        total = 0.0
        for prior in self.priors:
            total += prior(self.point)
        for smoothing in self.smoothings:
            total -= smoothing.log_z(self.point)
        if self.rest is not None:
            point, remaining = dict(self.point), iter(fields)
            for field in self.fields:
                rows = [next(remaining) for _ in field.rows(point)]
                point[field.name] = np.array(rows).reshape(field.shape)
            total += float(self.rest(point)[0])
        return total

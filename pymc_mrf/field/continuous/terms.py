"""Find a field's distributions in a model, and read their location and scale as arrays."""

from collections.abc import Mapping
from functools import partial
from math import prod
from typing import Any

import numpy as np
from pymc import Model
from pymc.distributions.transforms import log
from pytensor import scalar
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.basic import NormalRV

from pymc_mrf.domains.inputs import as_finite, refuse
from pymc_mrf.field.continuous.distribution import FieldDistributionRV
from pymc_mrf.field.continuous.moves.joint import Priors, Rows, Shear
from pymc_mrf.field.hyperparameters import closed_form_prior
from pymc_mrf.field.recognition import operands, unwrap
from pymc_mrf.mcmc.graphs import Reader, current_value, named_data, parents
from pymc_mrf.mcmc.linear import LinearReader, NotLinearError
from pymc_mrf.mcmc.step import Point

INTERPRETED = {"mode": "FAST_COMPILE"}
ROUNDING = 1e-10


def base_op(variable: Variable) -> Any:
    """Return the op that made `variable`, or the one that it truncates."""
    op = getattr(variable.owner, "op", None)
    return getattr(op, "base_rv_op", op)


def distributions(model: Model, term: Variable, nu: Variable) -> list[Variable]:
    """Return the distributions of `nu` in a term: itself, or what it censors or mixes."""
    others = [rv for rv in model.basic_RVs if rv is not term]
    return [
        v
        for v in ancestors([term], blockers=others)
        if isinstance(base_op(v), FieldDistributionRV)
        and v.owner.inputs[2] is nu
        and v not in others
    ]


def sees_level(model: Model, term: Variable, nu: Variable) -> bool:
    """Whether `nu` enters the term in any way but as the shape of a distribution."""
    found = distributions(model, term, nu)
    starts = [term, *(value for v in found for value in (v.owner.inputs[1], *v.owner.inputs[3:]))]
    blockers = found + [rv for rv in model.basic_RVs if rv is not term]
    return nu in set(ancestors(starts, blockers=blockers))


def usual_prior(model: Model, rv: Variable) -> tuple[Any, ...] | None:
    """Return a fixed normal prior, or a usual one of a positive scalar, as entries of `Priors`."""
    parameters, known = rv.owner.inputs[2:], closed_form_prior(model, rv)
    if isinstance(known, partial):
        *shape_and_power, last = known.args[1:]
        if len(shape_and_power) == 2:
            return last, 0, *shape_and_power
        return *shape_and_power, last**-2, 0, 0
    is_normal = isinstance(rv.owner.op, NormalRV) and model.rvs_to_transforms[rv] is None
    if not is_normal or parents(model, parameters) or named_data(parameters):
        return None
    mean, sigma = (np.asarray(current_value(value), float) for value in parameters)
    refuse(~(sigma > 0), sigma, f"the sigma of {rv.name}", "zero or negative")
    return mean, sigma**-2, 0, 0


class Coordinates:
    """Some variables' sampled values, end to end in one vector."""

    def __init__(self, model: Model, rvs: list[Variable], point: Point) -> None:
        self.model, self.rvs, self.start = model, rvs, dict(point)
        self.names = [model.rvs_to_values[rv].name for rv in rvs]
        self.shapes = {rv: point[name].shape for rv, name in zip(rvs, self.names, strict=True)}
        ends = np.cumsum([0, *map(prod, self.shapes.values())])
        self.places = {rv: np.arange(*ends[i : i + 2]) for i, rv in enumerate(rvs)}
        self.size = int(ends[-1])

    def mask(self, rvs: Any) -> np.ndarray:
        return np.repeat([rv in rvs for rv in self.rvs], [*map(len, self.places.values())]) > 0

    def priors(self, usual: Mapping[Variable, tuple[Any, ...]]) -> Priors:
        table = np.zeros((len(Priors._fields), self.size))
        for rv, entries in usual.items():
            for row, entry in zip(table, entries, strict=True):
                row[self.places[rv]] = np.broadcast_to(entry, self.shapes[rv]).ravel()
        return Priors(*table)

    def vector(self, point: Point) -> np.ndarray:
        return np.concatenate([[], *(point[name].ravel() for name in self.names)])

    def entries(self, vector: np.ndarray) -> Point:
        parts = [vector[self.places[rv]].reshape(self.shapes[rv]) for rv in self.rvs]
        return dict(zip(self.names, parts, strict=True))


class ShearFinder:
    """Looks for an intercept and an overall scale among the coordinates.

    Any shear leaves the sampler exact, so unit differences at the model's start are enough.
    """

    def __init__(self, coordinates: Coordinates, loc: Variable, scale: Variable) -> None:
        model, self.coordinates = coordinates.model, coordinates
        self.reader = Reader.of(model, [loc, scale], INTERPRETED)
        self.of_scale = parents(model, [scale])
        self.of_loc = parents(model, [loc]) - self.of_scale

    def find(self) -> Shear:
        coordinates = self.coordinates
        start = coordinates.vector(coordinates.start)
        shear, base = Shear(*np.zeros((3, start.size))), self._read(start)
        for rv in sorted(coordinates.rvs, key=lambda rv: coordinates.places[rv].size):
            if rv not in self.of_loc | self.of_scale:
                continue
            which, places = int(rv in self.of_scale), coordinates.places[rv]
            nudged = start + np.eye(start.size)[places]
            changes = np.array([self._read(theta)[which] - base[which] for theta in nudged])
            if not np.isfinite(changes).all():
                continue
            shear.log_scale[places] = which * changes.mean(axis=1)
            direction = shear.stretch if which else shear.shift
            if not direction.any():
                direction[places] = _adding_one(changes)
        shear.shift[:] *= np.exp(base[1].mean() - shear.log_scale @ start)
        return shear

    def _read(self, theta: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            loc, scale = self.reader(self.coordinates.start | self.coordinates.entries(theta))
            return np.array(np.broadcast_arrays(loc, np.log(scale))).reshape(2, -1)


def _adding_one(changes: np.ndarray) -> np.ndarray:
    """Return the combination of the rows that is one everywhere, or zeros if there is none."""
    units = np.maximum(np.abs(changes).max(axis=1), 1e-300)
    weights = np.linalg.lstsq(changes.T / units, np.ones(changes.shape[1]))[0] / units
    return np.asarray(weights * np.allclose(weights @ changes, 1))


class LinearRows:
    """A plain distribution whose `loc` is linear, and whose `scale` has one variable at most.

    Raises `NotLinearError` if the term has any other form.
    """

    def __init__(
        self, coordinates: Coordinates, term: Variable, options: Mapping[str, Any]
    ) -> None:
        model = coordinates.model
        if not isinstance(term.owner.op, FieldDistributionRV) or model.rvs_to_transforms.get(term):
            raise NotLinearError(term)
        self.coordinates, self.term = coordinates, term
        self.loc, scale = term.owner.inputs[3:]
        self.value = model.rvs_to_values[term] if term in model.observed_RVs else term
        plain = [rv for rv in coordinates.rvs if model.rvs_to_transforms[rv] is None]
        shapes = {rv: coordinates.shapes[rv] for rv in plain}
        self.reader = LinearReader(model, shapes, model.free_RVs, options)
        self.columns = np.flatnonzero(coordinates.mask(plain))
        self.log_scale, self.fixed = np.zeros(coordinates.size), []
        for factor in map(unwrap, operands(scale, scalar.Mul) or [scale]):
            if factor in coordinates.rvs and model.rvs_to_transforms[factor] is log:
                if coordinates.places[factor].size > 1:
                    raise NotLinearError(factor)
                self.log_scale[coordinates.places[factor]] += 1
            else:
                self.fixed.append(factor)
        if not parents(model, [self.value, self.loc]) <= set(plain):
            raise NotLinearError(term)
        self._matrix()

    def rows(self, shear: Shear) -> Rows:
        """Read the data."""
        matrix = self._matrix()
        offset, design = matrix[:, [-1]].toarray()[:, 0], matrix[:, :-1].tocsc()
        as_finite(matrix.data, f"the data of {self.term.name}")
        filled = np.diff(design.indptr) > offset.size / 4
        others = design[:, ~filled].tocoo()
        places = np.array([others.row, self.columns[~filled][others.col]], np.uint32)
        stay = (
            np.allclose(design @ shear.shift[self.columns], -1, 0, ROUNDING)
            and np.allclose(shear.log_scale, self.log_scale, 0, ROUNDING)
            and abs(self.log_scale @ shear.stretch - 1) < ROUNDING
        )
        dense = np.ascontiguousarray(design[:, filled].T.toarray())
        return Rows(
            offset, dense, self.columns[filled], others.data, places, self.log_scale, bool(stay)
        )

    def _matrix(self) -> Any:
        spread = np.asarray(prod(map(self.reader.value, self.fixed)), float)
        refuse(~(spread > 0), spread, f"the scale of {self.term.name}", "zero or negative")
        form = self.reader.form(self.value).plus(self.reader.form(self.loc).times(-1))
        if set(form.parts) != {()}:
            raise NotLinearError(self.loc)
        return form.times(1 / spread).parts[()]


def no_rows(size: int) -> Rows:
    vector, places = np.zeros(0), np.zeros((2, 0), np.uint32)
    return Rows(vector, np.zeros((0, 0)), np.zeros(0, int), vector, places, np.zeros(size), True)

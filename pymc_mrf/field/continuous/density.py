"""The joint terms of one chain, as a function of the field and the raw coordinates."""

from functools import partial
from typing import NamedTuple

import numpy as np
import scipy

from pymc_mrf.field.arguments import support_point
from pymc_mrf.field.continuous import curvature
from pymc_mrf.field.continuous.moves import joint as kernels
from pymc_mrf.field.continuous.moves.curve import Curve
from pymc_mrf.field.continuous.moves.joint import Bins, Finder, Joint, Priors, Rows, Shear
from pymc_mrf.field.continuous.outline import Outline
from pymc_mrf.field.moves.state import Moments
from pymc_mrf.field.sampler import FieldSampler
from pymc_mrf.mcmc.compiled import Foreign, pack
from pymc_mrf.mcmc.graphs import Reader, share_vector
from pymc_mrf.mcmc.step import Point


class Roles(NamedTuple):
    """How many values come from the distribution, and masks over the coordinates."""

    count: int  # type: ignore[assignment]
    latent: np.ndarray
    latent_scales: np.ndarray
    log_precision: np.ndarray


class JointDensity:
    """Owns the arrays of a `Joint`. Trial values never touch the model's `point`."""

    def __init__(
        self,
        outline: Outline,
        shear: Shear,
        rows: Rows,
        priors: Priors,
        rest: Reader | None,
        point: Point,
        names: list[str],
    ) -> None:
        """`names` are those of the field's value, then of the coordinates."""
        self._point, self._names, self._reader = point, names[1:], rest
        self._trial, self._callback = {name: point[name] for name in names}, self._call_rest
        both, size = share_vector(self._trial, names), point[names[0]].size
        self.raw, self.raw_gradient = np.zeros((2, both.size - size))
        address = id(self._callback) if rest else 0
        self._rest = Foreign(address, both[:size], np.zeros(1), np.zeros(both.size))
        self._own = Foreign(0, np.zeros(size), np.zeros(1), np.zeros(size))
        curve, count = Curve.on(outline), rows.offset.size
        counts, scratch = np.zeros((2, curve.terms.size))
        bins = Bins(self.raw * np.nan, np.zeros(count), counts)
        vectors = self.raw, both[size:], self.raw_gradient, scratch
        finder = Finder.among(outline.knots)
        self.handle = pack(Joint(curve, shear, rows, priors, bins, finder, self._rest, *vectors))
        self.buffers = pack(self._own)
        self._shear = shear
        self.read_point(point[names[0]])

    def __call__(self, x: np.ndarray, in_raw: bool = False) -> tuple[float, np.ndarray]:
        """Return the log density and its gradient in `x`; if `in_raw`, fill `raw_gradient`."""
        self._own.x[:] = x
        kernels.log_joint(self.handle, self.buffers, in_raw)
        return float(self._own.value[0]), self._own.gradient.copy()

    @property
    def ridges(self) -> np.ndarray:
        """The changes to `raw` that shift, and that stretch, the values' places on the cells."""
        shift, stretch, log_scale = self._shear
        return np.array([shift * np.exp(log_scale @ self.raw), stretch])

    def in_raw(self, x: np.ndarray, raw: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the log density at `raw`, and its gradient in that."""
        self.raw[:] = raw
        value = self(x, True)[0]
        return value, np.where(np.isfinite(value), self.raw_gradient, np.nan)

    def shares(self, x: np.ndarray) -> np.ndarray:
        """Return the share of the values that each cell is expected to count."""
        shares = np.zeros(x.size)
        kernels.add_shares(self.handle, x, shares)
        return np.maximum(shares, 0)

    def read_point(self, x: np.ndarray) -> None:
        """Set `raw` to what the point's coordinates mean under the field `x`."""
        theta = np.concatenate([[], *(self._point[name].ravel() for name in self._names)])
        kernels.set_raw(self.handle, x, theta)

    def write_point(self, x: np.ndarray) -> None:
        kernels.set_theta(self.handle, x)
        for name in self._names:
            self._point[name][...] = self._trial[name]

    def _call_rest(self) -> None:
        assert self._reader is not None
        self._rest.value[0], self._rest.gradient[:] = self._reader(self._point | self._trial)


def plain_start(
    sampler: FieldSampler, density: JointDensity, roles: Roles, x: np.ndarray
) -> np.ndarray:
    """Return a bell with exponential tails if it will do, or `x`, and fit the coordinates to it.

    Otherwise the field would absorb their error.
    """
    layout, centres = sampler.layout, sampler.layout.cells.centres
    low, middle, high = np.quantile(centres, [0.25, 0.5, 0.75])
    bell = layout.log_widths - 2 * np.hypot(1, 4 * (centres - middle) / (high - low))
    bell = support_point(layout, sampler.values).mean() + bell - bell.mean()
    density.read_point(bell)
    x = bell if sampler.is_possible(bell) else x
    density.read_point(x)
    # A latent value's density has no bound as its scale shrinks.
    free = np.eye(density.raw.size)[~roles.latent_scales]
    density.raw[:] = curvature.climb(partial(density.in_raw, x), density.raw, free)
    if density.ridges.any(axis=1).all() and not roles.latent.any():
        _place(density, sampler.chain.target.moments, roles.count, x)
    return x


def _place(density: JointDensity, moments: Moments, count: int, x: np.ndarray) -> None:
    """Move the values along the cells until their own histogram has the observed means."""
    start, ridges, expected = density.raw.copy(), density.ridges, density.shares(x)

    def misses(amounts: np.ndarray) -> np.ndarray:
        density.raw[:] = start + amounts @ ridges
        value, gradient = density(x)
        means = moments.values @ (expected + gradient / count) + (0 if value > -np.inf else np.inf)
        return np.asarray((means - moments.observed) * np.sqrt(moments.precision))

    if moments.observed.size and np.isfinite(misses(np.zeros(2))).all():
        misses(scipy.optimize.least_squares(misses, np.zeros(2), bounds=(-1, 1)).x)

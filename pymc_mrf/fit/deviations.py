"""The curves by which a group or a covariate changes a shared log density, and their prior."""

from typing import NamedTuple, Self

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable

from pymc_mrf.domains.partition import Partition
from pymc_mrf.field.distribution import MRFLogIntensity
from pymc_mrf.fit.common_cells import CannotPoolError, Tally
from pymc_mrf.fit.prior import LEVEL

DEGREE, FEWEST_KNOTS, MOST_KNOTS = 2, 6, 48
# Knots to a standard deviation: where it holds one value, and at the least.
KNOT_RATE, LEAST_KNOT_RATE = 0.6, 0.7
CHEAP_KNOTS = 200
"""Few strata can afford this many between them, which resolves sharp features of their own."""
NARROWEST = 2.5
"""The least standard deviation that the cells resolve, in cells."""
FEWEST_VALUES = 10
"""For a stratum's quartiles to mean something."""
# Per standard deviation. At unit scale a curve's slope is about one, and its next two derivatives
# are smaller, as differences of spread and skewness are beside those of location.
GAMMA, CURVATURE, THIRD = 0.15, 1.25, 1.25


class Splines(NamedTuple):
    basis: np.ndarray
    """The value of each quadratic B-spline (rows) in each cell."""
    knots: Partition
    """The stretch on which each one peaks, in standard deviations of all the data."""
    beyond: np.ndarray
    """How far each inner knot lies outside the quartiles of every stratum."""

    @classmethod
    def of(cls, tally: Tally, is_automatic: bool) -> Self:
        """Resolve every stratum, or refuse if cells that were chosen automatically cannot."""
        from scipy.interpolate import BSpline

        places, total = tally.places, tally.counts.sum(axis=0)
        middles = (places[:-1] + places[1:]) / 2
        unit = float(np.sqrt(np.cov(middles, aweights=total, ddof=0) + 1 / 12))
        samples = np.vstack([total, tally.counts[tally.counts.sum(axis=1) >= FEWEST_VALUES]])
        sizes = samples.sum(axis=1)
        ranks = np.pad(samples.cumsum(axis=1), [(0, 0), (1, 0)]) / sizes[:, None]
        lower, upper = np.transpose([np.interp([0.25, 0.75], own, places) for own in ranks])
        # The greatest standard deviation that each pair of quartiles makes plausible.
        narrowest = min(unit, np.min((upper - lower) / 1.35 * np.exp(4 / np.sqrt(sizes))))
        if is_automatic and narrowest < min(NARROWEST, unit / 2):
            raise CannotPoolError(
                "some of the data are too tightly clustered for cells that span them all (more "
                "cells= would help)"
            )
        knots = _knots(tally.counts, middles, narrowest, unit)
        basis = BSpline.design_matrix(middles, knots, DEGREE, extrapolate=True).toarray().T
        inner = knots[DEGREE:-DEGREE]
        beyond = np.abs(inner - np.clip(inner, lower.min(), upper.max())) / unit
        return cls(basis, Partition(knots[1:-1] / unit), beyond)

    def add_curves(self, name: str, dim: str, count: int) -> TensorVariable:
        """Add the coefficients of `count` curves, whose common size is learned, to the model.

        The curves level off far from the data. Otherwise a group of twenty could grow a tail of
        its own there, which would swamp its mean.
        """
        pm.modelcontext(None).add_coord(dim, np.arange(count))
        return MRFLogIntensity(
            name,
            self.knots,
            gamma=GAMMA * (1 + 2 * self.beyond**2),
            curvature=CURVATURE,
            third=THIRD,
            precision=pm.HalfCauchy(f"{name}_scale", 1) ** -2,
            centre=np.ones(len(self.knots)),  # They are coefficients, not masses.
            level=LEVEL,
            per_unit=True,
            dims=(dim, "knot"),
        )


def _knots(counts: np.ndarray, middles: np.ndarray, narrowest: float, unit: float) -> np.ndarray:
    """Return knots that crowd where `counts` do: under this prior, as their sixth root."""
    from scipy.ndimage import gaussian_filter1d

    crowding = gaussian_filter1d(counts.max(axis=0), narrowest / 2) * narrowest
    rate = np.maximum(KNOT_RATE * crowding ** (1 / 6) / narrowest, LEAST_KNOT_RATE / unit)
    along = np.cumsum([0, *np.minimum((rate[:-1] + rate[1:]) / 2 * np.diff(middles), 1)])
    spare = min(CHEAP_KNOTS / len(counts), middles.size / 2)
    count = int(np.clip(max(along[-1], spare), FEWEST_KNOTS, MOST_KNOTS))
    knots = np.interp(np.linspace(0, along[-1], count + 1), along, middles)
    return np.pad(knots, DEGREE, mode="reflect", reflect_type="odd")

"""What a plot shows of one fit, as arrays."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from pymc_mrf.domains.curves import Curves, Distributions, log_sum
from pymc_mrf.domains.curves_mixture import average
from pymc_mrf.report import bands, histogram

if TYPE_CHECKING:
    from pymc_mrf.report.distribution import DistributionFit

GRID_POINTS = 400
MAX_KNOTS = 2000


def bulk(fit: "DistributionFit") -> tuple[float, float]:
    """Return a range that holds nearly everything, unless that would crush the bulk."""
    levels = np.array([0.001, 0.1, 0.9, 0.999])
    least, low, high, most = average(_without_atoms(fit.curves)).quantile(levels, 1 - levels)
    reach = 1.25 * (high - low)
    landmarks = [max(least, low - reach), min(most, high + reach), *fit.modes(), *fit.atoms]
    first, last = min(landmarks), max(landmarks)
    lower, upper = fit.support()
    span = last - first
    return (
        lower if first - lower < 0.15 * span else first - 0.03 * span,
        upper if upper - last < 0.15 * span else last + 0.03 * span,
    )


def _without_atoms(curves: Distributions) -> Distributions:
    if not isinstance(curves, Curves):
        return curves
    log_mass = np.where(curves.width[:, None] > 0, curves.log_mass, -np.inf)
    log_mass -= log_sum(log_mass.ravel(), axis=0) - np.log(curves.size)
    return Curves(curves.knots, log_mass, curves.slope)


class Layers:
    """The curves and data of one fit between two limits."""

    def __init__(
        self,
        fit: "DistributionFit",
        kind: str,
        limits: tuple[float, float],
        ci_prob: float,
        simultaneous: bool,
    ) -> None:
        self.fit, self.kind, self.limits = fit, kind, limits
        self.x = self._grid()
        self.band = fit.band(self.x, ci_prob=ci_prob, simultaneous=simultaneous, kind=kind)

    def sample_curves(self, count: int) -> np.ndarray:
        """Return a column for each of `count` evenly spaced draws."""
        size = self.fit.curves.size
        chosen = np.linspace(0, size - 1, min(count, size)).astype(int)
        return bands.evaluator(self.fit.curves.take(chosen), self.kind)(self.x)

    def atoms(self) -> list[tuple[float, float]]:
        """Return the place and probability of each point mass in view."""
        places = self.fit.atoms
        places = places[(places >= self.limits[0]) & (places <= self.limits[1])]
        chances = np.exp(self.fit.curves.log_probability(places, places, "both")).mean(axis=1)
        return list(zip(places, chances, strict=True))

    @cached_property
    def histogram(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The edges and heights of the bars, which leave out the point masses."""
        rows = self.fit.observed
        if rows is None:
            return None
        shown = (rows.lower < rows.upper) | ~np.isin(rows.lower, self.fit.atoms)
        edges = histogram.bracket_edges(rows.take(shown))
        if edges is None or (self.fit.smooth and histogram.are_rounded(rows.take(shown))):
            edges = histogram.bin_edges(rows.take(shown), *self.limits)
        edges = np.unique(np.clip(edges, *self.fit.support()))
        masses = histogram.masses(rows, edges, self._cdf, shown)
        return edges, np.nan_to_num(masses) / np.diff(edges)

    def ecdf(self) -> tuple[np.ndarray, np.ndarray, bool] | None:
        """Return points on the data's cdf, and whether nothing is known between them."""
        rows = self.fit.observed
        if rows is None:
            return None
        exact = rows.lower == rows.upper
        brackets = histogram.bracket_edges(
            rows.take(~(exact & np.isin(rows.lower, self.fit.atoms)))
        )
        x = self.x if brackets is None else brackets
        # The bins are closed on the left, and a cdf includes the values at its argument.
        edges = np.concatenate([[-np.inf], np.nextafter(x, np.inf), [np.inf]])
        masses = histogram.masses(rows, edges, self._cdf, np.ones(exact.size, bool))
        masses = np.where(np.isnan(masses), np.diff(self._cdf(edges)), masses)
        # Past a top-code or a limit of truncation, the curve would be the fit's own.
        ends = np.concatenate([rows.lower, rows.upper])
        ends = ends[np.isfinite(ends)]
        seen = np.append(x[1:], np.inf) >= ends.min(initial=np.inf)
        seen &= np.append(-np.inf, x[:-1]) < ends.max(initial=-np.inf)
        return x[seen], np.cumsum(masses)[:-1][seen] / masses.sum(), brackets is not None

    def _cdf(self, x: np.ndarray) -> np.ndarray:
        return np.where(np.isinf(x), x > 0, np.interp(x, *self._cdf_table))

    @cached_property
    def _cdf_table(self) -> tuple[np.ndarray, np.ndarray]:
        knots, atoms = self.fit.curves.knots, self.fit.atoms
        beyond = [*self.fit.ppf([1e-9, 1e-4, 1e-2]), *self.fit.isf([1e-9, 1e-4, 1e-2])]
        points = [self.x, knots[np.isfinite(knots)], np.nextafter(atoms, -np.inf), beyond]
        x = np.unique(np.concatenate(points))
        return x, self.fit.cdf(x)

    def _grid(self) -> np.ndarray:
        """Return even points, and both sides of every knot so that jumps and peaks are sharp."""
        first, last = (
            np.clip(self.limits, *self.fit.support()) if self.kind == "pdf" else self.limits
        )
        knots = self.fit.curves.knots
        knots = knots[(knots >= first) & (knots <= last)]
        knots = knots[:: knots.size // MAX_KNOTS + 1]
        jumps = knots if self.kind == "pdf" and not self.fit.smooth else self.fit.atoms
        sides = [np.nextafter(jumps, -np.inf), np.nextafter(jumps, np.inf)]
        x = np.concatenate([np.linspace(first, last, GRID_POINTS), knots, *sides])
        return np.unique(np.clip(x, first, last))

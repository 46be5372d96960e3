"""Partitions with every kind of end, and the distribution transcribed for brute-force sums."""

import numpy as np
from pytensor.compile.mode import Mode
from scipy import integrate, interpolate, stats

import pymc_mrf as mrf

# Rewriting these large graphs would take longer than all their evaluations.
AS_WRITTEN = {"mode": Mode("py", "merge")}
INNER = [-2, -1.2, -0.9, 0.1, 0.5, 1.7, 2.5]
PARTITIONS = {
    "tails": mrf.Partition([-np.inf, *INNER, np.inf], tails=(0.7, 1.3)),
    "one tail": mrf.Partition([*INNER, np.inf]),
    "bounded": mrf.Partition(INNER),
}


def fields(cells):
    """Return a flat field, a nearly flat one, rough ones, and one with most mass at each end."""
    rng, flat = np.random.default_rng(0), np.log(cells.geometry.scale)
    noise = rng.standard_normal((4, len(cells))) * [[0], [0.03], [1], [2]]
    ends = np.isin(np.arange(len(cells)), [0, len(cells) - 1])
    return [*(flat + noise), flat + 2.5 * ends - 0.1 * cells.centres]


class Reference:
    """The standardised distribution, tabulated on a fine grid."""

    def __init__(self, nu, cells, identify, points=200_001):
        centres, heights = cells.centres[cells.finite], (nu - np.log(cells.widths))[cells.finite]
        line = interpolate.make_interp_spline(centres, heights, k=1)
        low, high = cells.edges[np.isfinite(cells.edges)][[0, -1]]
        u = np.linspace(low, high, points)
        log_density = line(u)
        for end, edge, sign in ((0, low, -1), (-1, high, 1)):
            if not cells.finite[end]:
                rate = np.hypot(max(-sign * line(edge, 1), 0), np.exp(line(edge) - nu[end]))
                depth = np.linspace(0, 40 / rate, points)[1:]
                u = np.append(u, edge + sign * depth)
                log_density = np.append(log_density, line(edge) - rate * depth)
        u, density = np.sort(u), np.exp(log_density[np.argsort(u)])
        density /= np.trapezoid(density, u)
        self.below = integrate.cumulative_trapezoid(density, u, initial=0)
        self.centre = np.trapezoid(u * density, u)
        self.spread = np.sqrt(np.trapezoid((u - self.centre) ** 2 * density, u))
        if identify == "median":
            first, self.centre, third = np.interp([0.25, 0.5, 0.75], self.below, u)
            self.spread = (third - first) / (2 * stats.norm.ppf(0.75))
        self.z, self.density = (u - self.centre) / self.spread, density * self.spread

    def pdf(self, z):
        return np.interp(z, self.z, self.density, 0, 0)

    def cdf(self, z):
        return np.interp(z, self.z, self.below)

    def ppf(self, p):
        return np.interp(p, self.below, self.z)


def central_differences(function, x, step=1e-6):
    return np.array([function(x + d) - function(x - d) for d in step * np.eye(x.size)]) / (2 * step)

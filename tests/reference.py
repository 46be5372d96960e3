"""The field's mathematics in plain NumPy, sharing no code with the package."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import interpolate, linalg, stats
from scipy.special import logsumexp, softmax

TAIL = 1.5
"""The tests' infinite cells all have this tail scale."""


def scales(edges):
    widths = np.diff(edges)
    return np.where(np.isinf(widths), TAIL, widths)


def cell_cdfs(edges, x):
    """Return the distribution function of each cell (last axis) at `x`."""
    parts = []
    for a, b in pairwise(edges):
        if np.isinf(a):
            parts.append(stats.expon.sf(b - np.asarray(x), scale=TAIL))
        else:
            parts.append((stats.expon(a, TAIL) if np.isinf(b) else stats.uniform(a, b - a)).cdf(x))
    return np.stack(parts, axis=-1)


def mass(edges, nu, lower, upper):
    """Return the probability of each interval (last axis) under each field."""
    return softmax(nu, axis=-1) @ (cell_cdfs(edges, upper) - cell_cdfs(edges, lower)).T


def density(edges, nu, x):
    """Return the density at each `x`, as the mass of a short interval just below it."""
    x, step = np.asarray(x, float), 2.0**-24
    return mass(edges, nu, x - step, x) / step


def derivative(g, widths, start, order):
    """Return a derivative by Newton's recursion on the midpoints, and the length it stands for."""
    window = slice(start, start + order + 1)
    x, g = (np.cumsum(widths) - widths / 2)[window], g[..., window]
    for j in range(1, order + 1):
        g = j * np.diff(g, axis=-1) / (x[j:] - x[:-j])
    return g[..., 0], (x[-1] - x[0]) / order


def contrast(g, w, i, order):
    """Return the paper's drop d or dip c, or the third difference, starting at cell i."""
    if order == 1:
        return g[..., i] - g[..., i + 1]
    if order == 2:
        left = (w[i + 1] + w[i + 2]) / (w[i] + 2 * w[i + 1] + w[i + 2])
        return left * g[..., i] + (1 - left) * g[..., i + 2] - g[..., i + 1]
    value, length = derivative(g, w, i, 3)
    return value * length**3


def obeys(edges, nu, constraints):
    """Return whether each field has every one of the shapes."""
    edges, holds = np.asarray(edges, float), np.ones(nu.shape[:-1], bool)
    for shape in constraints:
        lower = -np.inf if shape.lower is None else shape.lower
        upper = np.inf if shape.upper is None else shape.upper
        inside = (edges[1:] > lower) & (edges[:-1] < upper) & np.isfinite(np.diff(edges))
        w = np.diff(edges)[inside]
        slope = np.diff(nu[..., inside] - np.log(w)) / (w[1:] + w[:-1])
        up, down = slope > -1e-10, slope < 1e-10
        modes = [up[..., :m].all(-1) & down[..., m:].all(-1) for m in range(w.size)]
        holds &= {
            "Increasing": modes[-1],
            "Decreasing": modes[0],
            "Unimodal": np.any(modes, axis=0),
            "LogConcave": (np.diff(slope) < 1e-10).all(-1),
        }[type(shape).__name__]
    return holds


@dataclass
class Prior:
    """Q, from the arguments of `MRFLogIntensity`. `patches` must be a list of places."""

    edges: Any
    alpha: Any = None
    beta: Any = None
    gamma: Any = 0
    curvature: Any = 0
    third: Any = 0
    delta: Any = 0
    epsilon: Any = 0
    precision: Any = 1
    constraints: Any = ()
    centre: Any = None
    level: Any = None
    df: Any = None
    patches: Any = None
    per_unit: bool = False
    breaks: Any = ()
    axis: Any = None
    cliques: Any = ()
    trends: Any = ()
    """(start, stop, degree) of each polynomial that a Gaussian field's terms leave free."""
    jumps: Any = ()
    """(cell, sd) of each drop to the next cell that they leave free."""

    def __post_init__(self):
        self.edges = np.asarray(self.edges, float)
        self.w, self.finite = scales(self.edges), np.isfinite(np.diff(self.edges))
        self.size, self.pinned = self.w.size, self.alpha is None and self.level is None
        self.stretched = self.w if self.axis is None else np.diff(self.axis(self.edges))
        weights = self.finite * (self.stretched if self.per_unit else 1)
        self.level_weights = weights / weights.sum()

    def windows(self, strength, order):
        """Yield the first cell and the strength of each term that applies."""
        for i, value in enumerate(np.broadcast_to(strength, max(self.size - order, 0))):
            broken = np.isin(self.edges[i + 1 : i + order + 1], self.breaks).any()
            if value and self.finite[i : i + order + 1].all() and not broken:
                yield i, value

    def log_q(self, nu):
        g = nu - np.log(self.w)
        h = nu - np.log(self.stretched if self.centre is None else self.guessed_masses())
        if self.alpha is None:
            total = self.anchors(g, h)
        else:
            alpha = self.alpha * (self.w if self.per_unit else np.ones(self.size))
            total = (alpha * nu - np.multiply(self.beta, np.exp(nu))).sum(-1)
        total = total + self.quadratic(h) + self.soft(g)
        for clique in self.cliques:
            for i, _ in self.windows(1, clique.size - 1):
                total = total + clique.potential(*(g[..., i + j] for j in range(clique.size)))
        return np.where(obeys(self.edges, nu, self.constraints), total, -np.inf)

    def guessed_masses(self):
        return np.diff(self.centre.cdf(self.edges)) if hasattr(self.centre, "cdf") else self.centre

    def quadratic(self, h):
        patches = {}
        for order, strength in enumerate([self.gamma, self.curvature, self.third], 1):
            for i, value in self.windows(strength, order):
                slope, length = derivative(h, self.stretched, i, order)
                plain = contrast(h, self.stretched, i, order)
                square = self.precision * value * (slope**2 * length if self.per_unit else plain**2)
                patch = i + order // 2
                if self.patches is not None:
                    patch = np.sum(np.less(self.patches, self.edges[patch : patch + 2].mean()))
                patches.setdefault(patch, []).append((order, square))
        total = 0
        for terms in patches.values():
            roughness = sum(square for _, square in terms)
            if self.df is None:
                total = total - roughness / 2
            else:
                size = np.bincount([order for order, _ in terms]).max()
                total = total - (self.df + size) / 2 * np.log1p(roughness / self.df)
        return total

    def soft(self, g):
        total = 0
        for order, strength in enumerate([self.delta, self.epsilon], 1):
            for i, value in self.windows(strength, order):
                if self.per_unit:
                    slope, length = derivative(g, self.w, i, order)
                    total = total - length * np.exp(value * slope * (-1) ** order)
                else:
                    total = total - np.exp(value * contrast(g, self.w, i, order))
        return total

    def anchors(self, g, h):
        total = np.zeros(g.shape[:-1])
        if self.level is not None:
            total = total - ((g @ self.level_weights - self.level[0]) / self.level[1]) ** 2 / 2
        for i, sd in self.jumps:
            total = total - ((h[..., i] - h[..., i + 1]) / sd) ** 2 / 2
        for start, stop, degree in self.trends:
            w = self.stretched[start:stop]
            x = (np.cumsum(w) - w / 2) / w.sum() - 0.5
            fit = np.polynomial.polynomial.polyfit(x, np.eye(w.size), degree, w=np.sqrt(w))
            rise_and_sag = h[..., start:stop] @ fit[1:].T / [1, 4][:degree]
            total = total - ((rise_and_sag / 10) ** 2).sum(-1) / 2
        return total

    def with_random_precision(self, log_prior, log_likelihood):
        """Return the joint posterior of the field and its log precision, within (-4, 4)."""
        nodes = np.linspace(-4, 4, 7)
        totals = [replace(self, precision=np.exp(node)).posterior().log_total for node in nodes]
        log_z = interpolate.CubicSpline(nodes, totals, extrapolate=False)

        def rest(nu, t):
            change = replace(self, precision=np.exp(t)).log_q(nu) - self.log_q(nu)
            return change - log_z(t) + log_prior(t) + log_likelihood(nu)

        return self.posterior(rest, extra=1)

    def posterior(self, log_likelihood=lambda nu: 0, extra=0):
        """Return the weighted sample of the field, followed by `extra` further unknowns."""
        basis = linalg.null_space(self.level_weights[None]).T if self.pinned else np.eye(self.size)

        def log_target(x):
            nu, rest = x[..., : self.size], x[..., self.size :]
            return self.log_q(nu) + log_likelihood(nu, *np.moveaxis(rest, -1, 0))

        origin = np.append(np.log(self.w), np.zeros(extra))
        return importance_sample(log_target, origin, linalg.block_diag(basis, np.eye(extra)))


@dataclass
class Weighted:
    """An importance sample, which stands in for the exact distribution."""

    points: np.ndarray
    weights: np.ndarray
    log_total: float
    """The log of the target's integral."""

    @property
    def effective_size(self):
        return 1 / np.sum(self.weights**2)

    def resample(self, count, rng):
        return self.points[rng.choice(self.weights.size, count, p=self.weights)]


def importance_sample(log_target, origin, basis):
    """Sample `origin + z @ basis` from a heavy-tailed proposal, fitted in a few rounds."""
    rng, dimension = np.random.default_rng(0), len(basis)
    mean, shape = np.zeros(dimension), 2 * np.eye(dimension)
    for count in (10_000, 10_000, 10_000, 10_000, 100_000):
        proposal = stats.multivariate_t(mean, shape, df=3)
        z = proposal.rvs(count, random_state=rng).reshape(count, dimension)
        with np.errstate(all="ignore"):
            logs = log_target(origin + z @ basis) - proposal.logpdf(z)
        keep = logs > np.nanmax(logs) - 30
        z, weights = z[keep], np.exp(logs[keep] - logsumexp(logs[keep]))
        mean = weights @ z
        shape = 0.8 * np.cov(z.T, aweights=weights, ddof=0) + 0.02 * shape
    sample = Weighted(origin + z @ basis, weights, logsumexp(logs[keep]) - np.log(count))
    assert sample.effective_size > 4000, "the reference is too rough to judge by"
    return sample

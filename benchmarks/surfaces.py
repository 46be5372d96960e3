"""Densities in the plane beside SciPy's KDE: `python -m benchmarks.surfaces [density ...]`.

It prints the ratio of the mean integrated squared errors, and the coverage of 90% bands.
"""

import argparse
import warnings

import numpy as np
from scipy import stats

import pymc_mrf as mrf


class Normals:
    """A mixture with rows (weight, mean x, mean y, sd x, sd y, correlation)."""

    def __init__(self, *rows):
        self.weights = np.array([row[0] for row in rows]) / sum(row[0] for row in rows)
        self.parts = [
            stats.multivariate_normal([x, y], [[a * a, r * a * b], [r * a * b, b * b]])
            for _, x, y, a, b, r in rows
        ]

    def pdf(self, points):
        return self.weights @ [part.pdf(points) for part in self.parts]

    def rvs(self, size, random_state):
        sizes = random_state.multinomial(size, self.weights)
        pairs = zip(self.parts, sizes, strict=True)
        return np.vstack([part.rvs(n, random_state).reshape(-1, 2) for part, n in pairs])


class Bent:
    """x and y - bend * x ** 2 are independent."""

    def __init__(self, x, y, bend=0):
        self.x, self.y, self.bend = x, y, bend

    def pdf(self, points):
        x, y = points.T
        return self.x.pdf(x) * self.y.pdf(y - self.bend * x**2)

    def rvs(self, size, random_state):
        x, y = (part.rvs(size, random_state) for part in (self.x, self.y))
        return np.column_stack([x, y + self.bend * x**2])


class Ring:
    radius = stats.norm(2, 0.35)

    def pdf(self, points):
        r = np.hypot(*points.T)
        return self.radius.pdf(r) / (2 * np.pi * r)

    def rvs(self, size, random_state):
        z = self.radius.rvs(size, random_state) * np.exp(2j * np.pi * random_state.random(size))
        return np.column_stack([z.real, z.imag])


TUNED_ON = {
    "normal": Normals((1, 0, 0, 1, 1, 0.7)),
    "skewed": Normals(
        (1, 0, 0, 1, 1, 0), (1, 0.5, 0.5, 0.67, 0.67, 0), (3, 1.1, 1.1, 0.55, 0.55, 0)
    ),
    "two modes": Normals((1, -1, 0, 0.67, 0.67, 0), (1, 1, 0, 0.67, 0.67, 0)),
    "far modes": Normals((2, 2, 54, 0.27, 6, 0.3), (3, 4.3, 80, 0.41, 6, 0.4)),
    "three modes": Normals(
        (3, -1, 0, 0.6, 0.7, 0.6), (3, 1, 1.15, 0.6, 0.7, 0), (1, 1, -1.15, 0.6, 0.7, 0)
    ),
    "banana": Bent(stats.norm(), stats.norm(0, 0.5), 0.6),
    "heavy tails": stats.multivariate_t([0, 0], [[1, 0.5], [0.5, 1]], df=4),
    "ring": Ring(),
}
HELD_OUT = {
    "gammas*": Bent(stats.gamma(3), stats.gamma(6)),
    "cross*": Normals((1, 0, 0, 1, 1, 0.85), (1, 0, 0, 1, 1, -0.85)),
    "spike*": Normals((2, 0, 0, 1, 2, 0.5), (1, 0.5, 0, 0.33, 0.33, -0.5)),
    "four modes*": Normals(
        *((1 + (x > y), x, y, 0.5, 0.5, 0.3 * y) for x in (-1, 1) for y in (-1, 1))
    ),
}
DENSITIES = TUNED_ON | HELD_OUT


def mesh_for(truth, rng, side=110):
    """Return the centres of cells that hold nearly all of the squared density."""
    limits = np.quantile(truth.rvs(100_000, random_state=rng), [0.002, 0.998], axis=0)
    limits += np.outer([-0.2, 0.2], np.ptp(limits, axis=0))
    return mrf.Grid(*np.linspace(*limits, side + 1).T).centres


def compare(truth, n, repeats, seed):
    """Return the ratio of the errors, and the coverage at points drawn from the truth."""
    rng = np.random.default_rng([seed, n])
    mesh, ours, theirs, covered = mesh_for(truth, rng), 0, 0, []
    exact = truth.pdf(mesh)
    for _ in range(repeats):
        x, probes = (truth.rvs(size, random_state=rng) for size in (n, 200))
        fit = mrf.fit_density(x, chains=1, draws=150, tune=100, random_seed=rng)
        ours += np.sum((fit.pdf(mesh) - exact) ** 2)
        theirs += np.sum((stats.gaussian_kde(x.T)(mesh.T) - exact) ** 2)
        band, value = fit.band(probes, ci_prob=0.9), truth.pdf(probes)
        covered.append(np.mean((band["lower"].values < value) & (value < band["upper"].values)))
    return ours / theirs, np.mean(covered)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("densities", nargs="*", help=", ".join(DENSITIES))
    parser.add_argument("--sizes", type=int, nargs="*", default=[200, 2000])
    parser.add_argument("--repeats", type=int, default=4)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "The chains may not have converged")
    for n in options.sizes:
        rows = []
        for name in options.densities or DENSITIES:
            rows.append(compare(DENSITIES[name], n, options.repeats, options.seed))
            print(
                f"n = {n:5}  {name:12} ratio {rows[-1][0]:.2f}  coverage {rows[-1][1]:.2f}",
                flush=True,
            )
        ratios, coverage = np.transpose(rows)
        print(
            f"n = {n:5}  mean ratio {ratios.mean():.2f}, geometric {stats.gmean(ratios):.2f}, "
            f"coverage {coverage.mean():.2f}"
        )

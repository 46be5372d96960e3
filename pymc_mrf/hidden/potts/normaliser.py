"""theta_k(psi), the log normaliser of a Potts field, by path sampling in both k and psi.

The path from psi = 0 alone is long and crosses the phase transition, where draws are dear. Paths
in k that keep the number of bonds the same are short, and start from k = 1, where theta is
known. So the nodes form rows of one k and columns of one share of bonds, and all paths are pooled.
"""

from functools import lru_cache
from itertools import pairwise
from pickle import dumps, loads
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter
from scipy.special import logit

from pymc_mrf.hidden.potts.moves.clusters import Edges
from pymc_mrf.hidden.potts.prior_draws import PriorChain
from pymc_mrf.mcmc.path_sampling import (
    BLOCKS,
    FAR,
    Link,
    Moments,
    integrate_network,
    interpolate_convex,
)

TARGET_ERROR = 0.05
MAX_SWEEPS = 900_000
MAX_EDGES = 30_000
FIRST_VISITS, FIRST_SWEEPS = 30_000_000, 600_000
"""A small graph gets this much work, whatever the target."""
PILOT_SWEEPS, FEWEST_SWEEPS = 60, 85
BURN_IN = 0.05
ROW_SPACING = 0.25
"""At most, in log k. Rows between whole numbers keep the quadrature exact enough."""
BODY = 0.9
"""The share of bonds beyond which columns halve the rest."""
LIKE, CLUSTERS, SURPRISES, SCORES = 0, 1, slice(2, 4), slice(4, 6)
"""The columns of a node's draws."""


class Normaliser(NamedTuple):
    """theta on a grid of psi, for linear interpolation."""

    grid: np.ndarray
    theta: np.ndarray
    """Row k - 1 is for k colours."""
    errors: np.ndarray
    """The largest Monte Carlo standard error in each row."""

    def at(self, k: int, psi: float | np.ndarray) -> np.ndarray:
        return np.asarray(np.interp(psi, self.grid, self.theta[k - 1]))


def normaliser(edges: Edges, cap: int) -> Normaliser:
    """Return the table for up to `cap` colours. It is the same in every call and process."""
    return _remembered(dumps(edges), cap)


@lru_cache(maxsize=16)
def _remembered(edges: bytes, cap: int) -> Normaliser:
    return path_sample(loads(edges), cap, np.random.default_rng(0))


def path_sample(edges: Edges, cap: int, rng: np.random.Generator) -> Normaliser:
    """Add draws until the error is `TARGET_ERROR`, or they number `MAX_SWEEPS`."""
    if cap == 1 or not edges.kind.size:
        grid, at_zero = np.array([0.0, FAR]), edges.size * np.log(np.arange(1, cap + 1))
        return Normaliser(grid, at_zero[:, None] + edges.weight.sum() * grid, np.zeros(cap))
    total = min(FIRST_VISITS // (edges.size + edges.kind.size), FIRST_SWEEPS)
    network = _Network(edges, cap, total // 2, rng)
    total = max(total, 2 * FEWEST_SWEEPS * network.psi.size)
    room = max(MAX_SWEEPS / total, 1)
    for growth in np.geomspace(1, room, int(np.ceil(np.log(room))) + 1):
        network.extend(int(growth * total))
        if (table := network.table()).errors.max() <= TARGET_ERROR:
            break
    return table


def log_bond_weight(weights: np.ndarray, psi: float | np.ndarray) -> np.ndarray:
    """Return log(exp(psi w) - 1), with a row for each weight."""
    strength = np.multiply.outer(weights, psi)
    return np.asarray(strength + np.log(-np.expm1(-strength)))


class _Network:
    """A chain at each node. The first column is psi = 0, and in the last every edge is a bond."""

    def __init__(self, edges: Edges, cap: int, total: int, rng: np.random.Generator) -> None:
        self.edges, self.k = edges, _rows(cap)
        self.psi, colours = _columns(edges, self.k, rng)
        self.nodes = list(np.ndindex(self.psi.shape))
        self.chains = {(r, c): PriorChain(edges, rng, colours[r][c]) for r, c in self.nodes}
        each = BLOCKS + max(FEWEST_SWEEPS, total // self.psi.size)
        self.draws = {node: self._run(node, each)[BLOCKS:] for node in self.nodes}
        self._solve()

    def _run(self, node: tuple[int, int], sweeps: int) -> np.ndarray:
        """Return draws whose last two columns are the log density ratios to the next rows."""
        row, column = node
        if not column:
            unused = np.zeros((self.edges.weights.size, 2))
            return self.chains[node].run(self.k[row], 0.0, sweeps, unused)
        rows = np.clip([row - 1, row + 1, row], 0, self.k.size - 1)
        weights = log_bond_weight(self.edges.weights, self.psi[rows, column])
        table = np.ascontiguousarray(weights[:, :2] - weights[:, 2:])
        draws = self.chains[node].run(self.k[row], self.psi[node], sweeps, table)
        draws[:, SCORES] += np.outer(draws[:, CLUSTERS], np.log(self.k[rows[:2]] / self.k[row]))
        return draws

    def _moments(self, node: tuple[int, int]) -> list[Moments]:
        kept = self.draws[node][int(BURN_IN * len(self.draws[node])) :]
        return Moments.of(np.column_stack([kept[:, LIKE], kept[:, SCORES]]), kept[:, SURPRISES])

    def extend(self, total: int) -> None:
        """Draw at each node in proportion to the noise that a sweep there gives the table."""
        starts, ends, blocks, _ = map(np.array, zip(*self.links, strict=True))
        urgency = self.solution.errors**2 * np.repeat(self.k % 1 == 0, self.psi.shape[1])
        harm = urgency @ self.solution.influence**2 * blocks.var(axis=1)
        lengths = np.array([len(self.draws[node]) for node in self.nodes])
        noise = np.sqrt(lengths * np.bincount(np.append(starts, ends), np.tile(harm, 2)))
        # A chain that is stuck looks quiet, so its neighbours have a say.
        noise = uniform_filter(noise.reshape(self.psi.shape), 3).clip(1e-12).ravel()
        wanted = np.maximum(total * noise / noise.sum() - lengths, 0)
        wanted *= max(total - lengths.sum(), 0) / max(wanted.sum(), 1)
        for node, sweeps in zip(self.nodes, wanted.astype(int), strict=True):
            self.draws[node] = np.vstack([self.draws[node], self._run(node, sweeps)])
        self._solve()

    def _links(self) -> list[Link]:
        like, to_fewer, to_more = zip(*map(self._moments, self.nodes), strict=True)
        self.slopes = np.reshape([each.mean.mean() for each in like], self.psi.shape)
        links, width = [], self.psi.shape[1]
        for at, (row, column) in enumerate(self.nodes):
            if column and row + 1 < self.k.size:
                back = to_fewer[at + width].times(-1)
                links.append(Link.between(at, at + width, to_more[at], back))
            if column + 1 < width and self.k[row] % 1 == 0:
                step = self.psi[row, column + 1] - self.psi[row, column]
                ends = like[at].times(step), like[at + 1].times(step)
                links.append(Link.between(at, at + 1, *ends))
        return links

    def _solve(self) -> None:
        total, components = self.edges.weight.sum(), self.draws[self.nodes[-1]][:, CLUSTERS].min()
        known = np.full(self.psi.shape, np.nan)
        known[0] = total * self.psi[0]
        known[:, 0] = self.edges.size * np.log(self.k)
        known[:, -1] = total * self.psi[:, -1] + components * np.log(self.k)
        self.links = self._links()
        self.solution = integrate_network(self.links, known.ravel())

    def table(self) -> Normaliser:
        theta, errors = (values.reshape(self.psi.shape) for values in self.solution[:2])
        whole, total = np.flatnonzero(self.k % 1 == 0), self.edges.weight.sum()
        slopes = self.slopes
        slopes[:, 0], slopes[:, -1] = total / self.k, total
        eighths = np.linspace(self.psi[whole, :-1], self.psi[whole, 1:], 9)
        grid = np.append(np.unique(eighths.astype(np.float32)), FAR * self.psi.max())
        rows = [interpolate_convex(self.psi[r], theta[r], slopes[r], grid) for r in whole]
        return Normaliser(grid, np.array(rows), errors[whole].max(axis=1))


def _rows(cap: int) -> np.ndarray:
    steps = [
        np.geomspace(k, k + 1, int(np.ceil(np.log1p(1 / k) / ROW_SPACING)), endpoint=False)
        for k in range(1, cap)
    ]
    return np.concatenate([*steps, [cap]])


def _columns(
    edges: Edges, rows: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, list[list[np.ndarray]]]:
    """Return each node's psi, and colours to start from. Each row guesses from the one before."""
    count = edges.kind.size
    body = np.linspace(0, BODY, int(np.clip(np.sqrt(count), 10, 80)) + 1)[1:]
    halvings = np.append(
        [0.5, 1, 1.5, 2, 2.5], np.arange(3, np.log2(count * (1 - BODY) / 0.002) + 1)
    )
    tail = 1 - (1 - BODY) / 2**halvings
    first = _psi_for_one_colour(edges, np.concatenate([body, tail]))
    psi, beyond = [first[: body.size]], first[body.size :] - first[body.size - 1]
    plain = np.zeros(edges.size, np.int64)
    colours = [[plain] * body.size]
    for before, k in pairwise(rows):
        # Where clusters are few, psi hardly grows with k. Where they are many, it is in proportion.
        guess = psi[-1] * (k / before) ** (1 - 0.8 * np.sqrt(body))
        shares, states = _pilot(edges, k, np.sort(guess), rng)
        psi.append(_invert(np.sort(guess), shares, body))
        colours.append(states)
    table = np.array([[0, *row, *(row[-1] + beyond)] for row in psi])
    return table, [[c.copy() for c in (plain, *row, *[plain] * tail.size)] for row in colours]


def _psi_for_one_colour(edges: Edges, shares: np.ndarray) -> np.ndarray:
    psi = np.geomspace(1e-3 / edges.weights.max(), 30 / edges.weights.min(), 400)
    typical = np.quantile(edges.weight, np.linspace(0, 1, 200))
    rest = np.exp(-np.outer(psi, typical)).mean(axis=1)
    return np.asarray(np.interp(-np.log1p(-shares), -np.log(rest), psi))


def _pilot(
    edges: Edges, k: float, psi: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return the share of bonds at each psi, and the colours there, from one melting chain."""
    chain, ones, shares, states = PriorChain(edges, rng), np.ones((edges.weights.size, 1)), [], []
    # A small graph affords more sweeps, and needs them.
    sweeps = max(PILOT_SWEEPS, 20_000 // edges.kind.size)
    for value in psi[::-1]:
        bonds = chain.run(k, value, sweeps, ones)[sweeps // 4 :, -1]
        shares.append((bonds.sum() + 0.5) / (bonds.size * edges.kind.size + 1))
        states.append(chain.colour.copy())
    return np.sort(shares), states[::-1]


def _invert(psi: np.ndarray, shares: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Return the increasing psi at which the share of bonds is about each of `wanted`."""
    found = logit(shares) + 1e-6 * np.arange(psi.size)
    found, logs = np.pad(found, 1, "edge"), np.pad(np.log(psi), 1, "edge")
    found[[0, -1]] += [-20, 20]
    logs[[0, -1]] += [-20, 8]
    return np.asarray(np.exp(np.interp(logit(wanted), found, logs)))

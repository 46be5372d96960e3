"""Swendsen-Wang moves.

Each edge between like colours is a bond with probability 1 - exp(-psi w), and the bonds join the
regions into clusters. With the colours summed out, a set of bonds has the prior weight
k^clusters * prod(exp(psi w) - 1), which makes sense for any real k >= 1.
"""

from typing import NamedTuple

import numpy as np

from pymc_mrf.mcmc.compiled import inlined, kernel

Index = np.uint32
BONDS, CLUSTERS = range(2)


class Edges(NamedTuple):
    size: int
    """The number of regions."""
    left: np.ndarray
    right: np.ndarray
    kind: np.ndarray
    """Each edge's place in `weights`."""
    weights: np.ndarray
    """The distinct weights, of which most graphs have one."""

    @classmethod
    def of(cls, size: int, left: np.ndarray, right: np.ndarray, weight: np.ndarray) -> "Edges":
        weights, kind = np.unique(weight, return_inverse=True)
        ends = left.astype(Index), right.astype(Index)
        return cls(size, *ends, kind.astype(Index), weights.astype(float))

    @property
    def weight(self) -> np.ndarray:
        return np.asarray(self.weights[self.kind])


class Clusters(NamedTuple):
    edges: Edges
    colour: np.ndarray
    chance: np.ndarray
    """Of a bond, for each kind of edge."""
    bonds: np.ndarray
    """The first `counts[BONDS]` entries list the edges that are bonds."""
    tally: np.ndarray
    """The number of bonds of each kind."""
    cluster: np.ndarray
    fresh: np.ndarray
    """Each cluster's next colour."""
    counts: np.ndarray
    rng: np.random.Generator

    @classmethod
    def of(cls, edges: Edges, colour: np.ndarray, rng: np.random.Generator) -> "Clusters":
        chance, tally = np.zeros((2, edges.weights.size))
        bonds = np.zeros(edges.kind.size + 1, Index)
        clusters = np.zeros(edges.size, Index), colour.copy(), np.zeros(2, np.int64)
        return cls(edges, colour, chance, bonds, tally, *clusters, rng)


@kernel
def set_interaction(c: Clusters, psi: float) -> None:
    for kind in range(c.chance.size):
        c.chance[kind] = -np.expm1(-psi * c.edges.weights[kind])


@kernel
def draw_bonds(c: Clusters, resting: int) -> tuple[float, float]:
    """Draw the bonds given the colours.

    Those of the colour `resting` stay as they are. It stands for the fraction in a k that is not
    whole (Chayes and Machta's algorithm). Return the weight of the edges that could be bonds, and
    the number of new bonds less its expectation.
    """
    left, right, kinds, weights = c.edges.left, c.edges.right, c.edges.kind, c.edges.weights
    colour, bonds, chance, rng = c.colour, c.bonds, c.chance, c.rng
    # The lists grow by sums, since branches on random tests would be mispredicted.
    count = 0
    for i in range(c.counts[BONDS] * (resting >= 0)):
        edge = bonds[np.uint64(count)] = bonds[i]
        count += colour[left[edge]] == resting
    end, like, expected = count, 0.0, float(count)
    for edge in range(left.size):
        bonds[np.uint64(end)] = edge
        end += (colour[left[edge]] == colour[right[edge]]) & (colour[left[edge]] != resting)
    for i in range(count, end):
        edge = bonds[np.uint64(count)] = bonds[np.uint64(i)]
        like += weights[kinds[edge]]
        expected += chance[kinds[edge]]
        count += rng.random() < chance[kinds[edge]]
    c.counts[BONDS] = count
    _tally(c)
    _find_clusters(c)
    return like, count - expected


@inlined
def _tally(c: Clusters) -> None:
    if c.tally.size == 1:
        c.tally[0] = c.counts[BONDS]
        return
    c.tally[:] = 0.0
    for i in range(c.counts[BONDS]):
        c.tally[c.edges.kind[c.bonds[i]]] += 1.0


@inlined
def _root(parent: np.ndarray, region: int) -> int:
    # Most trees are this shallow, so the loop is seldom entered.
    root = parent[parent[region]]
    while parent[root] != root:
        root = parent[root]
    parent[region] = root
    return root


@inlined
def _find_clusters(c: Clusters) -> None:
    parent, left, right, bonds = c.cluster, c.edges.left, c.edges.right, c.bonds
    for region in range(parent.size):
        parent[region] = region
    for i in range(c.counts[BONDS]):
        one, other = _root(parent, left[bonds[i]]), _root(parent, right[bonds[i]])
        parent[max(one, other)] = min(one, other)
    # A parent comes before its child, so it already holds its cluster's number.
    count = 0
    for region in range(parent.size):
        is_root, inherited = parent[region] == region, parent[parent[region]]
        parent[region] = count if is_root else inherited
        count += is_root
    c.counts[CLUSTERS] = count


@kernel
def paint(c: Clusters) -> None:
    colour, fresh, cluster = c.colour, c.fresh, c.cluster
    for region in range(colour.size):
        colour[region] = fresh[cluster[region]]


@kernel
def add_bond_scores(c: Clusters, table: np.ndarray, out: np.ndarray) -> None:
    """Add the row of `table` for each bond's kind to `out`."""
    for kind in range(c.tally.size):
        bonds = c.tally[kind]
        if bonds:
            for j in range(out.size):
                out[j] += bonds * table[kind, j]


@inlined
def _expected_like(c: Clusters, k: float) -> float:
    """Return the mean, over the clusters' colours, of the weight that could be bonds."""
    left, right, kinds, weights = c.edges.left, c.edges.right, c.edges.kind, c.edges.weights
    cluster, inside, total = c.cluster, 0.0, 0.0
    for edge in range(left.size):
        inside += weights[kinds[edge]] * (cluster[left[edge]] == cluster[right[edge]])
        total += weights[kinds[edge]]
    return int(k) / k * (inside + (total - inside) / k)


@kernel
def sweep_prior(c: Clusters, k: float, psi: float, table: np.ndarray, out: np.ndarray) -> None:
    """Make a sweep for each row of `out`, which starts at zero.

    A row gets the weight of like-coloured edges, the number of clusters, the surprises in the
    number of bonds and in that weight, which have mean zero, and then the bonds' scores.
    """
    set_interaction(c, psi)
    fresh, rng, resting, foreseen = c.fresh, c.rng, int(k) if k % 1 else -1, 0.0
    for row in range(len(out)):
        out[row, 0], out[row, 2] = draw_bonds(c, resting)
        out[row, 3] = out[row, 0] - foreseen if row else 0.0
        out[row, 1] = c.counts[CLUSTERS]
        foreseen = _expected_like(c, k)
        add_bond_scores(c, table, out[row, 4:])
        for cluster in range(c.counts[CLUSTERS]):
            fresh[cluster] = int(k * rng.random())
        paint(c)

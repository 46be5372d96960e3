"""One sweep of a Potts field under Poisson counts.

Given the bonds, the clusters take their colours independently, so the colours can be summed out.
k, psi and the levels then change together, with no colour needing to be empty.
"""

from typing import NamedTuple

import numpy as np

from pymc_mrf.hidden.potts.moves.clusters import (
    CLUSTERS,
    Clusters,
    add_bond_scores,
    draw_bonds,
    paint,
    set_interaction,
)
from pymc_mrf.hidden.regions.counts import (
    Regions,
    accept,
    impute,
    pad_levels,
    pick,
    scale_likelihoods,
    update_given_allocation,
)
from pymc_mrf.hidden.regions.jumps import birth, death, merge, rank, split
from pymc_mrf.mcmc.compiled import exp, inlined, kernel

MOVES = ("sites", "levels", "psi", "birth", "split")
SITES, LEVELS, PSI, BIRTH, SPLIT = range(len(MOVES))
JUMPS_PER_SWEEP = 2


class Neighbours(NamedTuple):
    starts: np.ndarray
    others: np.ndarray
    weights: np.ndarray


class Interaction(NamedTuple):
    """psi, its normaliser, and the cells from which it is proposed. A given psi has no cells."""

    psi: np.ndarray
    grid: np.ndarray
    theta: np.ndarray
    bounds: np.ndarray
    bond_weights: np.ndarray
    """The log weight of a bond of each kind, at the middle of each cell."""
    offsets: np.ndarray
    """For each k, the log width of each cell, minus theta at its middle."""
    scores: np.ndarray
    """The total of `bond_weights` over the present bonds."""
    masses: np.ndarray


class Potts(NamedTuple):
    regions: Regions
    clusters: Clusters
    neighbours: Neighbours
    interaction: Interaction
    moves: np.ndarray
    """Whether each of `MOVES` is used."""
    logs: np.ndarray
    """The log levels, and in a second row those proposed."""
    work: np.ndarray
    """For each cluster: its cases, its exposure, its top log likelihood and its total of `odds`."""
    odds: np.ndarray
    """Of each colour for each cluster."""
    chances: np.ndarray
    jumps: np.ndarray
    """How many changes of k were tried, and how many were accepted."""


@kernel
def update_sites(s: Potts) -> None:
    """Draw each region's colour given its neighbours'."""
    r, logs, chances = s.regions, s.logs[0], s.chances
    k, colour, levels, psi, rng = r.k[0], r.allocation, r.levels, s.interaction.psi[0], r.rng
    starts, others, weights = s.neighbours.starts, s.neighbours.others, s.neighbours.weights
    cases, expected = r.rows.cases, r.rows.expected
    for j in range(k):
        logs[j] = np.log(levels[j])
    for i in range(colour.size):
        for j in range(k):
            chances[j] = cases[i] * logs[j] - expected[i] * levels[j]
        for link in range(starts[i], starts[i + 1]):
            chances[np.uint64(colour[others[link]])] += psi * weights[link]
        top, total = -np.inf, 0.0
        for j in range(k):
            top = max(top, chances[j])
        for j in range(k):
            chances[j] = exp(chances[j] - top)
            total += chances[j]
        colour[i] = pick(chances, k, total, rng)


@kernel
def log_evidence(s: Potts, logs: np.ndarray, k: int) -> float:
    """Return the log likelihood summed over the clusters' colours, and fill in `odds`."""
    count = s.clusters.counts[CLUSTERS]
    result = scale_likelihoods(s.work[0], s.work[1], logs[:k], s.work[2, :count], s.odds)
    total = s.work[3]
    total[:count] = 0.0
    for j in range(k):
        odds = s.odds[j]
        for c in range(count):
            total[c] += odds[c]
    # Each total lies between 1 and k, so a hundred share one logarithm.
    for start in range(0, count, 100):
        product = 1.0
        for c in range(start, min(start + 100, count)):
            product *= total[np.uint64(c)]
        result += np.log(product)
    return result


@kernel
def log_bonds(s: Potts, k: int, psi: float) -> float:
    """Return the log prior of the bonds, but for the factor of k for each cluster."""
    grid, theta, c = s.interaction.grid, s.interaction.theta[k - 1], s.clusters
    i = _cell(grid, psi)
    result = -theta[i] - (theta[i + 1] - theta[i]) * (psi - grid[i]) / (grid[i + 1] - grid[i])
    for kind in range(c.tally.size):
        if c.tally[kind]:
            strength = psi * c.edges.weights[kind]
            result += c.tally[kind] * (strength + np.log(-np.expm1(-strength)))
    return result


@inlined
def _cell(bounds: np.ndarray, value: float) -> int:
    low, high = 0, bounds.size - 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if bounds[middle] <= value else (low, middle)
    return low


@kernel
def weigh_psi(s: Potts, k: int, psi: float, redraw: bool) -> tuple[float, float]:
    """Return psi, and the log of `log_bonds` over the density with which it is proposed.

    The proposal is the conditional law given k and the bonds, made constant in each cell.
    """
    t, rng = s.interaction, s.regions.rng
    if not t.scores.size:
        return psi, log_bonds(s, k, psi)
    scores, offsets, masses, top, total = t.scores, t.offsets[k - 1], t.masses, -np.inf, 0.0
    for g in range(masses.size):
        top = max(top, scores[g] + offsets[g])
    for g in range(masses.size):
        masses[g] = exp(scores[g] + offsets[g] - top)
        total += masses[g]
    g = pick(masses, masses.size, total, rng) if redraw else _cell(t.bounds, psi)
    width = t.bounds[g + 1] - t.bounds[g]
    if redraw:
        psi = t.bounds[g] + width * rng.random()
    return psi, log_bonds(s, k, psi) - (scores[g] + offsets[g] - top - np.log(total * width))


@kernel
def _propose(s: Potts, kind: int, grows: bool) -> float:
    r, old, new = s.regions, s.logs[0], s.logs[1]
    k = r.k[0]
    if kind == BIRTH:
        return birth(r, old, k, new)[1] if grows else death(r, old, k, new)[1]
    if grows:
        return split(r, old, k, int(k * r.rng.random()), 0.5, new)
    return merge(r, old, k, int((k - 1) * r.rng.random()), 0.5, new)


@kernel
def jump(s: Potts, kind: int, current: float) -> float:
    """Try to change k by one. `current` and the result are the state's log weight."""
    r, psi = s.regions, s.interaction.psi
    grows = r.rng.random() < 0.5
    k = r.k[0] + (1 if grows else -1)
    if r.log_prior[k] == -np.inf:
        return current
    s.jumps[0] += 1
    ratio = _propose(s, kind, grows)
    if ratio == -np.inf:
        return current
    new_psi, weight = weigh_psi(s, k, psi[0], True)
    weight += log_evidence(s, s.logs[1], k)
    if not accept(ratio + weight - current, r.rng):
        return current
    s.jumps[1] += 1
    r.k[0], psi[0] = k, new_psi
    for j in range(k):
        s.logs[0, j] = s.logs[1, j]
    return weight


@kernel
def _form_clusters(s: Potts) -> None:
    """Draw the bonds, total the data by cluster, and sort the levels, now that none is held."""
    r, c, t, logs = s.regions, s.clusters, s.interaction, s.logs[0]
    set_interaction(c, t.psi[0])
    draw_bonds(c, -1)
    cases, expected, cluster = s.work[0], s.work[1], c.cluster
    cases[:] = 0.0
    expected[:] = 0.0
    for i in range(cluster.size):
        cases[cluster[i]] += r.rows.cases[i]
        expected[cluster[i]] += r.rows.expected[i]
    t.scores[:] = 0.0
    add_bond_scores(c, t.bond_weights, t.scores)
    for j in range(r.k[0]):
        value = np.log(r.levels[j])
        place = rank(logs, j, value)
        for m in range(j, place, -1):
            logs[m] = logs[m - 1]
        logs[place] = value


@kernel
def _recolour(s: Potts) -> None:
    r, c, chances, odds = s.regions, s.clusters, s.chances, s.odds
    k = r.k[0]
    log_evidence(s, s.logs[0], k)
    for cluster in range(c.counts[CLUSTERS]):
        for j in range(k):
            chances[j] = odds[j, cluster]
        c.fresh[cluster] = pick(chances, k, s.work[3, cluster], r.rng)
    paint(c)
    for j in range(k):
        r.levels[j] = np.exp(s.logs[0, j])


@kernel
def update_clusters(s: Potts) -> None:
    r, psi = s.regions, s.interaction.psi
    _form_clusters(s)
    _, current = weigh_psi(s, r.k[0], psi[0], False)
    if s.moves[PSI]:
        proposal, weight = weigh_psi(s, r.k[0], psi[0], True)
        if accept(weight - current, r.rng):
            psi[0], current = proposal, weight
    current += log_evidence(s, s.logs[0], r.k[0])
    for _ in range(JUMPS_PER_SWEEP):
        for kind in (BIRTH, SPLIT):
            if s.moves[kind]:
                current = jump(s, kind, current)
    _recolour(s)


@kernel
def sweep(s: Potts, count: int) -> None:
    impute(s.regions)
    for _ in range(count):
        if s.moves[SITES]:
            update_sites(s)
        if s.moves[LEVELS]:
            update_given_allocation(s.regions, False)
        update_clusters(s)
    pad_levels(s.regions)

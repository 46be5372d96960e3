"""Point masses beside the density."""

from typing import NamedTuple, Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from xarray import DataArray, DataTree

from pymc_mrf.domains.partition import Partition
from pymc_mrf.fit.binning import coarsened
from pymc_mrf.fit.records import Records


class Atoms(NamedTuple):
    """The point masses and the continuous part have a flat Dirichlet prior, in that order."""

    places: np.ndarray
    counted: Records
    """The rows that equal a point mass."""
    unsure: Records
    """The intervals that hold one."""

    @classmethod
    def split(cls, records: Records, places: np.ndarray) -> tuple[Self, Records]:
        """Return the rows that bear on the point masses, and those of the continuous part."""
        counted = records.exact & np.isin(records.lower, places)
        unsure = _holds(records, places).any(axis=1)
        atoms = cls(places, records.take(counted), records.take(unsure))
        return atoms, records.take(~counted & ~unsure)

    def scaled(self, factor: float) -> Self:
        return self._replace(counted=self.counted.scaled(factor), unsure=self.unsure.scaled(factor))

    def counts(self, continuous: Records) -> np.ndarray:
        which = np.searchsorted(self.places, self.counted.lower)
        counts = np.bincount(which, self.counted.weight, self.places.size)
        return np.append(counts, continuous.weight.sum())

    def are_conjugate(self, continuous: Records, cells: Partition) -> bool:
        """Whether the posterior of their probabilities is a Dirichlet, whatever the field."""
        rows = self.counted.join(continuous)
        truncated = (rows.least > cells.edges[0]) | (rows.most < cells.edges[-1])
        return not (self.unsure.weight.size or truncated.any())

    def mean_of_the_rest(
        self, mean: float, error: float, continuous: Records
    ) -> tuple[float, float]:
        """Return the continuous part's mean and its error, with the point masses as counted."""
        if not self.places.size:
            return mean, error
        counts = self.counts(continuous)
        shares = counts / counts.sum()
        return float((mean - shares[:-1] @ self.places) / shares[-1]), float(error / shares[-1])

    def draw(self, idata: DataTree, continuous: Records, rng: np.random.Generator) -> None:
        """Add exact draws of conjugate probabilities to the posterior."""
        posterior = idata["posterior"]
        shape = posterior.sizes["chain"], posterior.sizes["draw"]
        drawn = rng.dirichlet(1 + self.counts(continuous), shape)[..., :-1]
        posterior["atom_probability"] = DataArray(drawn, dims=("chain", "draw", "atom"))

    def add_to_model(
        self, nu: TensorVariable, cells: Partition, continuous: Records
    ) -> TensorVariable:
        """Add the probabilities, and the likelihood that the untruncated `continuous` rows lack.

        Return the mean of the whole distribution.
        """
        pm.modelcontext(None).add_coord("atom", self.places)
        parts = pm.Dirichlet("parts", np.ones(self.places.size + 1))
        pm.Deterministic("atom_probability", parts[:-1], dims="atom")
        masses = pt.concatenate([parts[:-1], parts[-1] * pt.special.softmax(nu, axis=-1)])
        rows = self.counted.join(self.unsure).join(continuous)
        windows = Records.of(np.nextafter(rows.least, -np.inf), rows.most, weight=rows.weight)
        total = pm.Data("part_counts", self.counts(continuous)) @ pt.log(parts)
        for name, sign, sets in (("unsure", 1, self.unsure), ("window", -1, windows)):
            shares, weight = self._shares(sets, cells)
            probability = pm.Data(f"{name}_shares", shares) @ masses
            total += sign * pm.Data(f"{name}_weight", weight) @ pt.log(probability)
        pm.Potential("point_masses", total)
        return masses @ pm.Data("part_means", np.append(self.places, cells.centres))

    def _shares(self, rows: Records, cells: Partition) -> tuple[np.ndarray, np.ndarray]:
        """Return how much of each point mass and cell lies in each distinct interval."""
        held, shares, weights = _holds(rows, self.places), [], [np.zeros(0)]
        cut = rows.within((cells.edges[0], cells.edges[-1]))
        for pattern in np.unique(held, axis=0):
            group = cut.take((held == pattern).all(axis=1))
            group = Records.of(group.lower, group.upper, weight=group.weight)
            group = coarsened(group, cells)
            on_cells = cells.shares(group.lower, group.upper).toarray()
            shares.append(np.hstack([np.tile(pattern, (len(on_cells), 1)), on_cells]))
            weights.append(group.weight)
        return np.vstack([np.zeros((0, self.places.size + len(cells))), *shares]), np.hstack(
            weights
        )


def _holds(rows: Records, places: np.ndarray) -> np.ndarray:
    """Return whether each interval (rows) holds each point mass (columns)."""
    lower, upper, least, most = (column[:, None] for column in rows[:4])
    return np.asarray((lower < places) & (places <= upper) & (least <= places) & (places <= most))

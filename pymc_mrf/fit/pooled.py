"""One model for many densities: a shared field, plus shrunken deviations and effects."""

import warnings
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable
from scipy.special import chdtrc, log_softmax, softmax
from xarray import DataArray, DataTree

from pymc_mrf.field.weighted import WeightedCounts
from pymc_mrf.fit.common_cells import CannotPoolError, Tally
from pymc_mrf.fit.deviations import Splines
from pymc_mrf.fit.prior import add_field, heaped
from pymc_mrf.fit.reading import Data
from pymc_mrf.fit.sampling import CHECKED_CELLS, converge
from pymc_mrf.fit.setting import Setting
from pymc_mrf.fit.strata import Strata
from pymc_mrf.report.pooled import ConditionalFit, Design, PooledFit

MAX_COUNTS = 150_000
CHECKED_STRATA = 8
LUMPS_NOTE = "Heaps lower the sample size for the shared shape only. Contrasts use all the rows."
# A chi-squared divergence of this size puts about a twentieth of the mass in the wrong place.
TOLERATED_DIVERGENCE, FALSE_ALARM, LEAST_EXPECTED = 0.02, 1e-4, 3.0


class Pool(NamedTuple):
    setting: Setting
    strata: Strata
    tally: Tally
    names: list[Any] | None
    """The groups, if there are any."""
    splines: Splines

    @classmethod
    def pose(cls, data: Data, strata: Strata, setting: Setting, names: list[Any] | None) -> Self:
        if setting.constraints:
            raise CannotPoolError("constraints cannot hold for a sum of fields")
        if (unseen := set(range(len(names or ()))) - set(strata.group)) and names:
            raise CannotPoolError(f"no row in the group {names[min(unseen)]!r} has any weight")
        if strata.covariates and setting.atoms.size:
            raise CannotPoolError("point masses do not depend on covariates")
        tally = Tally.of(data, strata, setting)
        if tally.counts.size > MAX_COUNTS:
            rows, cells = tally.counts.shape
            raise CannotPoolError(
                f"{rows:,} combinations of group and covariates on {cells} cells are over the "
                f"limit of {MAX_COUNTS:,} counts (fewer cells= would help)"
            )
        is_automatic = setting.cells is None and setting.n_cells is None
        return cls(setting, strata, tally, names, Splines.of(tally, is_automatic))

    def model(self) -> pm.Model:
        tally, coords = self.tally, {"knot": np.arange(len(self.splines.basis))}
        coords["cell"] = np.arange(len(tally.canvas.cells))
        with pm.Model(coords=coords, model=None) as model:
            shared = _as_reported(add_field(heaped, tally.canvas, self.setting.guess, ()), tally)
            parts = [
                design @ self.splines.add_curves(f"effect_{i}", f"component_{i}", design.shape[1])
                for i, design in enumerate(self.strata.designs)
            ]
            if self.names is not None:
                deviation = self.splines.add_curves("deviation", "group", len(self.names))
                parts.append(deviation[self.strata.group])
            nu, seen = shared + sum(parts[1:], parts[0]) @ self.splines.basis, tally.exposure > 0
            if np.any(tally.exposure < 1 - 1e-9):
                nu, counts = nu[:, seen] + np.log(tally.exposure[seen]), tally.counts[:, seen]
            else:
                counts = tally.counts
            WeightedCounts("counts", nu, observed=counts)
        return model

    def fit(self, label: str, options: dict[str, Any], insist: bool) -> PooledFit | ConditionalFit:
        """Sample with these `options` of `pm.sample`, whose `random_seed` is a generator.

        Data that the model cannot follow are a `CannotPoolError`, or a warning if we `insist`.
        """
        model, tally, strata = self.model(), self.tally, self.strata
        design = Design(self.splines.basis, strata.group, strata.designs, tally.counts.sum(axis=1))

        def series(run: DataTree) -> list[Any]:
            if not insist and (fault := self._misfit(run, design)):
                raise CannotPoolError(fault)  # before any longer run, or warning
            return _series(run, design)

        idata, warned = converge(model, options, series)
        notes = [*tally.notes, *[LUMPS_NOTE] * (tally.dispersion > 1), *strata.notes]
        if insist and (fault := self._misfit(idata, design)):
            notes.append(f"The fit misses part of the data: {fault}. Fit them on their own.")
            warnings.warn(notes[-1], UserWarning, skip_file_prefixes=(str(Path(__file__).parent),))
        if self.setting.atoms.size:
            self._draw_atoms(idata, options["random_seed"])
        return (ConditionalFit if self.names is None else PooledFit).of(
            idata,
            model,
            tally.canvas.cells,
            design,
            observed=tally.seen.observations(),
            owner=strata.group[tally.stratum],
            atoms=self.setting.atoms,
            names=self.names,
            covariates=strata.covariates,
            smooth=self.setting.cells is None,
            label=label,
            notes=notes + warned,
        )

    def _misfit(self, idata: DataTree, design: Design) -> str | None:
        if (stratum := _worst_fitted(idata, design, self.tally)) is None:
            return None
        group = design.group[stratum]
        who = "some rows have" if self.names is None else f"the group {self.names[group]!r} has"
        return f"{who} sharp features that smooth changes to a shared density cannot follow"

    def _draw_atoms(self, idata: DataTree, rng: np.random.Generator) -> None:
        """Each group's point masses have the Dirichlet posterior that they would have alone."""
        posterior, counts = idata["posterior"], self.tally.atom_counts
        shape = posterior.sizes["chain"], posterior.sizes["draw"]
        drawn = np.stack([rng.dirichlet(1 + own, shape)[..., :-1] for own in counts], axis=2)
        posterior["atom_probability"] = DataArray(drawn, dims=("chain", "draw", "group", "atom"))


def _as_reported(nu: TensorVariable, tally: Tally) -> TensorVariable:
    """Let the lumps that heaps leave be common to all strata, and no part of their densities.

    Counting the data for less, as a single fit does, would waste what small groups know.
    """
    if (excess := tally.dispersion - 1) <= 0:
        return nu
    variance = excess / (tally.counts.sum(axis=0) + 10 * excess)
    return pm.Normal("reported", nu, np.sqrt(variance), dims="cell")


def _worst_fitted(idata: DataTree, design: Design, tally: Tally) -> int | None:
    """Return a stratum whose counts miss the fit by more than chance, and by enough to matter."""
    mean = idata["posterior"].to_dataset().mean(("chain", "draw"), keepdims=True)
    mean["nu"] = mean.get("reported", mean["nu"])
    fields = np.array([design.of_stratum(mean, s)[0, 0] for s in range(design.sizes.size)])
    masses = softmax(fields, axis=1) * tally.exposure
    expected = design.sizes[:, None] * masses / masses.sum(axis=1, keepdims=True)
    used, misses = expected >= LEAST_EXPECTED, tally.counts - expected
    rest = np.sum(misses * ~used, axis=1) ** 2 / (np.sum(expected * ~used, axis=1) + LEAST_EXPECTED)
    pearson = np.sum(used * misses**2 / expected.clip(LEAST_EXPECTED), axis=1) + rest
    # Strata may differ in their heaps by as much as heaps make the data lumpy.
    pearson, degrees = pearson / tally.dispersion, used.sum(axis=1) + 1
    divergence = (pearson - degrees) / design.sizes.clip(1)
    divergence *= chdtrc(degrees, pearson) * degrees.size < FALSE_ALARM
    return int(divergence.argmax()) if divergence.max() > TOLERATED_DIVERGENCE else None


def _series(idata: DataTree, design: Design) -> list[Any]:
    """Return the scalars, and some log probabilities in strata from the least to the largest."""
    posterior = idata["posterior"].to_dataset()

    def some(count: int, most: int) -> np.ndarray:
        return np.unique(np.linspace(0, count - 1, most).astype(int))

    strata = np.argsort(design.sizes)[some(design.sizes.size, CHECKED_STRATA)]
    cells = some(design.basis.shape[1], CHECKED_CELLS // 2)
    fields = [log_softmax(design.of_stratum(posterior, s), axis=-1)[..., cells] for s in strata]
    return [*fields, *(values for values in posterior.data_vars.values() if values.ndim == 2)]

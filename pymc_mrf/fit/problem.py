"""One density to fit: its rows of data on its cells, its model, and the result."""

from functools import partial
from math import ceil
from typing import Any, NamedTuple, Self

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable
from xarray import DataTree

from pymc_mrf.field.counts import CellMean
from pymc_mrf.field.values import CellIntervals
from pymc_mrf.fit.atoms import Atoms
from pymc_mrf.fit.binning import binned
from pymc_mrf.fit.canvas import Canvas
from pymc_mrf.fit.heaping import Unheaped, unheap
from pymc_mrf.fit.prior import (
    Prior,
    adaptive,
    add_field,
    add_guess,
    heaped,
    tabular,
    under_constraints,
)
from pymc_mrf.fit.reading import Data, bracket_edges, one_number, positive_number
from pymc_mrf.fit.records import Bounds, Records
from pymc_mrf.fit.sampling import converge, field_series
from pymc_mrf.fit.setting import Setting
from pymc_mrf.fit.stand_ins import stand_ins
from pymc_mrf.fit.tables import Table
from pymc_mrf.report import DensityFit

# In standard deviations. The cells cannot place a mean much more finely than this.
LEAST_MEAN_ERROR = 0.003
RIVAL_TUNE = 150
PRIOR_NOTE = "No data entered the fit: this is the prior."


class Problem(NamedTuple):
    setting: Setting
    canvas: Canvas
    prior: Prior
    rows: Records
    """The binned rows of the continuous part."""
    atoms: Atoms
    mean: tuple[float, float] | None
    """A reported mean and its error."""
    seen: Records
    """The data as recorded, whatever the cells, for plots and LOO."""
    notes: tuple[str, ...]
    rival: tuple[Prior, float] | None = None
    """A second prior, and the share of the draws that are to come from its posterior."""

    @classmethod
    def pose(cls, data: Data, setting: Setting) -> Self:
        support = setting.support
        atoms, rows = Atoms.split(data.read(support, setting.atoms), setting.atoms)
        mean = None if data.mean is None else _read_mean(data.mean, support)
        continuous = _as_evidence(rows, data, setting, mean)
        canvas = setting.canvas(
            continuous.outline.join(atoms.unsure).scaled(continuous.worth), mean
        )
        seen = continuous.recorded.join(atoms.unsure).join(atoms.counted).within(support)
        report = None if mean is None else (mean, _mean_error(mean, data.mean_error, seen, support))
        if report is not None and data.brackets is not None:
            _require_reachable(*report, seen, support)
        notes = continuous.notes + _tail_notes(seen, data.brackets, support, mean)
        if not seen.weight.size and mean is None:
            notes = (PRIOR_NOTE,)
        rows = binned(continuous.on(canvas), canvas.cells)
        atoms = atoms.scaled(continuous.worth)
        prior = under_constraints(_prior_for(continuous, canvas), setting.constraints, canvas)
        return cls(setting, canvas, prior, rows, atoms, report, seen, notes)

    def without_data(self) -> Self:
        atoms, none = Atoms.split(self.rows.take(np.arange(0)), self.atoms.places)
        return self._replace(rows=none, atoms=atoms, mean=None, seen=none, notes=(PRIOR_NOTE,))

    @property
    def samples_atoms(self) -> bool:
        """Whether the point masses belong in the model, not being independent of the field."""
        separable = self.mean is None or self.rows.weight.size > 0
        independent = separable and self.atoms.are_conjugate(self.rows, self.canvas.cells)
        return bool(self.atoms.places.size) and not independent

    def model(self) -> pm.Model:
        cells, setting = self.canvas.cells, self.setting
        with pm.Model(coords={"cell": np.arange(len(cells))}, model=None) as model:
            nu = add_field(self.prior, self.canvas, setting.guess, setting.constraints)
            add_guess(nu, self.canvas, setting.guess)
            if self.samples_atoms:
                self._observe(nu)
                whole_mean = self.atoms.add_to_model(nu, cells, self.rows)
                if self.mean is not None:
                    pm.Normal("mean", whole_mean, self.mean[1], observed=self.mean[0])
            else:
                self._observe(nu, truncated=(self.rows.least, self.rows.most))
                if self.mean is not None:
                    mean, error = self.atoms.mean_of_the_rest(*self.mean, self.rows)
                    CellMean("mean", nu, cells, sigma=error, observed=mean)
        return model

    def fit(self, label: str, options: dict[str, Any]) -> DensityFit:
        """Sample with these `options` of `pm.sample`, whose `random_seed` is a generator."""
        model, seen = self.model(), self.seen
        idata, warned = converge(model, options, field_series)
        if self.rival is not None:
            prior, share = self.rival
            warned += _mix_in(idata, self._replace(prior=prior).model(), share, options, not warned)
        del idata["observed_data"]  # the guess is none
        if self.atoms.places.size and not self.samples_atoms:
            self.atoms.draw(idata, self.rows, options["random_seed"])
        return DensityFit.from_idata(
            idata,
            self.canvas.cells,
            observed=seen.observations() if seen.weight.size else None,
            smooth=self.setting.cells is None,
            atoms=self.atoms.places,
            label=label,
            notes=[*self.notes, *warned],
            model=model,
        )

    def _observe(self, nu: TensorVariable, **options: Any) -> None:
        cells, rows = self.canvas.cells, self.rows
        if rows.weight.size:
            ends = np.column_stack([rows.lower, rows.upper])
            CellIntervals("binned", nu, cells, weights=rows.weight, observed=ends, **options)


def _mix_in(
    idata: DataTree, model: pm.Model, share: float, options: dict[str, Any], judge: bool
) -> list[str]:
    """Give an evenly spaced share of each chain's draws to another model.

    If the mixture is to be judged, return a note unless it converges.
    """
    posterior, draws = idata["posterior"], options["draws"]
    places = np.linspace(0, draws - 1, ceil(share * draws)).astype(int)
    posterior.attrs["rival_share"] = share

    def mixed(rival: DataTree) -> list[Any]:
        for name, values in rival["posterior"].data_vars.items():
            if name in posterior:
                posterior.dataset[name].values[:, places] = values
        return field_series(idata)

    brief = options | {"draws": places.size, "tune": options["tune"] or RIVAL_TUNE}
    return converge(model, brief, mixed, abandon=lambda _: not judge)[1]


def _as_evidence(
    rows: Records, data: Data, setting: Setting, mean: float | None
) -> Unheaped | Table:
    """Allow for rounding, heaps and lumpy tables, where the user has left that to us."""
    if data.brackets is not None:
        return Table.of(rows, setting.support, mean, size_is_stated=data.effective_n is not None)
    if data.rounding is not None and not np.any(rows.rounding):
        return Unheaped(rows, rows)
    return unheap(rows, setting.breadth(), setting.cells, stated=data.rounding is not None)


def _prior_for(evidence: Unheaped | Table, canvas: Canvas) -> Prior:
    if isinstance(evidence, Table):
        return partial(tabular, evidence.stiffness(canvas))
    return heaped if evidence.stand_out else adaptive


def _read_mean(given: Any, support: Bounds) -> float:
    mean = one_number(given, "mean")
    if not support[0] < mean < support[1]:
        raise ValueError(f"mean must lie inside the support {support}; got {mean}.")
    return mean


def _mean_error(mean: float, given: Any, seen: Records, support: Bounds) -> float:
    if given is not None:
        return positive_number(given, "mean_error")
    values, weights = stand_ins(seen, support, mean)
    if values.size < 2:
        raise ValueError("mean needs mean_error, as there are no data to take its scale from.")
    sd = np.sqrt(np.average((values - mean) ** 2, weights=weights))
    return float(sd * max(0.1 / np.sqrt(weights.sum()), LEAST_MEAN_ERROR))


def _require_reachable(mean: float, error: float, table: Records, support: Bounds) -> None:
    """Refuse a mean that a whole table rules out, as when the two are in different units."""
    if not table.weight.size or table.least.max() > support[0] or table.most.min() < support[1]:
        return
    total = table.weight.sum()
    least, most = table.weight @ table.lower / total, table.weight @ table.upper / total
    ends = np.where(np.isinf(table.upper), table.lower, table.upper)
    spread = np.sqrt(np.cov(ends, aweights=table.weight, ddof=0))
    slack = 5 * np.hypot(error, spread / np.sqrt(total))
    if not least - slack < mean < most + slack:
        raise ValueError(
            f"mean is {mean:g}, but the counts allow a mean from {least:g} to {most:g} only. "
            "Check that it is in the brackets' units."
        )


def _tail_notes(seen: Records, brackets: Any, support: Bounds, mean: Any) -> tuple[str, ...]:
    """Say where the density is an extrapolation, on which its moments depend."""
    if brackets is not None:
        # An open bracket counts even if it is empty.
        edges = bracket_edges(brackets)
        seen = Records.of(edges[:-1], edges[1:], least=edges[0], most=edges[-1])
    if not seen.weight.size:
        return ()
    below = _sight(-seen.upper, -seen.lower, -seen.least)
    above = _sight(seen.lower, seen.upper, seen.most)
    basis = "" if mean is None else ", fitted to the known mean"
    return tuple(
        f"The data do not show the density {word} {limit:g}. There it is the prior's smooth "
        f"continuation{basis}, on which the moments and the Gini depend."
        for word, limit in (("above", above), ("below", -below))
        if support[0] < limit < support[1]
    )


def _sight(lower: np.ndarray, upper: np.ndarray, most: np.ndarray) -> float:
    """Return the point above which values are known only to lie there, or were not recorded."""
    is_open = np.isinf(upper)
    last = lower[is_open].max(initial=-np.inf)
    return float(last if last >= upper[~is_open].max(initial=-np.inf) else most.max())

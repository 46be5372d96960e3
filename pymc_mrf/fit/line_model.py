"""What the fits of curves on a line share: their prior, their covariates and their check."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pymc as pm
from numpy.lib.stride_tricks import sliding_window_view
from pytensor.tensor import TensorVariable
from xarray import DataTree

from pymc_mrf.domains.inputs import as_sample
from pymc_mrf.domains.partition import Partition
from pymc_mrf.field.conditioning import KnownShape
from pymc_mrf.field.constraints import Constraint, LogConcave
from pymc_mrf.field.distribution import MRFLogIntensity
from pymc_mrf.fit.line_cells import Axis
from pymc_mrf.fit.map_data import named_columns
from pymc_mrf.fit.sampling import some_cells

LEVEL_SD = 5.0
SLOPE_SD = 2.5
MAX_COVARIATES = 200
# At unit precision, on an axis of unit length, the curve strays from its trend by a little under 1.
WEIGHTS = {"curvature": 0.05, "third": 0.001}


def smooth_field(
    cells: Partition,
    level: float,
    constraints: Sequence[Constraint],
    adaptive: bool,
    axis: Axis = np.asarray,
    breaks: Sequence[float] = (),
) -> TensorVariable:
    """Add the field `nu`, and the `precision` that it learns, to the current model."""
    lengths = np.diff(axis(cells.edges[np.isfinite(cells.edges)]))
    # Independent bends that are all held to one sign would average out to a parabola.
    concave = any(isinstance(constraint, LogConcave) for constraint in constraints)
    name, order = ("third", 3) if concave and lengths.size > 3 else ("curvature", 2)
    if lengths.size <= order:
        raise ValueError(f"A smooth curve needs at least 3 finite cells; got {cells}.")
    weight = np.full(lengths.size - order, WEIGHTS[name] * lengths.sum() ** (2 * order - 1))
    if adaptive:
        # Cauchy scales add up where normal variances do, so this keeps the meaning on any grid.
        weight *= lengths.sum() / sliding_window_view(lengths, order + 1).mean(axis=1)
    nu = MRFLogIntensity(
        "nu",
        cells,
        **{name: np.pad(weight, (0, len(cells) - lengths.size))},
        precision=pm.LogNormal("precision", 0, 3),
        df=1 if adaptive else None,
        centre=cells.geometry.scale,
        level=(level, LEVEL_SD),
        axis=axis,
        breaks=breaks,
        per_unit=True,
        dims="cell",
    )
    if constraints:
        KnownShape("shape", nu, constraints)
    return nu


class Covariates(NamedTuple):
    """Named columns, less their means."""

    centred: np.ndarray
    means: dict[str, float]

    @classmethod
    def read(cls, given: Any, count: int) -> Self:
        named, columns = named_columns(given), {}
        if len(named) > MAX_COVARIATES:
            raise ValueError(f"covariates has {len(named)} columns; the limit is {MAX_COVARIATES}.")
        for label, data in named:
            name = f"the covariate {label!r}"
            if label in columns:
                raise ValueError(f"Each covariate needs a name of its own; {label!r} is repeated.")
            columns[label] = column(data, name, count)
            if np.ptp(columns[label]) == 0:
                raise ValueError(f"Leave out {name}: it is constant, and the curve has a level.")
        means = {label: float(values.mean()) for label, values in columns.items()}
        centred = [values - means[label] for label, values in columns.items()]
        return cls(np.reshape(centred, (-1, count)).T, means)

    def model(self, cells: Partition) -> pm.Model:
        coords = {"cell": np.arange(len(cells))} | (
            {"covariate": [*self.means]} if self.means else {}
        )
        return pm.Model(coords=coords, model=None)

    def effect(self, scale: float = 1.0) -> Any:
        """Add `slope` to the current model, in the covariates' own units, and return its effect."""
        if not self.means:
            return 0.0
        spread = SLOPE_SD * scale / self.centred.std(axis=0)
        return self.centred @ pm.Normal("slope", 0, spread, dims="covariate")


def column(data: Any, name: str, count: int, default: float | None = None) -> np.ndarray:
    """Return one finite number for each row. If there is a `default`, one number may serve all."""
    values = as_sample(default if data is None else data, name)
    if values.size != count and (default is None or np.ndim(data)):
        raise ValueError(f"{name} needs one value for each of the {count} rows; got {values.size}.")
    return values * np.ones(count)


def curve_series(idata: DataTree) -> list[np.ndarray]:
    series = {name: values.values for name, values in idata["posterior"].data_vars.items()}
    series["nu"] = some_cells(series["nu"])
    return list(series.values())

"""Independent fits to the groups in a data set."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pymc_mrf.domains.inputs import as_floats, as_vector, refuse
from pymc_mrf.fit.reading import Data, interval_ends
from pymc_mrf.fit.setting import Setting
from pymc_mrf.report import DensityFit, plot_densities

MAX_GROUPS = 1_000


class GroupedFits(Mapping[Any, DensityFit]):
    """The result of `fit_density(..., by=)`: `fit[group]` is one group's `DensityFit`."""

    def __init__(self, fits: Mapping[Any, DensityFit]) -> None:
        self._fits = dict(fits)

    def __getitem__(self, group: Any) -> DensityFit:
        return self._fits[group]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._fits)

    def __len__(self) -> int:
        return len(self._fits)

    def __repr__(self) -> str:
        return "\n".join(f"{group}: {fit!r}" for group, fit in self.items())

    def summary(self, **options: Any) -> pd.DataFrame:
        """Return each group's `DensityFit.summary`, under its name."""
        tables = {group: pd.DataFrame(fit.summary(**options)) for group, fit in self.items()}
        return pd.concat(tables, names=["group", "quantity"])

    def plot(self, kind: str = "pdf", **options: Any) -> Any:
        """Plot the groups together. The arguments are those of `plot_densities`."""
        return plot_densities(self, kind, **options)


def fit_groups(
    fit: Callable[[Data], DensityFit], data: Data, by: Any, setting: Setting
) -> GroupedFits:
    """Apply `fit` to the rows of each group, in the order of their names."""
    if data.x is None and data.intervals is None:
        raise ValueError("by groups the rows of x or intervals, neither of which is given.")
    if data.mean is not None or data.effective_n is not None:
        raise ValueError("mean and effective_n describe one sample. Fit each group on its own.")
    # Check all the rows first, so that an error gives positions in the user's own arrays.
    data.read(setting.support, setting.atoms)
    if data.intervals is None:
        data = replace(data, x=as_floats(data.x, "x").ravel())
    else:
        data = replace(data, intervals=interval_ends(data.intervals))
    codes, names = _read_groups(by, len(data.x if data.intervals is None else data.intervals))
    fits = {}
    for code, name in enumerate(names):
        try:
            fits[name] = fit(_rows_of(data, codes == code))
        except ValueError as error:
            raise ValueError(f"In the group {name!r}: {error}") from error
    return GroupedFits(fits)


def _read_groups(by: Any, size: int) -> tuple[np.ndarray, list[Any]]:
    labels = as_vector(np.asarray(by, dtype=object), "by")
    if labels.size != size:
        raise ValueError(f"by needs a group for each of the {size} rows; got {labels.size}.")
    codes, names = pd.factorize(by if isinstance(by, pd.Series) else pd.Series(labels), sort=True)
    refuse(codes < 0, labels, "by", "missing")
    if not 0 < len(names) <= MAX_GROUPS:
        raise ValueError(f"by must have 1 to {MAX_GROUPS:,} groups; got {len(names):,}.")
    return codes, list(names)


def _rows_of(data: Data, chosen: np.ndarray) -> Data:
    def pick(column: Any) -> Any:
        return column if np.ndim(column) == 0 else np.asarray(column)[chosen]

    columns = ("x", "intervals", "frequencies", "survey_weights", "rounding")
    changes = {name: pick(getattr(data, name)) for name in columns}
    for name in ("censored", "truncated"):
        if (pair := getattr(data, name)) is not None:
            changes[name] = tuple(map(pick, pair))
    return replace(data, **changes)

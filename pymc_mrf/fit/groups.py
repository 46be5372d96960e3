"""`fit_density` with `by=` or `covariates=`: one model if that is exact, else one each."""

from concurrent.futures import Executor
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pymc_mrf.domains.inputs import as_floats
from pymc_mrf.fit.common_cells import CannotPoolError
from pymc_mrf.fit.pooled import Pool
from pymc_mrf.fit.reading import Data, interval_ends
from pymc_mrf.fit.separate import Fitter, fit_separately
from pymc_mrf.fit.setting import Setting
from pymc_mrf.fit.strata import Strata, positions_of, read_labels, rows_of
from pymc_mrf.report.groups import GroupedFits
from pymc_mrf.report.pooled import ConditionalFit

MAX_GROUPS = 5_000


class Grouping(NamedTuple):
    """The arguments of `fit_density` that ask for more than one density."""

    by: Any
    covariates: Any
    pool: bool | None
    executor: Executor | None

    @property
    def is_given(self) -> bool:
        return any(argument is not None for argument in self)

    def check(self) -> None:
        by, covariates, pool, executor = self
        if not (pool is None or isinstance(pool, bool | np.bool_)):
            raise ValueError(f"pool must be True, False or None; got {pool!r}.")
        if not isinstance(executor, Executor | None):
            raise TypeError(
                f"executor must be a concurrent.futures.Executor, not {type(executor).__name__}. "
                "For Dask, pass client.get_executor()."
            )
        if by is None and covariates is None:
            raise ValueError("pool and executor describe the groups of by, which is not given.")
        if self.must_pool and self.must_separate:
            joint = "pool=True" if covariates is None else "covariates"
            apart = "pool=False" if executor is None else "executor"
            raise ValueError(
                f"{joint} asks for one model of all the rows, but {apart} fits each group on its "
                "own. Leave one of them out."
            )

    @property
    def must_pool(self) -> bool:
        return bool(self.pool) or self.covariates is not None

    @property
    def must_separate(self) -> bool:
        return self.executor is not None or not (self.pool is None or self.pool)


def fit_groups(
    fit: Fitter,
    data: Data,
    grouping: Grouping,
    setting: Setting,
    prior_only: bool,
    label: str,
    options: dict[str, Any],
) -> GroupedFits | ConditionalFit:
    """`fit` is for one group on its own. Groups come in the order of their names."""
    grouping.check()
    data = _as_rows(data, setting)
    codes, names = _read_groups(
        grouping.by, len(data.x if data.intervals is None else data.intervals)
    )
    notes = []
    if grouping.must_pool or (not grouping.must_separate and codes.any()):
        try:
            if prior_only:
                raise CannotPoolError("prior_only gives the prior of a single density")
            pool = Pool.pose(data, Strata.of(data, codes, grouping.covariates), setting, names)
            return pool.fit(label, options, insist=grouping.must_pool)
        except CannotPoolError as reason:
            if grouping.must_pool:
                way_out = "covariates" if grouping.covariates is not None else "pool=True"
                raise ValueError(
                    f"The rows cannot share one model, since {reason}. Without {way_out}, by= "
                    "fits such groups separately."
                ) from None
            notes.append(f"The groups were fitted separately, since {reason}.")
    members = zip(names or (), positions_of(codes), strict=True)
    groups = {name: rows_of(data, rows) for name, rows in members}
    return fit_separately(fit, groups, options, grouping.executor, notes)


def _as_rows(data: Data, setting: Setting) -> Data:
    if data.x is None and data.intervals is None:
        raise ValueError(
            "by and covariates describe the rows of x or intervals, neither of which is given."
        )
    if data.mean is not None or data.effective_n is not None:
        raise ValueError("mean and effective_n describe one sample. Fit each group on its own.")
    # Check all the rows first, so that an error gives positions in the user's own arrays.
    if not data.read(setting.support, setting.atoms).weight.size:
        raise ValueError("by and covariates need some rows, but there are none with any weight.")
    if data.intervals is None:
        return rows_of(replace(data, x=as_floats(data.x, "x").ravel()), slice(None))
    return rows_of(replace(data, intervals=interval_ends(data.intervals)), slice(None))


def _read_groups(by: Any, size: int) -> tuple[np.ndarray, list[Any] | None]:
    if by is None:
        return np.zeros(size, int), None
    codes, names = read_labels(by, "by", size)
    if len(names) > MAX_GROUPS:
        raise ValueError(
            f"by must have 1 to {MAX_GROUPS:,} groups; got {len(names):,}. Give a continuous "
            "variable as covariates=."
        )
    return codes, names

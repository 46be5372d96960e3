"""`fit_density`: from data of any kind to a posterior density in one call."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pymc_mrf.domains.columns import check_columns, check_sizes, name_of
from pymc_mrf.domains.grid import Grid
from pymc_mrf.domains.partition import MAX_CELLS, Partition
from pymc_mrf.field.constraints import Constraint, as_constraints
from pymc_mrf.fit.circular import fit_circular
from pymc_mrf.fit.groups import Grouping, fit_groups
from pymc_mrf.fit.problem import Problem
from pymc_mrf.fit.reading import Data
from pymc_mrf.fit.sampling import read_options
from pymc_mrf.fit.selection import with_best_prior
from pymc_mrf.fit.setting import Setting
from pymc_mrf.fit.surface import fit_surface
from pymc_mrf.fit.unrounding import MAX_POINTS
from pymc_mrf.report import CircularFit, ConditionalFit, DensityFit, GroupedFits, SurfaceFit

MAX_HELD, MAX_STREAMED = 200_000_000, 100_000_000_000
LINE_ARGUMENTS = (
    *("constraints", "guess", "survey_weights", "effective_n", "censored", "truncated"),
    *("intervals", "brackets", "counts", "mean", "mean_error", "point_masses", "prior_only"),
    *Grouping._fields,
)


def fit_density(
    x: ArrayLike | None = None,
    *,
    support: tuple[Any, Any] | None = None,
    period: float | None = None,
    constraints: Sequence[Constraint] | Constraint = (),
    guess: Any = None,
    cells: Partition | Grid | ArrayLike | int | None = None,
    frequencies: ArrayLike | None = None,
    survey_weights: ArrayLike | None = None,
    effective_n: float | None = None,
    rounding: ArrayLike | None = None,
    censored: tuple[Any, Any] | None = None,
    truncated: tuple[Any, Any] | None = None,
    intervals: Any = None,
    brackets: Partition | ArrayLike | None = None,
    counts: ArrayLike | None = None,
    mean: float | None = None,
    mean_error: float | None = None,
    point_masses: ArrayLike = (),
    prior_only: bool = False,
    by: ArrayLike | None = None,
    covariates: Any = None,
    pool: bool | None = None,
    executor: Executor | None = None,
    label: str | tuple[str, str] | None = None,
    draws: int = 1000,
    tune: int | None = None,
    chains: int = 4,
    cores: int = 1,
    random_seed: Any = None,
    progressbar: bool = False,
) -> DensityFit | GroupedFits | ConditionalFit | SurfaceFit | CircularFit:
    """Estimate a density, with its uncertainty, from values, intervals or a table of brackets.

    Two columns give a `SurfaceFit`, and a `period` gives a `CircularFit`. Both take `cells` as a
    number for each axis, `frequencies`, `rounding` and `label`. Two columns also take `support`,
    with a pair of bounds for each.

    Parameters
    ----------
    x : array_like, optional
        The values, which may be a Dask array. Give these, `intervals`, or `brackets` with
        `counts`. With none of them the result is the prior.
    support : (lower, upper), optional
        Known bounds, with `None` for an open end. By default, those of `cells`, `brackets` or
        `guess`, and otherwise none.
    period : float, optional
        The values lie on a circle of this length, such as 360, 24 or `2 * np.pi`.
    constraints : sequence of Increasing, Decreasing, LogConcave and Unimodal
        Shapes that the density is known to have.
    guess : SciPy distribution, optional
        The density to shrink towards. With explicit `cells` it may be a mass for each.
    cells : Partition, array_like or int, optional
        The cells, their edges, or how many to choose automatically.
    frequencies : array_like, optional
        How many times each row was seen.
    survey_weights : array_like, optional
        Sampling weights, on any scale. The data count as Kish's effective sample size.
    effective_n : float, optional
        The size of a random sample that the data are worth. Without it, a table whose counts are
        far lumpier than a random sample's counts for less than its total, with a note.
    rounding : float or array_like, optional
        The values were rounded to the nearest multiple of this. By default it is read from
        their ties. Zero takes the values as exact, heaps and all.
    censored : (lower, upper), optional
        Values beyond a limit were recorded as that limit, as in top-coding.
    truncated : (lower, upper), optional
        Values beyond a limit were not recorded. Here and in `censored`, a limit may be `None`,
        a number, or one number for each row.
    intervals : (lower, upper) or array_like, optional
        A tuple of two columns, or a row for each value. Infinite ends give censoring, and equal
        ends an exact value.
    brackets, counts : array_like, optional
        The k + 1 edges of k brackets, and the count in each. The outer edges may be infinite.
        A repeated edge makes a bracket for a point mass.
    mean, mean_error : float, optional
        The distribution's mean, and its standard error. By default the mean is taken as known:
        the error is a tenth of a sample mean's, and at least 0.003 standard deviations.
    point_masses : array_like
        Values that have a probability of their own, such as an income of zero.
    prior_only : bool
        Use the data only to choose the cells, and sample from the prior.
    by : array_like, optional
        A group for each row of `x` or `intervals`. `fit[group]` is one group's result, and
        `fit.contrast` compares them.
    covariates : DataFrame, mapping or array_like, optional
        Columns of numbers or categories, each with a smooth effect on the log density.
        `fit.at(age=40)` is the result at some of their values.
    pool : bool, optional
        Whether the groups share a field, from which each deviates as far as the data support.
        By default they do, unless an option rules it out, which a note then says.
    executor : concurrent.futures.Executor, optional
        Fit the groups separately through this. For Dask, pass `client.get_executor()`.
    label : str, optional
        The variable's name in plots, by default that of `x`.
    draws, tune, chains, cores, random_seed, progressbar
        Passed to `pm.sample`.

    Examples
    --------
    >>> x = np.random.default_rng(1).exponential(size=500)
    >>> fit = fit_density(x, support=(0, None), random_seed=1)
    >>> print(f"{fit.cdf(1.0):.1f}")
    0.6
    """
    options = read_options(draws, tune, chains, cores, random_seed, progressbar)
    per_row = {"intervals": intervals, "frequencies": frequencies, "survey_weights": survey_weights}
    per_row |= {"by": by, "covariates": covariates}
    check_sizes(MAX_CELLS + 1, brackets=brackets, counts=counts)
    is_streamed = all(column is None for column in per_row.values())
    check_columns(MAX_STREAMED if is_streamed else MAX_HELD, x=x, rounding=rounding, **per_row)
    x = list(x) if isinstance(x, Iterator) else x
    if period is not None or _has_two_columns(x):
        _refuse_line_arguments(locals(), period is not None)
        check_columns(MAX_POINTS, x=x)
        shared = {"cells": cells, "frequencies": frequencies, "rounding": rounding, "label": label}
        if period is None:
            return fit_surface(x, support=support, options=options, **shared)
        return fit_circular(x, period, options=options, **shared)
    data = Data(
        x=x,
        intervals=intervals,
        brackets=brackets,
        counts=counts,
        frequencies=frequencies,
        survey_weights=survey_weights,
        effective_n=effective_n,
        rounding=rounding,
        censored=censored,
        truncated=truncated,
        mean=mean,
        mean_error=mean_error,
    )
    setting = Setting.read(
        support, cells, guess, as_constraints(constraints), point_masses, brackets
    )
    name = name_of(x, label, "x")
    fit = partial(_fit_one, setting=setting, prior_only=prior_only, label=name)
    if (grouping := Grouping(by, covariates, pool, executor)).is_given:
        return fit_groups(fit, data, grouping, setting, prior_only, name, options)
    return fit(data, options)


def _fit_one(
    data: Data, options: dict[str, Any], *, setting: Setting, prior_only: bool, label: str
) -> DensityFit:
    problem = Problem.pose(data, setting)
    if prior_only:
        return problem.without_data().fit(label, options)
    return with_best_prior(problem, options["random_seed"]).fit(label, options)


def _refuse_line_arguments(arguments: dict[str, Any], circular: bool) -> None:
    """Raise an error for an argument that only a density on the line can honour."""
    for name in LINE_ARGUMENTS + ("support",) * circular:
        value = arguments[name]
        if not (value is None or value is False or (isinstance(value, tuple | list) and not value)):
            kind = "on a circle" if circular else "of two columns"
            raise ValueError(
                f"{name} applies to densities on the line, not to one {kind}. Leave it out, or "
                "write the model with MRFLogIntensity."
            )


def _has_two_columns(x: Any) -> bool:
    """Tell without converting `x`, which may be huge."""
    if isinstance(x, list | tuple):
        return bool(x) and np.shape(x[0]) == (2,)
    return tuple(getattr(x, "shape", ())[1:]) == (2,)

"""`fit_density`: from data of any kind to a posterior density in one call."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike
from pytensor.tensor import TensorVariable

from pymc_mrf.domains.inputs import as_sample, refuse
from pymc_mrf.domains.partition import Partition
from pymc_mrf.field.constraints import Constraint, as_constraints
from pymc_mrf.field.counts import CellMean
from pymc_mrf.field.values import CellIntervals
from pymc_mrf.fit.atoms import Atoms
from pymc_mrf.fit.binning import binned
from pymc_mrf.fit.heaping import read_ties
from pymc_mrf.fit.prior import default_field
from pymc_mrf.fit.reading import Bounds, Data, bracket_edges, one_number, positive_number
from pymc_mrf.fit.records import Records
from pymc_mrf.fit.sampling import check_convergence, sample
from pymc_mrf.fit.setting import canvas_for, read_cells, read_support
from pymc_mrf.fit.stand_ins import stand_ins
from pymc_mrf.report import DensityFit, Observations


def fit_density(
    x: ArrayLike | None = None,
    *,
    support: tuple[float | None, float | None] | None = None,
    constraints: Sequence[Constraint] | Constraint = (),
    guess: Any = None,
    cells: Partition | ArrayLike | int | None = None,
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
    label: str | None = None,
    draws: int = 1000,
    tune: int | None = None,
    chains: int = 4,
    cores: int = 1,
    random_seed: Any = None,
    progressbar: bool = False,
) -> DensityFit:
    """Estimate a density, with its uncertainty, from values, intervals or a table of brackets.

    Parameters
    ----------
    x : array_like, optional
        The values. Give these, `intervals`, or `brackets` with `counts`. With none of them the
        result is the prior.
    support : (lower, upper), optional
        Known bounds, with `None` for an open end. By default, those of `cells`, `brackets` or
        `guess`, and otherwise none.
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
        The size of a random sample that the data are worth.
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
        the error is a tenth of that of the data's own mean.
    point_masses : array_like
        Values that have a probability of their own, such as an income of zero.
    prior_only : bool
        Use the data only to choose the cells, and sample from the prior.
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
    data = Data(
        x, intervals, brackets, counts, frequencies, survey_weights, effective_n, rounding,
        censored, truncated,
    )  # fmt: skip
    constraints = as_constraints(constraints)
    partition, n_cells = read_cells(cells)
    bounds = read_support(support, partition, brackets, guess)
    places = _read_places(point_masses, brackets, bounds)
    if mean is None and mean_error is not None:
        raise ValueError("mean_error describes mean, which is not given.")
    mean = None if mean is None else one_number(mean, "mean")

    atoms, continuous = Atoms.split(data.read(bounds, places), places)
    stated = None if rounding is None else 0.0 if np.ndim(rounding) else one_number(rounding, "")
    recorded, plain, heaps, notes = read_ties(continuous, stated, partition)
    seen = recorded.unrounded().join(atoms.unsure)
    canvas = canvas_for(seen, bounds, partition, n_cells, guess, mean)
    rows = plain.unrounded()
    rows = binned(rows if heaps is None else rows.join(heaps.spread(canvas.cells)), canvas.cells)
    seen = seen.join(atoms.counted)
    if prior_only:
        atoms, rows = Atoms.split(rows.take(np.arange(0)), places)
        mean, notes = None, []
    if not rows.join(atoms.counted).join(atoms.unsure).weight.size and mean is None:
        notes.append("No data entered the fit: this is the prior.")

    conjugate = atoms.are_conjugate(rows, canvas.cells) and (mean is None or not places.size)
    coords = {"cell": np.arange(len(canvas.cells))} | ({} if conjugate else {"atom": places})
    with pm.Model(coords=coords) as model:
        nu = default_field(canvas, guess, constraints, "cell")
        sigma = None if mean is None else _mean_error(mean, mean_error, seen, bounds)
        if conjugate:
            _observe(nu, canvas.cells, rows, truncated=(rows.least, rows.most))
            if mean is not None:
                CellMean("mean", nu, canvas.cells, sigma=sigma, observed=mean)
        else:
            _observe(nu, canvas.cells, rows)
            _, overall_mean = atoms.add_to_model(nu, canvas.cells, rows)
            if mean is not None:
                pm.Normal("mean", overall_mean, sigma, observed=mean)
    rng = np.random.default_rng(random_seed)
    options = {"draws": draws, "tune": tune, "chains": chains, "cores": cores}
    idata = sample(model, options | {"random_seed": rng, "progressbar": progressbar})
    notes += check_convergence(idata)
    if conjugate and places.size:
        atoms.draw(idata, rows, rng)
    seen = seen.within(bounds)
    name = getattr(x, "name", None) if label is None else label
    return DensityFit.from_idata(
        idata,
        canvas.cells,
        observed=None
        if prior_only or not seen.weight.size
        else Observations(seen.lower, seen.upper, seen.weight, seen.least, seen.most),
        smooth=partition is None,
        atoms=places,
        label=str(name or "x"),
        notes=notes,
        model=model,
    )


def _read_places(point_masses: Any, brackets: Any, support: Bounds) -> np.ndarray:
    places = as_sample(point_masses, "point_masses")
    outside = (places < support[0]) | (places > support[1])
    refuse(outside, places, "point_masses", f"outside the support {support}")
    edges = np.zeros(1) if brackets is None else bracket_edges(brackets)
    return np.union1d(places, edges[1:][edges[1:] == edges[:-1]])


def _observe(nu: TensorVariable, cells: Partition, rows: Records, **options: Any) -> None:
    if rows.weight.size:
        ends = np.column_stack([rows.lower, rows.upper])
        CellIntervals("binned", nu, cells, weights=rows.weight, observed=ends, **options)


def _mean_error(mean: float, given: Any, seen: Records, support: Bounds) -> float:
    if given is not None:
        return positive_number(given, "mean_error")
    values, weights = stand_ins(seen, support, mean)
    if values.size < 2:
        raise ValueError("mean needs mean_error, as there are no data to take its scale from.")
    return float(np.sqrt(weights @ (values - mean) ** 2) / weights.sum() / 10)

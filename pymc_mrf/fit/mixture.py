"""`fit_mixture`: a density as a normal mixture of unknown size."""

from functools import partial
from typing import Any

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike

from pymc_mrf.domains.columns import check_columns, name_of
from pymc_mrf.fit.heaping import unheap
from pymc_mrf.fit.mixture_sampling import sample_mixture
from pymc_mrf.fit.records import Records
from pymc_mrf.fit.sampling import read_options
from pymc_mrf.mixtures import (
    DirichletProcessMixture,
    MixtureJumps,
    MixtureValues,
    NormalMixturePrior,
)
from pymc_mrf.mixtures.normal import NormalMixture, read_values
from pymc_mrf.mixtures.rounding import merge_rows
from pymc_mrf.mixtures.runs import MAX_VALUES
from pymc_mrf.report import MixtureFit, Observations
from pymc_mrf.report.mixture import curves_of

PRIORS = {"finite": NormalMixturePrior, "dirichlet-process": DirichletProcessMixture}
MOST_ROWS = 600
BINS = 100
FEWEST_IN_BIN = 4
# Cramér and von Mises' statistic, which an even spread exceeds one time in twenty.
EVEN = 0.46
CHECKED_LEVELS = np.linspace(0.05, 0.95, 7)


def fit_mixture(
    x: ArrayLike,
    prior: str = "finite",
    *,
    k: Any = None,
    max_components: int | None = None,
    concentration: float | None = None,
    expected_clusters: float | None = None,
    span: ArrayLike | None = None,
    frequencies: ArrayLike | None = None,
    rounding: ArrayLike | None = None,
    label: str | None = None,
    draws: int = 1000,
    tune: int | None = None,
    chains: int = 4,
    cores: int = 1,
    random_seed: Any = None,
    progressbar: bool = False,
) -> MixtureFit:
    """Estimate a density as a normal mixture, with the number of its components.

    Parameters
    ----------
    x : array_like
        The values.
    prior : {"finite", "dirichlet-process"}
        `NormalMixturePrior` or `DirichletProcessMixture`.
    k : int, array_like or SciPy distribution, optional
        For the finite mixture: the number of components, or its prior. By default it is uniform.
    max_components : int, optional
        The cap: 30 for the finite mixture. For the process it is 50, or more if that is reached.
    concentration, expected_clusters : float, optional
        For the process: its concentration, or the number of clusters that the data are expected
        to form. By default the concentration is learned.
    span : (lower, upper), optional
        The range that scales the priors, by default that of `x`.
    frequencies : array_like, optional
        How many times each value was seen.
    rounding : float or array_like, optional
        The step to which the values were rounded. By default it is read from their ties.
    label : str, optional
        The variable's name in plots, by default that of `x`.
    draws, tune, chains, cores, random_seed, progressbar
        Passed to `pm.sample`.
    """
    options = read_options(draws, tune, chains, cores, random_seed, progressbar)
    check_columns(MAX_VALUES, x=x, frequencies=frequencies, rounding=rounding)
    if prior not in PRIORS:
        raise ValueError(f"prior must be one of {list(PRIORS)}; got {prior!r}.")
    values, widths, copies = np.broadcast_arrays(*read_values(x, rounding, frequencies, "x"))
    rows = merge_rows(values, widths, copies)
    if span is None and np.unique(rows[0]).size < 2:
        raise ValueError(
            "x has no two different values to scale the priors. Give span=(lower, upper)."
        )
    settings = _settings(prior, k, concentration, expected_clusters, int(copies.sum()))
    rows, notes = _unheaped(*rows) if rounding is None and widths.any() else (rows, [])
    binned = dict(zip(("observed", "rounding", "frequencies"), _binned(*rows), strict=True))

    def build(**cap: Any) -> tuple[pm.Model, NormalMixture]:
        with pm.Model(model=None) as model:
            mixture = PRIORS[prior]("", rows[0] if span is None else span, **settings, **cap)
            MixtureValues("x", mixture, **binned)
        return model, mixture

    series = partial(_series, x=rows[0])
    idata, model, sampled = sample_mixture(
        build, max_components, options, MixtureJumps, series, copies.sum()
    )
    seen = Observations(values - widths / 2, values + widths / 2, copies)
    return MixtureFit.from_idata(
        idata, observed=seen, label=name_of(x, label, "x"), notes=notes + sampled, model=model
    )


def _settings(
    prior: str, k: Any, concentration: Any, expected_clusters: Any, size: int
) -> dict[str, Any]:
    """Return the arguments that belong to this prior, after refusing those of the other."""
    own: dict[str, dict[str, Any]] = {
        "finite": {"k": k},
        "dirichlet-process": {
            "concentration": concentration,
            "expected_clusters": expected_clusters,
        },
    }
    for other in set(own) - {prior}:
        if given := [name for name, value in own[other].items() if value is not None]:
            raise ValueError(f"{given[0]} belongs to prior={other!r}, but prior is {prior!r}.")
    return own[prior] | ({} if expected_clusters is None else {"n": size})


def _unheaped(
    x: np.ndarray, widths: np.ndarray, copies: np.ndarray
) -> tuple[tuple[np.ndarray, ...], list[str]]:
    """Take the excess of a heaped value as rounded further, or a component would shrink onto it."""
    notes = [f"Some values are tied, so all are taken as rounded to {widths[0]:.6g}."]
    records = Records.of(x, x, rounding=widths, weight=copies, ties=copies)
    found = unheap(records, np.ptp(x), None, stated=True)
    if found.heaps is None:
        return (x, widths, copies), notes
    heaps = found.heaps.rows
    middle, moved = (heaps.lower + heaps.upper) / 2, np.diff(heaps.weight.cumsum() // 1, prepend=0)
    row = np.searchsorted((x[1:] + x[:-1]) / 2, middle)
    left = np.maximum(copies - np.bincount(row, moved, x.size), 0)
    # A triangle of this base has the width of the step between its heaps.
    wider = (heaps.upper - heaps.lower) / 2
    rows = merge_rows(np.append(x, x[row]), np.append(widths, wider), np.append(left, moved))
    share = moved.sum() / copies.sum()
    return rows, [*notes, f"The data are heaped, and {share:.0%} are taken as rounded further."]


def _binned(x: np.ndarray, widths: np.ndarray, copies: np.ndarray) -> tuple[np.ndarray, ...]:
    """Count a large sample in narrow intervals, so that a jump costs the same at any size.

    Values that have few neighbours, as in the tails, stay as they are, and so do coarser ones.
    """
    finest = np.flatnonzero(widths == widths.min(initial=np.inf))
    if finest.size <= MOST_ROWS:
        return x, widths, copies
    bins, left = [], np.ones(x.size, bool)
    for rows in _even_runs(x, copies, finest):
        if rows.size >= FEWEST_IN_BIN:
            first, last = x[rows[[0, -1]]]
            # The extremes of a sample from an interval fall short of its ends by one mean gap.
            gap = max((last - first) / (rows.size - 1), widths[rows[0]])
            bins.append(((first + last) / 2, last - first + gap, copies[rows].sum()))
            left[rows] = False
    return tuple(np.vstack([*bins, np.column_stack([x, widths, copies])[left]]).T)


def _even_runs(x: np.ndarray, copies: np.ndarray, rows: np.ndarray) -> list[np.ndarray]:
    """Cut the rows into equal runs, and go on halving the one that is least evenly spread."""

    def unevenness(run: np.ndarray) -> float:
        if run.size < FEWEST_IN_BIN:
            return 0.0
        place, counts = (x[run] - x[run[0]]) / np.ptp(x[run]), copies[run]
        return float(counts @ (place - (counts.cumsum() - counts / 2) / counts.sum()) ** 2)

    runs = [(unevenness(run), run) for run in np.array_split(rows, BINS)]
    for _ in range(2 * BINS):
        score, run = runs.pop(max(range(len(runs)), key=lambda i: runs[i][0]))
        below = x[run] < x[run[[0, -1]]].mean()
        runs += [
            (unevenness(part), part)
            for part in ((run[below], run[~below]) if score > EVEN else (run,))
        ]
    return [run for _, run in runs]


def _series(posterior: Any, x: np.ndarray) -> list[Any]:
    """Return the log density at some quantiles of the data, whatever the components' labels."""
    points = np.quantile(x, CHECKED_LEVELS) if x.size else x
    log_density = curves_of(posterior).logpdf(points).T
    return [log_density.reshape(posterior.sizes["chain"], posterior.sizes["draw"], points.size)]

"""Leave-one-out cross-validation with one term for each observation, however they are grouped."""

import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from pymc_mrf.domains.curves import Distributions, log_mean, log_sum
from pymc_mrf.domains.partition import Partition
from pymc_mrf.report.observations import Observations

MAX_POINTWISE = 10_000_000
MIN_DRAWS = 100


class Scoring(NamedTuple):
    """The distributions to score, and what sets them apart from the likelihood that was fitted."""

    curves: Distributions
    fitted: Distributions
    """Those that the posterior came from, which are what must be divided out."""
    atoms: np.ndarray
    flat_on: Partition | None = None
    """The cells within which the curves are flat, if they are."""
    tails: tuple[float, float] | None = None
    """The scales of the open cells, if the rows are counts in the cells."""


def loo(scoring: Scoring, rows: Observations, pointwise: bool | None) -> Any:
    """Return ArviZ's `ELPDData`, by Pareto-smoothed importance sampling."""
    size = scoring.curves.size
    if size < MIN_DRAWS:
        raise ValueError(f"loo needs at least {MIN_DRAWS} draws; the fit has {size}.")
    # az.compare pairs terms by position, so they follow the values and not the rows.
    index = np.lexsort((rows.most, rows.least, rows.upper, rows.lower))
    index = index[rows.weight[index] > 0]
    rows = rows.take(index)
    elpd, fitted, pareto_k = _scores(scoring, rows).T
    penalty = rows.weight @ (fitted - elpd)
    elpd = elpd - _log_length(rows, scoring.tails)
    terms: dict[str, Any] = {}
    if pointwise or (pointwise is None and rows.weight.sum() <= MAX_POINTWISE):
        copies = np.maximum(np.round(rows.weight), 1).astype(int)
        coords = {"row": ("observation", np.repeat(index, copies))}
        for name, values in (("elpd_i", _terms(elpd, rows.weight, copies)), ("pareto_k", pareto_k)):
            terms[name] = xr.DataArray(np.repeat(values, copies), coords, "observation", name)
    return elpd_data(elpd, rows.weight, pareto_k, penalty, size, terms)


def elpd_data(
    elpd: np.ndarray,
    weight: np.ndarray,
    pareto_k: np.ndarray,
    penalty: float,
    draws: int,
    pointwise: dict[str, Any],
) -> Any:
    """Return ArviZ's `ELPDData` for weighted scores, with its warning."""
    from arviz_stats.utils import ELPDDataLOO

    n, total, good_k = weight.sum(), weight @ elpd, min(1 - 1 / np.log10(draws), 0.7)
    if unreliable := weight[pareto_k > good_k].sum():
        warnings.warn(
            f"The Pareto shape k is above {good_k:.2f} for {unreliable:g} of {n:g} observations. "
            "They sway the fit so much that their leave-one-out scores may be too high.",
            skip_file_prefixes=(str(Path(__file__).parent),),
        )
    return ELPDDataLOO(
        elpd=float(total),
        se=float(np.sqrt(weight @ (elpd - total / n) ** 2)),
        p=float(penalty),
        n_samples=draws,
        n_data_points=round(n),
        scale="log",
        warning=bool(unreliable),
        good_k=good_k,
        **pointwise,
    )


def log_likelihood(curves: Distributions, rows: Observations, atoms: np.ndarray) -> np.ndarray:
    """Return the log density or probability of one observation from each row, in every draw."""
    lower, upper = np.maximum(rows.lower, rows.least), np.minimum(rows.upper, rows.most)
    exact = rows.lower == rows.upper
    on_atom = exact & np.isin(lower, atoms)
    result = curves.logpdf(np.where(exact, lower, 0))
    if on_atom.any():
        result[on_atom] = curves.log_probability(lower[on_atom], upper[on_atom], "both")
    if not exact.all():
        result[~exact] = curves.log_probability(lower[~exact], upper[~exact], "neither")
    if (cut := (rows.least > curves.knots[0]) | (rows.most < curves.knots[-1])).any():
        result[cut] -= curves.log_probability(rows.least[cut], rows.most[cut], "both")
    return result


def _terms(elpd: np.ndarray, weight: np.ndarray, copies: np.ndarray) -> np.ndarray:
    """Return terms whose `copies` have the sum and the spread of the weighted scores.

    `az.compare` counts each term once. With whole weights the terms are the scores themselves.
    """
    spread = np.sqrt(weight / copies) * (elpd - np.average(elpd, weights=weight))
    return np.asarray(spread + (weight @ elpd - copies @ spread) / copies.sum())


def _scores(scoring: Scoring, rows: Observations) -> np.ndarray:
    """Return each row's score when left out, its score when not, and its Pareto shape."""
    curves, flat, atoms, cells, _ = scoring

    def scores(*columns: np.ndarray) -> np.ndarray:
        block = Observations(*columns)
        log_p = log_likelihood(curves, block, atoms)
        fitted = log_p if flat is curves else log_likelihood(flat, block, atoms)
        log_weight, shape = _importance(block.weight[:, None] * fitted)
        return np.column_stack([log_sum(log_weight + log_p, axis=1), log_mean(log_p), shape])

    # Leaving out one observation removes a unit of weight, or the whole of a lighter row.
    table = np.column_stack(rows._replace(weight=np.minimum(rows.weight, 1)))
    if cells is not None:
        table[:, :2] = _alike_within_cells(rows, cells, atoms)
    distinct, which = np.unique(table, axis=0, return_inverse=True)
    return np.asarray(curves.blockwise(scores, *distinct.T, row=(3,))[which.ravel()])


def _importance(removed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the smoothed log weights that take out each log likelihood, and their Pareto shape."""
    from arviz_stats.base import array_stats

    # The rows are in order, and those within one cell share their weights.
    is_new = np.append(True, np.any(removed[1:] != removed[:-1], axis=1))
    removed, which = removed[is_new], is_new.cumsum() - 1
    log_weight, shape = -removed - log_sum(-removed, axis=1)[:, None], np.zeros(len(removed))
    # A row that is certain, such as an interval around everything, has no tail to smooth.
    varies = np.ptp(removed, axis=1) > 1e-9
    if varies.any():
        log_weight[varies], shape[varies] = array_stats.psislw(removed[varies])
    return log_weight[which], shape[which]


def _alike_within_cells(rows: Observations, cells: Partition, atoms: np.ndarray) -> np.ndarray:
    """Return the rows' ends, with all the exact values of one flat cell moved to one of them."""
    ends = np.column_stack([rows.lower, rows.upper])
    cell = cells.geometry.locate(rows.lower)
    plain = (rows.lower == rows.upper) & np.isinf(rows.least) & np.isinf(rows.most)
    plain &= cells.finite[cell] & ~np.isin(rows.lower, atoms)
    chosen = np.empty(len(cells))
    chosen[cell[plain]] = rows.lower[plain]
    ends[plain] = chosen[cell[plain], None]
    return ends


def _log_length(rows: Observations, tails: tuple[float, float] | None) -> np.ndarray:
    """Return what turns the log probability of a bounded interval into its mean log density."""
    length = rows.upper - rows.lower
    open_length = np.ones(length.size)
    if tails is not None:
        # The mean log density in an exponential tail is that of a flat cell e scales wide.
        open_length = np.exp(1) * np.where(np.isinf(rows.lower), *tails)
    return np.log(np.where(np.isinf(length), open_length, np.where(length > 0, length, 1)))

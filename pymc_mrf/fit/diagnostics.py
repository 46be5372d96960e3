"""Rank-normalised R-hat and bulk ESS (Vehtari and others, 2021), for many series at once.

ArviZ gives the same figures, but takes as long to import as a fit takes to run. PyMC's own check
reads labelled components too.
"""

import numpy as np
from scipy.special import ndtri

FEWEST_DRAWS = 10


def worst_rhat_and_ess(draws: np.ndarray) -> tuple[float, float]:
    """Return the greatest R-hat and the least bulk ESS among series of shape (chain, draw, k).

    A series that holds one value throughout has nothing to disagree about, and is left out.
    """
    half = draws.shape[1] // 2
    if draws.shape[1] < FEWEST_DRAWS or np.isnan(draws).any():
        return np.inf, 0.0
    split = _varying(np.vstack([draws[:, :half], draws[:, -half:]]).transpose(2, 0, 1))
    if not split.size:
        return 1.0, float(draws[..., 0].size)
    folded = _varying(np.abs(split - np.median(split, axis=(1, 2), keepdims=True)))
    scores = _normal_scores(np.vstack([split, folded]))
    return float(_rhat(scores).max()), float(_ess(scores[: len(split)]).min())


def _varying(series: np.ndarray) -> np.ndarray:
    return np.asarray(series[np.any(series != series[:, :1, :1], axis=(1, 2))])


def _normal_scores(series: np.ndarray) -> np.ndarray:
    ranks = []
    for values in series:
        _, which, ties = np.unique(values.ravel(), return_inverse=True, return_counts=True)
        ranks.append((ties.cumsum() - (ties - 1) / 2)[which])
    return np.asarray(ndtri((np.reshape(ranks, series.shape) - 3 / 8) / (series[0].size + 1 / 4)))


def _variances(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the variance within chains, and that of all the chains together."""
    within = scores.var(axis=2, ddof=1).mean(axis=1)
    return within, within * (1 - 1 / scores.shape[2]) + scores.mean(axis=2).var(axis=1, ddof=1)


def _rhat(scores: np.ndarray) -> np.ndarray:
    within, total = _variances(scores)
    with np.errstate(divide="ignore"):
        return np.asarray(np.sqrt(total / within))


def _ess(scores: np.ndarray) -> np.ndarray:
    """Sum the autocorrelations by Geyer's rule: in pairs, while those are positive and fall."""
    count, chains, length = scores.shape
    power = np.abs(np.fft.rfft(scores - scores.mean(axis=2, keepdims=True), 2 * length)) ** 2
    covariance = np.fft.irfft(power.mean(axis=1))[:, : length - length % 2] / length
    within, total = _variances(scores)
    correlation = 1 - (within[:, None] - covariance) / total[:, None]
    correlation[:, 0] = 1
    pairs = np.minimum.accumulate(correlation.reshape(count, -1, 2).sum(axis=2), axis=1)
    next_lag = np.minimum(2 * (pairs > 0).sum(axis=1), correlation.shape[1] - 1)
    time = 2 * pairs.clip(0).sum(axis=1) - 1 + correlation[np.arange(count), next_lag].clip(0)
    return np.asarray(chains * length / np.maximum(time, 1 / np.log10(chains * length)))

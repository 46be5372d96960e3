"""Where new changes are proposed: anywhere, where the data jump, and where warm-up had them."""

import numpy as np
from scipy.special import xlogy

from pymc_mrf.changepoints.moves.state import Events

CELLS = 1024
SHARES = {"anywhere": 0.25, "suspected": 0.1, "seen": 0.65}


def suspects(events: Events, most: int) -> np.ndarray:
    """Return places around which the rate jumps, up to `most` jumps at each of all scales.

    Among a million events, a short burst would never be met by chance.
    """
    found, width = [np.zeros(0)], 1 if events.binned else 8
    while 2 * width < events.edges.size:
        stride = max(width // 2, 1)
        deviance = _deviance(events.before[::stride], events.exposure[::stride], width // stride)
        around = np.pad(deviance, 1)
        high = deviance > np.maximum(around[:-2], np.log(deviance.size) + 2)
        peaks = np.flatnonzero(high & (deviance >= around[2:]))
        middles = width + stride * peaks[np.argsort(-deviance[peaks])[:most]]
        found += [events.edges[middles + offset] for offset in (-stride, 0, stride)]
        width *= 2
    return np.concatenate(found)


def _deviance(before: np.ndarray, exposure: np.ndarray, lag: int) -> np.ndarray:
    """Return the log likelihood gained by giving two adjacent stretches their own rates."""
    counts, lengths = before[lag:] - before[:-lag], exposure[lag:] - exposure[:-lag]

    def fitted(count: np.ndarray, length: np.ndarray) -> np.ndarray:
        return xlogy(count, count / np.where(length > 0, length, 1))

    apart = fitted(counts, lengths)
    together = fitted(counts[lag:] + counts[:-lag], lengths[lag:] + lengths[:-lag])
    return apart[lag:] + apart[:-lag] - together


def quantiles(start: float, end: float, **samples: np.ndarray) -> np.ndarray:
    """Return those of a mixture of the uniform and of the samples that `SHARES` names."""
    points = np.unique(np.concatenate([[start, end], *samples.values()]))
    mass = SHARES["anywhere"] * (points - start) / (end - start)
    for name, sample in samples.items():
        inside, ties = np.unique(sample[(sample > start) & (sample < end)], return_counts=True)
        if inside.size:
            ranks = (ties.cumsum() - ties / 2) / ties.sum()
            mass += SHARES[name] * np.interp(points, np.r_[start, inside, end], np.r_[0, ranks, 1])
    return np.interp(np.linspace(0, mass[-1], CELLS + 1), mass, points)

"""A guessed distribution, in any of its forms, as log masses on the cells."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.abstract import MeasurableOp
from pytensor.graph.basic import Variable

from pymc_mrf.domains.inputs import as_finite, refuse
from pymc_mrf.domains.partition import Partition


def log_masses(cells: Partition, guess: Any, name: str) -> np.ndarray:
    """Return the normalised log masses of a SciPy distribution, or of masses given per cell."""
    if hasattr(guess, "cdf"):
        logs = _scipy_log_masses(cells, guess)
        masses = np.exp(logs)
    else:
        masses = as_finite(guess, name)
        if masses.shape[-1:] != (len(cells),):
            raise ValueError(
                f"{name} must be a SciPy distribution, or one mass for each of the {len(cells)} "
                f"cells; got shape {masses.shape}."
            )
        logs = np.log(masses, where=masses > 0, out=np.full(masses.shape, -np.inf))
    remedy = "Give every cell some mass, or leave those cells out of the partition."
    refuse(~np.isfinite(logs), masses, f"the cell masses of {name}", "not positive", remedy)
    return np.asarray(logs - np.logaddexp.reduce(logs, axis=-1, keepdims=True))


def _scipy_log_masses(cells: Partition, guess: Any) -> np.ndarray:
    """Difference whichever of the cdf and its complement is small, to keep far tails."""
    with np.errstate(all="ignore"):
        below = guess.logcdf(cells.edges)
        above = (guess.logsf if hasattr(guess, "logsf") else guess.logccdf)(cells.edges)
        rising = below[1:] + np.log(-np.expm1(below[:-1] - below[1:]))
        falling = above[:-1] + np.log(-np.expm1(above[1:] - above[:-1]))
    return np.nan_to_num(
        np.where(below[1:] < above[:-1], rising, falling), nan=-np.inf, neginf=-np.inf
    )


def symbolic_log_masses(cells: Partition, guess: Variable) -> Any:
    """Return the log masses of a PyMC `.dist()`, or of a tensor of masses."""
    if not (guess.owner and isinstance(guess.owner.op, MeasurableOp) and guess.ndim == 0):
        return pt.log(guess)
    nodes, weights = np.polynomial.legendre.leggauss(8)
    widths = cells.widths[cells.finite, None]
    x = cells.centres[cells.finite, None] + widths * nodes / 2
    parts = [pt.logsumexp(pm.logp(guess, x) + np.log(widths * weights / 2), axis=-1)]
    if np.isinf(cells.edges[0]):
        parts.insert(0, pm.logcdf(guess, cells.edges[1:2]))
    if np.isinf(cells.edges[-1]):
        parts.append(pm.logccdf(guess, cells.edges[-2:-1]))
    return pt.concatenate(parts)

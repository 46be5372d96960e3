"""Sample a fit's model, and check that its chains agree."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pymc as pm
from arviz_stats.base import array_stats
from scipy.special import log_softmax
from xarray import DataTree

from pymc_mrf.field.step import SegmentRescaleMetropolis

MAX_RHAT = 1.01
MIN_ESS = 400
CHECKED_CELLS = 16


def sample(model: pm.Model, options: dict[str, Any], step: Any = None) -> DataTree:
    """Run `pm.sample`, by default with all the free variables in the field's step."""
    with model:
        return pm.sample(
            step=step or SegmentRescaleMetropolis(model.free_RVs),
            compute_convergence_checks=False,
            quiet=not options["progressbar"],
            **options,
        )


def field_series(idata: DataTree) -> list[Any]:
    """Return a density field's log probabilities and hyperparameters, for `check_convergence`.

    Neighbouring cells move together, so a few of them stand for all.
    """
    posterior = idata["posterior"]
    log_p = log_softmax(posterior["nu"].values, axis=-1)
    cells = np.unique(np.linspace(0, log_p.shape[-1] - 1, CHECKED_CELLS).astype(int))
    others = [values for name, values in posterior.data_vars.items() if name != "nu"]
    return [log_p[..., cells], *others]


def check_convergence(series: Sequence[Any]) -> list[str]:
    """Warn if the chains disagree or are too short, and return the warning as a note.

    Each series has the shape (chain, draw) or (chain, draw, k). PyMC's own check takes longer than
    most fits, and reads labelled components too.
    """
    draws = np.dstack(series)
    chains, length, _ = draws.shape
    # R-hat needs two chains, and the halves of a single one will do.
    if chains == 1:
        draws = draws[0, length % 2 :].reshape(2, length // 2, -1)
    rhat, ess = np.inf, 0.0
    if length >= 10:
        rhat = array_stats.rhat(draws, chain_axis=0, draw_axis=1).max()
        ess = array_stats.ess(draws, chain_axis=0, draw_axis=1).min()
    if rhat <= MAX_RHAT and ess >= MIN_ESS:
        return []
    message = (
        f"The chains may not have converged: R-hat reaches {rhat:.3f} and the least bulk ESS is "
        f"{ess:.0f}, where {MAX_RHAT} and {MIN_ESS} are wanted. Raise draws and tune."
    )
    warnings.warn(message, UserWarning, skip_file_prefixes=(str(Path(__file__).parent),))
    return [message]

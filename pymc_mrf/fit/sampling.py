"""Sample a fit's model, and check that its chains agree."""

import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pymc as pm
from scipy.special import log_softmax
from xarray import DataTree

from pymc_mrf.field.step import SegmentRescaleMetropolis
from pymc_mrf.fit.diagnostics import worst_rhat_and_ess

MAX_RHAT = 1.01
MIN_ESS = 400
CHECKED_CELLS = 16
# A run of this many draws is meant to converge; a shorter one is meant to be quick.
FULL_RUN = 4000
THINNING = 8
# The most values of the field that a thinned run may hold at once.
MOST_VALUES = 50_000_000


def sample(model: pm.Model, options: dict[str, Any], step: Any = None) -> DataTree:
    """Run `pm.sample`, by default with all the free variables in the field's step."""
    with model:
        return pm.sample(
            step=step or SegmentRescaleMetropolis(model.free_RVs),
            compute_convergence_checks=False,
            quiet=not options["progressbar"],
            **options,
        )


def sample_until_converged(
    model: pm.Model, options: dict[str, Any], series: Callable[[DataTree], Sequence[Any]]
) -> DataTree:
    """Sample a field's model, and if a full run falls short, thin a longer one to its size."""
    idata = sample(model, options)
    chains, draws, cells = idata["posterior/nu"].shape
    is_worthwhile = FULL_RUN <= chains * draws <= MOST_VALUES / THINNING / cells
    if not is_worthwhile or _converged(*worst_rhat_and_ess(np.dstack(series(idata)))):
        return idata
    longer = {"draws": THINNING * draws, "tune": max(options["tune"] or 0, draws)}
    idata = sample(model, options | longer).isel(draw=slice(THINNING - 1, None, THINNING))
    for group in ("posterior", "sample_stats"):
        idata[group] = (
            idata[group].to_dataset().assign_coords(draw=np.arange(draws)).copy(deep=True)
        )
    return idata


def some_cells(draws: np.ndarray) -> np.ndarray:
    """Return a few cells to stand for all, since neighbours move together."""
    return draws[..., np.unique(np.linspace(0, draws.shape[-1] - 1, CHECKED_CELLS).astype(int))]


def field_series(idata: DataTree) -> list[Any]:
    """Return a density field's log probabilities and hyperparameters, for `check_convergence`."""
    posterior = idata["posterior"]
    log_p = log_softmax(posterior["nu"].values, axis=-1)
    others = [values for name, values in posterior.data_vars.items() if name != "nu"]
    return [some_cells(log_p), *others]


def check_convergence(series: Sequence[Any]) -> list[str]:
    """Warn if the chains disagree or are too short, and return the warning as a note.

    Each series has the shape (chain, draw) or (chain, draw, k), and a constant one passes. PyMC's
    own check takes longer than most fits, and reads labelled components too.
    """
    rhat, ess = worst_rhat_and_ess(np.dstack(series))
    if _converged(rhat, ess):
        return []
    message = (
        f"The chains may not have converged: R-hat reaches {rhat:.3f} and the least bulk ESS is "
        f"{ess:.0f}, where {MAX_RHAT} and {MIN_ESS} are wanted. Raise draws and tune."
    )
    warnings.warn(message, UserWarning, skip_file_prefixes=(str(Path(__file__).parent),))
    return [message]


def _converged(rhat: float, ess: float) -> bool:
    return rhat <= MAX_RHAT and ess >= MIN_ESS

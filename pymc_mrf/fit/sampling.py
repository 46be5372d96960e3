"""Sample a fit's model, until its chains agree."""

import signal
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from math import ceil, prod
from pathlib import Path
from typing import Any

import numpy as np
import pymc as pm
from scipy.special import log_softmax
from xarray import DataTree

from pymc_mrf.field.step import SegmentRescaleMetropolis
from pymc_mrf.fit.diagnostics import worst_rhat_and_ess
from pymc_mrf.mcmc.arguments import whole_number
from pymc_mrf.mcmc.step import CompiledStep

Options = dict[str, Any]
"""Arguments of `pm.sample`, of which `random_seed` is a generator."""
Series = Callable[[DataTree], Sequence[Any]]
"""Picks what to judge convergence by: arrays of shape (chain, draw) or (chain, draw, k)."""

MAX_RHAT, MIN_ESS = 1.01, 400
# A run of this many draws is meant to converge; a shorter one is meant to be quick.
FULL_RUN = 2000
WANTED_ESS, MOST_THINNING = 1200, 16
MAX_DRAWS, MAX_CHAINS, MAX_STORED_BYTES = 100_000_000, 1000, 16e9
CHECKED_CELLS = 16


def read_options(
    draws: Any, tune: Any, chains: Any, cores: Any, random_seed: Any, progressbar: Any
) -> Options:
    """Check what every `fit_*` function passes on to `pm.sample`."""
    return {
        "draws": whole_number(draws, "draws", 1, MAX_DRAWS),
        "tune": None if tune is None else whole_number(tune, "tune", 0, MAX_DRAWS),
        "chains": None if chains is None else whole_number(chains, "chains", 1, MAX_CHAINS),
        "cores": None if cores is None else whole_number(cores, "cores", 1, MAX_CHAINS),
        "random_seed": np.random.default_rng(random_seed),
        "progressbar": progressbar,
    }


def sample(model: pm.Model, options: Options, step: CompiledStep | None = None) -> DataTree:
    """Run `pm.sample` once, by default with all the free variables in the field's step."""
    _require_room(model, options)
    # `pm.sample` copies a generator, so two runs from one would have the same random numbers.
    seed = int(options["random_seed"].integers(2**63))
    with model, _stopped_by_interrupt():
        return pm.sample(
            step=step or SegmentRescaleMetropolis(model.free_RVs),
            compute_convergence_checks=False,
            quiet=not options["progressbar"],
            **options | {"random_seed": seed},
        )


def converge(
    model: pm.Model,
    options: Options,
    series: Series,
    step: CompiledStep | None = None,
    most_thinning: Callable[[DataTree], float] = lambda _: MOST_THINNING,
    abandon: Callable[[DataTree], bool] = lambda _: False,
) -> tuple[DataTree, list[str]]:
    """Return the draws, and a note if they have not converged.

    A full run that falls short serves as a pilot for one with more steps to each draw. A run
    that the caller will `abandon` is returned as it is.
    """
    _require_room(model, options)  # before the step takes any memory
    step = step or SegmentRescaleMetropolis(model.free_RVs, model=model)
    while True:
        idata = sample(model, options, step)
        idata["posterior"].attrs["thinning"] = step.thinning
        checked = np.dstack(series(idata))
        rhat, ess = worst_rhat_and_ess(checked)
        if (rhat <= MAX_RHAT and ess >= MIN_ESS) or abandon(idata):
            return idata, []
        most = most_thinning(idata)
        if checked[..., 0].size < FULL_RUN or 1.5 * step.thinning > most:
            return idata, _unconverged(rhat, ess)
        step.thinning = ceil(min(step.thinning * max(WANTED_ESS / max(ess, 1), 2), most))
        options = options | {"tune": max(options["tune"] or 0, 2 * step.default_tune_steps)}


def some_cells(draws: np.ndarray) -> np.ndarray:
    """Return a few cells to stand for all, since neighbours move together."""
    return draws[..., np.unique(np.linspace(0, draws.shape[-1] - 1, CHECKED_CELLS).astype(int))]


def field_series(idata: DataTree) -> list[Any]:
    """Return a density field's log probabilities and hyperparameters."""
    posterior = idata["posterior"]
    log_p = log_softmax(posterior["nu"].values, axis=-1)
    others = [values for name, values in posterior.data_vars.items() if name != "nu"]
    return [some_cells(log_p), *others]


def _unconverged(rhat: float, ess: float) -> list[str]:
    message = (
        f"The chains may not have converged: R-hat reaches {rhat:.3f} and the least bulk ESS is "
        f"{ess:.0f}, where {MAX_RHAT} and {MIN_ESS} are wanted. Raise draws and tune."
    )
    warnings.warn(message, UserWarning, skip_file_prefixes=(str(Path(__file__).parent),))
    return [message]


def _require_room(model: pm.Model, options: Options) -> None:
    names = options.get("var_names") or model.named_vars
    kept = [v.type for v in model.unobserved_RVs if v.name in names]
    each = sum(prod(filter(None, kind.shape)) * np.dtype(kind.dtype).itemsize for kind in kept)
    draws = (options["draws"] + (options.get("tune") or 0)) * (options["chains"] or 2)
    if each * draws > MAX_STORED_BYTES:
        raise ValueError(
            f"{draws:,} draws would take {each * draws / 1e9:,.0f} GB, and the limit is "
            f"{MAX_STORED_BYTES / 1e9:.0f}. Ask for fewer draws, chains or cells."
        )


class _Interrupt(BaseException):
    pass


@contextmanager
def _stopped_by_interrupt() -> Iterator[None]:
    """Let Ctrl-C end the fit, where `pm.sample` would catch it and go on to the next chain."""
    usual = signal.getsignal(signal.SIGINT)
    if not callable(usual) or threading.current_thread() is not threading.main_thread():
        yield
        return

    is_interrupted = False

    def interrupt(*arguments: Any) -> None:
        nonlocal is_interrupted
        try:
            usual(*arguments)
        except KeyboardInterrupt:
            is_interrupted = True
            raise _Interrupt from None

    signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
        # While LLVM compiles, ours is swallowed, and numba then fails with an error of its own.
        if is_interrupted:
            raise KeyboardInterrupt from None

"""Fit each group on its own, here or through an executor."""

import warnings
from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import Executor, as_completed
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pymc_mrf.fit.reading import Data
from pymc_mrf.report.groups import SeparateFit
from pymc_mrf.report.result import DensityFit

Fitter = Callable[[Data, dict[str, Any]], DensityFit]
"""Takes one group's rows and the options of `pm.sample`. An executor may have to pickle it."""
Task = Callable[[], DensityFit]


def fit_separately(
    fit: Fitter,
    groups: Mapping[Any, Data],
    options: dict[str, Any],
    executor: Executor | None,
    notes: Sequence[str] = (),
) -> SeparateFit:
    """Return the fits that succeed, with a warning about the rest. If all fail, raise the first."""
    from rich.progress import track

    entropy, tasks = options["random_seed"].integers(2**63), {}
    for name, rows in groups.items():
        # A seed from the name does not depend on the other groups, or on who runs it when.
        rng = np.random.default_rng([entropy, *str(name).encode(errors="replace")])
        tasks[name] = partial(fit, rows, options | {"random_seed": rng, "progressbar": False})
    fits, errors = {}, {}
    with closing(_as_ready(tasks, executor)) as ready:
        shown = track(ready, "Fitting groups", len(tasks)) if options["progressbar"] else ready
        for name, result in shown:
            try:
                fits[name] = result()
            except Exception as error:
                errors[name] = error
    failed = [name for name in groups if name in errors]
    if not fits:
        raise _named(errors[failed[0]], failed[0])
    failures = {name: f"{type(errors[name]).__name__}: {errors[name]}" for name in failed}
    if failed:
        message = (
            f"{len(failed)} of {len(groups)} groups could not be fitted, and are listed in "
            f"fit.failures. The first is {failed[0]!r}, with {failures[failed[0]]}"
        )
        warnings.warn(message, UserWarning, skip_file_prefixes=(str(Path(__file__).parent),))
        notes = [*notes, message]
    return SeparateFit.of({name: fits[name] for name in groups if name in fits}, failures, notes)


def _as_ready(tasks: Mapping[Any, Task], executor: Executor | None) -> Generator[tuple[Any, Task]]:
    """Yield each name with a call that returns its fit. Closing cancels those not yet begun."""
    if executor is None:
        yield from tasks.items()
        return
    futures = {}
    try:
        for name, task in tasks.items():
            futures[executor.submit(task)] = name
        yield from ((futures[future], future.result) for future in as_completed(futures))
    finally:
        for future in futures:
            future.cancel()


def _named(error: Exception, name: Any) -> Exception:
    if not isinstance(error, ValueError):
        return error
    named = ValueError(f"In the group {name!r}: {error}")
    named.__cause__ = error
    return named

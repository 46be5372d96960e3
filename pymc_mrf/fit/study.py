"""Check the data of `fit_measurement_error`, and put them in the order that its model takes."""

from typing import Any, NamedTuple

import numpy as np

from pymc_mrf.domains.inputs import as_floats, as_sample, as_vector, refuse
from pymc_mrf.fit.map_data import named_columns
from pymc_mrf.fit.reading import positive_number
from pymc_mrf.mixtures.errors.model import Design
from pymc_mrf.mixtures.rounding import resolution

ERRORS = ("normal", "lognormal")
MAX_SUBJECTS, MAX_COVARIATES = 200_000, 200
FEWEST_VALIDATED = 3


class Subjects(NamedTuple):
    design: Design
    order: np.ndarray
    """The position in the user's arrays of each subject of the design."""
    covariate_names: list[str]


def read_subjects(
    y: Any,
    surrogate: Any,
    true: Any,
    covariates: Any,
    error: str,
    calibrate: bool | None,
    error_sigma: Any,
) -> Subjects:
    if error not in ERRORS:
        raise ValueError(f"error must be one of {ERRORS}; got {error!r}.")
    outcome = as_sample(y, "y")
    refuse((outcome != 0) & (outcome != 1), outcome, "y", "neither 0 nor 1")
    if not 2 <= (size := outcome.size) <= MAX_SUBJECTS:
        raise ValueError(f"y must have 2 to {MAX_SUBJECTS:,} subjects; got {size:,}.")
    u = _measurements(surrogate, size, "surrogate", error)
    x = _measurements(np.full(size, np.nan) if true is None else true, size, "true", error)
    x = as_vector(x, "true")
    names, known = _covariates(covariates, size)
    # An order of their own makes the fit the same however the rows came.
    order = np.lexsort([*known.T, *u.T, outcome, x])
    x = x[order][: np.isfinite(x).sum()]
    rounding = np.full(x.size, resolution(x, np.ones(x.size)) if x.size and np.ptp(x) else 0.0)
    is_log = error == "lognormal"
    design = Design(
        outcome[order].astype(int),
        np.log(u[order]) if is_log else u[order],
        np.log(x) if is_log else x,
        rounding / x if is_log else rounding,
        known[order],
        is_log,
        x.size > 0 if calibrate is None else bool(calibrate),
        None if error_sigma is None else positive_number(error_sigma, "error_sigma"),
    )
    _require_identified(design)
    return Subjects(design, order, names)


def _measurements(given: Any, size: int, name: str, error: str) -> np.ndarray:
    """Return a row for each subject, with NaN for what was not measured."""
    values = as_floats(given, name)
    if values.ndim not in (1, 2) or len(values) != size or not values.size:
        raise ValueError(
            f"{name} needs a value or a row for each of the {size} subjects in y; got shape "
            f"{values.shape}."
        )
    refuse(np.isinf(values), values, name, "infinite", "Write a missing value as NaN.")
    if error == "lognormal":
        refuse(values <= 0, values, name, "zero or negative", 'Use error="normal".')
    return values.reshape(size, -1)


def _covariates(given: Any, size: int) -> tuple[list[str], np.ndarray]:
    named, columns = named_columns(given), [np.empty((size, 0))]
    names = [label for label, _ in named]
    if len(set(names)) < len(names) or len(names) > MAX_COVARIATES:
        raise ValueError(
            f"covariates takes up to {MAX_COVARIATES} columns, each with a name of its own; got "
            f"{len(names)} with {len(set(names))} names."
        )
    for label, data in named:
        name = f"the covariate {label!r}"
        if (values := as_sample(data, name)).size != size:
            raise ValueError(f"There are {size} subjects in y, but {values.size} in {name}.")
        if np.ptp(values) == 0:
            raise ValueError(f"Leave out {name}: it is constant, and the model has an intercept.")
        columns.append(values)
    return names, np.column_stack(columns)


def _require_identified(design: Design) -> None:
    measured = design.replicates > 0
    if np.unique(design.mean_surrogate[measured] if measured.any() else []).size < 2:
        raise ValueError("surrogate must differ between subjects, but it is constant or missing.")
    paired = design.true[measured[: design.true.size]]
    if design.calibrate and np.unique(paired).size < FEWEST_VALIDATED:
        raise ValueError(
            f"Learning the error's intercept and slope needs {FEWEST_VALIDATED} or more different "
            f"values of true beside a surrogate; got {np.unique(paired).size}. If the surrogate is "
            "unbiased, write calibrate=False."
        )
    if design.error_sigma is None and not paired.size and design.replicates.max() < 2:
        raise ValueError(
            "Nothing shows the size of the error. Give true for a validation group, replicates "
            "as columns of surrogate, or error_sigma."
        )

"""`fit_hazard`: a hazard and its survival curve, from times to an event or a life table."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from pymc_mrf.domains.columns import MAX_ROWS, check_columns, name_of
from pymc_mrf.domains.inputs import refuse
from pymc_mrf.domains.partition import Partition
from pymc_mrf.field.constraints import Constraint, as_constraints
from pymc_mrf.field.distribution import MRFLogIntensity
from pymc_mrf.fit.lifetimes import LifeTable, Subjects
from pymc_mrf.fit.line_model import (
    curve_series,
    smooth_field,
)
from pymc_mrf.fit.reading import positive_number
from pymc_mrf.fit.sampling import converge, read_options
from pymc_mrf.report.hazard import HazardFit

# If more than this share outlive the cells, the life expectancy rests on extrapolation.
NEGLIGIBLE_SURVIVAL = 0.1


def fit_hazard(
    durations: ArrayLike | None = None,
    event_observed: ArrayLike | None = None,
    *,
    entry: ArrayLike | None = None,
    covariates: Any = None,
    brackets: Partition | ArrayLike | None = None,
    deaths: ArrayLike | None = None,
    exposure: ArrayLike | None = None,
    constraints: Sequence[Constraint] | Constraint = (),
    adaptive: bool | None = None,
    prior: Literal["smooth", "gamma-process"] = "smooth",
    guess: Any = None,
    strength: float | None = None,
    cells: Partition | ArrayLike | int | None = None,
    label: str | None = None,
    draws: int = 1000,
    tune: int | None = None,
    chains: int = 4,
    cores: int = 1,
    random_seed: Any = None,
    progressbar: bool = False,
) -> HazardFit:
    """Estimate a hazard, with survival curves, life expectancy and hazard ratios.

    Parameters
    ----------
    durations : array_like, optional
        The time of each subject's event or censoring: numbers, or time spans. Give these, or
        `brackets` with `deaths` and `exposure`.
    event_observed : array_like, optional
        True for an event, False for right censoring. By default every time is an event.
    entry : array_like, optional
        When each subject came under observation, on the scale of `durations`.
    covariates : DataFrame, mapping or array_like, optional
        Numeric columns that act on the hazard in proportion. Their `slope` is the log hazard
        ratio per unit.
    brackets, deaths, exposure : array_like, optional
        The k + 1 edges of k age groups, of which the last may be `np.inf`; the deaths in each;
        and the time at risk in each, or in each of finer `cells`.
    constraints : sequence of Increasing, Decreasing, LogConcave and Unimodal
        Shapes that the hazard is known to have.
    adaptive : bool, optional
        Let the log hazard bend sharply in a few places. By default it may under constraints.
    prior : {"smooth", "gamma-process"}
        A log hazard of learned smoothness, or independent gamma increments of the cumulative one.
    guess, strength : optional
        The gamma process's mean, as a SciPy distribution of lifetimes or a constant hazard (by
        default the crude rate), and the number of subjects at risk that it is worth (by default 1).
    cells : Partition, array_like or int, optional
        The cells within which the hazard is constant, their edges, or how many to choose.
    label : str, optional
        The name of the time axis, by default that of `durations`.
    draws, tune, chains, cores, random_seed, progressbar
        Passed to `pm.sample`.

    Examples
    --------
    >>> life = np.random.default_rng(1).exponential(size=500)
    >>> fit = fit_hazard(np.minimum(life, 2), life < 2, random_seed=1)
    >>> print(f"{fit.survival(1.0):.1f}")
    0.4
    """
    options = read_options(draws, tune, chains, cores, random_seed, progressbar)
    rows = {"durations": durations, "event_observed": event_observed, "entry": entry}
    table = {"brackets": brackets, "deaths": deaths, "exposure": exposure}
    adaptive = bool(constraints) if adaptive is None else adaptive
    data = _read(rows | {"covariates": covariates}, table, cells, adaptive)
    shapes = as_constraints(constraints, data.clock)
    _require_prior(prior, {"guess": guess, "strength": strength}, bool(shapes or adaptive))
    with data.covariates.model(data.cells) as model:
        if prior == "smooth":
            level = np.log(data.rate)
            nu = smooth_field(data.cells, level, shapes, adaptive, data.axis, data.breaks)
        else:
            masses = _guessed_masses(data.cells, data.rate if guess is None else guess)
            worth = positive_number(1 if strength is None else strength, "strength")
            nu = MRFLogIntensity("nu", data.cells, alpha=worth * masses, beta=worth, dims="cell")
        data.observe(nu)
    idata, warned = converge(model, options, curve_series)
    notes = [*data.notes, *warned, *_tail_notes(np.asarray(idata["posterior/nu"]), data.cells)]
    name = name_of(durations, label, "age" if durations is None else "time")
    # The last cell alone may have next to no hazard, but only its own keeps a known shape.
    tail = (
        len(data.cells) - 1
        if shapes
        else int(data.cells.geometry.ends(data.last_events, np.inf)[0])
    )
    parts = idata, model, data.cells, data.clock, data.shown, notes, data.covariates.means
    return HazardFit._of(*parts, label=name, data=data.describe(), tail_from=tail)


def _read(
    rows: dict[str, Any], table: dict[str, Any], cells: Any, adaptive: bool
) -> Subjects | LifeTable:
    given = [name for name, value in (rows | table).items() if value is not None]
    check_columns(MAX_ROWS, **rows, **table)
    if given == list(table):
        return LifeTable.read(**table, cells=cells)
    if "durations" not in given or table.keys() & given:
        raise ValueError(
            "Give durations, with any of event_observed, entry and covariates; or else brackets, "
            f"deaths and exposure. Got {given}."
        )
    return Subjects.read(**rows, cells=cells, adaptive=adaptive)


def _require_prior(prior: str, gamma_options: dict[str, Any], is_shaped: bool) -> None:
    if prior not in ("smooth", "gamma-process"):
        raise ValueError(f'prior must be "smooth" or "gamma-process"; got {prior!r}.')
    for name, value in gamma_options.items():
        if prior == "smooth" and value is not None:
            raise ValueError(f'{name} describes a gamma process. Add prior="gamma-process".')
    if prior != "smooth" and is_shaped:
        raise ValueError(
            "The increments of a gamma process are independent, so constraints and adaptive do "
            'not apply. Use prior="smooth".'
        )


def _guessed_masses(cells: Partition, guess: Any) -> np.ndarray:
    """Return the guessed cumulative hazard across each cell."""
    lower, scale = cells.geometry.lower, cells.geometry.scale
    if not (hasattr(guess, "logsf") or hasattr(guess, "logccdf")):
        return np.asarray(positive_number(guess, "guess") * scale)
    log_survival = guess.logsf if hasattr(guess, "logsf") else guess.logccdf
    with np.errstate(invalid="ignore"):
        masses = np.asarray(log_survival(lower) - log_survival(lower + scale))
    remedy = "Its support must cover all the durations."
    bad = ~(np.isfinite(masses) & (masses > 0))
    refuse(bad, masses, "the hazards of guess in the cells", "zero or infinite", remedy)
    return masses


def _tail_notes(nu: np.ndarray, cells: Partition) -> list[str]:
    surviving = np.exp(-np.exp(nu).sum(axis=-1)).mean()
    if not cells.finite[-1] or surviving < NEGLIGIBLE_SURVIVAL:
        return []
    return [
        f"{surviving:.0%} survive to {cells.edges[-1]:g}, where the data end. Life expectancy "
        "rests on continuing the hazard from there, unless it is given a horizon."
    ]

"""`fit_hmm`: a series that switches between a few regimes."""

from functools import partial
from typing import Any

import numpy as np
import pymc as pm
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike
from xarray import DataTree

from pymc_mrf.domains.columns import check_columns, name_of
from pymc_mrf.domains.inputs import as_non_negative, refuse
from pymc_mrf.domains.times import Clock
from pymc_mrf.fit.periods import dates_in_index, in_time_order
from pymc_mrf.fit.sampling import converge, read_options
from pymc_mrf.hidden.chain import DEFAULT_CAP, MAX_LENGTH, ChainCounts, ChainValues, HiddenChain
from pymc_mrf.hidden.chain_series import with_gaps
from pymc_mrf.hidden.chain_step import ForwardBackward
from pymc_mrf.mcmc.arguments import as_counts, as_exposure
from pymc_mrf.mcmc.blocks import check_cap
from pymc_mrf.report.hmm import HMMFit

CALM_STRETCH = 10
CHECKED_PERIODS = 16


def fit_hmm(
    counts: ArrayLike,
    *,
    family: str = "poisson",
    states: int | None = None,
    mean_states: float = 3,
    max_states: int = DEFAULT_CAP,
    exposure: ArrayLike | None = None,
    times: Any = None,
    unobserved: ArrayLike | None = None,
    stickiness: float = 0,
    rate_prior: tuple[float, float] | None = None,
    mean_prior: tuple[float, float] | None = None,
    precision_prior: tuple[float, float] | None = None,
    rounding: float | None = None,
    label: str | None = None,
    draws: int = 1000,
    tune: int | None = None,
    chains: int = 4,
    cores: int = 1,
    random_seed: Any = None,
    progressbar: bool = False,
) -> HMMFit:
    """Fit a hidden Markov chain, with a fixed or an unknown number of states.

    Parameters
    ----------
    counts : array_like
        A count for each period or, with `family="normal"`, any value.
    family : {"poisson", "normal"}
        Each state has its own rate, or its own mean and standard deviation.
    states : int, optional
        Fixes k, the number of states.
    mean_states, max_states : float, int
        Otherwise k - 1 is Poisson, with the mean `mean_states - 1`, and k is at most `max_states`.
    exposure : array_like, optional
        Multiplies the rate in each period.
    times : array_like, optional
        Numbers or dates that order and label the periods: by default, any dates that index
        `counts`. The chain takes one step from each row to the next, however far apart they are.
    unobserved : array_like, optional
        A mask, or the indices, of periods with no value. These may be NaN.
    stickiness : float
        Extra Dirichlet weight on staying in a state. Each other state has a weight of one.
    rate_prior, mean_prior, precision_prior : pair, optional
        As in `HiddenChain`. By default they are wide, on the scale of the data.
    rounding : float, optional
        The resolution of normal values. By default it is read from their ties.
    label : str, optional
        The series' name in plots, by default that of `counts`.
    draws, tune, chains, cores, random_seed, progressbar
        Passed to `pm.sample`.

    Examples
    --------
    >>> fit = fit_hmm([2, 1, 3, 2, 40, 45, 38, 41, 2, 1], states=2, random_seed=1)
    >>> fit.states().tolist()
    [0, 0, 0, 0, 1, 1, 1, 1, 0, 0]
    """
    options = read_options(draws, tune, chains, cores, random_seed, progressbar)
    check_columns(MAX_LENGTH, counts=counts, exposure=exposure, times=times, unobserved=unobserved)
    priors = {"rate_prior": rate_prior, "mean_prior": mean_prior}
    priors |= {"precision_prior": precision_prior}
    _check_family(family, priors | {"exposure": exposure, "rounding": rounding})
    values, missing = with_gaps(counts, unobserved, "counts")
    if missing.all():
        raise ValueError("counts has no observed value. Give at least one.")
    times = dates_in_index(counts) if times is None else times
    clock = Clock.of(times)
    numbers, order = in_time_order(
        clock, range(values.size) if times is None else times, values.size
    )
    notes: list[str] = []
    observe: Any
    if family == "poisson":
        refuse(values % 1 != 0, values, "counts", "not whole numbers", 'Try family="normal".')
        values = as_counts(values, "counts")
        weight = as_exposure(1 if exposure is None else exposure, values) * ~missing
        defaults, observe = _rate_prior(values, weight), ChainCounts
        details: dict[str, Any] = {"exposure": weight[order]}
    else:
        seen, weight = values[order][~missing[order]], 1.0 * ~missing
        step = (
            _resolution(seen) if rounding is None else float(as_non_negative(rounding, "rounding"))
        )
        if step and rounding is None:
            notes += [f"Some values are tied, so all are taken as rounded to {step:.3g}."]
        needed = mean_prior is None or precision_prior is None
        defaults, observe = _normal_priors(seen, step) if needed else {}, ChainValues
        details = {"rounding": step, "unobserved": missing[order]}
    defaults |= {name: prior for name, prior in priors.items() if prior is not None}
    with pm.Model(model=None) as model:
        sizes: dict[str, Any] = {"mean_states": mean_states, "max_states": max_states}
        chain = HiddenChain(
            "", values.size, states=states, stickiness=stickiness, **sizes, **defaults
        )
        observe("counts", chain, observed=values[order], dims="period", **details)
        method = ForwardBackward(warn_at_cap=False)
    idata, warned = converge(model, options, partial(_series, family, states), method)
    posterior = idata["posterior"].to_dataset()
    if states is None:
        notes += check_cap(np.mean(posterior["k"].values == max_states), max_states, "max_states")
    else:
        posterior["k"] = ("chain", "draw"), np.full(posterior["path"].shape[:2], int(states))
        idata["posterior"] = posterior
    name = name_of(counts, label, "Count" if family == "poisson" else "Value")
    settings: dict[str, Any] = {"clock": clock, "family": family, "label": name}
    settings["mean_states"] = None if states else float(mean_states)
    settings["time_label"] = name_of(times, None, "Period")
    arrays = {"times": ("period", numbers), "exposure": ("period", weight[order])}
    return HMMFit._assemble(idata, model, arrays, settings, notes + warned)


def _check_family(family: str, given: dict[str, Any]) -> None:
    own = {
        "poisson": ("exposure", "rate_prior"),
        "normal": ("mean_prior", "precision_prior", "rounding"),
    }
    if family not in own:
        raise ValueError(f'family must be "poisson" or "normal"; got {family!r}.')
    for name, value in given.items():
        if value is not None and name not in own[family]:
            raise ValueError(f'{name} does not apply to family="{family}". Leave it out.')


def _rate_prior(counts: np.ndarray, exposure: np.ndarray) -> dict[str, Any]:
    """Centre an exponential on the rate as events see it, so that rare bursts are not shrunk."""
    if not exposure.any():
        raise ValueError("Every exposure is zero, so no period was observed.")
    seen, events = exposure > 0, max(counts.sum(), 1)
    crowding = np.sum(counts[seen] * (counts[seen] - 1.0) / exposure[seen]) / events
    return {"rate_prior": (1, 1 / max(crowding, events / exposure.sum()))}


def _resolution(values: np.ndarray) -> float:
    gaps = np.diff(np.sort(values))
    apart = gaps > 4 * np.spacing(np.abs(values).max())
    return float(gaps[apart].min()) if apart.any() and not apart.all() else 0.0


def _normal_priors(values: np.ndarray, rounding: float) -> dict[str, Any]:
    """Scale the variances by the calmest stretch: their prior has a long tail upwards only."""
    span = max(np.ptp(values), rounding)
    if not span:
        raise ValueError(
            f"All the values equal {values[0]}, so they have no scale. Give their rounding, or "
            "mean_prior and precision_prior."
        )
    squares = np.diff(values) ** 2 / 2
    squares = squares[squares > 0] if not rounding else squares
    calm = 0.0
    if squares.size:
        calm = sliding_window_view(squares, min(CALM_STRETCH, squares.size)).mean(axis=1).min()
    return {
        "mean_prior": ((values.min() + values.max()) / 2, span),
        "precision_prior": (1, max(calm, rounding**2 / 12)),
    }


def _series(family: str, states: int | None, idata: DataTree) -> list[np.ndarray]:
    """Return k, the outer states' levels, and the parameters in force at some periods."""
    posterior, path = idata["posterior"].to_dataset(), np.asarray(idata["posterior/path"])
    k = posterior["k"].values if states is None else np.full(path.shape[:2], int(states))
    path = path[..., np.linspace(0, path.shape[-1] - 1, CHECKED_PERIODS).astype(int)]
    every = np.minimum(np.arange(k.min() + 1), k[..., None] - 1)
    stay = np.diagonal(posterior["transition"].values, axis1=2, axis2=3)
    names = ["rates"] if family == "poisson" else ["means", "sigmas"]
    by_state = [posterior[name].values for name in names] + [stay]
    levels = np.take_along_axis(by_state[0], every, axis=-1)
    return [k, levels, *(np.take_along_axis(values, path, axis=-1) for values in by_state)]

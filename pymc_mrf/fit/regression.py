"""`fit_regression`: a smooth curve through normal, binomial or Poisson responses."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike
from pytensor.tensor import TensorVariable

from pymc_mrf.domains.columns import MAX_ROWS, check_columns, name_of
from pymc_mrf.domains.inputs import as_vector, refuse
from pymc_mrf.domains.partition import Partition
from pymc_mrf.domains.times import Clock
from pymc_mrf.field.constraints import Constraint, as_constraints
from pymc_mrf.fit.line_cells import Axis, centred_on, fenced_axis, read_cells, spread_edges
from pymc_mrf.fit.line_model import (
    Covariates,
    column,
    curve_series,
    smooth_field,
)
from pymc_mrf.fit.sampling import converge, read_options
from pymc_mrf.report.regression import RegressionFit

SIZES = {"normal": "sigma", "binomial": "trials", "poisson": "exposure"}
"""The argument that says how much each row of a family is worth."""
MAX_REFINED = 3200
MAX_SHOWN = 2000
SHOWN_BINS = 30


def fit_regression(
    x: ArrayLike,
    y: ArrayLike,
    *,
    family: Literal["normal", "binomial", "poisson"] = "normal",
    trials: ArrayLike | None = None,
    exposure: ArrayLike | None = None,
    sigma: ArrayLike | None = None,
    covariates: Any = None,
    constraints: Sequence[Constraint] | Constraint = (),
    adaptive: bool | None = None,
    x_range: tuple[Any, Any] | None = None,
    cells: Partition | ArrayLike | int | None = None,
    label: str | None = None,
    draws: int = 1000,
    tune: int | None = None,
    chains: int = 4,
    cores: int = 1,
    random_seed: Any = None,
    progressbar: bool = False,
) -> RegressionFit:
    """Estimate how the mean of `y` changes with `x`, with its uncertainty.

    Parameters
    ----------
    x : array_like
        Numbers, dates or time spans.
    y : array_like
        Measurements, numbers of successes, or counts.
    family : {"normal", "binomial", "poisson"}
        The curve is smooth in the mean, the log odds or the log rate.
    trials, exposure : array_like, optional
        For binomial and for Poisson responses. By default 1.
    sigma : array_like, optional
        The known standard deviation of normal responses. By default one is learned for all.
    covariates : DataFrame, mapping or array_like, optional
        Numeric columns with linear effects, `slope`, beside the curve.
    constraints : sequence of Increasing, Decreasing, LogConcave and Unimodal
        Shapes that the curve is known to have. `LogConcave` makes the linear predictor concave.
    adaptive : bool, optional
        Let the curve bend sharply in a few places. By default it may under constraints.
    x_range : (lower, upper), optional
        Where the curve is wanted, if that reaches beyond the data.
    cells : Partition, array_like or int, optional
        How many cells to choose, or the cells or edges within which the curve is constant.
    label : str, optional
        The name of `x` in plots, by default its own.
    draws, tune, chains, cores, random_seed, progressbar
        Passed to `pm.sample`.

    Examples
    --------
    >>> x = np.linspace(0, 3, 200)
    >>> y = np.sin(x) + np.random.default_rng(1).normal(0, 0.1, 200)
    >>> print(f"{fit_regression(x, y, random_seed=1).predict(1.5):.1f}")
    1.0
    """
    options = read_options(draws, tune, chains, cores, random_seed, progressbar)
    sizes = {"trials": trials, "exposure": exposure, "sigma": sigma}
    check_columns(MAX_ROWS, x=x, y=y, covariates=covariates, **sizes)
    clock = Clock.of(x)
    places = as_vector(clock.numbers(x, "x"), "x")
    if (distinct := np.unique(places).size) < 2:
        raise ValueError(f"x needs at least two distinct values; it has {distinct}.")
    response = _Response.read(family, y, sizes, places.size)
    shapes = as_constraints(constraints, clock)
    # Normal bends keep away from the edge of a constraint, and so would tilt every plateau.
    adaptive = bool(shapes) if adaptive is None else adaptive
    named, chosen = Covariates.read(covariates, places.size), read_cells(cells, clock, adaptive)
    axis = fenced_axis(places)
    cells = _choose_cells(chosen, places, x_range, clock, axis, response.residual(named))
    index = cells.locate(places)
    response.require_noise(places, index, named)

    with named.model(cells) as model:
        nu = smooth_field(cells, 0.0, shapes, adaptive, axis)
        curve = nu[index] - np.log(cells.widths)[index]
        effect = named.effect(response.scale)
        response.observe(response.location + response.scale * curve + effect)
    idata, notes = converge(model, options, curve_series)
    return RegressionFit._of(
        *(idata, model, cells, clock, {"mean": response.shown(places)}, notes, named.means),
        label=name_of(x, label, "x"),
        response=name_of(y, None, "y"),
        data=f"{places.size:,} rows",
        family=family,
        location=response.location,
        scale=response.scale,
        steps=isinstance(chosen, Partition),
        landmarks=np.quantile(places, [0, 0.25, 0.5, 0.75, 1], method="nearest").tolist(),
    )


class _Response(NamedTuple):
    """The predictor is `location + scale * curve`, so that the curve's prior needs no units."""

    family: str
    y: np.ndarray
    size: np.ndarray | None
    """The trials, the exposure or the known standard deviation."""
    location: float
    scale: float = 1.0

    @classmethod
    def read(cls, family: str, y: Any, sizes: dict[str, Any], count: int) -> Self:
        if family not in SIZES:
            raise ValueError(f"family must be one of {list(SIZES)}; got {family!r}.")
        for other, name in SIZES.items():
            if other != family and sizes[name] is not None:
                raise ValueError(f'{name} needs family="{other}"; the family is "{family}".')
        y, name = column(y, "y", count), SIZES[family]
        size = column(sizes[name], name, count, 1)
        if family == "normal":
            refuse(size <= 0, size, name, "zero or negative")
            known = None if sizes[name] is None else size
            spread = y.std() if known is None else np.hypot(y.std(), size.min())
            return cls(family, y, known, float(y.mean()), float(spread))
        refuse(size < 0, size, name, "negative")
        refuse(
            (y < 0) | (y % 1 != 0), y, "y", "not counts", "Give whole numbers, not shares or rates."
        )
        if not size.any():
            raise ValueError(f"{name} is zero in every row.")
        if family == "poisson":
            refuse((y > 0) & (size == 0), y, "y", "positive with no exposure")
            return cls(family, y, size, float(np.log((y.sum() + 0.5) / size.sum())))
        refuse(size % 1 != 0, size, name, "not whole numbers")
        refuse(y > size, y, "y", "above their trials", "Give the number of trials in trials=.")
        return cls(family, y, size, float(np.log((y.sum() + 0.5) / ((size - y).sum() + 0.5))))

    def residual(self, covariates: Covariates) -> np.ndarray | None:
        """Return what the covariates leave of normal responses."""
        return _residual(self.y, covariates.centred) if self.family == "normal" else None

    def require_noise(self, x: np.ndarray, index: np.ndarray, covariates: Covariates) -> None:
        """Refuse responses that the curve can fit exactly, since `sigma` would shrink to zero."""
        if self.family != "normal" or self.size is not None:
            return
        left = [_residual(self.y, np.column_stack([x - x.mean(), covariates.centred]))]
        if x.size > np.unique(index).size + len(covariates.means) + 1:
            within = np.column_stack([_within(v, index) for v in (self.y, *covariates.centred.T)])
            left.append(_residual(within[:, 0], within[:, 1:]))
        if min(map(np.std, left)) <= 1e-7 * self.scale + 4 * np.spacing(abs(self.location)):
            raise ValueError(
                "y has no noise to estimate: it lies on a line, or is repeated exactly. "
                "Give its standard deviation as sigma=."
            )

    def observe(self, predictor: TensorVariable) -> None:
        if self.family == "binomial":
            pm.Binomial("y", self.size, logit_p=predictor, observed=self.y.astype(int))
        elif self.family == "poisson":
            pm.Poisson("y", self.size * pm.math.exp(predictor), observed=self.y.astype(int))
        else:
            sigma = pm.HalfNormal("sigma", self.scale) if self.size is None else self.size
            pm.Normal("y", predictor, sigma, observed=self.y)

    def shown(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the data on the curve's scale: some of them, or in bins if they are binary."""
        order = np.lexsort((self.y, x))
        if self.size is None or self.family == "normal":
            kept = order[:: x.size // MAX_SHOWN + 1]
            return x[kept], self.y[kept]
        group = np.unique(x, return_inverse=True)[1]
        if group.max() >= MAX_SHOWN or (group.max() >= SHOWN_BINS and self.y.max() <= 1):
            group = group * SHOWN_BINS // (group.max() + 1)
        totals, sizes, moments = (np.bincount(group, v) for v in (self.y, self.size, x * self.size))
        return moments[sizes > 0] / sizes[sizes > 0], totals[sizes > 0] / sizes[sizes > 0]


def _residual(y: np.ndarray, centred: np.ndarray) -> np.ndarray:
    y, spread = y - y.mean(), centred.std(axis=0)
    design = centred / np.where(spread > 0, spread, 1)
    return np.asarray(y - design @ np.linalg.lstsq(design, y)[0])


def _within(values: np.ndarray, index: np.ndarray) -> np.ndarray:
    return np.asarray(
        values - (np.bincount(index, values) / np.maximum(np.bincount(index), 1))[index]
    )


def _choose_cells(
    chosen: Partition | int,
    x: np.ndarray,
    x_range: Any,
    clock: Clock,
    axis: Axis,
    measured: np.ndarray | None,
) -> Partition:
    """Return cells so fine, or so placed, that their steps do not pass for noise."""
    if isinstance(chosen, Partition):
        if x_range is not None or not chosen.finite.all():
            raise ValueError("Explicit cells must be finite, and take the place of x_range.")
        return chosen
    first, last = (x.min(), x.max()) if x_range is None else clock.window(x_range, "x_range")
    refuse((x < first) | (x > last), np.asarray(clock.times(x)), "x", "outside x_range")
    count, distinct = chosen, np.unique(x)
    while True:
        edges = spread_edges(first, last, count, distinct, axis)
        if distinct.size <= 2 * count:
            return Partition(centred_on(distinct, edges))
        if measured is None or count >= MAX_REFINED or not _is_too_coarse(edges, x, measured):
            return Partition(edges)
        count *= 2


def _is_too_coarse(edges: np.ndarray, x: np.ndarray, y: np.ndarray) -> bool:
    """Whether halving the cells would take 3% off the variance within them."""
    index = np.searchsorted(edges[1:-1], x)
    halves = 2 * index + (2 * x > edges[index] + edges[index + 1])
    coarse, fine = (
        np.sum(_within(y, i) ** 2) / (x.size - np.unique(i).size) for i in (index, halves)
    )
    return bool(fine < 0.97 * coarse)

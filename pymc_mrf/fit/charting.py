"""Choose the chart, and so the cells, for a density in the plane or on a circle."""

import numpy as np

from pymc_mrf.domains.charts import CircleChart, PlaneChart

# The data reach this far along each whitened axis, which leaves a fifth of the cells to the tails.
REACH = 0.85
# In standard deviations: this scale is as good as no transformation.
STRAIGHT = 16.0
# A transformation must gain this much log likelihood, in all and for each value.
LEAST_GAIN = (6.0, 0.02)


def plane_chart(points: np.ndarray, support: np.ndarray) -> PlaneChart:
    """Return a chart on which the points look roughly normal and fill the square."""
    core = points[np.all([_is_near(column) for column in points.T], axis=0)]
    origin, scale = np.transpose([_taming(*pair) for pair in zip(core.T, support.T, strict=True)])
    chart = PlaneChart(origin, scale, np.eye(2), np.zeros(2), support, support)
    y = chart.tamed(core)
    matrix = _whitening(y, np.isfinite(support).any(axis=0))
    lower, upper = _span(y @ matrix.T, 3 / len(y) ** 0.75)
    # The squashing must still be linear at a bound that the data come close to.
    bounds, half = chart.tamed(support) * np.diag(matrix), (upper - lower) / 2
    lower = np.where(lower - bounds[0] < half / 3, bounds[0] - half / 2, lower)
    upper = np.where(bounds[1] - upper < half / 3, bounds[1] + half / 2, upper)
    factor = 2 * REACH / (upper - lower)
    bulk = np.clip(chart.untamed(_span(y, 0.25 + 3 / len(y) ** 0.75)), *support)
    return chart._replace(
        matrix=matrix * factor[:, None], shift=factor * (lower + upper) / 2, bulk=bulk
    )


def _span(values: np.ndarray, margin: float) -> np.ndarray:
    """Return the columns' ranges, widened by `margin` of their length."""
    lower, upper = values.min(axis=0), values.max(axis=0)
    return np.array([lower, upper]) + np.outer([-1, 1], margin * (upper - lower) / 2)


def _is_near(values: np.ndarray) -> np.ndarray:
    """Return False for far outliers, which must not take the cells from the rest."""
    tail = max(0.01, 1 / values.size) if values.size >= 10 else 0
    low, high = np.quantile(values, [tail, 1 - tail], method="nearest")
    reach = 2 * (high - low) or np.inf
    return np.asarray((values >= low - reach) & (values <= high + reach))


def _taming(values: np.ndarray, bounds: np.ndarray) -> tuple[float, float]:
    """Return the origin and scale under which asinh gives the values the plainest shape."""
    size = min(values.size, 1000)
    x = np.quantile(values, (np.arange(size) + 0.5) / size, method="hazen")
    # Short tails mean a flat or many-peaked density, whose clusters a transformation would distort.
    if np.mean((x - x.mean()) ** 4) <= 3 * x.var() ** 2:
        return float(np.median(x)), float(STRAIGHT * values.std())
    origins = np.quantile(x, [0.5, 0, 0.03, 0.1, 0.2, 0.35, 0.65, 0.8, 0.9, 0.97, 1])
    scales = x.std() * STRAIGHT / 2.0 ** np.arange(16)
    # A density that falls steeply from a bound needs narrow cells there, or it would dip.
    if (crowded := np.abs(bounds - np.median(x)) < 0.9 * x.std()).any():
        origins, scales = bounds[crowded], scales / (2 * STRAIGHT)
    origin, scale = (a.reshape(-1, 1) for a in np.meshgrid(origins, scales))
    y, ends = np.arcsinh((x - origin) / scale), np.arcsinh((bounds - origin) / scale)
    score = _plainness(y, ends) - np.log(np.hypot(scale, x - origin)).mean(axis=1)
    # A likelihood can grow without limit around a tie, so the scale must hold many distinct values.
    distinct = np.unique(x)
    held = np.sum(np.abs(distinct - origin) < scale, axis=1)
    score[held < min(max(8, distinct.size // 50), distinct.size)] = -np.inf
    score[0] += LEAST_GAIN[0] / values.size + LEAST_GAIN[1]
    return float(origin[score.argmax(), 0]), float(scale[score.argmax(), 0])


def _plainness(y: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Return each row's best mean log likelihood: normal, uniform, or falling from a bound."""
    fits = [-np.log(y.std(axis=1) * np.sqrt(2 * np.pi * np.e)), -np.log(np.diff(ends)[:, 0])]
    for end in ends.T:
        depth = np.abs(y - end[:, None])
        fits.append(-np.log(depth.mean(axis=1) * np.e))
        fits.append(-np.log(np.mean(depth**2, axis=1) * np.pi * np.e / 2) / 2)
    return np.asarray(np.max(fits, axis=0))


def _whitening(y: np.ndarray, bounded: np.ndarray) -> np.ndarray:
    """Return a matrix that makes the columns uncorrelated, without mixing into a bounded one."""
    r = 0.0 if bounded.all() else np.corrcoef(y.T)[0, 1]
    if abs(r) > 1 - 1e-10:
        raise ValueError(
            f"The {len(y)} points of x lie on a line, so they have no density in the plane. "
            "Fit one of the columns."
        )
    # This mixing is symmetric, so the order of the columns does not matter.
    mixing = r if bounded.any() else r / (1 + np.sqrt(1 - r**2))
    matrix = np.where(bounded[:, None], np.eye(2), [[1, -mixing], [-mixing, 1]])
    return np.asarray(matrix / y.std(axis=0))


def circle_chart(angles: np.ndarray, period: float, start: float) -> CircleChart:
    """Return a chart that spreads the shortest arc with 95% of the angles over half the circle."""
    ordered = np.sort(angles % period)
    ahead = int(np.ceil(0.95 * ordered.size)) - 1
    arcs = (np.roll(ordered, -ahead) - ordered) % period
    if ordered.size < 5 or arcs.min() == 0:
        return CircleChart(period, start, start + period / 2, 1.0)
    length = min(arcs.min() * (1 + 5 / ordered.size), period / 2)
    centre = ordered[arcs.argmin()] + arcs.min() / 2
    return CircleChart(period, start, float(centre), float(1 / np.tan(np.pi * length / period / 2)))

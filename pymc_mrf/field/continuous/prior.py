"""`StandardField`: a prior for the shape of a distribution, apart from location and scale."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy import stats

from pymc_mrf.domains.partition import Partition, require_partition
from pymc_mrf.field.constraints import LogConcave, as_constraints
from pymc_mrf.field.contrasts import windows
from pymc_mrf.field.counts import WeightedSums
from pymc_mrf.field.distribution import MRFLogIntensity

CELLS = Partition([-np.inf, *np.sinh(np.linspace(-2.8, 2.8, 41)), np.inf], tails=1)
GUESS = stats.logistic(scale=np.sqrt(3) / np.pi)
PIN_SD = 0.02
"""How far the field may drift on its cells, in standard deviations."""
EDGE_PIN_SD = 0.035
"""The same under log-concavity, where a sharp edge must be free to reach the next knot.

Held tighter, it would be as steep as its knot dictates, and chains would stay at one knot. Looser
still, many values would settle on the knots in rival ways.
"""
_TERMS = {"alpha", "beta", "gamma", "curvature", "third"}


class StandardField:
    """An `MRFLogIntensity` for a `FieldDistribution`, held near location 0 and scale 1.

    The data cannot tell a field from a shifted or stretched copy, so a free one drifts over its
    cells and mixes slowly. Two pseudo-observations, `<name>_location` and `<name>_spread`, hold
    it in place.

    Parameters
    ----------
    name : str
    cells : Partition, optional
        In standard deviations. By default 40 cells from -8.2 to 8.2, finest in the middle, and two
        infinite ones.
    **options
        Those of `MRFLogIntensity`, such as `constraints`. Without any of `alpha`, `gamma`,
        `curvature` and `third`, the field is smooth, with a learned `<name>_precision`.

    Examples
    --------
    >>> with pm.Model() as model:
    ...     nu = StandardField("nu")
    >>> [rv.name for rv in model.basic_RVs]
    ['nu_precision', 'nu', 'nu_location', 'nu_spread']
    """

    def __new__(  # type: ignore[misc]
        cls, name: str, cells: Partition = CELLS, **options: Any
    ) -> TensorVariable:
        require_partition(cells)
        inner = cells.edges[np.isfinite(cells.edges)]
        if not (inner[0] < 0 < inner[-1] and np.sum(np.abs(cells.centres) < 2) >= 3):
            raise ValueError(
                "cells are in standard deviations from the centre, so they must surround 0, with "
                f"3 or more between -2 and 2; got {cells}. Leave them out for the default."
            )
        drift = PIN_SD
        if _TERMS.isdisjoint(options):
            options = _default_terms(name, cells, options) | options
            drift = EDGE_PIN_SD if _is_charted(options) else PIN_SD
        nu = MRFLogIntensity(name, cells, **options)
        pin(name, nu, cells, drift)
        return nu


def _is_charted(options: dict[str, Any]) -> bool:
    return as_constraints(options.get("constraints")) == (LogConcave(),)


def _default_terms(name: str, cells: Partition, given: dict[str, Any]) -> dict[str, Any]:
    """Return a penalty on curvature, and a weak one on slope that keeps the prior proper."""
    # Stiffer towards the tails, where data are few.
    curvature = windows(cells.finite, 3)[:-2] * (1 + cells.centres[1:-1] ** 2)
    terms = dict[str, Any](per_unit=True, curvature=curvature)
    constraints = as_constraints(given.get("constraints"))
    if any(isinstance(constraint, LogConcave) for constraint in constraints):
        # Half-normal increments would bend every tail, and so shrink an exponential's spread.
        # So would a term on slope that felt a sharp edge, by holding the precision down. Only on
        # a chart does an edge that free mix well.
        terms["gamma"], log_precision = (1e-13, (11, 3)) if _is_charted(given) else (1e-5, (6, 3))
        terms["df"] = 1
    else:
        # Under constraints, only a flat centre leaves the normalising constant analytic.
        terms["centre"], log_precision = (None, (-2, 2)) if constraints else (GUESS, (0, 2))
        terms["gamma"] = 0.1
    if "precision" not in given:
        terms["precision"] = pm.LogNormal(f"{name}_precision", *log_precision)
    return terms


def pin(name: str, nu: TensorVariable, cells: Partition, drift: float) -> None:
    """Observe two means at their values under a standard normal.

    They are of bounded functions, which a stray mass in a far tail hardly moves. Each is scaled
    to change by one with a unit shift, or stretch, of that normal.
    """
    p, u = pt.special.softmax(nu, axis=-1), cells.centres
    location = (stats.norm.cdf(u) - 0.5) * 2 * np.sqrt(np.pi)
    spread = 2 - np.sqrt(8) * np.exp(-(u**2) / 2)
    for suffix, values in (("location", location), ("spread", spread)):
        pm.Normal(f"{name}_{suffix}", WeightedSums.of(p, values), drift, observed=0.0)

"""Rank the truth among posterior draws, for many data sets from the prior, and judge the ranks.

A case is a function that adds its variables to the current model, and returns a `Case`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.pytensorf import compile as compile_graph
from pytensor.compile.mode import Mode
from scipy import stats

KEPT = 29
LEAST_EFFECTIVE_SHARE = 0.5
# These graphs are evaluated too seldom to repay compiling.
INTERPRETED = Mode("py", "merge")


class Case(NamedTuple):
    step: Any
    quantities: dict[str, Any]
    """Tensors to rank, besides every free scalar and the log likelihood."""
    thin: int
    tune: int = 100
    record: Callable | None = None
    """Maps one simulation and a generator to new `pm.Data`, where they are not just its draws."""
    given: Callable | None = None
    """Maps a count and a generator to prior draws, by name, that the model cannot make itself."""


class Result(NamedTuple):
    names: list[str]
    ranks: np.ndarray
    """A row for each fit. Under a correct sampler each column is uniform on (0, 1)."""
    effective_share: np.ndarray
    """Each quantity's effective size over the number of kept draws."""

    def p_values(self):
        """Test each quantity for a shift, a wrong spread and any other departure, as one test."""
        scores, fits = stats.norm.ppf(self.ranks), len(self.ranks)
        shift = 2 * stats.norm.sf(np.abs(scores.sum(axis=0)) / np.sqrt(fits))
        narrow = stats.chi2.sf(np.sum(scores**2, axis=0), fits)
        other = stats.ks_1samp(self.ranks, stats.uniform.cdf).pvalue
        return 3 * np.min([shift, 2 * narrow, 2 * (1 - narrow), other], axis=0)

    def p_value(self):
        """Return the least p-value, with Bonferroni's correction."""
        return min(self.p_values().min() * len(self.names), 1.0)

    def verdict(self, level):
        if not self.p_value() > level:
            return "FAILED"
        return "passed" if self.effective_share.min() >= LEAST_EFFECTIVE_SHARE else "TOO CORRELATED"


def placeholder(name, value):
    """Return data for the observed variable `name`, which each simulation replaces."""
    return pm.Data(f"{name}_data", np.asarray(value))


def calibrate(build, fits, rng):
    with pm.Model() as model:
        case = build()
    names, measure = _measurer(model, case)
    start, rows = model.initial_point(), []
    for truth in simulations(model, case, fits, rng):
        points = run_chain(case.step, start, rng, case.tune, KEPT * case.thin)
        rows.append([measure(point) for point in [truth, *points[case.thin - 1 :: case.thin]]])
    rows = np.array(rows)
    if np.isnan(rows).any():
        raise FloatingPointError(f"NaN in {np.compress(np.isnan(rows).any(axis=(0, 1)), names)}")
    return Result(names, ranks_of(rows[:, 0], rows[:, 1:], rng), _effective_share(rows[:, 1:]))


def simulations(model, case, count, rng):
    """Yield points drawn from the prior. With each, the model is given data drawn from it."""
    given = case.given(count, rng) if case.given else {}
    outputs = {rv.name: rv for rv in model.basic_RVs}
    for rv in model.free_RVs:
        if transform := model.rvs_to_transforms[rv]:
            outputs[model.rvs_to_values[rv].name] = transform.forward(rv, *rv.owner.inputs)
    # Potentials are taken for log chances, and respected by rejection.
    outputs["potential"] = sum(model.potentials, pt.zeros(()))
    inputs, seed = [model[name] for name in given], rng.integers(2**62)
    draw = compile_graph(inputs, [*outputs.values()], random_seed=seed, mode=INTERPRETED)
    for i in range(count):
        drawn = {"potential": -np.inf}
        while drawn["potential"] < -rng.standard_exponential():
            drawn = dict(zip(outputs, draw(*(v[i] for v in given.values())), strict=True))
        data = {f"{rv.name}_data": drawn[rv.name] for rv in _simulated(model)}
        for name, value in (data | (case.record(drawn, rng) if case.record else {})).items():
            model[name].set_value(np.asarray(value, model[name].dtype))
        yield {value.name: drawn[value.name] for value in model.value_vars}


def run_chain(step, start, rng, tune, draws):
    """Return the points of a new chain. `pm.sample` would compile its start for each data set."""
    step.setup_chain(rng, tune, 0)
    points = [start]
    for i in range(tune + draws):
        if i == tune:
            step.stop_tuning()
        points.append(step.step(points[-1])[0])
    return points[-draws:]


def ranks_of(truth, draws, rng):
    """Rank `truth[fit, quantity]` in `draws[fit, draw, quantity]`, breaking ties at random."""
    below, tied = (draws < truth[:, None]).sum(axis=1), (draws == truth[:, None]).sum(axis=1)
    return (below + rng.random(below.shape) * (tied + 1)) / (draws.shape[1] + 1)


def _simulated(model):
    return [rv for rv in model.observed_RVs if f"{rv.name}_data" in model.named_vars]


def _measurer(model, case):
    """Return the names of the quantities, and a function from a point to their values."""
    named = {rv.name: rv for rv in model.free_RVs if not rv.ndim} | case.quantities
    outputs = [model.logp(_simulated(model)), *model.replace_rvs_by_values([*named.values()])]
    options = {"inputs": model.value_vars, "on_unused_input": "ignore", "mode": INTERPRETED}
    evaluate = model.compile_fn(outputs, **options)
    names = [
        f"{name}[{i}]" if np.ndim(values) else name
        for name, values in zip(
            ["log likelihood", *named], evaluate(model.initial_point()), strict=True
        )
        for i in range(np.size(values))
    ]
    return names, lambda point: np.hstack(evaluate(point))


def _effective_share(draws):
    """Pool the fits' rank correlations at lag one, and read them as those of an AR(1) chain."""
    ranks = stats.rankdata(draws, axis=1) - (KEPT + 1) / 2
    lagged = np.sum(ranks[:, 1:] * ranks[:, :-1], axis=(0, 1)) / np.sum(ranks**2, axis=(0, 1))
    correlation = lagged + 1 / KEPT  # what centring takes from independent draws
    return (1 - correlation) / (1 + correlation)

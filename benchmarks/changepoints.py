"""Change points: `python -m benchmarks.changepoints [coal] [scaling] [kernel]`."""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
from arviz_stats.base import array_stats
from numba import njit
from scipy.ndimage import gaussian_filter1d

import pymc_mrf as mrf
from benchmarks.timing import cpu_time, measure
from pymc_mrf.changepoints.moves import collapsed, plain
from pymc_mrf.changepoints.moves.state import step_at
from pymc_mrf.domains.steps import StepFunctions

COAL = Path(__file__).parents[1] / "examples" / "data" / "coal.csv"
COAL_WINDOW = (0, 40907)
TIMES = 20
SWEEPS = {"collapsed": collapsed.sweep, "plain": plain.sweep}
THINNINGS = {"collapsed": (1, 2, 4), "plain": (2, 5, 10, 20, 40)}
QUIET = {"quiet": True, "compute_convergence_checks": False, "chains": 1, "random_seed": 1}


def coal_days():
    return np.round((pd.read_csv(COAL)["date"].to_numpy() - 1851) * 365.25, 3)


def build(events, window, **prior):
    with pm.Model() as model:
        mrf.EventTimes("events", mrf.StepIntensity("", window, **prior), observed=events)
    return model


def judged_times(window):
    return np.linspace(*window, 2 * TIMES + 1)[1::2]


def series(window, posterior):
    """Return k and the intensity at evenly spaced times."""
    steps = StepFunctions.of(window, *(posterior[v].values for v in ("k", "positions", "heights")))
    return np.column_stack([steps.k, steps.at(judged_times(window))])[None]


@njit
def record(sweep, steps, thinning, times, out):
    for row in out:
        sweep(steps, thinning)
        row[0] = steps.k[0]
        for i, time in enumerate(times):
            row[1 + i] = steps.knots[step_at(steps, time)].height


def warmed(model, moves):
    """Return a run after the default warm-up."""
    (plan,) = mrf.ChangepointJump(model=model, moves=moves).plans
    point = {name: np.array(value) for name, value in model.initial_point().items()}
    run = plan.begin(point, np.random.default_rng(1), 500, 1000, None)
    for _ in range(500):
        run.tune()
    run.stop_tuning()
    return run


def compiled_rate(run, moves, thinning, draws):
    """Return the least bulk ESS, and that of k, per CPU second of a loop with no Python in it."""
    times, out = judged_times(run.chain.window), np.zeros((draws, TIMES + 1))
    loop = partial(record, SWEEPS[moves], run.chain.handle, thinning, times)
    loop(out[:1])
    _, seconds = cpu_time(partial(loop, out))
    ess = array_stats.ess(out[None], chain_axis=0, draw_axis=1) / seconds
    return np.nanmin(ess), ess[0]


def sampled_rate(model, moves, sweeps, seconds):
    """Time `pm.sample`, with the sweeps in a draw left to warm-up or else set after it."""

    class Thinned(mrf.ChangepointJump):
        def stop_tuning(self):
            super().stop_tuning()
            self._run.warmup.sweeps = sweeps or self._run.warmup.sweeps

    def sample(draws, tune=None):
        step = Thinned(model=model, moves=moves)
        return pm.sample(draws, tune=tune, step=step, model=model, **QUIET)

    name, judged = f"{moves}, {sweeps or 'default'} sweeps", partial(series, COAL_WINDOW)
    return measure(name, sample, partial(sample, 1, 1), seconds, 64, judged)


def coal(seconds=1.5):
    days = coal_days()
    priors = {
        "heights Gamma(1, 200)": {"height_prior": (1, 200)},
        "the slides' hyperpriors": {"typical_rate": days.size / COAL_WINDOW[1]},
    }
    for name, prior in priors.items():
        model, best = build(days, COAL_WINDOW, **prior), {}
        print(f"coal, {name}")
        for moves, thinnings in THINNINGS.items():
            run = warmed(model, moves)
            best[moves] = np.max([compiled_rate(run, moves, n, 40_000) for n in thinnings], axis=0)
            print(
                f"  compiled loop, {moves:9} {best[moves][0]:9,.0f} /s  k {best[moves][1]:9,.0f} /s"
            )
        print("  {:.1f} times Green's moves, and {:.1f} in k".format(*np.divide(*best.values())))
        ours = sampled_rate(model, "collapsed", None, seconds)
        peers = [sampled_rate(model, "plain", sweeps, seconds) for sweeps in (20, 50)]
        print(ours, *peers, sep="\n")
        print(f"  {ours.rate / max(run.rate for run in peers):.1f} times through pm.sample")


def simulate(rng, changes, heights):
    """Return the events of a step intensity on (0, 1)."""
    ends = np.r_[0, changes, 1]
    counts = rng.poisson(heights * np.diff(ends))
    return np.sort(rng.uniform(np.repeat(ends[:-1], counts), np.repeat(ends[1:], counts)))


def scaling():
    """The steps shrink as the events grow, so that each posterior is about as uncertain."""
    rng = np.random.default_rng(1)
    for n in (1_000, 10_000, 100_000, 1_000_000):
        events = simulate(rng, [0.2, 0.5, 0.7], n + 12 * np.sqrt(n) * np.array([-1, 1, -0.5, 0.5]))
        run = warmed(build(events, (0, 1), typical_rate=n), "collapsed")
        _, seconds = cpu_time(partial(collapsed.sweep, run.chain.handle, 100_000))
        rate, _ = compiled_rate(run, "collapsed", 2, 20_000)
        _, whole = cpu_time(partial(mrf.fit_changepoints, events, (0, 1), random_seed=1))
        print(
            f"{n:9,} events: {10 * seconds:.2f} microseconds a sweep, least ESS {rate:,.0f} /s, "
            f"default fit {whole:.1f} s"
        )


SHAPES = {
    "one drop": ([0.35], [3.0, 1.0]),
    "three changes": ([0.25, 0.45, 0.75], [1.0, 3.5, 0.6, 2.0]),
    "a short burst": ([0.6, 0.68], [1.0, 5.0, 1.0]),
}


def kernel(replicates=30, cells=500):
    """Compare integrated squared errors with a Gaussian smoother, reflected at both ends."""
    rng, edges = np.random.default_rng(1), np.linspace(0, 1, cells + 1)
    grid, bandwidths = (edges[1:] + edges[:-1]) / 2, np.geomspace(0.003, 1, 40)
    print("shape, events: our error over that of the best bandwidth | of each sample's own best")
    for name, (changes, levels) in SHAPES.items():
        for n in (141, 1000):
            heights = n * np.array(levels) / (np.diff([0, *changes, 1]) @ levels)
            truth, errors = heights[np.searchsorted(changes, grid)], []
            for _ in range(replicates):
                events = simulate(rng, changes, heights)
                fit = mrf.fit_changepoints(events, (0, 1), chains=2, random_seed=rng)
                bars = cells * np.histogram(events, edges)[0].astype(float)
                curves = [gaussian_filter1d(bars, cells * width) for width in bandwidths]
                errors.append(np.mean((np.array([fit.intensity(grid), *curves]) - truth) ** 2, 1))
            ours, smoothed = np.array(errors)[:, 0], np.array(errors)[:, 1:]
            peers = smoothed[:, smoothed.mean(axis=0).argmin()], smoothed.min(axis=1)
            print(f"{name}, {n}:", " | ".join(_ratio(ours, peer) for peer in peers), flush=True)


def _ratio(ours, peer):
    ratio = ours.mean() / peer.mean()
    return f"{ratio:.2f} +- {np.std(ours - ratio * peer) / peer.mean() / np.sqrt(ours.size):.2f}"


if __name__ == "__main__":
    cases = {case.__name__: case for case in (coal, scaling, kernel)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=", ".join(cases))
    for case in parser.parse_args().cases or cases:
        cases[case]()

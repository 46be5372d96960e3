from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats
from scipy.special import log_softmax

import pymc_mrf as mrf
from pymc_mrf.fit import density

EXAMPLE_DATA = Path(__file__).parents[2] / "examples" / "data"


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def wages():
    return pd.read_csv(EXAMPLE_DATA / "cps1988_wages.csv")["wage"].to_numpy()


@pytest.fixture(scope="session")
def faithful():
    return pd.read_csv(EXAMPLE_DATA / "faithful.csv")


@pytest.fixture
def converged():
    """`fit_density` with its default sampling, which must converge in every cell."""

    def fit(*args, **kwargs):
        result = mrf.fit_density(*args, random_seed=0, **kwargs)
        posterior = result.idata["posterior"]
        others = [values for name, values in posterior.data_vars.items() if name != "nu"]
        draws = np.dstack([log_softmax(posterior["nu"].values, axis=-1), *others])
        assert array_stats.rhat(draws, chain_axis=0, draw_axis=1).max() <= 1.01
        assert array_stats.ess(draws, chain_axis=0, draw_axis=1).min() >= 400
        return result

    return fit


@pytest.fixture
def posed(monkeypatch):
    """`fit_density` up to the point of sampling: it returns the cells and rows of the model."""

    def pose(*args, **kwargs):
        with monkeypatch.context() as patch:
            patch.setattr(density.Problem, "fit", lambda problem, *_: problem)
            return mrf.fit_density(*args, **kwargs)

    return pose


@pytest.fixture
def assert_same():
    """Check that two posed problems agree, once the second is mapped back to the first's units."""

    def check(first, second, back=lambda x: x, tolerance=1e-9):
        close = {"rtol": tolerance, "atol": tolerance}
        np.testing.assert_allclose(
            back(second.canvas.cells.edges), first.canvas.cells.edges, **close
        )
        np.testing.assert_allclose(second.canvas.guess, first.canvas.guess, **close)
        for ours, theirs in zip(first.rows[:4], second.rows[:4], strict=True):
            np.testing.assert_allclose(back(theirs), ours, **close)
        np.testing.assert_allclose(second.rows.weight, first.rows.weight, **close)

    return check


@pytest.fixture
def assert_covers():
    """Check that the truth lies within four posterior standard deviations of the mean."""

    def check(draws, truth):
        mean, sd = draws.mean(("chain", "draw")).values, draws.std(("chain", "draw")).values
        assert np.all(np.abs(mean - truth) < 4 * sd), (mean, sd, truth)

    return check

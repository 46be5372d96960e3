import signal
import threading
from contextlib import suppress
from functools import partial

import numpy as np
import pymc as pm
import pytest

import pymc_mrf as mrf
from pymc_mrf.fit import sampling
from pymc_mrf.mcmc.step import CompiledStep

CELLS = mrf.Partition(np.arange(4))


@pytest.fixture
def model():
    with pm.Model() as model:
        nu = mrf.MRFLogIntensity("nu", CELLS, alpha=2, beta=1, gamma=1)
        mrf.CellCounts("y", nu, observed=[3, 9, 4])
    return model


def options(draws, chains=2, cores=1):
    return sampling.read_options(draws, 50, chains, cores, 0, False)


def test_thinning_keeps_every_third_draw(model):
    step = mrf.SegmentRescaleMetropolis(model=model)
    every = sampling.sample(model, options(30), step)["posterior/nu"]
    step.thinning = 3
    thinned = sampling.sample(model, options(10), step)["posterior/nu"]
    np.testing.assert_array_equal(thinned, every[:, 2::3])


@pytest.mark.parametrize(("stuck_until", "thinning"), [(1, 1), (2, 16), (np.inf, 16)])
def test_a_full_run_that_falls_short_is_repeated_with_thinning(
    model, stuck_until, thinning, recwarn
):
    def series(idata):
        is_stuck = idata["posterior"].attrs["thinning"] < stuck_until
        return [idata["posterior/nu"] + is_stuck * np.array([0, 50])[:, None, None]]

    idata, notes = sampling.converge(model, options(1000), series)
    assert idata["posterior"].attrs["thinning"] == thinning
    assert idata["posterior/nu"].shape == (2, 1000, 3)
    assert len(notes) == len(recwarn) == np.isinf(stuck_until)


def test_a_short_run_is_not_repeated(model):
    with pytest.warns(UserWarning, match="may not have converged"):
        idata, _ = sampling.converge(model, options(50), sampling.field_series)
    assert idata["posterior"].attrs["thinning"] == 1


def interrupt_a_compilation():
    with suppress(BaseException):
        signal.raise_signal(signal.SIGINT)
    raise RuntimeError("no compiled object yet")


@pytest.mark.parametrize(
    "interrupt", [partial(signal.raise_signal, signal.SIGINT), interrupt_a_compilation]
)
def test_ctrl_c_ends_the_fit_and_not_just_one_chain(model, monkeypatch, interrupt):
    calls, step, usual = [], CompiledStep.step, signal.getsignal(signal.SIGINT)

    def interrupted(self, point):
        calls.append(point)
        if len(calls) == 80:
            interrupt()
        return step(self, point)

    monkeypatch.setattr(CompiledStep, "step", interrupted)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # Background jobs ignore it.
    try:
        with pytest.raises(KeyboardInterrupt):
            sampling.sample(model, options(100))
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, usual)
    assert len(calls) == 80


def test_a_fit_runs_outside_the_main_thread(model):
    runs = []
    thread = threading.Thread(target=lambda: runs.append(sampling.sample(model, options(5))))
    thread.start()
    thread.join()
    assert runs[0]["posterior/nu"].shape == (2, 5, 3)


def test_two_fits_from_one_generator_differ_and_an_equal_generator_repeats_them(model):
    def two_runs(rng):
        each = (sampling.read_options(5, 5, 1, 1, rng, False) for _ in range(2))
        return np.array([sampling.sample(model, own)["posterior/nu"] for own in each])

    first, second = runs = two_runs(np.random.default_rng(0))
    assert not np.array_equal(first, second)
    np.testing.assert_array_equal(runs, two_runs(np.random.default_rng(0)))


def test_two_runs_within_one_fit_have_their_own_random_numbers(model):
    shared = options(5)
    first, second = (sampling.sample(model, shared)["posterior/nu"] for _ in range(2))
    assert not np.array_equal(first, second)

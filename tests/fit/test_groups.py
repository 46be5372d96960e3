"""Groups that are fitted each on its own, and the choice between that and pooling."""

import time
from concurrent.futures import ThreadPoolExecutor

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import pymc_mrf as mrf
from pymc_mrf.fit import density, groups

SHORT = {"chains": 1, "draws": 30, "tune": 30, "random_seed": 0}
short_chains = pytest.mark.filterwarnings("ignore:The chains may not have converged")


@pytest.fixture
def apart(monkeypatch):
    """`fit_density` up to its separate fits: it returns each group's rows, and the notes."""
    monkeypatch.setattr(groups, "fit_separately", lambda _, rows, *rest: (rows, rest[-1]))
    return mrf.fit_density


@pytest.fixture(scope="module")
def sample():
    rng = np.random.default_rng(1)
    by = rng.choice(["b", "a", "c"], 150)
    return rng.normal(3.0 * (by == "b")), by


def test_groups_are_fitted_summarised_and_plotted(assert_covers, rng):
    group = rng.choice(["b", "a"], 400)
    fit = mrf.fit_density(rng.normal(3.0 * (group == "b")), by=group, pool=False, random_seed=0)
    assert isinstance(fit, mrf.GroupedFits)
    assert list(fit) == ["a", "b"]
    assert_covers(fit["a"].draws.mean(), 0)
    assert_covers(fit.contrast("mean"), 3)
    assert "binned" in fit["a"].model.named_vars
    assert float(fit.summary().loc[("b", "mean"), "mean"]) == pytest.approx(fit["b"].mean(), 0.01)
    figure = fit.plot().viz["figure"].item()
    assert {"a", "b"} <= {text.get_text() for text in figure.findobj(plt.Text)}
    plt.close(figure)


def test_every_column_follows_its_rows(apart, rng):
    x, weights, group = rng.random(300), rng.random(300), rng.integers(3, size=300)
    least = x * rng.random(300)
    found, _ = apart(x, survey_weights=list(weights), truncated=(least, 2), by=pd.Series(group))
    for name, rows in found.items():
        own = group == name
        columns = rows.x, rows.survey_weights, rows.truncated[0]
        np.testing.assert_array_equal(columns, [x[own], weights[own], least[own]])
    found, _ = apart(intervals=(x, x + 1), by=group)
    np.testing.assert_array_equal(found[1].intervals[:, 0], x[group == 1])


X, BY = np.random.default_rng(2).exponential(size=200), np.arange(200) % 2


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ({"x": X, "constraints": mrf.Decreasing()}, "constraints"),
        ({"x": X, "prior_only": True}, "prior_only"),
        ({"x": X.clip(max=2), "censored": (None, 2)}, "intervals"),
        ({"intervals": (X // 1, X // 1 + 1)}, "intervals"),
        ({"x": X.round(1), "rounding": 0.1, "cells": [0, 0.52, 1, 2, 99]}, "intervals"),
        ({"x": X, "truncated": (X / 2, None)}, "truncation differ"),
        ({"x": X * (X > 0.3), "point_masses": [0], "truncated": (None, 20)}, "point mass"),
        ({"x": X + 1000 * BY}, "tightly clustered"),
        ({"x": X, "frequencies": BY}, "the group 0 has any weight"),
    ],
)
def test_what_cannot_be_pooled_is_fitted_separately_or_refused(apart, arguments, reason):
    found, (note,) = apart(**arguments, by=BY)
    assert list(found) == [0, 1]
    assert note.startswith("The groups were fitted separately")
    assert reason in note
    with pytest.raises(ValueError, match=f"cannot share one model.*{reason}"):
        apart(**arguments, by=BY, pool=True)


@short_chains
def test_a_failure_loses_no_other_group(sample, tmp_path, capsys):
    x, by = np.append(sample[0], [5, 5]), [*sample[1], "flat", "flat"]
    with pytest.warns(UserWarning, match="1 of 4 groups could not be fitted.*'flat'"):
        fit = mrf.fit_density(x, by=by, pool=False, progressbar=True, **SHORT)
    assert "Fitting groups" in capsys.readouterr().out
    fit.save(tmp_path / "fit.nc")
    for result in (fit, mrf.load(tmp_path / "fit.nc")):
        assert list(result) == ["a", "b", "c"]
        assert result["b"].mean() == fit["b"].mean()
        assert "All the values equal 5" in result.failures["flat"]
        with pytest.raises(KeyError, match="could not be fitted"):
            result["flat"]


def test_if_every_group_fails_the_first_error_is_raised():
    with pytest.raises(ValueError, match="In the group 'a': All the values equal 1"):
        mrf.fit_density([1, 2], by=["a", "b"], pool=False)


@short_chains
def test_a_group_has_the_same_draws_in_any_company_and_in_threads(sample):
    x, by = sample
    alone = mrf.fit_density(x[by == "c"], by=by[by == "c"], **SHORT)
    with ThreadPoolExecutor(2) as executor:
        fit = mrf.fit_density(
            [*x, *x[by == "c"]], by=[*by, *["d"] * sum(by == "c")], executor=executor, **SHORT
        )
    assert fit["c"].draws.mean().equals(alone["c"].draws.mean())
    assert not fit["c"].draws.mean().equals(fit["d"].draws.mean())


@short_chains
def test_groups_run_on_a_dask_cluster(sample):
    from distributed import Client

    x, by = np.append(sample[0], [5, 5]), [*sample[1], "flat", "flat"]
    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    local["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}  # Any free port.
    with Client(n_workers=1, **local) as client:
        with pytest.raises(TypeError, match="get_executor"):
            mrf.fit_density(x, by=by, executor=client)
        with pytest.warns(UserWarning, match="could not be fitted"):
            fit = mrf.fit_density(x, by=by, executor=client.get_executor(), **SHORT)
    here = mrf.fit_density(sample[0], by=sample[1], pool=False, **SHORT)
    assert list(fit.failures) == ["flat"]
    np.testing.assert_allclose(fit.draws.mean(), here.draws.mean())


def test_an_interrupt_cancels_the_groups_that_have_not_begun(monkeypatch):
    begun = []

    def interrupted(*_, **__):
        begun.append(1)
        time.sleep(0.02)
        raise KeyboardInterrupt

    monkeypatch.setattr(density, "_fit_one", interrupted)
    with pytest.raises(KeyboardInterrupt), ThreadPoolExecutor(1) as executor:
        mrf.fit_density(np.arange(1000), by=np.arange(1000), executor=executor)
    assert len(begun) < 500


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"by": ["a", "b"]}, "each of the 4 rows; got 2"),
        ({"by": ["a", None, "b", "b"]}, "by are missing.* position 1"),
        ({"by": ["a", "a", "b", "b"], "support": (0, 3)}, "position 3"),
        ({"by": ["a", "a", "b", "b"], "mean": 2}, "one sample"),
        ({"by": [0, 0, 1, 1], "frequencies": [0, 0, 0, 0]}, "none with any weight"),
        ({"by": [0, 0, 1, 1], "pool": "no"}, "pool must be True, False or None; got 'no'"),
        ({"pool": True}, "by, which is not given"),
        ({"covariates": [0, 0, 1, 1], "pool": False}, "Leave one of them out"),
        ({"covariates": {"age": [1, 2, np.nan, 3]}}, "'age' are missing.* position 2"),
        ({"covariates": {"age": [1, 2, np.inf, 3]}}, "'age' are missing or infinite"),
        ({"covariates": {"age": [1, 2, "3", 4]}}, "'age' are not numbers"),
        ({"covariates": {"age": [1, 2]}}, "'age' needs a value for each of the 4 rows"),
        ({"covariates": {"age": [7] * 4}}, "'age' equal 7. Leave it out"),
        ({"covariates": np.eye(4, 9)}, "1 to 8 columns"),
        ({"covariates": [0, 0, 1, 1], "point_masses": [1]}, "point masses do not depend"),
    ],
)
def test_bad_groups_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        mrf.fit_density([1, 2, 3, 4], **arguments)

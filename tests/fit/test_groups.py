import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import pymc_mrf as mrf


def test_groups_are_fitted_summarised_and_plotted(assert_covers, rng):
    group = rng.choice(["b", "a"], 400)
    fit = mrf.fit_density(rng.normal(3.0 * (group == "b")), by=group, random_seed=0)
    assert list(fit) == ["a", "b"]
    assert_covers(fit["a"].draws.mean(), 0)
    assert_covers(fit["b"].draws.mean(), 3)
    assert float(fit.summary().loc[("b", "mean"), "mean"]) == pytest.approx(fit["b"].mean(), 0.01)
    figure = fit.plot().viz["figure"].item()
    assert {"a", "b"} <= {text.get_text() for text in figure.findobj(plt.Text)}
    plt.close(figure)


def test_every_column_follows_its_rows(posed, assert_same, rng):
    x, weights, group = rng.random(300), rng.random(300), rng.integers(3, size=300)
    least = x * rng.random(300)
    groups = posed(x, survey_weights=weights, truncated=(least, 2), by=pd.Series(group))
    for name, problem in groups.items():
        own = group == name
        assert_same(problem, posed(x[own], survey_weights=weights[own], truncated=(least[own], 2)))
    rows = posed(intervals=(x, x + 1), by=group)[1].rows
    assert rows.weight.sum() == np.sum(group == 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"by": ["a", "b"]}, "each of the 4 rows; got 2"),
        ({"by": ["a", None, "b", "b"]}, "by are missing.* position 1"),
        ({"by": ["a", "b", "b", "b"]}, "In the group 'a': All the values equal 1"),
        ({"by": ["a", "a", "b", "b"], "support": (0, 3)}, "position 3"),
        ({"by": ["a", "a", "b", "b"], "mean": 2}, "one sample"),
    ],
)
def test_bad_groups_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        mrf.fit_density([1, 2, 3, 4], **arguments)

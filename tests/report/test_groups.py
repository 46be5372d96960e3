import json
import pickle
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import pymc_mrf as mrf

SAVED = Path(__file__).parent / "saved"
pytestmark = pytest.mark.filterwarnings("ignore:The chains may not have converged")


def small_fit(kind):
    """The files in `saved` were written from these."""
    rng = np.random.default_rng(0)
    x, z = pd.Series(rng.gamma(3, size=60), name="$pay$"), rng.integers(5, size=60)
    grouping = {
        "pooled": {"by": pd.cut(rng.random(60), [0, 0.3, 0.6, 1]), "covariates": {"$z$": z}},
        "conditional": {"covariates": {"$z$": z, "old": z * rng.random(60) > 1}},
        "separate": {"by": np.array(["$a$", "<b>"])[z % 2], "pool": False},
    }[kind]
    short = {"chains": 1, "draws": 12, "tune": 20, "random_seed": 0}
    return mrf.fit_density(x, support=(0, None), cells=12, **grouping, **short)


def answers(fit):
    groups = fit.at({"$z$": [0, 2.5]}, old=True) if isinstance(fit, mrf.ConditionalFit) else fit
    return {str(name): [own.mean(), own.cdf(2.0)] for name, own in groups.items()}


@pytest.fixture(scope="module", params=["pooled", "conditional", "separate"])
def fit(request):
    return small_fit(request.param)


@pytest.fixture(scope="module")
def groups():
    return mrf.load(SAVED / "groups_1_separate.nc")


def texts(collection):
    figure = collection.viz["figure"].item()
    figure.canvas.draw()
    found = [text for text in figure.findobj(plt.Text) if "$" in text.get_text()]
    plt.close(figure)
    assert not any(text.get_parse_math() for text in found)
    return " ".join(text.get_text() for text in found)


def test_a_fit_is_saved_and_pickled_whole(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    for copy in (mrf.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit))):
        assert type(copy) is type(fit)
        assert answers(copy) == answers(fit)
        assert repr(copy) == repr(fit)
        for name in fit if isinstance(fit, mrf.GroupedFits) else ():
            assert name in copy
            np.testing.assert_array_equal(copy[name].observed, fit[name].observed)
            copy[name].save(tmp_path / "one.nc")
            assert mrf.load(tmp_path / "one.nc").mean() == fit[name].mean()


def test_a_fit_shows_itself(fit):
    assert "<b>" not in fit._repr_html_()
    assert "$pay$" in texts(fit.plot())
    assert fit.summary().index.names[-1] == "quantity"


def test_a_crowd_of_groups_has_graded_colours_and_a_colour_bar(groups):
    crowd = mrf.GroupedFits({f"${i}$": groups["<b>"] for i in range(11)})
    collection = crowd.plot()
    figure = collection.viz["figure"].item()
    assert len({line.get_color() for line in figure.axes[0].lines}) == 11
    assert not figure.legends and not figure.axes[0].collections
    assert "$10$" in texts(collection)


@pytest.mark.parametrize("kind", ["pooled", "conditional", "separate"])
def test_files_of_version_1_keep_their_answers(kind):
    expected = json.loads((SAVED / "groups_1.json").read_text())[kind]
    found = answers(mrf.load(SAVED / f"groups_1_{kind}.nc"))
    assert list(found) == list(expected)
    np.testing.assert_allclose(list(found.values()), list(expected.values()))


def test_contrasts_compare_draw_with_draw(groups):
    a, b = (own.draws for own in groups.values())
    np.testing.assert_allclose(groups.contrast("gini").sel(group="<b>"), b.gini() - a.gini())
    ratio = groups.contrast("quantile", "<b>", q=[0.1, 0.9], ratio=True)
    assert ratio.dims == ("chain", "draw", "group", "q")
    np.testing.assert_allclose(ratio.sel(group="$a$"), a.ppf([0.1, 0.9]) / b.ppf([0.1, 0.9]))


@pytest.mark.parametrize("options", [{"statistic": "gini"}, {"statistic": "quantile"}])
def test_contrasts_are_plotted_with_text_as_typed(groups, options):
    shown = texts(groups.plot_contrast(reference="<b>", **options))
    assert "$a$" in shown
    assert "of $pay$: difference from <b>" in shown


def test_a_selection_is_saved(groups, tmp_path):
    groups.select(["<b>"]).save(tmp_path / "some.nc")
    assert list(mrf.load(tmp_path / "some.nc")) == ["<b>"]


def test_bad_requests_are_named(groups):
    with pytest.raises(KeyError, match="no group 'c'"):
        groups.contrast("mean", "c")
    with pytest.raises(ValueError, match="statistic must be one of"):
        groups.contrast("$a$")
    with pytest.raises(ValueError, match="q is for the statistic"):
        groups.contrast("mean", q=0.5)
    with pytest.raises(ValueError, match="needs two groups"):
        groups.select(["<b>"]).contrast()
    conditional = mrf.load(SAVED / "groups_1_conditional.nc")
    with pytest.raises(ValueError, match="no covariate 'age'"):
        conditional.at(age=3)
    with pytest.raises(ValueError, match="Only one covariate"):
        conditional.at({"$z$": [1, 2], "old": [True, False]})

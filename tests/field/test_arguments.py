"""Ordinary input in any form gives the same model, and bad input an error that names its cause."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest

import pymc_mrf as mrf
from tests.checks import assert_matches, evaluator, sample
from tests.domains.forms import FORMS
from tests.field import cases
from tests.field.cases import CELLS, COUNTS, OPEN

NU = np.array([0.3, -0.2, 0.9, 0.1])
GAUSSIAN = {"alpha": None, "beta": None}


def logp_of(build):
    with pm.Model() as model:
        build()
    return evaluator(model, model.logp())(nu=NU)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_input_gives_the_same_logp(form):
    def build(convert):
        nu = cases.field(alpha=convert([1, 2, 3, 4]), gamma=convert([1, 0, 2]))
        mrf.CellCounts("a", nu, exposure=convert([1, 2, 2, 1]), observed=convert(COUNTS))
        mrf.BracketCounts("b", nu, CELLS, convert([1, 2, 7]), observed=convert([3, 4]))
        mrf.CellDensity("c", nu, CELLS, weights=convert([1, 3]), observed=convert([2, 5]))

    assert logp_of(lambda: build(FORMS[form])) == logp_of(lambda: build(np.float64))


@pytest.mark.parametrize("unobserved", [1, [1], [-3], [False, True, False, False]])
@pytest.mark.parametrize(
    "observed",
    [[5, None, 9, 3], pd.Series([5, pd.NA, 9, 3], dtype="Int64"), np.ma.masked_equal(COUNTS, 0)],
    ids=["none", "nullable", "masked"],
)
def test_unobserved_cells_may_be_named_and_left_blank_in_any_way(unobserved, observed):
    assert logp_of(
        lambda: mrf.CellCounts("y", cases.field(), unobserved=unobserved, observed=observed)
    ) == logp_of(lambda: mrf.CellCounts("y", cases.field(), exposure=[1, 0, 1, 1], observed=COUNTS))


@pytest.mark.parametrize(
    "likelihood",
    [
        lambda nu: mrf.CellDensity("y", nu, CELLS, observed=[]),
        lambda nu: mrf.CellCounts("y", nu, observed=[0, 0, 0, 0]),
        lambda nu: mrf.PoissonCounts("y", nu, exposure=0, observed=[0, 0, 0, 0]),
    ],
)
def test_no_data_give_the_prior(likelihood):
    with pm.Model() as model:
        likelihood(cases.field())
    assert_matches(sample(model)["nu"], cases.exact_prior("gamma").posterior())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"alpha": [1, 2, 3]}, r"alpha needs 4 values for 4 cells, or a scalar; got shape \(3,\)"),
        ({"gamma": [1, 2, 3, 4]}, "gamma needs 3 values"),
        ({"delta": [1, 2]}, "delta needs 3 values"),
        ({"epsilon": [1, 2, 3]}, "epsilon needs 2 values"),
        ({"curvature": [1]}, "curvature needs 2 values"),
        ({"gamma": np.ones((2, 3)), "beta": np.ones((3, 4))}, "batch shapes .* 'gamma'"),
        ({"gamma": np.ones((2, 3)), "precision": np.ones(3)}, "batch shapes .* 'precision'"),
        ({"shape": 5}, "must have length 4"),
        ({"shape": (4, 2)}, "must have length 4"),
        ({"dims": "three"}, "must have length 4"),
        ({"beta": [1, np.nan, 1, 1]}, "1 of 4 values of beta are missing .* position 1"),
        ({"delta": np.inf}, "delta must not be missing or infinite"),
        ({"gamma": "high"}, "gamma must be a number"),
        *[
            ({name: -1}, f"{name} must not be negative")
            for name in ("alpha", "beta", "gamma", "curvature", "third", "epsilon")
        ],
        ({"precision": 0}, "precision must not be zero or negative"),
        ({"beta": None}, "improper"),
        ({**GAUSSIAN, "gamma": 0}, "improper: it has no terms"),
        ({"alpha": [1, 0, 1, 1], "gamma": 0}, "improper: cell 1 has alpha = 0"),
        ({"beta": [1, 1, 0, 0], "gamma": [1, 0, 1]}, "improper: cell 2"),
        ({"alpha": [0, 0, 0, 1], "gamma": 0, "curvature": 1}, "improper"),
        ({"level": (0, 1)}, "level is for a Gaussian field"),
        ({**GAUSSIAN, "level": 3}, "level must be a pair"),
        ({**GAUSSIAN, "level": (0, 0)}, "sigma must not be zero"),
        ({**GAUSSIAN, "gamma": [[1, 1, 1], [1, 0, 1]]}, "zeros in the same cells"),
        ({"edges": OPEN[:-1], "gamma": [1, 1, 1]}, "gamma are on an infinite cell"),
        ({"centre": [1, 0, 1, 1]}, "centre are not positive"),
        ({"centre": pt.ones(3)}, "each of the 4 cells"),
        ({"df": 0}, "df must be a positive number"),
        ({"patches": 2}, "give df"),
        ({"df": 3, "patches": 0}, "patches must be a positive integer"),
        ({"breaks": [2.0]}, "not inner edges"),
        ({"axis": np.negative}, "axis must be increasing"),
        ({"axis": lambda x: np.log(x - 1)}, r"axis\(edges\) are missing or infinite"),
        ({"constraints": [mrf.Increasing(), mrf.Decreasing(lower=2)]}, "contradictory"),
        ({"constraints": [mrf.Decreasing(1, 3), mrf.Increasing(2), mrf.LogConcave()]}, "contrad"),
        ({"constraints": [mrf.Decreasing(1, 3), mrf.Increasing(3), mrf.Unimodal()]}, "contrad"),
        ({"constraints": mrf.LogConcave(lower=3)}, "fewer than 3 finite cells"),
        ({"cliques": mrf.Clique(lambda *g: -sum(g), 5)}, "no 5 finite cells in a row"),
    ],
)
def test_a_bad_prior_is_refused(changes, message):
    with pm.Model(coords={"three": range(3)}), pytest.raises(ValueError, match=message):
        cases.field(**changes)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mrf.MRFLogIntensity.dist([0, 1, 2], gamma=1), "domain must be a Partition"),
        (lambda: cases.field(constraints=[mrf.Increasing]), "with its parentheses"),
        (lambda: cases.field(constraints="increasing"), "got 'increasing'"),
        (lambda: cases.field(cliques=[abs]), "Wrap each potential"),
        (lambda: mrf.KnownShape("s", 2 * cases.field(), mrf.Increasing()), "variable itself"),
    ],
)
def test_a_wrong_type_is_refused(call, message):
    with pm.Model(), pytest.raises(TypeError, match=message):
        call()


def counts(observed=COUNTS, **options):
    return lambda nu: mrf.CellCounts("y", nu, observed=observed, **options)


def values(observed=(2.0, 5.0), **options):
    return lambda nu: mrf.CellDensity("y", nu, CELLS, observed=observed, **options)


def intervals(observed):
    return lambda nu: mrf.CellIntervals("y", nu, CELLS, observed=observed)


@pytest.mark.parametrize(
    ("likelihood", "message"),
    [
        (counts([1, 2, 3]), "observed needs 4 counts"),
        (counts([1, -2, 3, 4]), "observed are negative"),
        (counts([1, 2.5, 3, 4]), "not whole numbers"),
        (counts([1, np.nan, 3, 4]), "say so with unobserved="),
        (counts(None), "needs observed counts, or the sample size"),
        (counts(n=3), "add up to 17"),
        (counts(dims="three"), "dims 'three' has length 3"),
        (counts(exposure=[1, 2]), "exposure needs 4 values"),
        (counts(exposure=pt.as_tensor([1, -1, 1, 1])), "exposure are negative"),
        (counts(exposure=[0, 1, 1, 1]), "positive, though unobserved"),
        (counts(unobserved=[0]), "positive, though unobserved"),
        (counts(unobserved=[4]), "distinct indices below 4"),
        (counts(unobserved=[0, 1, 0, 0]), "must be 4 booleans"),
        (counts(unobserved=[False, True]), "must be 4 booleans"),
        (lambda nu: mrf.BracketCounts("y", nu, CELLS, [1, 7, 9], observed=[1, 1]), "outside"),
        (lambda nu: mrf.BracketCounts("y", nu, CELLS, [1, 3, 2], observed=[1, 1]), "increasing"),
        (lambda nu: mrf.CellMean("y", nu, CELLS, sigma=1, observed=6), "beyond any mean"),
        (lambda nu: mrf.CellMean("y", nu, CELLS, sigma=0, observed=3), "sigma must not be zero"),
        (values([2, 7, 9]), "2 of 3 values of observed are outside .* first being 7.0"),
        (values([2, np.nan]), "missing or infinite"),
        (values(weights=[1, -1]), "weights are negative"),
        (values(weights=[1, 2, 3]), "weights needs one value or 2"),
        (values(rounding=-1), "rounding must not be negative"),
        (values(censored=(None, 4)), "beyond their censoring limits"),
        (values(censored=4), "censored must be a pair"),
        (values(truncated=(3, None)), "outside their truncation limits"),
        (values(truncated=(5, 2)), "not below the upper"),
        (intervals([2, 3]), "a row .* for each value"),
        (intervals([[3, 2]]), "reversed intervals"),
        (intervals([[2, np.nan]]), "open end as np.inf"),
        (intervals([[7, np.inf]]), "outside the cells"),
        (lambda nu: mrf.CellDensity("y", nu, mrf.Partition(range(5)), observed=[1]), "not those"),
        (lambda nu: mrf.CellDensity("y", pt.stack([nu, nu]), CELLS, observed=[2]), r"nu\[i\]"),
        (lambda nu: mrf.Clique(lambda a: a * nu[0], 1), "fixed numbers only"),
        (lambda nu: mrf.Clique(lambda a, b: (a - b).sum(), 2), "elementwise"),
        (lambda nu: mrf.KnownShape("s", nu, [mrf.Increasing(), mrf.Decreasing()]), "contradictory"),
        (lambda nu: mrf.Increasing(3, 2), "lower end below its upper end"),
    ],
)
def test_bad_data_are_refused(likelihood, message):
    with pm.Model(coords={"three": range(3)}), pytest.raises(ValueError, match=message):
        likelihood(cases.field())


@pytest.mark.parametrize(
    ("likelihood", "new", "message"),
    [
        (values, [2.0, 9, 2, 2], "outside the cells"),
        (counts, [1, -1, 3, 4], "observed are negative"),
        (counts, [1, 2], "2 observed counts for 4 cells"),
        (lambda data: counts(data, n=8), [1, 2, 3, 4], "add up to 10"),
        (lambda data: counts(exposure=data), [0, 1, 1, 1], "probability zero"),
    ],
)
def test_bad_data_that_are_set_later_are_refused(likelihood, new, message):
    with pm.Model() as model:
        likelihood(pm.Data("data", [2, 2, 2, 2]))(cases.field())
        pm.set_data({"data": np.array(new, int)})
    with pytest.raises(ValueError, match=message):
        sample(model)

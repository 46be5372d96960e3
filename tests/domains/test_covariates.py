import numpy as np
import pytest

from pymc_mrf.domains.covariates import FIRST_BEND, Covariate

NODES, WEIGHTS = np.array([0.0, 1, 2, 4, 7, 11]), np.array([1.0, 5, 3, 3, 2, 1])


def test_effects_are_a_line_and_ever_smaller_bends_that_are_uncorrelated_in_the_data():
    covariate = Covariate.of_numbers("z", np.array([-1, 12]), NODES, WEIGHTS, 4)
    design = np.array([covariate.row(node) for node in NODES])
    moments = design.T * WEIGHTS / WEIGHTS.sum() @ np.column_stack([design, np.ones(6)])
    variances = np.diag(moments)
    np.testing.assert_allclose(moments, np.eye(4, 5) * variances[:, None], atol=1e-10)
    np.testing.assert_allclose(variances[:2], [1, FIRST_BEND**2])
    assert np.all(np.diff(variances) < 0)
    assert np.corrcoef(design[:, 0], NODES)[0, 1] == pytest.approx(1)


def test_two_values_give_a_line_alone():
    covariate = Covariate.of_numbers("z", np.array([0, 1]), np.array([0.0, 1]), np.ones(2), 4)
    np.testing.assert_allclose(covariate.row(1), [1])


def test_values_that_the_data_do_not_cover_are_refused():
    with pytest.raises(ValueError, match="z is 13, but the data cover only 0 to 11"):
        Covariate.of_numbers("z", NODES[[0, -1]], NODES, WEIGHTS, 4).row(13)
    with pytest.raises(ValueError, match=r"kind must be one of \['a', 'b'\]; got 'c'"):
        Covariate.of_categories("kind", ["a", "b"], np.ones(2)).row("c")

import numpy as np
import pytest
from scipy.special import expit

from pymc_mrf.mcmc.path_sampling import SLOPE_ERROR, estimate_mean, tabulate


def test_a_table_integrates_its_slope_and_extends_along_its_limits():
    """Z = (1 + precision)^(-3/2), as for three normal directions."""
    table = tabulate(lambda t: (-1.5 * expit(t), 0.0), -1, 1)
    places = np.array([-200, -3, 0.3, 2, 200])
    found = np.array([table.at(t) for t in places]) - table.at(0)
    np.testing.assert_allclose(found, -1.5 * np.logaddexp(0, places) + 1.5 * np.log(2), atol=0.01)


def test_a_slope_that_never_settles_is_an_error():
    with pytest.raises(ValueError, match="does not settle"):
        tabulate(lambda t: (t, 0.0), 0, 1)


def test_control_variates_remove_noise_and_the_error_is_honest():
    rng = np.random.default_rng(1)

    def batch():
        control, noise = rng.standard_normal((2, 500))
        return np.column_stack([3 + 10 * control + 0.1 * noise, control])

    means, errors = np.transpose([estimate_mean(batch) for _ in range(200)])
    assert errors.max() < SLOPE_ERROR
    assert np.sqrt(np.mean((means - 3) ** 2)) == pytest.approx(errors.mean(), rel=5 / np.sqrt(400))

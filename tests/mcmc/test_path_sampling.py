import numpy as np
import pytest
from scipy.special import expit

from pymc_mrf.mcmc.path_sampling import (
    SLOPE_ERROR,
    Link,
    Moments,
    estimate_mean,
    integrate_network,
    interpolate_convex,
    tabulate,
)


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


@pytest.mark.parametrize("blur", [100, 0.5], ids=["idle control", "useful control"])
def test_a_network_pools_its_paths_and_its_error_is_honest(blur):
    """The node (a, b) has the density exp(a x + b y) times a standard normal one."""
    rng, nodes = np.random.default_rng(2), np.array([*np.ndindex(3, 3)]) * 0.7
    pairs = [(i, j) for i in range(9) for j in range(i) if abs(nodes[i] - nodes[j]).sum() < 1]
    known, scores, errors = np.append(0.0, np.full(8, np.nan)), [], []
    for _ in range(200):
        noise = rng.standard_normal((9, 400, 2))
        controls = noise + blur * rng.standard_normal(noise.shape)
        found = [*map(Moments.of, nodes[:, None] + noise, controls)]
        links = [
            Link.between(i, j, *(found[end][int(i - j == 1)].times(-0.7) for end in (i, j)))
            for i, j in pairs
        ]
        solution = integrate_network(links, known)
        scores.append((solution.log_z[-1] - nodes[-1] @ nodes[-1] / 2) / solution.errors[-1])
        errors.append(solution.errors[-1])
    assert abs(np.mean(scores)) < 5 / np.sqrt(200)
    assert np.std(scores) == pytest.approx(np.sqrt(19 / 17), rel=5 / np.sqrt(400))
    assert (np.mean(errors) < 0.02) == (blur < 1)


def test_convex_interpolation_follows_a_kink():
    nodes, grid = np.array([0.0, 1.0]), np.linspace(0, 2, 21)
    found = interpolate_convex(nodes, np.array([0.0, 1.0]), np.array([0.0, 10.0]), grid)
    assert np.all(found >= np.maximum(10 * (grid - 0.9), 0) - 1e-12)
    np.testing.assert_allclose(found[[0, 5, 10, 20]], [0, 0, 1, 11], atol=1e-12)

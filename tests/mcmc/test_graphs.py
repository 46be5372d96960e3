import numpy as np
import pymc as pm

from pymc_mrf.mcmc.graphs import Reader, is_random, named_data, parents, term_parents
from tests.checks import INTERPRETED


def test_randomness_is_seen_in_models_and_in_logp_graphs():
    with pm.Model() as model:
        data, h = pm.Data("data", 2.0), pm.Exponential("h", 1)
    assert is_random(data * h)
    assert is_random(model.replace_rvs_by_values([data * h])[0])
    assert not is_random(data * 2)
    assert not is_random(np.ones(2))
    assert named_data([data * h]) == [data]


def test_parents_stop_at_free_variables_unless_a_transform_looks_through():
    with pm.Model() as model:
        top = pm.Exponential("top", 1)
        plain, bounded = pm.Exponential("plain", top), pm.Uniform("bounded", 0, top)
    assert parents(model, [2 * plain]) == {plain}
    assert parents(model, [2 * bounded]) == {bounded, top}
    assert term_parents(model, plain) == {plain, top}


def test_a_reader_follows_the_point_and_the_data():
    with pm.Model() as model:
        data, h = pm.Data("data", 2.0), pm.Exponential("h", 1)
        reader = Reader.of(model, [data, data * h], INTERPRETED)
        pm.set_data({"data": 5.0})
    np.testing.assert_allclose(reader({"h_log__": np.array(np.log(3))}), [5, 15])

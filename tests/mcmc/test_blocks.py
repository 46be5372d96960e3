import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

from pymc_mrf.mcmc.blocks import BlockStep, Count, Part, Parts, observe
from tests.checks import INTERPRETED, QUIET


class Square(Part):
    def shape(self, k):
        return (2, 2)

    def draw(self, rng, k):
        return k + rng.standard_normal((2, 2))

    def logp(self, value, k):
        return pm.logp(pm.Normal.dist(k), value).sum()

    def start(self, k):
        return k


class Signs(Part):
    dtype = "int64"

    def shape(self, square):
        return (square.shape[0],)

    def draw(self, rng, square):
        return square[0] > 0

    def logp(self, value, square):
        return pt.zeros(())


class Climb:
    """Raises k to its cap."""

    def __init__(self, name):
        self.name = name

    def begin(self, point, rng, tune, draws, learnt):
        self.point = point
        return self

    def draw(self):
        self.point[self.name][...] = min(self.point[self.name] + 1, 3)

    def stats(self):
        return {}

    def read(self, changed):
        pass


class Climbing(BlockStep):
    family = "Toy"
    roles = ("k", "square")

    def plan(self, model, block, compile_kwargs):
        self.children = [term.name for term in block.children]
        return Climb(block.parts["k"].name)


def toy(name):
    parts = Parts("Toy", name)
    k = parts.add("k", Count(1, 3, "most"), np.log([2, 1, 1]))
    return parts.add("square", Square(), k, dims=("row", "column"))


@pytest.mark.parametrize("options", [{}, INTERPRETED])
def test_prior_draws_of_any_rank_and_type(options):
    with pm.Model() as model:
        observe("y", Signs(), toy(""), observed=[0, 1])
    k, square, y = pm.draw(model.basic_RVs, 2000, random_seed=1, **options)
    assert k.dtype == y.dtype == np.int64
    assert abs(np.mean(k == 1) - 0.5) < 5 * 0.5 / np.sqrt(2000)
    assert abs(np.std(square - k[:, None, None]) - 1) < 5 / np.sqrt(16000)
    np.testing.assert_array_equal(y, square[:, 0] > 0)


def test_one_variable_stands_for_its_block_in_a_copied_model():
    with pm.Model() as model:
        toy("a")
        pm.Potential("pull", toy("b").sum())
    model = model.copy()
    step = Climbing([model["b_k"]], model=model)
    assert [v.name for v in step.vars] == ["b_k", "b_square"]
    assert step.children == ["pull"]


def test_blocks_take_turns_and_warn_at_the_cap():
    with pm.Model():
        toy("a"), toy("b")
        with pytest.warns(UserWarning, match="at the cap most=3"):
            idata = pm.sample(5, tune=0, chains=1, step=Climbing(), **QUIET)
    np.testing.assert_array_equal(idata.posterior["b_k"][0], [2, 3, 3, 3, 3])


def test_what_a_step_cannot_update_is_refused():
    with pm.Model() as model:
        square, x = toy("a"), pm.Normal("x")
        with pytest.raises(ValueError, match="cannot update x"):
            Climbing([square, x])
    with pytest.raises(ValueError, match="its k is observed or fixed"):
        Climbing(model=pm.do(model, {"a_k": 2}))

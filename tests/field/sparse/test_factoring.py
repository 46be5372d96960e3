"""A table's factored rows must be its plain rows, and anything else must stay plain."""

import numpy as np
import pymc as pm
import pytest
from scipy import sparse

import pymc_mrf as mrf
from pymc_mrf.field.sparse.factoring import Factoring
from pymc_mrf.field.sparse.moves.frames import fit_frame
from pymc_mrf.field.sparse.moves.target import predict, push
from tests.checks import INTERPRETED, warm_step

SAMPLES, CELLS = 7, 19


@pytest.fixture(scope="module")
def sampler():
    rng, knots = np.random.default_rng(0), np.linspace(0, CELLS, 4)
    basis = np.array([np.interp(np.arange(CELLS), knots, hat) for hat in np.eye(4)])
    counts = rng.poisson(3, (SAMPLES, CELLS))
    counts[2] = 0  # leaves the table
    with pm.Model() as model:
        shared = mrf.MRFLogIntensity(
            "nu", mrf.Partition(np.arange(CELLS + 1)), gamma=1, level=(0, 1)
        )
        own = mrf.MRFLogIntensity("own", mrf.Partition(np.arange(5)), gamma=1, shape=(5, 4))
        mixed = rng.normal(size=(SAMPLES, 2)) @ own[:2] + own[2 + np.arange(SAMPLES) % 3]
        exposure = rng.uniform(1, 2, CELLS)
        mrf.CellCounts("y", shared + mixed @ basis, exposure=exposure, observed=counts)
        pm.Binomial("after", 5, logit_p=shared[:3], observed=[1, 2, 3])
    return warm_step(model, model.free_RVs, compile_kwargs=INTERPRETED)[0]._run.sampler


def test_a_table_with_covariates_and_groups_has_a_curve_for_each_pattern_of_weights(sampler):
    # The shared field, two effects, two groups and the totals. A group of one sample shares that
    # sample's curve.
    assert sampler.system.factoring.weights.shape == (SAMPLES - 1, 1 + 2 + 2 + SAMPLES - 1)


def test_predictors_and_gradients_are_those_of_the_plain_rows(sampler):
    rows, rng = sampler.system.matrix(), np.random.default_rng(1)
    force, x = map(rng.standard_normal, rows.shape)
    predictor, gradient = np.empty_like(force), np.empty_like(x)
    predict(sampler._target, x, predictor)
    push(sampler._target, force, gradient)
    offsets = sampler.block.target.entries[rows.nnz :]
    np.testing.assert_allclose(predictor, rows @ x + offsets, atol=1e-12)
    np.testing.assert_allclose(gradient, force @ rows, atol=1e-12)


def test_the_frame_has_the_precision_of_the_plain_rows(sampler):
    fit_frame(sampler.handle, sampler.frame)
    rows = sampler.system.matrix().toarray()
    precision = rows.T * sampler.block.expansion.weights @ rows
    log_det = sampler.frame.owner[2][0]
    assert 2 * log_det == pytest.approx(np.linalg.slogdet(precision)[1], abs=1e-4)


@pytest.mark.parametrize("fault", ["an entry differs", "an entry is missing", "nothing is shared"])
def test_other_tables_are_left_alone(fault):
    rng = np.random.default_rng(0)
    table = np.einsum("sj,cj->scj", rng.normal(size=(SAMPLES, CELLS)), np.eye(CELLS))
    if fault != "nothing is shared":
        table = np.einsum("s,cj->scj", rng.normal(size=SAMPLES), rng.normal(size=(CELLS, CELLS)))
        assert Factoring.of(sparse.csr_array(table.reshape(-1, CELLS)), 0, CELLS).spread.nnz
        table[3, 4, 5] *= (1 + 1e-6) * (fault == "an entry differs")
    assert not Factoring.of(sparse.csr_array(table.reshape(-1, CELLS)), 0, CELLS).spread.nnz

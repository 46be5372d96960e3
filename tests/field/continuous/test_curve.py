import numpy as np
import pytest

from pymc_mrf.field.continuous.moves.curve import Curve, measure, pull_terms
from pymc_mrf.field.continuous.outline import Outline
from pymc_mrf.mcmc.compiled import pack
from tests.field.continuous.cases import PARTITIONS, Reference, central_differences, fields


@pytest.mark.parametrize("identify", ["mean", "median"])
@pytest.mark.parametrize("cells", PARTITIONS.values(), ids=PARTITIONS)
def test_the_compiled_centre_and_spread_and_their_gradients(cells, identify):
    curve = Curve.on(Outline.of(cells, identify))
    handle = pack(curve)

    def summary(x):
        measure(handle, x)
        return curve.summary.copy()

    for field in fields(cells):
        slopes, exact = central_differences(summary, field, 1e-5), Reference(field, cells, identify)
        wanted = [exact.centre, np.log(exact.spread)]
        np.testing.assert_allclose(summary(field)[1:], wanted, atol=1e-6)
        gradients = np.zeros((3, field.size))
        for row, gradient in zip(curve.slopes, gradients, strict=True):
            pull_terms(handle, row, gradient)
        np.testing.assert_allclose(gradients.T, slopes, atol=1e-4)

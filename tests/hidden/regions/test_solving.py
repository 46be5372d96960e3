import numpy as np
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.sparse.csgraph import laplacian

from pymc_mrf.hidden.spatial.moves.solving import LANES, factorise, substitute
from pymc_mrf.mcmc.compiled import pack


def test_more_fields_than_lanes_are_coloured_and_solved():
    size, rng = 2 * LANES + 3, np.random.default_rng(1)
    links = sparse.random_array((size, size), density=0.1, rng=rng)
    precision = laplacian(links + links.T) + sparse.diags_array(rng.random(size))
    root, inverse = np.eye(size), np.eye(size)
    for how, fields in zip(factorise(precision), (root, inverse), strict=True):
        substitute(pack(how), fields, fields)
    assert_allclose(inverse @ precision, np.eye(size), atol=1e-12)
    assert_allclose(root.T @ root, inverse, atol=1e-12)

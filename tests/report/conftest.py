import numpy as np
import pytest
import xarray as xr

from pymc_mrf import Partition
from pymc_mrf.report import DensityFit

CHAINS = 4


def _tree(nu, group="posterior", **variables):
    """Return a tree like PyMC's, from arrays with a row for each draw."""
    arrays = {}
    for name, values in {"nu": nu, **variables}.items():
        dims = ["chain", "draw", *(f"{name}_dim_{i}" for i in range(values.ndim - 1))]
        arrays[name] = (dims, values.reshape(CHAINS, -1, *values.shape[1:]))
    coords = {"chain": np.arange(CHAINS), "draw": np.arange(len(nu) // CHAINS)}
    return xr.DataTree.from_dict({group: xr.Dataset(arrays, coords)})


def _dirichlet_tree(alpha, size=4000, seed=0, **options):
    """Return exact draws of a field whose probabilities are Dirichlet."""
    return _tree(
        np.log(np.random.default_rng(seed).gamma(alpha, size=(size, len(alpha)))), **options
    )


@pytest.fixture
def make_tree():
    return _tree


@pytest.fixture
def dirichlet_tree():
    return _dirichlet_tree


@pytest.fixture
def cells():
    return Partition([0, 0.5, 1, 2, 3, 5, np.inf], tails=1.5)


@pytest.fixture
def values():
    return np.random.default_rng(1).gamma(2, size=200)


@pytest.fixture(params=[False, True], ids=["flat", "smooth"])
def fit(request, cells, values):
    idata = _dirichlet_tree(2 + cells.count(values))
    return DensityFit.from_idata(idata, cells, observed=values, smooth=request.param)


@pytest.fixture
def with_zeros(cells, values):
    """A fit to 50 zeros and 200 positive values."""
    chance = np.random.default_rng(2).beta(51, 201, (4000, 1))
    idata = _dirichlet_tree(2 + cells.count(values), atom_probability=chance)
    return DensityFit.from_idata(idata, cells, observed=np.append(np.zeros(50), values), atoms=[0])

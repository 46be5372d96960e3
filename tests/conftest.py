import os
from pathlib import Path

import matplotlib
import pytensor
import pytest

matplotlib.use("Agg")
# An interpreted softmax would call the C compiler for each of its inner operations.
pytensor.config.cxx = ""


def pytest_collection_modifyitems(config, items):
    """Deselect the tests on data that the project does not ship, unless they are at hand."""
    if "PYMC_MRF_DATA" not in os.environ:
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("real_data")])
        items[:] = [item for item in items if not item.get_closest_marker("real_data")]


@pytest.fixture
def data_folder():
    return Path(os.environ["PYMC_MRF_DATA"])

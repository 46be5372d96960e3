import pytensor
import pytest


@pytest.fixture(autouse=True)
def no_c_compiler():
    """Even in an interpreted function, PyTensor would compile each op of an inner graph in C."""
    with pytensor.config.change_flags(cxx=""):
        yield

import pickle

import numpy as np
import pytest
from numba import njit

from pymc_mrf.mcmc.compiled import kernel


@kernel
def scaled(x, factor=2.0):
    if factor < 0:
        raise ValueError("negative factor")
    return factor * x


@kernel
def total(x, factor):
    return scaled(x).sum() + scaled(x[0], factor=factor) + scaled(1, 3)


def test_a_callee_is_linked_in_without_machine_code_of_its_own():
    assert total(np.array([1.0, 2.0]), 5.0) == 6 + 5 + 3
    assert not scaled.signatures


def test_a_callee_s_error_reaches_python():
    with pytest.raises(ValueError, match="negative factor"):
        total(np.ones(2), -1.0)


def test_an_ordinary_numba_function_can_call_a_kernel():
    assert njit(lambda x: scaled(x))(4.0) == 8


def test_a_kernel_can_be_sent_to_another_process():
    assert pickle.loads(pickle.dumps(total))(np.ones(1), 1.0) == 6

"""Simulation-based calibration, on more cells than quadrature can reach."""

import numpy as np
import pytest

from benchmarks.calibration import fields
from benchmarks.calibration.harness import calibrate
from pymc_mrf.field.reading import Smoothing


def verdict(case, fits):
    return calibrate(case, fits, np.random.default_rng(1)).verdict(1e-4)


@pytest.mark.parametrize("case", [fields.decreasing, fields.census])
def test_ranks_are_uniform(case):
    assert verdict(case, 100) == "passed"


def test_ranks_expose_a_normaliser_that_is_slightly_wrong(monkeypatch):
    log_z = Smoothing.log_z
    monkeypatch.setattr(Smoothing, "log_z", lambda self, point: 0.8 * log_z(self, point))
    assert verdict(fields.census, 40) == "FAILED"

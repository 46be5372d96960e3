"""The calibration harness, on a normal mean whose posterior is known."""

import numpy as np
import pymc as pm
import pytest

from benchmarks.calibration.harness import Case, calibrate, placeholder


class ExactStep:
    """Draws from the posterior, but for the faults that it is given."""

    def __init__(self, data, shift=0.0, stretch=1.0, memory=0.0, ignores_data=False):
        self.data, self.faults = data, (shift, stretch, memory, ignores_data)

    def setup_chain(self, rng, tune, draws):
        self.rng, self.z = rng, rng.standard_normal()

    def stop_tuning(self):
        pass

    def step(self, point):
        shift, stretch, memory, ignores_data = self.faults
        self.z = memory * self.z + np.sqrt(1 - memory**2) * self.rng.standard_normal()
        mu = self.data.get_value() / 2 + (shift + stretch * self.z) / np.sqrt(2)
        return {"mu": np.array(self.z if ignores_data else mu)}, []


@pytest.mark.parametrize(
    ("faults", "verdict"),
    [
        ({}, "passed"),
        ({"shift": 0.5}, "FAILED"),
        ({"stretch": 0.65}, "FAILED"),
        ({"ignores_data": True}, "FAILED"),  # Only the log likelihood shows this.
        ({"memory": 0.45}, "TOO CORRELATED"),
    ],
)
def test_the_verdict(faults, verdict):
    def case():
        mu, data = pm.Normal("mu"), placeholder("y", 0.0)
        pm.Normal("y", mu, observed=data)
        return Case(ExactStep(data, **faults), {"tied": mu > 0}, thin=1, tune=0)

    assert calibrate(case, 200, np.random.default_rng(1)).verdict(1e-4) == verdict

"""Hazards, regressions and intensities answer from their files alone."""

import json
import pickle
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

import pymc_mrf as mrf

SAVED = Path(__file__).parent / "saved"
ANSWERS = json.loads((SAVED / "line_1.json").read_text())


@pytest.mark.parametrize("name", ANSWERS)
def test_a_saved_fit_keeps_its_answers_through_another_file_and_a_pickle(name, tmp_path):
    first, expected = mrf.load(SAVED / f"{name}_1.nc"), ANSWERS[name]
    first.save(tmp_path / "again.nc")
    fit = pickle.loads(pickle.dumps(mrf.load(tmp_path / "again.nc")))
    assert type(fit).__name__ == f"{name.title()}Fit"
    for kind, means in expected["means"].items():
        band = fit.band(expected["grid"], kind=kind, covariates=expected["covariates"])
        np.testing.assert_allclose(band["mean"], means)
    assert repr(fit) == repr(first)
    assert "precision" in fit.summary(kind="stats").index
    assert len(fit.plot().get_viz("figure").axes[0].lines) >= 1
    plt.close("all")


def test_bad_questions_are_refused():
    fit = mrf.load(SAVED / "hazard_1.nc")
    for ask, message in [
        (lambda: fit.plot("pdf"), "kind must be one of"),
        (lambda: fit.survival([1, np.nan]), "time are missing"),
        (lambda: fit.survival([1, 2, 3], [[1], [2]]), "one for each point"),
        (lambda: fit.survival(1, [[1, 2]]), "covariates needs"),
    ]:
        with pytest.raises(ValueError, match=message):
            ask()

import json
from pathlib import Path

import numpy as np
import pytest

import pymc_mrf as mrf

SAVED = Path(__file__).parent / "saved"
POINTS = np.array([[0.1, 0.2], [0.7, 0.4]])


def answers(fit):
    if isinstance(fit, mrf.DiseaseMapFit):
        return [
            *fit.table().drop(columns="median").loc["r27"],
            fit.boundaries()["probability"].mean(),
        ]
    band = fit.band(POINTS)
    return [*band["mean"].values.tolist(), *band["upper"].values.tolist()]


@pytest.mark.parametrize("kind", ["disease_map", "surface", "circular", "planar"])
def test_a_file_of_the_first_version_gives_its_answers(kind):
    recorded = json.loads((SAVED / "maps_1.json").read_text())[kind]
    np.testing.assert_allclose(answers(mrf.load(SAVED / f"{kind}_1.nc")), recorded, rtol=1e-9)

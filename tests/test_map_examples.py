import matplotlib.pyplot as plt
import pytest

from examples import disease_map, plane_and_circle

SHORT = {"chains": 1, "draws": 30, "tune": 30}


@pytest.mark.filterwarnings("ignore:The chains may not")
@pytest.mark.parametrize(
    ("example", "options", "printed"),
    [
        (disease_map.main, {}, "Anson"),
        (plane_and_circle.geyser, {"cells": 24}, "under an hour: 0.2"),
        (plane_and_circle.wind, {}, "north-east: 0.2"),
        (plane_and_circle.earthquakes, {"cells": (20, 12)}, "175 degrees: 0."),
    ],
)
def test_an_example_prints_its_result_and_draws_it(example, options, printed, tmp_path, capsys):
    example(tmp_path, **SHORT, **options)
    plt.close("all")
    assert printed in capsys.readouterr().out
    assert list(tmp_path.glob("*.png"))

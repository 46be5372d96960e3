import matplotlib.pyplot as plt
import pytest

from examples import galaxies, measurement_error


@pytest.mark.filterwarnings("ignore:The chains may not", "ignore:Estimated shape")
@pytest.mark.parametrize(
    ("example", "figures", "words"), [(galaxies, 3, "elpd"), (measurement_error, 2, "Normal prior")]
)
def test_an_example_writes_its_figures_and_a_table(example, figures, words, tmp_path, capsys):
    example.main(tmp_path, draws=100, tune=50, chains=1)
    plt.close("all")
    assert len(list(tmp_path.glob("*.png"))) == figures
    assert words in capsys.readouterr().out

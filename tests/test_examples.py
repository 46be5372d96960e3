import matplotlib.pyplot as plt

from examples import income


def test_the_income_example_writes_its_figures_and_a_summary(tmp_path, capsys):
    income.main(tmp_path)
    plt.close("all")
    assert sorted(path.stem for path in tmp_path.iterdir()) == [f"figure_{n}" for n in range(2, 8)]
    printed = capsys.readouterr().out
    assert "employed men" in printed
    assert "r_hat" in printed

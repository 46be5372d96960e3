import matplotlib.pyplot as plt

from examples import curves


def test_the_example_writes_its_figures_and_findings(tmp_path, capsys):
    curves.main(tmp_path)
    plt.close("all")
    assert len(list(tmp_path.glob("*.png"))) == 4
    assert "hazard ratio[female]" in capsys.readouterr().out

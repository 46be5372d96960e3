import runpy
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

EXAMPLES = Path(__file__).parents[2] / "examples"
EXPECTED = {
    "coal": (4, "1885 to 1895) = 0.9"),
    "curves": (4, "hazard ratio[female]"),
    "discoveries": (4, "P(no discovery in 1960)"),
    "disease_boundaries": (3, "elpd"),
    "disease_map": (2, "Anson"),
    "galaxies": (3, "elpd"),
    "income": (6, "employed men"),
    "measurement_error": (2, "Normal prior"),
    "plane_and_circle": (4, "under an hour: 0.2"),
}


@pytest.mark.parametrize("script", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.stem)
def test_a_script_prints_its_findings_and_writes_its_figures(script, tmp_path, monkeypatch, capsys):
    figures, words = EXPECTED[script.stem]
    monkeypatch.setattr(sys, "argv", [str(script), str(tmp_path / "new")])
    runpy.run_path(str(script), run_name="__main__")
    assert words in capsys.readouterr().out
    assert len(list(tmp_path.glob("new/*.png"))) == figures


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_runs_and_converges(path):
    resources = {"metadata": {"path": EXAMPLES}}
    notebook = NotebookClient(nbformat.read(path, 4), resources=resources).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    assert "may not have converged" not in str(outputs)

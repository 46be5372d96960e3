import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
CODE = {
    page.name: re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}


@pytest.mark.parametrize("page", [page for page, blocks in CODE.items() if blocks])
def test_a_page_s_code_runs_from_top_to_bottom(page, tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    scope = {}
    for block in CODE[page]:
        exec(compile(block, page, "exec"), scope)
    assert {"fit", "idata", "cells", "surface", "model", "ages"} & scope.keys()

import re
from pathlib import Path

import matplotlib.pyplot as plt

README = Path(__file__).parents[1] / "README.md"


def test_the_readmes_code_runs():
    scope = {}
    for block in re.findall(r"```python\n(.*?)```", README.read_text(), re.DOTALL):
        exec(block, scope)
    plt.close("all")
    assert 15 < scope["fit"].ppf(0.5) < 25
    assert scope["idata"].posterior["nu"].shape[-1] == len(scope["cells"])

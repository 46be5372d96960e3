"""Install a wheel and a git URL, with pip and with uv, and run the README's first example.

Each goes into a new environment outside the checkout, which is then made read-only. That binds
only a user who is not root. The git URL holds the last commit.
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

ROOT = Path(__file__).parents[1].resolve()
EXAMPLE = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[0]
CHECK = """
fit.plot().savefig("plot.png")
fit.save("fit.nc")
assert mrf.load("fit.nc").ppf(0.5) == fit.ppf(0.5) and "site-packages" in mrf.__file__
"""


def run(*command, **options):
    subprocess.run(list(map(str, command)), check=True, **options)


def check(installer, source, folder):
    python, uv = folder / "env/bin/python", (sys.executable, "-m", "uv", "--quiet")
    if installer == "pip":
        run(sys.executable, "-m", "venv", folder / "env")
        run(python, "-m", "pip", "install", "--quiet", source)
    else:
        run(*uv, "venv", "--python", sys.executable, folder / "env")
        run(*uv, "pip", "install", "--python", python, source)
    run("chmod", "-R", "a-w", folder / "env")
    start, bare = time.perf_counter(), {"HOME": str(folder), "PATH": os.defpath}
    run(python, "-c", EXAMPLE + CHECK, cwd=folder, env=bare)
    beside = any((folder / "env").rglob("*.nbi"))
    return time.perf_counter() - start, "beside the package" if beside else "in the home folder"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as built:
        run(sys.executable, "-m", "uv", "--quiet", "build", "--out-dir", built, ROOT)
        sources = {"wheel": next(Path(built).glob("*.whl")), "git URL": f"git+{ROOT.as_uri()}"}
        for installer, name in product(("pip", "uv"), sources):
            with tempfile.TemporaryDirectory() as folder:
                seconds, place = check(installer, sources[name], Path(folder))
            print(f"{installer}, {name}: ran in {seconds:.0f} s, with kernels kept {place}")

import logging
import subprocess
import sys

from numba import njit

import pymc_mrf as mrf
from pymc_mrf.mcmc import compiled


def test_importing_registers_the_step_and_loads_nothing_heavy():
    code = (
        "import sys, pymc; before = set(sys.modules); import pymc_mrf;"
        "print(sorted({'numba', 'arviz_stats', 'scipy.stats'} & set(sys.modules) - before));"
        "print(pymc.step_methods.STEP_METHODS[-1].__name__)"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert printed.split() == ["[]", "SegmentRescaleMetropolis"]


def test_every_public_name_exists():
    assert [name for name in mrf.__all__ if not callable(getattr(mrf, name))] == []


def test_compiling_a_sampler_is_announced_once(caplog, monkeypatch):
    monkeypatch.setattr(compiled._NOTICE, "is_given", False)
    with caplog.at_level(logging.WARNING, "pymc_mrf"):
        for module in ("user", "pymc_mrf.field.moves.first", "pymc_mrf.field.moves.second"):

            def move():
                return 1

            move.__module__ = module
            njit(move)()
            assert len(caplog.records) == (module != "user")

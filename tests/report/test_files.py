import json
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

from pymc_mrf.report import DensityFit, load

SAVED = Path(__file__).parent / "saved"
ANSWERS = """
import json, sys
from pymc_mrf.report import load

fit = load(sys.argv[1])
grid = [-1, 0, 0.3, 1, 2.75, 40]
numbers = {
    "logpdf": fit.logpdf(grid[1:]),
    "cdf": fit.cdf(grid),
    "ppf": fit.ppf([0.05, 0.5, 0.999]),
    "moments": [fit.mean(), fit.std()],
    "gini": fit.draws.gini()[:, 0].values,
    "observed": sum(map(list, fit.observed), []),
}
words = [fit.label, *fit.notes, fit.cells.closed, fit.model]
print(json.dumps({"words": words, "numbers": {k: list(v) for k, v in numbers.items()}}, indent=1))
"""


@pytest.mark.parametrize("name", ["version_1_flat", "version_1_smooth"])
def test_a_kept_file_gives_its_answers_in_a_new_process(name):
    """These files are never rewritten: every later version must read them."""
    command = [sys.executable, "-c", ANSWERS, SAVED / f"{name}.nc"]
    found = json.loads(subprocess.check_output(command, cwd=SAVED.parents[2]))
    expected = json.loads((SAVED / f"{name}.json").read_text())
    assert found["words"] == expected["words"]
    for key, numbers in expected["numbers"].items():
        assert_allclose(found["numbers"][key], numbers, rtol=1e-9, err_msg=key)


def test_a_round_trip_changes_nothing(fit, tmp_path):
    fit = DensityFit.from_idata(fit.idata, fit.cells, smooth=fit.smooth, label='é/"\n', notes="Ü")
    fit.save(tmp_path / "fit.nc")
    again = load(str(tmp_path / "fit.nc"))
    assert again.idata.identical(fit.idata)
    assert (repr(again), again.loo().elpd) == (repr(fit), fit.loo().elpd)
    again.save(tmp_path / "fit.nc")
    assert [path.name for path in tmp_path.iterdir()] == ["fit.nc"]


def test_what_netcdf_rejects_is_saved_as_text(fit, tmp_path):
    intervals = pd.IntervalIndex.from_breaks(fit.cells.edges)
    posterior = fit.idata["posterior"].to_dataset().assign_coords(nu_dim_0=intervals)
    fit.idata["posterior"] = posterior.assign_attrs(tuned=True, seed=None, options={"a": 1})
    before = fit.idata.copy(deep=True)
    fit.save(tmp_path / "fit.nc")
    again = load(tmp_path / "fit.nc")
    assert again.idata["posterior"].attrs == {
        "tuned": "True",
        "seed": "None",
        "options": "{'a': 1}",
    }
    assert again.idata["posterior"]["nu_dim_0"][0] == "(0.0, 0.5]"
    assert again.mean() == fit.mean()
    assert fit.idata.identical(before)


def test_a_failed_save_leaves_the_earlier_file(fit, tmp_path, monkeypatch):
    path = tmp_path / "fit.nc"
    fit.save(path)
    earlier = path.read_bytes()

    def fill_the_disk(tree, target, **options):
        Path(target).write_bytes(b"half a file")
        raise OSError("No space left on device")

    monkeypatch.setattr(xr.DataTree, "to_netcdf", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        fit.save(path)
    assert path.read_bytes() == earlier
    assert list(tmp_path.iterdir()) == [path]


def test_saving_keeps_a_files_permissions_and_links(fit, tmp_path):
    path, link = tmp_path / "fit.nc", tmp_path / "latest.nc"
    path.touch(0o600)
    link.symlink_to(path)
    fit.save(link)
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o600
    assert load(path).mean() == fit.mean()


def test_bad_paths(fit, tmp_path):
    with pytest.raises(FileNotFoundError, match="no folder"):
        fit.save(tmp_path / "missing" / "fit.nc")
    with pytest.raises(IsADirectoryError, match="Add a file name"):
        fit.save(tmp_path)
    with pytest.raises(FileNotFoundError):
        load(tmp_path / "fit.nc")


def test_newer_foreign_and_damaged_files(fit, tmp_path, dirichlet_tree):
    path = tmp_path / "fit.nc"
    fit.save(path)
    whole = path.read_bytes()
    with h5py.File(path, "r+") as file:
        file["density"].attrs["format_version"] = 2
    with pytest.raises(ValueError, match=r"has format version 2.*Upgrade"):
        load(path)
    dirichlet_tree(np.ones(3)).to_netcdf(path, engine="h5netcdf")
    with pytest.raises(ValueError, match=r"fit\.nc does not hold a fit"):
        load(path)
    for content in (b"", b"wage\n1\n", whole[: len(whole) // 2]):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=r"not a file written by a fit"):
            load(path)

"""Sudden infant deaths in the 100 counties of North Carolina, 1974 to 1978, under BYM2.

The map and the counts ship with libpysal (Cressie, Statistics for Spatial Data, 1991).
Run it with `python examples/disease_map.py [folder]`. It writes two maps to the folder.
"""

import sys
from pathlib import Path

import geopandas as gpd
import libpysal

import pymc_mrf as mrf

HERE = Path(__file__).parent


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    counties = gpd.read_file(libpysal.examples.get_path("sids2.shp")).set_index("NAME")
    births, deaths = counties["BIR74"], counties["SID74"]
    expected = births * deaths.sum() / births.sum()
    covariates = {"non-white share of births": counties["NWBIR74"] / births}

    fit = mrf.fit_disease_map(deaths, expected, counties, covariates, random_seed=1974)
    print(fit.summary())
    print(fit.table(threshold=1.5).nlargest(5, "relative_risk").round(2))
    fit.plot().savefig(folder / "relative_risk.png")
    fit.plot(kind="exceedance", threshold=1.5).savefig(folder / "exceedance.png")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else HERE / "output")

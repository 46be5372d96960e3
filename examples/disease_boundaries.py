"""Sudden infant deaths in the counties of North Carolina, 1974 to 1978, under BYM2 and Potts.

The map and the counts ship with libpysal (Cressie, Statistics for Spatial Data, 1991).
Run it with `python examples/disease_boundaries.py [folder]`. It writes three maps to the folder.
"""

import sys
from pathlib import Path

import arviz as az
import geopandas as gpd
import libpysal
from matplotlib.colors import LogNorm

import pymc_mrf as mrf

HERE = Path(__file__).parent


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    counties = gpd.read_file(libpysal.examples.get_path("sids2.shp")).set_index("NAME")
    births, deaths = counties["BIR74"], counties["SID74"]
    expected = births * deaths.sum() / births.sum()

    fits = {
        model: mrf.fit_disease_map(deaths, expected, counties, model=model, random_seed=1)
        for model in ("bym2", "potts")
    }
    for model, fit in fits.items():
        print(fit)
        fit.plot(norm=LogNorm(1 / 2.5, 2.5)).savefig(folder / f"{model}.png")
    print(az.compare({model: fit.loo() for model, fit in fits.items()}))

    potts = fits["potts"]
    print(potts.k_probabilities().round(3))
    print(potts.boundaries().nlargest(5, "probability").round(2))
    potts.plot(kind="boundaries").savefig(folder / "boundaries.png")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else HERE / "output")

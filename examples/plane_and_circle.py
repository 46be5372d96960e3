"""A density of two columns, a density on a circle, and an intensity in the plane.

Run it with `python examples/plane_and_circle.py [folder]`. It writes four figures to the folder.
"""

import sys
from pathlib import Path

import pandas as pd

import pymc_mrf as mrf

HERE = Path(__file__).parent
DATA = HERE / "data"


def geyser(folder):
    """The lengths of Old Faithful's eruptions, and of the waits between them."""
    fit = mrf.fit_density(pd.read_csv(DATA / "faithful.csv"), random_seed=1)
    print(fit)
    print(f"Under 3 minutes, with a wait under an hour: {fit.cdf([3, 60]):.2f}")
    fit.plot().savefig(folder / "geyser.png")
    fit.marginal("waiting").plot().savefig(folder / "waiting.png")


def wind(folder):
    """The wind at Kennedy airport in each hour of 2013, recorded to ten degrees."""
    table = pd.read_csv(DATA / "jfk_wind.csv")
    fit = mrf.fit_density(table["direction"], frequencies=table["hours"], period=360, random_seed=1)
    print(fit)
    print(f"From between north-west and north-east: {fit.cdf(45) - fit.cdf(-45):.2f}")
    fit.plot(polar=True).savefig(folder / "wind.png")


def earthquakes(folder):
    """A thousand earthquakes near Fiji, in events per square degree."""
    events = pd.read_csv(DATA / "fiji_quakes.csv")
    fit = mrf.fit_intensity(events, ((165, 190), (-40, -10)), random_seed=1)
    print(fit)
    west = fit.draws.count(((165, 175), (-40, -10))) / fit.draws.count()
    print(f"Share west of 175 degrees: {west.values.mean():.3f} (sd {west.values.std():.3f})")
    fit.plot().savefig(folder / "earthquakes.png")


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    for example in (geyser, wind, earthquakes):
        example(folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else HERE / "output")

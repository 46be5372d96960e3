"""How many clusters are there among the velocities of 82 galaxies?

Fits Richardson and Green's mixture, the Dirichlet process mixture, a Pólya tree and the Markov
random field, and ranks them. Run it with `python examples/galaxies.py [folder]`.
"""

import sys
import warnings
from pathlib import Path

import arviz as az
import pandas as pd

import pymc_mrf as mrf

HERE = Path(__file__).parent


def velocities():
    """Return them in 1000 km/s, with the misprint that the MASS package documents put right."""
    recorded = pd.read_csv(HERE / "data" / "galaxies.csv")["velocity"].replace(26690, 26960)
    return (recorded / 1000).rename("Velocity, 1000 km/s")


def main(folder):
    x, options = velocities(), {"random_seed": 1997}
    fits = {
        "Finite mixture": mrf.fit_mixture(x, **options),
        "Dirichlet process mixture": mrf.fit_mixture(x, "dirichlet-process", **options),
        "Pólya tree": mrf.fit_partition(x, **options),
        "Markov random field": mrf.fit_density(x, **options),
    }
    finite = fits["Finite mixture"]
    print(finite, finite.k_probabilities().loc[3:12].round(3), sep="\n\n")
    with warnings.catch_warnings():
        # The few galaxies in the outer clusters sway each fit. The table shows this as well.
        warnings.filterwarnings("ignore", "The Pareto shape")
        print("", az.compare({name: fit.loo() for name, fit in fits.items()}), sep="\n")

    folder.mkdir(parents=True, exist_ok=True)
    mrf.plot_densities(fits, cols=["fit"], col_wrap=2).savefig(folder / "galaxies_densities.png")
    for kind in ("k", "coclustering"):
        finite.plot(kind).savefig(folder / f"galaxies_{kind}.png")
    print(f"\nThe figures are in {folder}")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else HERE / "output")

"""When did coal-mining disasters become rarer? `python examples/coal.py [folder]`"""

import sys
from pathlib import Path

import pandas as pd

import pymc_mrf as mrf

HERE = Path(__file__).parent


def main(folder):
    years = pd.read_csv(HERE / "data" / "coal.csv")["date"]
    fit = mrf.fit_changepoints(years, window=(1851, 1963), label="Year", random_seed=1)

    print(fit, fit.summary().round(2).to_string(), sep="\n\n")
    print(f"\nP(a change from 1885 to 1895) = {fit.change_probability(1885, 1895):.2f}")
    before, after = fit.intensity([1870, 1920])
    print(f"Disasters a year: {before:.1f} in 1870, {after:.1f} in 1920")

    folder.mkdir(parents=True, exist_ok=True)
    for kind in ("intensity", "k", "positions", "changes"):
        fit.plot(kind).savefig(folder / f"coal_{kind}.png")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else HERE / "output")

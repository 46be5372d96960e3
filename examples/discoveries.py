"""Do great discoveries come in waves? `python examples/discoveries.py [folder]`

A hidden chain lets a rate return; change points give each stretch its own.
"""

import sys
from pathlib import Path

import pandas as pd

import pymc_mrf as mrf

HERE = Path(__file__).parent


def main(folder):
    table = pd.read_csv(HERE / "data" / "discoveries.csv")
    fit = mrf.fit_hmm(table["count"], times=table["year"], label="Discoveries", random_seed=1)

    print(fit, fit.summary().round(2).to_string(), fit.transition().round(2), sep="\n\n")
    next_year = fit.forecast(1, random_seed=1)
    print(f"\nP(no discovery in 1960) = {(next_year == 0).mean():.2f}\n")

    steps = mrf.fit_changepoints(table["year"], counts=table["count"], random_seed=1)
    print(steps)

    folder.mkdir(parents=True, exist_ok=True)
    for kind in ("level", "states", "k"):
        fit.plot(kind).savefig(folder / f"discoveries_{kind}.png")
    steps.plot().savefig(folder / "discoveries_steps.png")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else HERE / "output")

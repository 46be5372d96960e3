"""Do great discoveries come in waves? `python examples/discoveries.py [folder for plots]`

A hidden chain lets a rate return; change points give each stretch its own.
"""

import sys
from pathlib import Path

import pandas as pd

import pymc_mrf as mrf

table = pd.read_csv(Path(__file__).parent / "data" / "discoveries.csv")
fit = mrf.fit_hmm(table["count"], times=table["year"], label="Discoveries", random_seed=1)

print(fit, fit.summary().round(2).to_string(), fit.transition().round(2), sep="\n\n")
next_year = fit.forecast(1, random_seed=1)
print(f"\nP(no discovery in 1960) = {(next_year == 0).mean():.2f}\n")

steps = mrf.fit_changepoints(table["year"], counts=table["count"], random_seed=1)
print(steps)

for folder in sys.argv[1:]:
    for kind in ("level", "states", "k"):
        fit.plot(kind).savefig(Path(folder) / f"discoveries_{kind}.png")
    steps.plot().savefig(Path(folder) / "discoveries_steps.png")

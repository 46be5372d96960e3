"""A hazard, a monotone regression and an intensity, each on real data.

Run it with `python examples/curves.py [folder]`. It writes its figures to the folder.
"""

import sys
from pathlib import Path

import pandas as pd

import pymc_mrf as mrf

HERE = Path(__file__).parent
SEED = 1996


def lung_cancer():
    """Survival with advanced lung cancer, and how age, sex and fitness change its hazard."""
    lung = pd.read_csv(HERE / "data" / "lung.csv").dropna()
    covariates = {"age": lung["age"], "female": lung["sex"] == 2, "ecog": lung["ph_ecog"]}
    fit = mrf.fit_hazard(
        lung["time"], lung["event"], covariates=covariates, label="days", random_seed=SEED
    )
    print(fit.summary(round_to=3))
    patient = {"age": 60, "female": True, "ecog": 1}
    print(f"A woman of 60 with ECOG score 1 survives a year: {fit.survival(365, patient):.0%}")
    return {"lung_survival": fit.plot(covariates=patient), "lung_hazard": fit.plot("hazard")}


def menarche():
    """The share of girls in Warsaw who had reached menarche, which cannot fall with age."""
    girls = pd.read_csv(HERE / "data" / "menarche.csv")
    fit = mrf.fit_regression(
        girls["age"],
        girls["reached"],
        family="binomial",
        trials=girls["n"],
        constraints=mrf.Increasing(),
        random_seed=SEED,
    )
    print(fit.band([11, 12, 13, 14, 15]).to_dataframe().round(3))
    return {"menarche": fit.plot()}


def coal_mines():
    """The yearly rate of disasters in British coal mines."""
    dates = pd.read_csv(HERE / "data" / "coal.csv")["date"]
    fit = mrf.fit_intensity(dates, (1851, 1963), label="year", random_seed=SEED)
    fall = fit.draws.intensity(1910) / fit.draws.intensity(1870)
    print(f"The rate in 1910 was {fall.mean():.0%} (sd {fall.std():.0%}) of that in 1870.")
    return {"coal_intensity": fit.plot()}


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    for name, plot in (lung_cancer() | menarche() | coal_mines()).items():
        plot.savefig(folder / f"{name}.png", dpi=110)
    print(f"The figures are in {folder}")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else HERE / "output")

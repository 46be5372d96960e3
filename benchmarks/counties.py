"""Medians and Ginis of ten counties from their income brackets, against the published values.

Run as `PYMC_MRF_DATA=<folder> python benchmarks/counties.py`. The folder holds the tables
`county_bins` and `county_true` of the R package binsmooth (American Community Survey, 2006-2010),
as `county_income_bins.csv` and `county_income_true.csv`.
"""

import os
import time
from pathlib import Path

import numpy as np
import pandas as pd

import pymc_mrf as mrf

LARGE = 10_000
# The counts are estimates for whole populations. Assume that they are worth a random sample of
# this share of the households.
SAMPLED = 0.04


def counties():
    folder = Path(os.environ["PYMC_MRF_DATA"])
    bins = pd.read_csv(folder / "county_income_bins.csv")
    truths = pd.read_csv(folder / "county_income_true.csv").sort_values("households")
    for truth in truths[::-1].itertuples():
        rows = bins[bins["fips"] == truth.fips]
        yield truth, {"brackets": [*rows["bin_min"], np.inf], "counts": rows["households"]}


def compare(fit, truth):
    """Return the errors of the median and the Gini, and whether their 90% intervals cover."""
    medians, ginis = fit.draws.median().values, fit.draws.gini().values
    covered = [
        np.quantile(draws, 0.05) <= value <= np.quantile(draws, 0.95)
        for draws, value in ((medians, truth.median_true), (ginis, truth.gini_true))
    ]
    converged = not any("converged" in note for note in fit.notes)
    return (
        medians.mean() / truth.median_true - 1,
        ginis.mean() - truth.gini_true,
        *covered,
        converged,
    )


def main():
    rng, records = np.random.default_rng(0), []
    print("| County | Households | Error of median | Error of Gini | CPU seconds |")
    print("|---|--:|--:|--:|--:|")
    for truth, table in counties():
        sample_size = max(SAMPLED * truth.households, 10)
        settings = {
            "Brackets and mean": {"mean": truth.mean_true},
            f"The same, as a {SAMPLED:.0%} sample": {
                "mean": truth.mean_true,
                "effective_n": sample_size,
            },
            f"Brackets alone, as a {SAMPLED:.0%} sample": {"effective_n": sample_size},
        }
        for name, options in settings.items():
            start = time.process_time()
            result = compare(mrf.fit_density(**table, **options, random_seed=rng), truth)
            records.append((name, truth.households > LARGE, *result))
            if "effective_n" not in options:
                print(
                    f"| {truth.county} | {truth.households:,} | {result[0]:+.2%} | "
                    f"{result[1]:+.4f} | {time.process_time() - start:.1f} |",
                    flush=True,
                )
    summarise(records)


def summarise(records):
    columns = ["given", "large", "median", "gini", "median_in", "gini_in", "converged"]
    print(
        "\n| Given | Worst median, large counties | Worst Gini, large counties "
        "| Medians covered | Ginis covered | Converged |\n|---|--:|--:|--:|--:|--:|"
    )
    for name, rows in pd.DataFrame(records, columns=columns).groupby("given", sort=False):
        worst = rows[rows["large"]][["median", "gini"]].abs().max()
        counts = " | ".join(f"{rows[column].sum()} of {len(rows)}" for column in columns[4:])
        print(f"| {name} | {worst['median']:.2%} | {worst['gini']:.4f} | {counts} |")


if __name__ == "__main__":
    main()

import numpy as np
import pandas as pd
import pytest


@pytest.mark.real_data
@pytest.mark.parametrize("row", range(10))
def test_brackets_and_a_mean_give_the_median_and_the_gini(converged, data_folder, row):
    truth = pd.read_csv(data_folder / "county_income_true.csv").iloc[row]
    bins = pd.read_csv(data_folder / "county_income_bins.csv").query(f"fips == {truth.fips}")
    edges = [*bins["bin_min"], np.inf]
    fit = converged(brackets=edges, counts=bins["households"], mean=truth.mean_true)
    assert fit.mean() == pytest.approx(truth.mean_true, rel=0.02)
    if truth.households > 10_000:
        assert fit.median() == pytest.approx(truth.median_true, rel=0.01)
        assert fit.draws.gini().mean() == pytest.approx(truth.gini_true, abs=0.01)

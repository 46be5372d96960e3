import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr

from pymc_mrf import Graph
from pymc_mrf.fit.map_data import MapData
from tests.domains.forms import FORMS

PATH = [(0, 1), (1, 2)]
NAMED = [("a", "b"), ("b", "c")]
COUNTS = pd.Series([7, 3, 5], list("cab"))


@pytest.mark.parametrize("form", sorted(set(FORMS) - {"shuffled index"}))
def test_columns_may_come_in_any_form(form):
    data = MapData.read(
        *(FORMS[form](v) for v in ([3, 5, 7], [1, 2, 4])), PATH, FORMS[form]([1, 0, 0])
    )
    table = np.column_stack([data.ranges, data.expected, data.covariates])
    assert table.tolist() == [[3, 3, 1, 1], [5, 5, 2, 0], [7, 7, 4, 0]]


@pytest.mark.parametrize("graph", [NAMED, Graph.from_edges(NAMED)])
def test_labelled_data_are_matched_by_label(graph):
    expected, covariate = {"b": 2, "c": 4, "a": 1}, xr.DataArray([9, 8, 6], {"r": list("cba")})
    data = MapData.read(COUNTS, expected, graph, {"income": covariate})
    table = np.column_stack([data.ranges[:, 0], data.expected, data.covariates])
    assert table.tolist() == [[3, 1, 6], [5, 2, 8], [7, 4, 9]]
    assert data.labels[data.rows].equals(COUNTS.index)


def test_numbered_edges_join_numbers_in_the_index_or_else_positions():
    for index, counts in {(2, 0, 1): [3, 5, 7], (370, 350, 360): [7, 3, 5]}.items():
        assert MapData.read(COUNTS.set_axis(index), 1, PATH).ranges[:, 0].tolist() == counts


def test_an_edge_list_leaves_islands_at_the_end():
    assert MapData.read([1, 2, 3, 4], 1, PATH).graph.components.tolist() == [0, 0, 0, 1]


def test_missing_and_suppressed_counts_become_ranges():
    counts = [3, None, None]
    assert MapData.read(counts, 1, PATH).informative.tolist() == [True, False, False]
    data = MapData.read(counts, 1, PATH, suppressed=([1, 1, None], [4, 4, None]))
    assert data.ranges.tolist() == [[3, 3], [1, 4], [0, np.inf]]


def test_covariates_keep_their_names():
    table = {"u": [1, 2, 4], "v": [True, False, False]}
    for form in (dict, pd.DataFrame, pl.DataFrame):
        assert MapData.read([1, 2, 3], 1, PATH, form(table)).covariate_names == ("u", "v")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"expected": {"a": 1, "b": 0, "c": 1}}, "none are expected.*5 in region 'b'"),
        ({"expected": {"a": 1, "b": None, "c": 1}}, "expected are missing.*region 'b'"),
        ({"expected": -1}, "expected are negative"),
        ({"expected": [1, 2, 3]}, "order is unclear"),
        ({"expected": pd.Series([1, 2, 3])}, "order is unclear"),
        ({"expected": {"a": 1, "b": 1, "d": 1}}, "unknown region 'd'"),
        ({"counts": COUNTS / 2}, "not whole numbers"),
        ({"counts": -COUNTS}, "negative"),
        ({"counts": COUNTS.astype(str)}, "not numbers"),
        ({"covariates": {"u": COUNTS * 0}}, "'u': it is constant"),
        ({"covariates": {"u": COUNTS.where(COUNTS > 3)}}, "'u' are missing.*region 'a'"),
        ({"suppressed": 5}, "pair"),
        ({"suppressed": (4, 1)}, "empty ranges"),
        ({"suppressed": (1, 4)}, "none is NaN"),
    ],
)
def test_bad_data_are_refused(changes, message):
    with pytest.raises(ValueError, match=message):
        MapData.read(**({"counts": COUNTS, "expected": 1, "graph": NAMED} | changes))

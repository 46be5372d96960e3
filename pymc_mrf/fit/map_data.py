"""The checked data of a disease map, in the order of its graph."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pymc as pm

from pymc_mrf.domains.graph import Graph, as_graph, lists_edges
from pymc_mrf.domains.graph_forms import edge_ends
from pymc_mrf.domains.inputs import as_floats, as_vector
from pymc_mrf.domains.labels import as_labels, in_order, index_of, is_positions, with_index
from pymc_mrf.field.ranges import PoissonRanges, as_ranges
from pymc_mrf.mcmc.arguments import MAX_COUNT


class MapData(NamedTuple):
    """Every array has a row for each region of `graph` in turn."""

    graph: Graph
    ranges: np.ndarray
    """Rows (least, most): equal for an exact count, and (0, inf) for a missing one."""
    expected: np.ndarray
    """Zero is allowed where the count may be zero."""
    covariates: np.ndarray
    """A column for each name, in the caller's units. There may be none."""
    covariate_names: tuple[str, ...]
    labels: pd.Index
    rows: np.ndarray
    """The region of each of the caller's rows."""

    @classmethod
    def read(
        cls, counts: Any, expected: Any, graph: Any, covariates: Any = None, suppressed: Any = None
    ) -> "MapData":
        """Return the data from the arguments of `fit_disease_map`."""
        counts = list(counts) if isinstance(counts, Iterator) else counts
        index = index_of(counts)
        graph = _graph_for(graph, counts, index).without_areas()
        aligned = graph.align(counts, "counts")
        labels = graph.labels
        if index is not None and is_positions(labels):
            labels = as_labels(aligned.index)
        by_label = index is not None and aligned.index.equals(labels)
        rows = labels.get_indexer(index) if by_label else np.arange(len(graph))
        regions = _Regions(graph, labels, rows)
        ranges = _ranges(regions.column(counts, "counts"), suppressed, regions)
        exposure = _expected(regions.column(expected, "expected"), ranges, regions)
        return cls(graph, ranges, exposure, *_covariates(covariates, regions), labels, rows)

    @property
    def informative(self) -> np.ndarray:
        """Whether each region's count says anything about its risk."""
        least, most = self.ranges.T
        return np.asarray((self.expected > 0) & ((least > 0) | np.isfinite(most)))

    @property
    def coords(self) -> dict[str, Any]:
        """The coordinates `region` and `covariate`, for `pm.Model`."""
        plain = self.labels.inferred_type in ("integer", "floating", "string", "datetime64")
        regions = self.labels.tolist() if plain else [str(label) for label in self.labels]
        return {"region": regions, "covariate": list(self.covariate_names)}

    def observe(self, relative_risk: Any) -> Any:
        """Add the likelihood `counts` to the model in context."""
        mean, (least, most) = self.expected * relative_risk, self.ranges.T
        if np.array_equal(least, most):
            return pm.Poisson("counts", mean, observed=least.astype(np.int64), dims="region")
        pm.modelcontext(None).add_coord("end", ["least", "most"])
        return PoissonRanges("counts", mean, observed=self.ranges, dims=("region", "end"))


class _Regions(NamedTuple):
    graph: Graph
    labels: pd.Index
    rows: np.ndarray

    def column(self, data: Any, name: str) -> np.ndarray:
        """Return a number for each region. A single one stands for all."""
        data = with_index(data)
        values = as_floats(data, name)
        if values.ndim == 0:
            return np.full(len(self.labels), values)
        values, index = as_vector(values, name), index_of(data)
        if index is not None and (not is_positions(index) or self.labels.isin(index).all()):
            series = pd.Series(values, index)
            return np.asarray(in_order(series, self.labels, name, self.graph.labelled))
        if not np.array_equal(self.rows, np.arange(self.rows.size)):
            raise ValueError(
                f"{name} has no labels, and counts is not in the graph's order, so its order is "
                "unclear. Pass it as a Series with the index of counts."
            )
        return np.asarray(in_order(values, self.labels, name))

    def refuse(self, bad: np.ndarray, values: Any, name: str, fault: str, remedy: str = "") -> None:
        if bad.any():
            first = int(bad.argmax())
            raise ValueError(
                f"{bad.sum()} of {bad.size} values of {name} are {fault}, the first being "
                f"{values[first]:g} in region {self.labels.tolist()[first]!r}. {remedy}".strip()
            )


def _graph_for(graph: Any, counts: Any, index: pd.Index | None) -> Graph:
    """Return the graph. A list of edges joins the labels of `counts`, or else its positions."""
    size = len(as_vector(as_floats(with_index(counts), "counts"), "counts"))
    if index is None or not lists_edges(graph):
        return as_graph(graph, size)
    ends = edge_ends(graph)
    # Numbers of which none is a label must be positions, as with counts indexed by long codes.
    if ends.dtype.kind in "iuf" and not ends.isin(index).any():
        return Graph.from_edges(graph, size)
    return Graph.from_edges(graph, labels=index.sort_values())


def _ranges(counts: np.ndarray, suppressed: Any, regions: _Regions) -> np.ndarray:
    known = ~np.isnan(counts)
    regions.refuse(np.isinf(counts) | (counts < 0), counts, "counts", "negative or infinite")
    remedy = "Give numbers of cases, not rates."
    regions.refuse(known & (counts % 1 != 0), counts, "counts", "not whole numbers", remedy)
    regions.refuse(counts > MAX_COUNT, counts, "counts", f"above the limit of {MAX_COUNT:g}")
    if suppressed is None:
        return np.where(known[:, None], counts[:, None], [0, np.inf])
    if not (isinstance(suppressed, tuple | list) and len(suppressed) == 2):
        raise ValueError(
            "suppressed must be a pair (least, most) between which the missing counts lie, "
            f"such as (1, 4); got {suppressed!r}."
        )
    ends = np.column_stack([regions.column(end, "suppressed") for end in suppressed])
    ends = np.where(np.isnan(ends), [0, np.inf], ends)
    ends = as_ranges(ends, "suppressed")
    if known.all():
        raise ValueError(
            "suppressed gives the range of the counts that are NaN, but none is NaN. Replace the "
            "suppressed counts with NaN, or leave it out."
        )
    return np.where(known[:, None], counts[:, None], ends)


def _expected(expected: np.ndarray, ranges: np.ndarray, regions: _Regions) -> np.ndarray:
    least, most = ranges.T
    expected = np.where(np.isnan(expected) & (least == 0) & np.isinf(most), 0, expected)
    regions.refuse(~np.isfinite(expected), expected, "expected", "missing or infinite")
    regions.refuse(expected < 0, expected, "expected", "negative")
    remedy = "Correct the expected count, or mark the count as missing with NaN."
    fault = "positive where none are expected"
    regions.refuse((least > 0) & (expected == 0), least, "counts", fault, remedy)
    return expected


def _covariates(given: Any, regions: _Regions) -> tuple[np.ndarray, tuple[str, ...]]:
    columns = {}
    for label, data in named_columns(given):
        name = f"the covariate {label!r}"
        if label in columns:
            raise ValueError(f"Each covariate needs a name of its own, but {label!r} is repeated.")
        values = columns[label] = regions.column(data, name)
        regions.refuse(~np.isfinite(values), values, name, "missing or infinite")
        if np.ptp(values) == 0:
            raise ValueError(f"Leave out {name}: it is constant, and the model has an intercept.")
    return np.column_stack([np.empty((len(regions.labels), 0)), *columns.values()]), tuple(columns)


def named_columns(given: Any) -> list[tuple[str, Any]]:
    """Return each covariate's name and data, from a table, a mapping or an array."""
    if given is None:
        return []
    if not isinstance(given, Mapping):
        given = with_index(given)
    if isinstance(given, Mapping | pd.DataFrame):
        return [(str(name), column) for name, column in given.items()]
    if hasattr(given, "columns"):
        return [(str(name), given[name]) for name in given.columns]
    values = as_floats(given, "covariates")
    if values.ndim < 2:
        return [
            (str(getattr(given, "name", None) or "x"), values if index_of(given) is None else given)
        ]
    return [(f"x{i}", column) for i, column in enumerate(values.T)]

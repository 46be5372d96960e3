"""The regions of a field on a map, and which of them are neighbours."""

from copy import copy
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from pymc_mrf.domains.graph_forms import checked_adjacency, read_edges, read_neighbours
from pymc_mrf.domains.inputs import as_finite, as_sample, refuse
from pymc_mrf.domains.labels import as_labels, in_order


class Graph:
    """Regions joined by undirected edges. There may be islands and several components.

    Parameters
    ----------
    neighbours
        A symmetric matrix of weights (dense, SciPy sparse or a labelled DataFrame), a libpysal
        `W` or `Graph`, a networkx graph, or a mapping from each region to its neighbours. One
        triangle of the matrix will do, and its diagonal plays no part. Row-standardised
        contiguity is read as plain contiguity.
    areas : array_like, optional
        The size of each region, by default one.
    labels : array_like, optional
        The regions' names, by default those in `neighbours`.

    Attributes
    ----------
    adjacency : scipy.sparse.csr_array
    areas : ndarray
    labels : pandas.Index
    labelled : bool
        False for a bare matrix, whose regions have only their positions.
    polygons : GeoSeries or None
        The shapes that it was made from.

    Examples
    --------
    >>> graph = Graph.from_edges([(0, 1), (1, 2), (3, 4)], 6)
    >>> graph
    <Graph of 6 regions, 3 edges and 3 components>
    >>> graph.components.tolist()
    [0, 0, 0, 1, 1, 2]
    """

    polygons: Any = None

    def __init__(self, neighbours: Any, *, areas: Any = None, labels: Any = None) -> None:
        matrix, own_labels = read_neighbours(neighbours)
        self.adjacency: sparse.csr_array = checked_adjacency(matrix)
        labels = own_labels if labels is None else labels
        self.labelled = labels is not None
        self.labels = as_labels(range(len(self)) if labels is None else labels, len(self))
        self.areas = np.ones(len(self))
        if areas is not None:
            self.areas = as_sample(self.align(areas, "areas"), "areas").copy()
            refuse(self.areas <= 0, self.areas, "areas", "zero or negative")
        self.areas.flags.writeable = False

    @staticmethod
    def from_edges(
        edges: Any,
        n: int | None = None,
        *,
        weights: ArrayLike | None = None,
        areas: Any = None,
        labels: Any = None,
    ) -> "Graph":
        """Return the graph with an edge for each row of `edges`, listed once or both ways.

        The ends are numbers from 0 to `n` - 1, or names. Give `n` or `labels` to include islands,
        and `labels` to set the order of named regions, which is otherwise sorted.
        """
        matrix, labels = read_edges(edges, n, weights, labels)
        return Graph(matrix, areas=areas, labels=labels)

    @staticmethod
    def from_polygons(polygons: Any, *, rook: bool = False, areas: Any = None) -> "Graph":
        """Return the graph of the polygons that touch, in a GeoDataFrame or GeoSeries.

        With `rook`, a shared corner is not enough. The index gives the labels. This needs
        libpysal: `pip install pymc_mrf[maps]`.
        """
        from libpysal.graph import Graph as Contiguity

        shapes = polygons.geometry.reset_index(drop=True)
        touching = Contiguity.build_contiguity(shapes, rook=rook)
        graph = Graph(touching, areas=areas, labels=polygons.index)
        graph.polygons = shapes
        return graph

    @staticmethod
    def circle(n: int, period: float = 2 * np.pi) -> "Graph":
        """Return `n` equal arcs of a circle. Each edge weighs one over the distance it spans."""
        if not isinstance(n, Integral) or n < 3:
            raise ValueError(f"A circle needs a whole number of arcs, at least 3; got {n!r}.")
        length = as_finite(period, "period")
        refuse(length <= 0, length, "period", "zero or negative")
        arcs, width = np.arange(n), np.full(n, length / n)
        edges = np.column_stack([arcs, np.roll(arcs, -1)])
        return Graph.from_edges(edges, n, weights=1 / width, areas=width)

    def __len__(self) -> int:
        return int(self.adjacency.shape[0])

    def __repr__(self) -> str:
        parts = int(self.components.max()) + 1
        return (
            f"<Graph of {len(self)} regions, {self.adjacency.nnz // 2} edges and "
            f"{parts} component{'s' * (parts != 1)}>"
        )

    @cached_property
    def components(self) -> np.ndarray:
        """The number of each region's connected component."""
        return np.asarray(connected_components(self.adjacency, directed=False)[1], np.int64)

    @cached_property
    def edges(self) -> np.ndarray:
        """A row of positions (i, j) for each edge, with i < j."""
        return np.column_stack(sparse.triu(self.adjacency, format="csr").nonzero()).astype(np.int64)

    def scaled(self) -> "Graph":
        """Return the graph with each component's weights multiplied by its BYM2 factor.

        A field with `gamma=1` then has variances whose geometric mean is one in each component.
        """
        from pymc_mrf.domains.graph_variances import intrinsic_variances

        variances = intrinsic_variances(self.adjacency, self.components)
        logs = np.log(np.where(variances > 0, variances, 1))
        factor = np.exp(np.bincount(self.components, logs) / np.bincount(self.components))
        graph = copy(self)
        graph.adjacency = self.adjacency.copy()
        graph.adjacency.data *= factor[self.components[self.adjacency.indices]]
        return graph

    def without_areas(self) -> "Graph":
        """Return the graph with every area one, for a field that is not a mass."""
        graph = copy(self)
        graph.areas = np.ones(len(self))
        return graph

    def align(self, data: Any, name: str = "data") -> Any:
        """Return `data` with a row for each region in turn, matched by label if it has labels."""
        return in_order(data, self.labels, name, self.labelled)


def as_graph(graph: Any, n: int | None = None) -> Graph:
    """Return a `Graph` from polygons, a list of edges, or anything that `Graph` takes.

    A list of edges cannot tell of islands, so `n` gives the number of regions.
    """
    if isinstance(graph, Graph):
        return graph
    if hasattr(graph, "geometry"):
        return Graph.from_polygons(graph)
    if lists_edges(graph):
        return Graph.from_edges(graph, n)
    return Graph(graph)


def lists_edges(graph: Any) -> bool:
    """Return whether `graph` is a table of pairs, and not the matrix of two regions."""
    if hasattr(graph, "geometry") or not isinstance(
        graph, list | tuple | np.ndarray | pd.DataFrame
    ):
        return False
    table = np.asarray(graph, dtype=object)
    if table.shape == (2, 2):
        return not (table[0, 0] == table[1, 1] == 0 and table[0, 1] == table[1, 0])
    return table.size == 0 or table.shape[1:] == (2,)

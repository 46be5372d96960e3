import tracemalloc

import geopandas as gpd
import libpysal
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from shapely import box

from pymc_mrf import Graph, Grid
from pymc_mrf.domains.graph import as_graph
from pymc_mrf.domains.graph_variances import intrinsic_variances

EDGES = [(1, 2), (0, 1), (3, 4)]
NEIGHBOURS = {5: [], 0: [1], 1: [0, 2], 2: [1], 3: [4], 4: [3]}
DENSE = np.array([[j in NEIGHBOURS[i] for j in range(6)] for i in range(6)], float)


def libpysal_w(transform):
    weights = libpysal.weights.W(NEIGHBOURS, silence_warnings=True)
    weights.transform = transform
    return weights


def squares():
    return gpd.GeoDataFrame(geometry=[box(x, 0, x + 1, 1) for x in (0, 1, 2, 4, 5, 7)])


FORMS = {
    "dense": lambda: DENSE,
    "nested lists": DENSE.tolist,
    "with a diagonal": lambda: DENSE + np.eye(6),
    "csr": lambda: sparse.csr_matrix(DENSE),
    "one triangle": lambda: sparse.tril(sparse.coo_array(DENSE)),
    "shuffled columns": lambda: pd.DataFrame(DENSE).iloc[:, ::-1],
    "edges": lambda: EDGES,
    "edges both ways": lambda: np.argwhere(DENSE),
    "repeated float edges": lambda: pd.DataFrame(EDGES * 2, dtype=float),
    "mapping": lambda: NEIGHBOURS,
    "networkx": lambda: nx.Graph(NEIGHBOURS),
    "W": lambda: libpysal_w("b"),
    "row-standardised W": lambda: libpysal_w("r"),
    "libpysal Graph": lambda: libpysal.graph.Graph.from_W(libpysal_w("b")),
    "polygons": squares,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_graph(form):
    graph = as_graph(FORMS[form](), 6)
    np.testing.assert_array_equal(graph.adjacency.toarray(), DENSE)
    assert graph.adjacency.has_canonical_format
    assert graph.edges.tolist() == [[0, 1], [1, 2], [3, 4]]
    assert graph.labels.tolist() == list(range(6))


def test_two_rows_are_read_as_edges_unless_they_make_a_matrix():
    assert len(as_graph([[0, 1], [1, 2]])) == 3
    assert as_graph([[0, 3], [3, 0]]).adjacency[0, 1] == 3


def test_names_and_weights_are_kept():
    graph = Graph.from_edges([("b", "a"), ("c", "b")], weights=[2, 3], labels=list("cbad"))
    assert graph.adjacency.toarray()[1].tolist() == [3, 0, 2, 0]
    assert graph.align({"a": 1, "b": 2, "c": 3, "d": 4}).tolist() == [3, 2, 1, 4]
    assert Graph(nx.grid_2d_graph(1, 2)).labels.tolist() == [(0, 0), (0, 1)]


def test_polygons_keep_their_own_order_and_may_meet_at_a_corner():
    shapes = gpd.GeoSeries([box(0, 0, 1, 1), box(1, 1, 2, 2), box(2, 1, 3, 2)], index=[9, 3, 5])
    assert Graph.from_polygons(shapes).labels.tolist() == [9, 3, 5]
    assert Graph.from_polygons(shapes).edges.tolist() == [[0, 1], [1, 2]]
    assert Graph.from_polygons(shapes, rook=True).edges.tolist() == [[1, 2]]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Graph([[0, 1, 0], [0, 0, 1], [1, 0, 0]]), "must be symmetric"),
        (lambda: Graph(-DENSE), "negative"),
        (lambda: Graph(np.ones((3, 2))), "from_edges"),
        (lambda: Graph(DENSE, labels=list("abcdea")), "'a' is repeated"),
        (lambda: Graph(DENSE, areas=np.arange(6)), "zero or negative"),
        (lambda: Graph(DENSE, areas=[1, 2]), "a row for each of 6"),
        (lambda: Graph.from_edges([(1, 3)], 3), "not among the 3 regions"),
        (lambda: Graph.from_edges([(0, 1, 2)]), "pair of regions"),
        (lambda: Graph.from_edges([(0, 36061000100)]), "list the codes in labels"),
        (lambda: Graph.from_edges([(0, 1), (0, 1)], weights=[1, 2]), "at odds"),
        (lambda: Graph.from_edges([(0, 1), (1, 0)], weights=[1, 2]), "must be symmetric"),
        (lambda: Graph.circle(2), "at least 3"),
        (lambda: Graph(DENSE).align(pd.Series(range(6))[::-1]), "shuffled"),
        (lambda: Graph({"a": ["b"], "b": []}).align({"a": 1, "c": 2}), "lacks the region 'b'"),
        (lambda: Grid([0, np.inf], [0, 1]), "finite cells only"),
        (lambda: Grid(np.arange(2000), np.arange(2000)), "may have 1,000,000 cells"),
        (lambda: Grid([0, 1], [0, 1]).count([[0.5, 2]]), "y in points are outside"),
        (lambda: Grid([0, 1], [0, 1]).count([1, 2, 3]), "column_stack"),
    ],
)
def test_bad_input_is_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_an_uneven_grid_sums_squared_differences_to_the_squared_gradient():
    grid = Grid([0, 1, 3, 7], [0, 2, 3])
    plane, (i, j) = grid.centres @ [2, 3], grid.edges.T
    # Each slope acts between the outer centres of its own axis, over the whole of the other.
    exact = 2**2 * 4.5 * 3 + 3**2 * 1.5 * 7
    assert grid.adjacency[i, j] @ (plane[i] - plane[j]) ** 2 == pytest.approx(exact)
    assert grid.areas.tolist() == [2, 1, 4, 2, 8, 4]


@pytest.mark.parametrize("seed", range(4))
def test_scaled_components_have_geometric_mean_variance_one(seed):
    rng = np.random.default_rng(seed)
    graph = Graph(sparse.triu(sparse.random_array((60, 60), density=0.02 * (1 + seed), rng=rng)))
    scaled = graph.scaled().adjacency
    exact = np.diag(np.linalg.pinv(sparse.csgraph.laplacian(scaled).toarray(), 1e-10))
    np.testing.assert_allclose(intrinsic_variances(scaled, graph.components), exact, atol=1e-9)
    for part in np.flatnonzero(np.bincount(graph.components) > 1):
        assert np.log(exact[graph.components == part]).mean() == pytest.approx(0, abs=1e-8)


def test_a_large_lattice_is_never_dense():
    tracemalloc.start()
    scaled = Grid(np.arange(201), np.arange(201)).scaled()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert scaled.adjacency.nnz == 4 * 200 * 199
    assert peak < 200e6

"""Polygons, read from anything with `__geo_interface__`."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pymc_mrf.domains.inputs import as_finite
from pymc_mrf.domains.labels import in_order


class Outlines(NamedTuple):
    """Closed rings, one after another. Outer rings run anticlockwise, and holes clockwise."""

    vertices: np.ndarray
    ring: np.ndarray
    """The ring of each vertex."""
    region: np.ndarray
    """The region of each vertex, in increasing order."""
    aspect: float
    """The length of a unit of y, in units of x."""

    @classmethod
    def read(
        cls, polygons: Any, labels: pd.Index | None = None, name: str = "polygons"
    ) -> "Outlines":
        """Return the outlines in the order of `labels`, matched by index or by feature id."""
        features = _features(polygons, name)
        order = range(len(features)) if labels is None else _order(polygons, features, labels)
        owned = [(i, ring) for i, f in enumerate(order) for ring in _rings(features[f], name)]
        if not owned:
            raise ValueError(f"{name} holds no polygon.")
        regions, rings = zip(*owned, strict=True)
        vertices, lengths = np.concatenate(rings), [len(ring) for ring in rings]
        ring = np.repeat(np.arange(len(rings)), lengths)
        return cls(vertices, ring, np.repeat(regions, lengths), _aspect(polygons, vertices))

    @classmethod
    def from_arrays(cls, stored: Any) -> "Outlines":
        vertices, ring, region = (stored[name].values for name in ("vertices", "ring", "owner"))
        return cls(vertices, ring, region, float(stored["aspect"]))

    def arrays(self) -> dict[str, Any]:
        """Return the variables of a Dataset, for `from_arrays`."""
        return {
            "vertices": (("vertex", "axis"), self.vertices),
            "ring": ("vertex", self.ring),
            "owner": ("vertex", self.region),
            "aspect": self.aspect,
        }

    def path(self, part: slice = slice(None)) -> Any:
        """Return the Matplotlib path of some of the vertices."""
        from matplotlib.path import Path

        starts = np.diff(self.ring[part], prepend=-1) != 0
        return Path(self.vertices[part], np.where(starts, Path.MOVETO, Path.LINETO))

    def paths(self, size: int) -> list[Any]:
        """Return a path for each of `size` regions."""
        ends = np.searchsorted(self.region, np.arange(size + 1))
        return [self.path(slice(*ends[i : i + 2])) for i in range(size)]

    def segments(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the sides as (side, end, axis), and the region of each."""
        joined = np.diff(self.ring) == 0
        sides = np.stack([self.vertices[:-1], self.vertices[1:]], axis=1)
        return sides[joined], self.region[1:][joined]

    def borders(self, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the sides that neighbours share, and the row of `edges` for each.

        Neighbours with no side in common get a short bar midway between them.
        """
        sides, region = self.segments()
        middle = (sides.mean(axis=1) - self.vertices.min(axis=0)) / np.ptp(self.vertices, axis=0)
        table = pd.DataFrame(np.round(middle, 7), columns=["x", "y"]).assign(region=region)
        shared = table.reset_index(names="side").merge(table, on=["x", "y"], suffixes=("_i", "_j"))
        pairs = pd.DataFrame(edges, columns=["region_i", "region_j"]).reset_index(names="edge")
        shared = shared.merge(pairs)
        apart = np.setdiff1d(pairs["edge"], shared["edge"])
        corners = pd.DataFrame(self.vertices).groupby(self.region)
        centres = ((corners.min() + corners.max()) / 2).reindex(range(edges.max(initial=0) + 1))
        one, other = centres.to_numpy()[edges[apart].T]
        across = (other - one)[:, ::-1] * [0.15, -0.15]
        bars = np.stack([(one + other) / 2 - across, (one + other) / 2 + across], axis=1)
        return np.concatenate([sides[shared["side"]], bars]), np.append(shared["edge"], apart)


def _geo(given: Any) -> Any:
    return getattr(given, "__geo_interface__", given)


def _features(polygons: Any, name: str) -> list[Any]:
    # A GeoDataFrame's other columns are of no use here, and may be slow to convert.
    collection = _geo(getattr(polygons, "geometry", polygons))
    if isinstance(collection, Mapping) and "type" in collection:
        collection = collection.get("features", collection.get("geometries", [collection]))
    if isinstance(collection, str | Mapping) or not isinstance(collection, Iterable):
        raise TypeError(
            f"{name} must have __geo_interface__, or be GeoJSON or a list of shapes; got "
            f"{type(polygons).__name__}. Read a file with geopandas.read_file or json.load."
        )
    return [_geo(feature) for feature in collection]


def _order(polygons: Any, features: list[Any], labels: pd.Index) -> Any:
    positions = np.arange(len(features))
    if isinstance(polygons, pd.Series | pd.DataFrame):
        return in_order(pd.Series(positions, polygons.index), labels, "polygons")
    ids = [str(feature.get("id")) for feature in features if isinstance(feature, Mapping)]
    names = [str(label) for label in labels]
    if sorted(ids) == sorted(names):
        return pd.Index(ids).get_indexer(names)
    return in_order(positions, labels, "polygons")


def _rings(feature: Any, name: str) -> list[np.ndarray]:
    shape = feature.get("geometry", feature) if isinstance(feature, Mapping) else feature
    if shape is None:
        return []
    kind = shape.get("type") if isinstance(shape, Mapping) else type(shape).__name__
    if kind not in ("Polygon", "MultiPolygon"):
        raise ValueError(f"{name} must hold polygons, but holds a {kind}.")
    parts = shape["coordinates"] if kind == "MultiPolygon" else [shape["coordinates"]]
    return [_oriented(ring, i == 0, name) for part in parts for i, ring in enumerate(part)]


def _oriented(corners: Any, outer: bool, name: str) -> np.ndarray:
    ring = as_finite(corners, name)[:, :2]
    if np.any(ring[0] != ring[-1]):
        ring = np.vstack([ring, ring[0]])
    x, y = (ring - ring[0]).T
    return ring if (x[:-1] @ y[1:] > x[1:] @ y[:-1]) == outer else ring[::-1]


def _aspect(polygons: Any, vertices: np.ndarray) -> float:
    """Without a stated projection, coordinates that could be degrees are taken as such."""
    crs = getattr(polygons, "crs", None)
    in_degrees = getattr(crs, "is_geographic", np.all(np.abs(vertices) <= [180, 90]))
    latitude = (vertices[:, 1].min() + vertices[:, 1].max()) / 2
    return float(1 / np.cos(np.radians(latitude))) if in_degrees else 1.0

"""The structure of a field's prior: everything about it but the values of its parameters."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from pymc_mrf.domains.inputs import as_finite, as_sample, refuse
from pymc_mrf.domains.partition import Partition
from pymc_mrf.field.anchors import Anchors, find_anchors, require_proper
from pymc_mrf.field.cliques import Clique
from pymc_mrf.field.constraints import Walls
from pymc_mrf.field.contrasts import derivative, difference, pad, windows
from pymc_mrf.field.moves.state import Patches

QUADRATIC = {"gamma": 1, "curvature": 2, "third": 3}
SOFT = {"delta": 1, "epsilon": 2}
ORDERS = QUADRATIC | SOFT
"""The order of the contrast that each interaction penalises."""


class Parameters(NamedTuple):
    """Arrays or tensors. All but the last three have k entries, ending in zeros if need be."""

    alpha: Any
    beta: Any
    gamma: Any
    curvature: Any
    third: Any
    delta: Any
    epsilon: Any
    centre: Any
    """The log masses towards which the quadratic terms shrink."""
    level_weights: Any
    level_mean: Any
    """Of `level_weights . nu` in a Gaussian field."""
    level_sd: Any
    precision: Any


class Term(NamedTuple):
    rows: np.ndarray
    """Zero where the term would touch an infinite cell or span a break."""
    log_length: np.ndarray
    """The log of the factor on a soft penalty."""

    @property
    def allowed(self) -> np.ndarray:
        return np.asarray(self.rows.any(axis=0))


class Axis:
    """Where the interactions apply, and the scale on which they measure smoothness."""

    def __init__(
        self, cells: Partition, breaks: Any, transform: Callable[..., Any] | None, per_unit: bool
    ) -> None:
        self.cells, self.per_unit, self.transform = cells, per_unit, transform
        self.widths = _widths_on_axis(cells, transform)
        self.smooth = pad(cells.finite[:-1] & cells.finite[1:], len(cells))
        self.smooth[_edge_indices(cells, breaks) - 1] = False

    def allowed(self, order: int) -> np.ndarray:
        """Return the cells at which a window of `order + 1` finite, unbroken cells starts."""
        return windows(self.smooth, order) if order else self.cells.finite

    def term(self, name: str) -> Term:
        """Return the contrasts of an interaction. Soft constraints ignore the transform."""
        order, allowed = ORDERS[name], self.allowed(ORDERS[name])
        widths = self.widths if name in QUADRATIC else self.cells.geometry.scale
        if not self.per_unit:
            return Term(difference(widths, order) * allowed, np.zeros(widths.size))
        rows, length = derivative(widths, order)
        factor = np.sqrt(length) if name in QUADRATIC else -1.0 if order == 1 else 1.0
        return Term(rows * factor * allowed, np.log(length))


@dataclass(eq=False, repr=False)
class Layout:
    """A field's terms, constraints and anchors."""

    axis: Axis
    terms: dict[str, Term]
    walls: Walls
    start: np.ndarray
    """A point of positive prior density."""
    gaussian: bool = False
    pinned: bool = False
    """The level is fixed."""
    cliques: tuple[Clique, ...] = ()
    df: float = np.inf
    patch_edges: np.ndarray | None = None
    mutable: frozenset[str] = frozenset()
    """The parameters that were given as tensors."""
    present: dict[str, np.ndarray] = field(default_factory=dict)
    """Where each quadratic term is not zero, if anchors or patches rest on that."""

    def __post_init__(self) -> None:
        self.cells = self.axis.cells
        self.size = len(self.cells)
        self.log_widths = np.log(self.cells.geometry.scale)
        self.anchors = Anchors.none(self.size)
        if self.gaussian:
            held = self.by_order(self.present)
            if not any(starts.any() for starts in held.values()):
                raise ValueError(
                    "The prior is improper: it has no terms on these cells. Give alpha and beta, "
                    "or one of gamma, curvature and third."
                )
            self.anchors = find_anchors(held, self.axis.widths, self.cells.finite)

    @property
    def shifts_with_centre(self) -> bool:
        """Whether a new centre or level only translates the distribution."""
        return self.gaussian and not (self.walls or self.cliques or self.terms.keys() & SOFT.keys())

    def by_order(self, present: dict[str, np.ndarray]) -> dict[int, np.ndarray]:
        """Return the starts of the contrasts of each order, counting the cliques' windows."""
        held = {QUADRATIC[name]: starts for name, starts in present.items()}
        for clique in self.cliques:
            order = max(clique.size - 1, 1)
            held[order] = held.get(order, False) | self.axis.allowed(order)
        return held

    def pattern(self, values: Parameters) -> dict[str, np.ndarray]:
        return {
            name: (getattr(values, name) > 0) & term.allowed
            for name, term in self.terms.items()
            if name in QUADRATIC
        }

    def check(self, values: Parameters) -> None:
        """Raise a `ValueError` unless the values of one field make a proper prior."""
        for name, value in values._asdict().items():
            value = as_finite(value, name)
            if name not in ("delta", "centre", "level_mean"):
                refuse(value < 0, value, name, "negative")
        if not values.precision > 0:
            raise ValueError(f"precision must be positive; got {values.precision}.")
        pattern = self.pattern(values)
        for name, starts in self.present.items():
            if not np.array_equal(starts, pattern[name]):
                raise ValueError(
                    f"{name} must keep its zeros in the same cells, across a batch and through "
                    "pm.set_data, since they decide which directions the prior leaves free."
                )
        if not self.gaussian:
            require_proper(self.by_order(pattern), values.alpha, values.beta)

    def patches(self, names: Sequence[str]) -> Patches:
        """Return the patch of each contrast of the named terms, by the cell at its middle."""
        if np.isinf(self.df) or not names:
            return Patches(np.zeros((len(names), self.size), int), np.ones(1), np.inf)
        cell = np.arange(self.size)
        place = cell
        if self.patch_edges is not None:
            place = np.searchsorted(self.patch_edges, self.cells.centres)
        index = np.array([place[np.minimum(cell + ORDERS[n] // 2, self.size - 1)] for n in names])
        counts = [
            np.bincount(row, self.present[name], place[-1] + 1)
            for row, name in zip(index, names, strict=True)
        ]
        size = np.max(counts, axis=0)
        renumbered = np.maximum(np.cumsum(size > 0) - 1, 0)
        return Patches(renumbered[index], size[size > 0], self.df)

    def log_cliques(self, nu: Any) -> Any:
        log_density = nu - self.log_widths
        return sum(c.total(log_density, self.axis.allowed(c.size - 1)) for c in self.cliques)


class BlankLayout(Layout):
    """The layout of a vector whose whole density comes from foreign terms."""

    def __init__(self, size: int) -> None:
        cells = Partition(np.arange(size + 1))
        super().__init__(Axis(cells, (), None, False), {}, Walls(cells, ()), np.zeros(size))

    def check(self, values: Parameters) -> None:
        """It has no parameters, and nothing is known of its propriety."""


def _widths_on_axis(cells: Partition, transform: Callable[..., Any] | None) -> np.ndarray:
    scale = cells.geometry.scale
    if transform is None:
        return np.asarray(scale)
    known = np.isfinite(cells.edges)
    with np.errstate(all="ignore"):
        inner = np.diff(as_finite(transform(cells.edges[known]), "axis(edges)"))
    refuse(inner <= 0, inner, "the widths under axis", "not positive", "axis must be increasing.")
    # An infinite cell is stretched as much as its neighbour.
    ends = (int(not known[0]), int(not known[-1]))
    return np.asarray(scale * np.pad(inner / scale[cells.finite], ends, mode="edge"))


def _edge_indices(cells: Partition, breaks: Any) -> np.ndarray:
    places = as_sample(breaks, "breaks")
    cell = cells.geometry.locate(places)
    index = cell + (cells.edges[cell + 1] - places < places - cells.edges[cell])
    astray = np.abs(cells.edges[index] - places) > 1e-6 * cells.geometry.scale[cell]
    astray |= (index == 0) | (index == len(cells))
    refuse(astray, places, "breaks", "not inner edges of the cells", "Add them to the edges.")
    return np.asarray(index)

"""Tell how values were written down from how they are distributed.

Ties say that values were rounded, and a value tied far more than its neighbours says that many
were rounded further. Taken at face value, either makes a comb of the density.
"""

from typing import NamedTuple

import numpy as np

from pymc_mrf.domains.partition import Partition
from pymc_mrf.fit.canvas import Canvas
from pymc_mrf.fit.dispersion import FEWEST_BINS, dispersion
from pymc_mrf.fit.heaps import Heaps, peel
from pymc_mrf.fit.records import Records
from pymc_mrf.fit.ties import Ties, are_multiples

# Values off any lattice count as heaped once this share of them repeats an earlier one.
LEAST_TIED = 0.05
LAYERS = 6
DISPERSION_BINS = (25, 50)
LEAST_PER_BIN = 40
# A dispersion below this could well be chance.
LEAST_DISPERSION = 1.5


class Unheaped(NamedTuple):
    """Records, and the form in which they enter the likelihood."""

    recorded: Records
    """All the rows, as intervals where they were rounded."""
    plain: Records
    heaps: Heaps | None = None
    stand_out: bool = False
    """Whether some values are tied far more than their neighbours."""
    worth: float = 1.0
    """The share of the sample size that the heaping leaves."""
    notes: tuple[str, ...] = ()

    @property
    def outline(self) -> Records:
        """The rows to choose cells from. A heap left standing would draw them all to itself."""
        return self.plain if self.heaps is None else self.plain.join(self.heaps.rows)

    def on(self, canvas: Canvas) -> Records:
        """Return the rows for the likelihood."""
        return self.spread(canvas.cells).scaled(self.worth)

    def spread(self, cells: Partition) -> Records:
        return self.plain if self.heaps is None else self.plain.join(self.heaps.spread(cells))


def unheap(records: Records, breadth: float, cells: Partition | None, stated: bool) -> Unheaped:
    """Find the rounding, unless it is `stated`, and the heaps.

    `cells` are the user's, if any. `breadth` gives a scale to values that are all equal.
    """
    ties = Ties.among(records)
    notes: tuple[str, ...] = ()
    if not np.any(ties.counts > 1):
        return Unheaped(records.unrounded(), records.unrounded())
    step = ties.resolution()
    if step and not stated and not _follow_lattice(cells, ties.values[0], step):
        records = records._replace(rounding=np.full(records.weight.size, step))
        notes = (f"The values lie {step:.6g} apart, and are taken as rounded to that.",)
    unchanged = Unheaped(records.unrounded(), records.unrounded(), notes=notes)
    repeats = (ties.counts - 1).sum() / records.ties.sum()
    stand_out = ties.has_heaps()
    if not (stand_out or (not step and repeats > LEAST_TIED)):
        return unchanged
    lone_reach = ties.interquartile_range() / 2 or breadth / 10
    # Unless some ties stand out from the others, a further layer would only blur a peak.
    heaps, left = peel(records, ties, bool(step), lone_reach, LAYERS if stand_out else 1)
    if not heaps.rows.weight.size:
        return unchanged
    result = unchanged._replace(plain=left.unrounded(), heaps=heaps, stand_out=stand_out)
    left_over = max(_dispersion(result, ties, bins) for bins in DISPERSION_BINS)
    result = result._replace(worth=1 / left_over if left_over > LEAST_DISPERSION else 1.0)
    return result._replace(notes=(*notes, _heap_note(result, heaps, ties), *_end_notes(ties)))


def _follow_lattice(cells: Partition | None, value: float, step: float) -> bool:
    """Whether all edges are possible values, so that the cells say how values are to be read."""
    return cells is not None and are_multiples(cells.edges[np.isfinite(cells.edges)] - value, step)


def _dispersion(data: Unheaped, ties: Ties, bins: int) -> float:
    """Return the dispersion in bins of about equal counts, whose edges lie between values."""
    bins = min(bins, int(data.recorded.weight.sum() / LEAST_PER_BIN))
    ranks = np.searchsorted(ties.counts.cumsum() / ties.counts.sum(), np.linspace(0.01, 0.99, bins))
    ranks = np.unique(ranks[ranks < ties.values.size - 1])
    if ranks.size <= FEWEST_BINS:
        return 1.0
    cells = Partition([-np.inf, *(ties.values[ranks] + ties.values[ranks + 1]) / 2, np.inf])
    rows = data.spread(cells)
    rows = rows.take(np.isfinite(rows.upper - rows.lower))
    counts = cells.count((rows.lower + rows.upper) / 2, rows.weight)
    return dispersion(cells.edges[1:-2], cells.edges[2:-1], counts[1:-1])


def _heap_note(data: Unheaped, heaps: Heaps, ties: Ties) -> str:
    total, top = data.recorded.weight.sum(), ties.counts.argmax()
    note = (
        f"The data are heaped: {ties.values[top]:.6g} occurs {ties.counts[top]:,.0f} times. "
        f"{heaps.rows.weight.sum() / total:.0%} of the values are spread over the stretches "
        "that they seem to have been rounded from"
    )
    if data.worth < 1:
        note += f", and the sample counts as {total * data.worth:,.0f} values"
    return f"{note}. rounding=0 takes them as exact."


def _end_notes(ties: Ties) -> list[str]:
    """Name the options that a large heap on the least or the greatest value may call for."""
    large = ties.counts > np.maximum(3 * ties.background(), max(4, ties.counts.sum() / 200))
    ends = [(0, "least", "({:.12g}, None)"), (-1, "greatest", "(None, {:.12g})")]
    return [
        f"The {name} value occurs {ties.counts[end]:,.0f} times. If it is exact, give "
        f"point_masses=[{ties.values[end]:.12g}]; if it stands for anything beyond, give "
        f"censored={limits.format(ties.values[end])}."
        for end, name, limits in ends
        if large[end]
    ]

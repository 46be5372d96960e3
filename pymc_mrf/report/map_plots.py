"""Maps and charts of regions' risks."""

from typing import Any

import numpy as np
import pandas as pd

from pymc_mrf.domains.outlines import Outlines
from pymc_mrf.report.sheet import Sheet

MAX_NAMED = 60


def risks(outlines: Outlines, risk: np.ndarray, style: dict[str, Any]) -> Any:
    return _risk_sheet(outlines, risk, style).collection


def chances(outlines: Outlines, chance: np.ndarray, name: str, style: dict[str, Any]) -> Any:
    from matplotlib.colors import Normalize

    sheet, regions = _shaded(outlines, chance, {"cmap": "Oranges", "norm": Normalize(0, 1)} | style)
    sheet.key(regions, name)
    return sheet.collection


def boundaries(
    outlines: Outlines,
    risk: np.ndarray,
    edges: np.ndarray,
    chance: np.ndarray,
    ratio: float,
    style: dict[str, Any],
) -> Any:
    """Draw the risks, with borders that are darker and thicker where a difference is likelier."""
    from matplotlib.collections import LineCollection
    from matplotlib.colors import ListedColormap, Normalize

    sheet = _risk_sheet(outlines, risk, {"edgecolor": "none"} | style)
    sides, edge = outlines.borders(edges)
    ink = ListedColormap(np.linspace(0, 1, 256)[:, None] ** 2 * [0, 0, 0, 1])
    widths = chance[edge] * np.clip(30 / np.sqrt(risk.size), 0.8, 2.5)
    lines = LineCollection(list(sides), linewidths=widths, cmap=ink, norm=Normalize(0, 1))
    lines.set_array(chance[edge])
    sheet.axes.add_collection(lines)
    name = "P(neighbours differ" + (")" if ratio == 1 else f" by a factor of {ratio:g})")
    sheet.key(lines, name, location="bottom", shrink=0.5)
    return sheet.collection


def ranked(
    values: np.ndarray,
    limits: np.ndarray | None,
    labels: pd.Index,
    name: str,
    style: dict[str, Any],
) -> Any:
    """Draw the regions in order of their values, with intervals on a log scale if given."""
    order, rank = np.argsort(values), np.arange(1, values.size + 1)
    named = values.size <= MAX_NAMED
    sheet = Sheet(7, max(0.14 * values.size + 1, 3) if named else 5)
    if limits is not None:
        sheet.axes.hlines(rank, *limits[order].T, alpha=0.4)
        sheet.axes.set_xscale("log")
        _plain_ticks(sheet.axes.xaxis, limits)
    sheet.axes.scatter(values[order], rank, **({"s": 14 if named else 3} | style))
    if named:
        sheet.axes.set_yticks(rank, map(str, labels[order]), parse_math=False, fontsize=8)
        sheet.axes.set_ylim(0, values.size + 1)
    sheet.name_axes(name, "" if named else "Rank")
    return sheet.collection


def _risk_sheet(outlines: Outlines, risk: np.ndarray, style: dict[str, Any]) -> Sheet:
    from matplotlib.colors import LogNorm

    # Rates, from populations as expected counts, lie nowhere near one.
    middle = 1 if risk.min() < 1 < risk.max() else np.median(risk)
    reach = max(risk.max() / middle, middle / risk.min(), 1.1)
    limits = np.array([middle / reach, middle * reach])
    sheet, regions = _shaded(outlines, risk, {"cmap": "RdBu_r", "norm": LogNorm(*limits)} | style)
    bar = sheet.key(regions, "Relative risk")
    if isinstance(norm := regions.norm, LogNorm):
        _plain_ticks(bar.ax.yaxis, np.array([norm.vmin, norm.vmax]))
    return sheet


def _plain_ticks(axis: Any, values: np.ndarray) -> None:
    """Mark a log axis with ordinary numbers."""
    from matplotlib import ticker

    span = values.max() / values.min()
    locator = ticker.LogLocator(subs=(1, 2, 5) if span < 1000 else (1,))
    axis.set_major_locator(ticker.MaxNLocator(6) if span < 4.5 else locator)
    axis.set_major_formatter("{x:g}")
    axis.set_minor_locator(ticker.NullLocator())


def _shaded(outlines: Outlines, values: np.ndarray, style: dict[str, Any]) -> tuple[Sheet, Any]:
    from matplotlib.collections import PathCollection

    width, height = np.ptp(outlines.vertices, axis=0)
    sheet = Sheet.with_shape(outlines.aspect * height / width)
    regions = PathCollection(outlines.paths(values.size), array=values)
    regions.set(**({"edgecolor": "0.5", "linewidth": min(4 / np.sqrt(values.size), 0.5)} | style))
    sheet.axes.add_collection(regions)
    sheet.axes.autoscale_view()
    sheet.axes.set_aspect(outlines.aspect)
    sheet.axes.set_axis_off()
    return sheet, regions

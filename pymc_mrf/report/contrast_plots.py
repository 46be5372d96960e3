"""Plots of many groups, and of the contrasts between them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from pymc_mrf.report.bands import resolve_ci_prob
from pymc_mrf.report.plots import plot_densities
from pymc_mrf.report.sheet import Sheet

WORDS = {"std": "standard deviation", "gini": "Gini coefficient", "quantile": "quantiles"}
MAX_NAMED, MAX_CURVES, MAX_TICKS, CYCLE = 60, 24, 20, 8
NO_CONTRAST = {"color": "0.4", "linewidth": 0.8, "linestyle": "--", "zorder": 1}


def plot_groups(fits: Mapping[Any, Any], kind: str, options: dict[str, Any]) -> Any:
    """A crowd gets thin curves in graded colours, with no bands, and a colour bar for a legend."""
    from arviz_base import rcParams

    if len(fits) <= CYCLE or options.keys() & {"cols", "color", "aes"}:
        return plot_densities(fits, kind, **options)
    colours, given = _colours(len(fits)), options.get("visuals") or {}
    is_matplotlib = (options.get("backend") or rcParams["plot.backend"]) == "matplotlib"
    visuals = {"credible_interval": False, "dist": {"width": 1}, "legend": not is_matplotlib}
    options = options | {"visuals": visuals | given, "color": colours}
    collection = plot_densities(fits, kind, **options)
    if is_matplotlib and "legend" not in given:
        _add_colour_bar(collection.get_viz("figure"), [*map(str, fits)], colours)
    return collection


def _colours(count: int) -> list[str]:
    from matplotlib import colormaps, colors

    if count <= CYCLE:
        return [f"C{i}" for i in range(count)]
    return [colors.to_hex(colour) for colour in colormaps["viridis"](np.linspace(0, 0.9, count))]


def _add_colour_bar(figure: Any, names: list[str], colours: list[str]) -> None:
    from matplotlib import cm, colors

    scale = colors.Normalize(-0.5, len(names) - 0.5)
    bar = figure.colorbar(cm.ScalarMappable(scale, colors.ListedColormap(colours)), ax=figure.axes)
    named = range(0, len(names), -(-len(names) // MAX_TICKS))
    bar.set_ticks(named, labels=[names[i] for i in named], parse_math=False, fontsize="small")


def plot_contrast(
    draws: xr.DataArray, statistic: str, label: str, ratio: bool, ci_prob: float | None
) -> Any:
    """Plot the posterior medians and equal-tailed intervals of `GroupedFits.contrast`."""
    prob, reference = resolve_ci_prob(ci_prob), draws.attrs["reference"]
    names, words = [str(name) for name in draws.indexes["group"]], WORDS.get(statistic, statistic)
    levels = np.ravel(draws["q"]) if statistic == "quantile" else np.zeros(1)
    if statistic == "quantile" and levels.size == 1:
        words = f"{100 * levels[0]:g}% quantile"
    values = draws.values.reshape(-1, len(names), levels.size)
    limits = np.quantile(values, [(1 - prob) / 2, 0.5, (1 + prob) / 2], axis=0)
    comparison = f"{'ratio to' if ratio else 'difference from'} {reference}"
    title = f"{words[0].upper()}{words[1:]} of {label}: {comparison}\n{100 * prob:g}% intervals"
    if levels.size == 1:
        sheet = _points(limits[..., 0], names, title)
        sheet.axes.axvline(float(ratio), **NO_CONTRAST)
    else:
        sheet = _curves(np.sort(levels), limits[..., np.argsort(levels)], names, title)
        sheet.axes.axhline(float(ratio), **NO_CONTRAST)
    sheet.axes.spines[["top", "right"]].set_visible(False)
    return sheet.collection


def _points(limits: np.ndarray, names: list[str], title: str) -> Sheet:
    sheet, rows = Sheet(6.5, 1.4 + 0.22 * min(len(names), MAX_NAMED)), np.arange(len(names))
    named = rows[:: -(-rows.size // MAX_NAMED)]
    sheet.axes.hlines(rows, limits[0], limits[2], color="C0")
    sheet.axes.plot(limits[1], rows, "o", color="C0", markersize=4.5 * named.size / rows.size + 0.5)
    sheet.axes.set_yticks(named, [names[row] for row in named], parse_math=False)
    sheet.axes.set_ylim(rows.size - 0.4, -0.6)
    sheet.name_axes(title, "")
    return sheet


def _curves(levels: np.ndarray, limits: np.ndarray, names: list[str], title: str) -> Sheet:
    if len(names) > MAX_CURVES:
        raise ValueError(
            f"{len(names):,} curves are too many to tell apart. Give one quantile, as in q=0.9, or "
            f"choose up to {MAX_CURVES} groups with fit.select(groups)."
        )
    sheet, lines = Sheet(7.5, 4.6), []
    for (lower, middle, upper), colour in zip(
        limits.swapaxes(0, 1), _colours(len(names)), strict=True
    ):
        sheet.axes.fill_between(levels, lower, upper, color=colour, alpha=0.2, linewidth=0)
        lines += sheet.axes.plot(levels, middle, color=colour)
    style = {"loc": "outside right upper", "frameon": False, "fontsize": "small"}
    for text in sheet.figure.legend(lines, names, **style).get_texts():
        text.set_parse_math(False)
    sheet.name_axes("Probability", title)
    return sheet

"""Plots of fitted densities, drawn through ArviZ's backends."""

import html
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from pymc_mrf.domains.inputs import as_bounds
from pymc_mrf.report.bands import resolve_ci_prob
from pymc_mrf.report.layers import Layers, bulk
from pymc_mrf.report.predictive import Predictive

if TYPE_CHECKING:
    from pymc_mrf.report.distribution import DistributionFit

FEW_FITS, SHARED_DRAWS, FEWEST_DRAWS = 8, 16_000, 400
VISUALS = (
    "observed_dist",
    "credible_interval",
    "sample_curves",
    "dist",
    "atoms",
    "xlabel",
    "ylabel",
    "title",
    "legend",
)


def plot_densities(
    fits: "Mapping[Any, DistributionFit]",
    kind: str = "pdf",
    *,
    ci_prob: float | None = None,
    simultaneous: bool = False,
    num_samples: int = 0,
    xlim: tuple[float | None, float | None] | None = None,
    backend: str | None = None,
    visuals: Mapping[str, Any] | None = None,
    **pc_kwargs: Any,
) -> Any:
    """Plot several fits together, and return ArviZ's `PlotCollection`.

    Parameters
    ----------
    fits : mapping of name to DensityFit or MixtureFit
        If they are more than eight, pointwise bands use as few as 400 draws of each.
    kind : {"pdf", "cdf"}
    ci_prob : float, optional
        The band's probability, by default ArviZ's.
    simultaneous : bool
        Whether the band holds the whole curve in view with that probability, or each point.
    num_samples : int
        How many of the drawn curves to show.
    xlim : (lower, upper), optional
        By default the bulk of the distributions.
    backend : {"matplotlib", "bokeh", "plotly", "none"}, optional
    visuals : mapping, optional
        Keywords for, or False to omit, any of `observed_dist`, `credible_interval`,
        `sample_curves`, `dist`, `atoms`, `xlabel`, `ylabel`, `title` and `legend`. The data are
        omitted by default where fits share a panel.
    **pc_kwargs
        Passed to `PlotCollection.wrap`. `cols=["fit"]` gives each fit its own panel.
    """
    named, visuals = _checked_fits(fits, thin=not simultaneous), _checked_visuals(visuals)
    if not isinstance(num_samples, int | np.integer) or num_samples < 0:
        raise ValueError(f"num_samples must be a whole number, zero or more; got {num_samples!r}.")
    faceted = "fit" in pc_kwargs.get("cols", ())
    visuals.setdefault("observed_dist", faceted or len(named) == 1)
    limits, prob = _limits(named, xlim), resolve_ci_prob(ci_prob)
    layers = {name: Layers(fit, kind, limits, prob, simultaneous) for name, fit in named.items()}
    figure = _Figure(layers, backend, visuals, faceted, pc_kwargs)
    figure.draw("observed_dist", figure.histogram if kind == "pdf" else figure.ecdf)
    figure.draw("credible_interval", figure.band, alpha=0.3 if len(named) == 1 else 0.22)
    if num_samples:
        figure.draw("sample_curves", figure.samples, count=num_samples, alpha=0.4, width=0.6)
    figure.draw("dist", figure.mean, width=1.8)
    if kind == "pdf":
        figure.draw("atoms", figure.atoms)
    quantity = "Density" if kind == "pdf" else "Cumulative probability"
    if visuals.get("credible_interval") is not False:
        quantity += f", {100 * prob:g}% {'simultaneous ' * simultaneous}band"
    figure.finish(limits, quantity)
    return figure.collection


class _Figure:
    """A `PlotCollection` with one colour for each fit, and the ways to draw a fit's layers."""

    def __init__(
        self,
        layers: dict[str, Layers],
        backend: str | None,
        visuals: dict[str, Any],
        faceted: bool,
        pc_kwargs: dict[str, Any],
    ) -> None:
        from arviz_base import rcParams
        from arviz_plots import PlotCollection

        self.layers, self.visuals, self.faceted = layers, visuals, faceted
        backend = backend or rcParams["plot.backend"]
        size = _size(len(layers) if faceted else 1, pc_kwargs.setdefault("col_wrap", 3), backend)
        given = pc_kwargs.get("figure_kwargs", {})
        pc_kwargs["figure_kwargs"] = given if "figsize" in given else given | size
        pc_kwargs["aes"] = {"color": ["fit"], **pc_kwargs.get("aes", {})}
        data = xr.Dataset({"density": ("fit", np.arange(len(layers)))}, {"fit": list(layers)})
        self.collection = PlotCollection.wrap(data, backend=backend, **pc_kwargs)
        self.is_matplotlib = self.collection.backend == "matplotlib"
        self.backend = import_module(f"arviz_plots.backend.{self.collection.backend}")
        self.top = self._top()

    def draw(self, name: str, function: Callable[..., Any], **defaults: Any) -> None:
        """Call `function` on each fit's layers, with its colour and the user's keywords."""
        if (style := self._style(name, defaults)) is None:
            return
        layers = list(self.layers.values())

        def visual(index: xr.DataArray, target: Any, **aesthetics: Any) -> Any:
            holder = np.empty((), object)
            holder[()] = function(layers[int(index)], target, **(aesthetics | style))
            return holder

        self.collection.map(visual, name)

    def mean(self, layers: Layers, target: Any, **style: Any) -> Any:
        return self.backend.line(layers.x, layers.band["mean"].values, target, **style)

    def band(self, layers: Layers, target: Any, **style: Any) -> Any:
        lower, upper = layers.band["lower"].values, layers.band["upper"].values
        return self.backend.fill_between_y(layers.x, lower, upper, target, **_areas(style))

    def samples(self, layers: Layers, target: Any, count: int, **style: Any) -> Any:
        return self.backend.multiple_lines(layers.x, layers.sample_curves(count), target, **style)

    def histogram(self, layers: Layers, target: Any, **style: Any) -> Any:
        if layers.histogram is None:
            return None
        edges, height = layers.histogram
        style = {"alpha": 0.3} | _areas(self._data_colour(style, "B3"))
        if self.is_matplotlib:
            style = {"linewidth": 0} | style
        return self.backend.hist(height, edges[:-1], edges[1:], target, **style)

    def ecdf(self, layers: Layers, target: Any, **style: Any) -> Any:
        if (points := layers.ecdf()) is None:
            return None
        x, y, isolated = points
        style = _areas(self._data_colour(style, "B2"))
        if isolated:
            return self.backend.scatter(x, y, target, **style)
        return self.backend.step(x, y, target, **({"step_mode": "after", "width": 0.9} | style))

    def atoms(self, layers: Layers, target: Any, **style: Any) -> Any:
        """Mark each point mass with a stem. Its height has no meaning, so its label gives it."""
        order = 0 if self.faceted else list(self.layers.values()).index(layers)
        stems = []
        for index, (place, chance) in enumerate(layers.atoms()):
            height = self.top * (0.96 - 0.06 * ((order * layers.fit.atoms.size + index) % 14))
            dashed = {"linestyle": "C1", "width": 1.2} | style
            stems.append(self.backend.line([place, place], [0, height], target, **dashed))
            colour = {"color": style.get("color", "B1")}
            self.backend.scatter([place], [height], target, **colour)
            side = "left" if place < np.mean(layers.limits) else "right"
            words = f"  P({place:g}) = {chance:.2g}  "
            self.backend.text(place, height, words, target, horizontal_align=side, **colour)
        return stems

    def finish(self, limits: tuple[float, float], quantity: str) -> None:
        """Set the ranges, and write the labels and the legend."""
        margin = 0.015 * (limits[1] - limits[0])
        labels = ", ".join(dict.fromkeys(layers.fit.label for layers in self.layers.values()))
        for name in list(self.layers)[: None if self.faceted else 1]:
            target = self.collection.get_target("density", {"fit": name})
            self.backend.xlim((limits[0] - margin, limits[1] + margin), target)
            self.backend.ylim((0, self.top), target)
            title, label = (name, self.layers[name].fit.label) if self.faceted else ("", labels)
            for visual, text in (("xlabel", label), ("ylabel", quantity), ("title", title)):
                style = self._style(visual, {"text": text})
                if style is not None and (words := style.pop("text")):
                    literal = {"parse_math": False} if self.is_matplotlib else {}
                    getattr(self.backend, visual)(self._typed(words), target, **(literal | style))
        if len(self.layers) > 1 and not self.faceted:
            self._legend()
        if self.is_matplotlib:
            self._tidy_matplotlib()

    def _legend(self) -> None:
        from arviz_base.labels import BaseLabeller

        if (style := self._style("legend", {"title": ""})) is None:
            return
        labeller = BaseLabeller()
        labeller.sel_to_str = lambda sel, isel: self._typed(str(sel["fit"]))  # type: ignore
        self.collection.add_legend("fit", labeller=labeller, **style)

    def _tidy_matplotlib(self) -> None:
        figure = self.collection.get_viz("figure")
        for legend in figure.legends:
            for text in legend.get_texts():
                text.set_parse_math(False)
        for axes in figure.axes:
            axes.spines[["top", "right"]].set_visible(False)
        figure.set_layout_engine("constrained")

    def _typed(self, text: str) -> str:
        """Return text that shows as typed: Plotly reads tags, and dollar signs as mathematics."""
        if self.collection.backend != "plotly":
            return text
        return html.escape(text, quote=False).replace("$", "&#36;")

    def _style(self, name: str, defaults: dict[str, Any]) -> dict[str, Any] | None:
        given = self.visuals.get(name, True)
        return None if given is False else defaults | ({} if given is True else dict(given))

    def _data_colour(self, style: dict[str, Any], neutral: str) -> dict[str, Any]:
        """Make the data grey, unless the user chose a colour or several sets share the panel."""
        with_data = sum(layers.fit.observed is not None for layers in self.layers.values())
        chosen = "color" in (self._style("observed_dist", {}) or {})
        keep = chosen or (with_data > 1 and not self.faceted)
        return style if keep else style | {"color": neutral}

    def _top(self) -> float:
        """Return the top of the y axis. A stray bar or a vague band may run over it."""
        everything = list(self.layers.values())
        if everything[0].kind == "cdf":
            return 1.02
        leading = _leading({name: layers.fit for name, layers in self.layers.items()})
        # A mean far above its own band is a spike in a few draws.
        bands = [self.layers[name].band for name in leading]
        means = max(float(np.minimum(band["mean"], 2 * band["upper"]).max()) for band in bands)
        tops = [means, *(float(layers.band["upper"].max()) for layers in everything)]
        if self.visuals["observed_dist"] is not False:
            tops += [layers.histogram[1].max() for layers in everything if layers.histogram]
        has_atoms = any(layers.atoms() for layers in everything)
        return (1.2 if has_atoms else 1.05) * min(max(tops), 2.5 * means) or 1.0


def _size(panels: int, col_wrap: int | None, backend: str) -> dict[str, Any]:
    """Return the size of the figure, in the units that the backend prefers."""
    columns = min(panels, col_wrap or int(np.ceil(np.sqrt(panels))))
    dots = (750, 420) if panels == 1 else (400 * columns, 300 * -(-panels // columns))
    if backend == "matplotlib":
        return {"figsize": (dots[0] / 100, dots[1] / 100), "figsize_units": "inches"}
    return {"figsize": dots, "figsize_units": "dots"}


def _areas(style: dict[str, Any]) -> dict[str, Any]:
    """Drop the aesthetics that only a line has."""
    return {key: value for key, value in style.items() if key != "linestyle"}


def _leading(fits: "dict[str, DistributionFit]") -> list[str]:
    """Return the fits that set the scale: a vague prior must not crush the posteriors beside it."""
    return [name for name, fit in fits.items() if "prior" not in (name, fit.group)] or list(fits)


def _limits(fits: "dict[str, DistributionFit]", xlim: Any) -> tuple[float, float]:
    """Return the user's limits, or the bulk."""
    lower, upper = as_bounds(xlim, "xlim")
    if np.isfinite([lower, upper]).all():
        return lower, upper
    ranges = np.array([bulk(fit) for fit in fits.values()])
    leading = ranges[np.isin(list(fits), _leading(fits))]
    slack = 0.25 * np.ptp(leading)
    ranges = np.clip(ranges, leading.min() - slack, leading.max() + slack)
    first, last = np.where(
        np.isfinite([lower, upper]), [lower, upper], [ranges.min(), ranges.max()]
    )
    if first >= last:
        raise ValueError(f"xlim={xlim} lies beyond the bulk of the distribution. Give both ends.")
    return float(first), float(last)


def _checked_fits(fits: Any, thin: bool) -> "dict[str, DistributionFit]":
    named: dict[str, Any] = {}
    for name, fit in fits.items() if hasattr(fits, "items") else [(None, None)]:
        if not isinstance(fit, Predictive):
            raise TypeError('fits must map names to fits, as in {"men": fit, "women": other_fit}.')
        named[str(name)] = _thinned(fit, len(fits)) if thin and len(fits) > FEW_FITS else fit
    if not named or len(named) < len(fits):
        raise ValueError(f"fits needs one or more names that differ as text; got {list(fits)}.")
    return named


def _thinned(fit: Any, among: int) -> Any:
    """Return the fit with its share of the draws that a crowded plot can show."""
    sizes = fit.idata[fit.group].sizes
    step = sizes["chain"] * sizes["draw"] // max(SHARED_DRAWS // among, FEWEST_DRAWS)
    return type(fit)(fit.idata.isel(draw=slice(None, None, max(step, 1))).copy(deep=True))


def _checked_visuals(visuals: Mapping[str, Any] | None) -> dict[str, Any]:
    if unknown := set(visuals or {}) - set(VISUALS):
        raise ValueError(f"visuals has no {sorted(unknown)}. Choose from {list(VISUALS)}.")
    return dict(visuals or {})

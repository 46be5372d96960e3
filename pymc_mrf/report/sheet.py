"""One Matplotlib panel in a `PlotCollection`, for what ArviZ's other backends cannot draw."""

from typing import Any

import numpy as np
import xarray as xr

MAX_DOTS = 20_000


class Sheet:
    def __init__(self, width: float, height: float, polar: bool = False) -> None:
        from arviz_plots import PlotCollection

        options: dict[str, Any] = {"figsize": (width, height), "figsize_units": "inches"}
        options |= {"layout": "compressed", "subplot_kws": {"polar": polar}}
        data = xr.Dataset({"panel": 0})
        self.collection = PlotCollection.wrap(data, backend="matplotlib", figure_kwargs=options)
        self.figure = self.collection.get_viz("figure")
        self.axes = self.figure.axes[0]

    @classmethod
    def with_shape(cls, tallness: float) -> "Sheet":
        """Return a sheet for a map whose height is `tallness` times its width, and its key."""
        width = min(6.5, 5.5 / tallness)
        return cls(max(width, 2) + 1.8, max(width * tallness, 2) + 0.7)

    def name_axes(self, x: str, y: str) -> None:
        self.axes.set_xlabel(x, parse_math=False)
        self.axes.set_ylabel(y, parse_math=False)

    def dots(self, points: np.ndarray) -> None:
        """Add data, with smaller dots for more of them, and only some of very many."""
        shown = points[:: len(points) // MAX_DOTS + 1]
        size = np.clip(1500 / max(len(shown), 1), 0.5, 8)
        self.axes.scatter(*shown.T, s=size, color="0.15", alpha=0.6, linewidths=0)

    def key(self, artist: Any, name: str, **options: Any) -> Any:
        """Add a colour bar."""
        bar = self.figure.colorbar(artist, ax=self.axes, **({"shrink": 0.8} | options))
        bar.set_label(name, parse_math=False)
        return bar

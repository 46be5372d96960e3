"""Sample a model of unknown dimension, under a cap that does not cut its posterior short."""

from collections.abc import Callable
from typing import Any, NamedTuple

import pymc as pm
from xarray import DataTree

from pymc_mrf.fit.sampling import Options, Series, converge
from pymc_mrf.mcmc.blocks import TOLERATED_AT_CAP, check_cap
from pymc_mrf.mcmc.step import CompiledStep

GROWTH = 3


class Capped(NamedTuple):
    model: pm.Model
    step: CompiledStep
    cap: int
    most: int
    """How far the cap may be raised. If the user set it, or it shapes the prior, not at all."""
    share_at_cap: Callable[[DataTree], float]

    def needs_room(self, idata: DataTree) -> bool:
        return self.cap < self.most and self.share_at_cap(idata) > TOLERATED_AT_CAP


def converge_under_cap(
    pose: Callable[[int | None], Capped],
    given: int | None,
    argument: str,
    options: Options,
    series: Series,
    **further: Any,
) -> tuple[DataTree, pm.Model, list[str]]:
    """Return the draws, the model and their warnings. `pose` takes the cap, first the `given`."""
    posed = pose(given)
    while True:
        model, step, cap, most, share_at_cap = posed
        idata, notes = converge(model, options, series, step, abandon=posed.needs_room, **further)
        if not posed.needs_room(idata):
            return idata, model, notes + check_cap(share_at_cap(idata), cap, argument)
        posed = pose(min(GROWTH * cap, most))

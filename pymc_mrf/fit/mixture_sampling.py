"""Sample a model that holds a mixture, and check its convergence and its cap."""

from collections.abc import Callable
from functools import partial
from typing import Any

import pymc as pm
from xarray import DataTree

from pymc_mrf.fit.caps import Capped, converge_under_cap
from pymc_mrf.fit.sampling import Options
from pymc_mrf.mcmc.blocks import law_of
from pymc_mrf.mixtures.normal import MAX_CAP, NormalMixture
from pymc_mrf.mixtures.runs import MOST_WORK, OVERHEAD
from pymc_mrf.mixtures.step import cap_share


def sample_mixture(
    build: Callable[..., tuple[pm.Model, NormalMixture]],
    max_components: int | None,
    options: Options,
    make_step: Callable[..., Any],
    series: Callable[[Any], list[Any]],
    size: float,
) -> tuple[DataTree, pm.Model, list[str]]:
    """Return the draws, the model and warnings. Scalars are checked, and `series(posterior)`."""

    def pose(given: int | None) -> Capped:
        model, mixture = build() if given is None else build(max_components=given)
        step, cap = make_step(model.free_RVs, model=model, warn_at_cap=False), _cap(mixture)
        most = MAX_CAP if mixture.is_process and max_components is None else cap
        return Capped(model, step, cap, most, partial(_share_at_cap, mixture, size))

    def checked(idata: DataTree) -> list[Any]:
        posterior = idata["posterior"].to_dataset()
        scalars = [values for values in posterior.data_vars.values() if values.ndim == 2]
        return [*scalars, idata["sample_stats"]["occupied"], *series(posterior)]

    def most_thinning(idata: DataTree) -> float:
        """Outliers join and leave a broad component so seldom that this must go far."""
        return MOST_WORK / (size + OVERHEAD) / float(idata["sample_stats/mixture_sweeps"].mean())

    return converge_under_cap(
        pose, max_components, "max_components", options, checked, most_thinning=most_thinning
    )


def _cap(mixture: NormalMixture) -> int:
    return int(mixture.means.type.shape[0])


def _share_at_cap(mixture: NormalMixture, size: float, idata: DataTree) -> float:
    posterior, cap = idata["posterior"].to_dataset(), _cap(mixture)
    if mixture.is_process:
        occupied = idata["sample_stats"]["occupied"].values
        at_cap = cap_share(occupied, posterior["weights"].values[..., -1], cap, size)
    else:
        at_cap = (posterior["k"].values == cap) & bool(getattr(law_of(mixture.k), "argument", ""))
    return float(at_cap.mean())

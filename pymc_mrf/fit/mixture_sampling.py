"""Sample a model that holds a mixture, and check its convergence and its cap."""

from collections.abc import Callable
from typing import Any

import pymc as pm
from xarray import DataTree

from pymc_mrf.fit.sampling import Options, converge
from pymc_mrf.mcmc.blocks import check_cap, law_of
from pymc_mrf.mixtures.normal import NormalMixture
from pymc_mrf.mixtures.runs import MOST_WORK, OVERHEAD
from pymc_mrf.mixtures.step import cap_share


def sample_mixture(
    model: pm.Model,
    mixture: NormalMixture,
    options: Options,
    make_step: Callable[..., Any],
    series: Callable[[Any], list[Any]],
    size: float,
) -> tuple[DataTree, list[str]]:
    """Return the draws and their warnings. All scalars are checked, and `series(posterior)`."""

    def checked(idata: DataTree) -> list[Any]:
        posterior = idata["posterior"].to_dataset()
        scalars = [values for values in posterior.data_vars.values() if values.ndim == 2]
        return [*scalars, idata["sample_stats"]["occupied"], *series(posterior)]

    def most_thinning(idata: DataTree) -> float:
        """Outliers join and leave a broad component so seldom that this must go far."""
        return MOST_WORK / (size + OVERHEAD) / float(idata["sample_stats/mixture_sweeps"].mean())

    step = make_step(model.free_RVs, model=model, warn_at_cap=False)
    idata, notes = converge(model, options, checked, step, most_thinning)
    return idata, notes + _cap_notes(idata, mixture, size)


def _cap_notes(idata: DataTree, mixture: NormalMixture, size: float) -> list[str]:
    posterior, cap = idata["posterior"].to_dataset(), mixture.means.type.shape[0]
    if mixture.is_process:
        occupied = idata["sample_stats"]["occupied"].values
        at_cap = cap_share(occupied, posterior["weights"].values[..., -1], cap, size)
    else:
        at_cap = (posterior["k"].values == cap) & bool(getattr(law_of(mixture.k), "argument", ""))
    return check_cap(float(at_cap.mean()), cap, "max_components")

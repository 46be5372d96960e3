"""Sample a model that holds a mixture, with as many sweeps to a draw as it turns out to need."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
from xarray import DataTree

from pymc_mrf.fit.diagnostics import worst_rhat_and_ess
from pymc_mrf.fit.sampling import MAX_RHAT, MIN_ESS, check_convergence, sample
from pymc_mrf.mcmc.blocks import check_cap, law_of
from pymc_mrf.mixtures.normal import NormalMixture
from pymc_mrf.mixtures.runs import MOST_WORK, OVERHEAD
from pymc_mrf.mixtures.step import cap_share

# Fewer draws than this may fail the check however well they mix.
FEWEST_DRAWS = 2000
WANTED_ESS = 1200


def sample_until_mixed(
    model: pm.Model,
    mixture: NormalMixture,
    options: dict[str, Any],
    make_step: Callable[..., Any],
    series: Callable[[Any], list[Any]],
    size: float,
) -> tuple[DataTree, list[str]]:
    """Return the draws and their warnings. All scalars are checked, and `series(posterior)`.

    Outliers join and leave a broad component too seldom for warm-up to notice. If the chains show
    that, they serve as a pilot, and are run again with more sweeps.
    """
    most, sweeps = int(MOST_WORK // (size + OVERHEAD)), None
    options = options | {"random_seed": np.random.default_rng(options["random_seed"])}
    while True:
        step = make_step(model.free_RVs, model=model, sweeps=sweeps, warn_at_cap=False)
        idata = sample(model, options, step)
        posterior, stats = idata["posterior"].to_dataset(), idata["sample_stats"]
        scalars = [values for values in posterior.data_vars.values() if values.ndim == 2]
        checked = [*scalars, stats["occupied"], *series(posterior)]
        rhat, ess = worst_rhat_and_ess(np.dstack(checked))
        used = float(stats["mixture_sweeps"].mean())
        is_mixed = rhat <= MAX_RHAT and ess >= MIN_ESS
        if is_mixed or stats["occupied"].size < FEWEST_DRAWS or 1.5 * used > most:
            break
        sweeps = int(min(used * max(WANTED_ESS / max(ess, 1), 3), most))
    return idata, check_convergence(checked) + _cap_notes(idata, mixture, size)


def _cap_notes(idata: DataTree, mixture: NormalMixture, size: float) -> list[str]:
    posterior, cap = idata["posterior"].to_dataset(), mixture.means.type.shape[0]
    if mixture.is_process:
        occupied = idata["sample_stats"]["occupied"].values
        at_cap = cap_share(occupied, posterior["weights"].values[..., -1], cap, size)
    else:
        at_cap = (posterior["k"].values == cap) & bool(getattr(law_of(mixture.k), "argument", ""))
    return check_cap(float(at_cap.mean()), cap, "max_components")

"""The few facts that a fit shows of itself, in a terminal or a notebook."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from pymc_mrf.domains.partition import Partition
    from pymc_mrf.report.distribution import DistributionFit

MAX_LISTED = 8


def density_facts(fit: "DistributionFit", cells: "Partition | None" = None) -> dict[str, str]:
    quantiles = fit.ppf([0.05, 0.5, 0.95])
    # Values far from zero need more digits to be told apart.
    digits = 4 + int(np.log10(max(np.abs(quantiles).max() / (np.ptp(quantiles) or np.inf), 1)))

    def shown(*values: float) -> str:
        words = [f"{float(f'{value:.{digits}g}'):.15g}" for value in values[:MAX_LISTED]]
        return ", ".join(words) + f", ... ({len(values)} in all)" * (len(values) > MAX_LISTED)

    sizes, extent, tails = fit.idata[fit.group].sizes, "", []
    if cells is not None:
        edges = cells.edges
        extent = f"{len(cells)}, from {shown(edges[0])} to {shown(edges[-1])}"
        tails = [
            f"{side} {shown(edge)} (probability {chance(edge):.2g})"
            for side, end, edge, chance in (
                ("below", edges[0], edges[1], fit.cdf),
                ("above", edges[-1], edges[-2], fit.sf),
            )
            if np.isinf(end)
        ]
    facts = {
        "data": fit.observed and f"n = {round(fit.observed.weight.sum(), 1):,.15g}",
        "cells": extent,
        "draws": f"{sizes['chain']} x {sizes['draw']}",
        "mean, sd": shown(fit.mean(), fit.std()),
        "5, 50, 95%": shown(*quantiles),
        "modes": shown(*fit.modes()),
        "atoms": shown(*fit.atoms),
        "tails": tails and f"assumed exponential {' and '.join(tails)}",
    }
    return {name: value for name, value in facts.items() if value}

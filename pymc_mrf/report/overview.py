"""The few facts that a fit shows of itself, in a terminal or a notebook."""

import html
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from pymc_mrf.report.result import DensityFit

MAX_LISTED = 8


def as_text(fit: "DensityFit") -> str:
    facts = [f"  {name:<12}{value}" for name, value in _facts(fit).items()]
    return "\n".join([_title(fit), *facts, *(f"  Note: {note}" for note in fit.notes)])


def as_html(fit: "DensityFit") -> str:
    left = 'style="text-align: left"'
    rows = "".join(
        f"<tr><th {left}>{name}</th><td {left}>{html.escape(value)}</td></tr>"
        for name, value in _facts(fit).items()
    )
    notes = "".join(f"<p>{html.escape(note)}</p>" for note in fit.notes)
    # The classes keep a notebook from typesetting the text between two dollar signs.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><strong>{html.escape(_title(fit))}</strong>'
        f"<table>{rows}</table>{notes}</div>"
    )


def _title(fit: "DensityFit") -> str:
    return f"{fit.group.capitalize()} density of {fit.label}"


def _facts(fit: "DensityFit") -> dict[str, str]:
    quantiles = fit.ppf([0.05, 0.5, 0.95])
    # Values far from zero need more digits to be told apart.
    digits = 4 + int(np.log10(max(np.abs(quantiles).max() / (np.ptp(quantiles) or np.inf), 1)))

    def shown(*values: float) -> str:
        words = [f"{float(f'{value:.{digits}g}'):.15g}" for value in values[:MAX_LISTED]]
        return ", ".join(words) + f", ... ({len(values)} in all)" * (len(values) > MAX_LISTED)

    sizes, edges = fit.idata[fit.group].sizes, fit.cells.edges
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
        "cells": f"{len(fit.cells)}, from {shown(edges[0])} to {shown(edges[-1])}",
        "draws": f"{sizes['chain']} x {sizes['draw']}",
        "mean, sd": shown(fit.mean(), fit.std()),
        "5, 50, 95%": shown(*quantiles),
        "modes": shown(*fit.modes()),
        "atoms": shown(*fit.atoms),
        "tails": tails and f"assumed exponential {' and '.join(tails)}",
    }
    return {name: value for name, value in facts.items() if value}

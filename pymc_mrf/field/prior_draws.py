"""Independent draws from a field's prior."""

from typing import Any

import numpy as np

from pymc_mrf.field import assembly
from pymc_mrf.field.anchors import stretches
from pymc_mrf.field.contrasts import difference
from pymc_mrf.field.drawers import TUNING_DRAWS, CachingLaw, GammaDraws, TunedChain
from pymc_mrf.field.ensemble import Ensemble
from pymc_mrf.field.evidence import Evidence
from pymc_mrf.field.layout import Layout, Parameters
from pymc_mrf.field.moves.sweep import sweep
from pymc_mrf.field.names import MOVES
from pymc_mrf.field.sampler import FieldSampler
from pymc_mrf.field.tensors import clique_density
from pymc_mrf.mcmc.banded import PAD, Factor, colour, factorise
from pymc_mrf.mcmc.compiled import pack

# A loose pin lets a parabola grow as k^2, and its rounding error swamps fine third differences.
PIN = 1e100


class FieldLaw(CachingLaw[Layout]):
    def draw(self, rng: np.random.Generator, *parameters: Any) -> np.ndarray:
        values = Parameters(*parameters)
        if not 0 < values.precision < np.inf:
            raise ValueError(f"precision must be positive and finite; got {values.precision}.")
        scale = round(np.log(values.precision))
        fixed = values[:7] if self.layout.shifts_with_centre else values[:-1]
        key = scale, b"".join([np.asarray(value).tobytes() for value in fixed])
        drawer = self.drawer(key, lambda: _drawer(self.layout, values, np.exp(scale)))
        return np.ascontiguousarray(drawer.draw(rng, values))


def _drawer(layout: Layout, values: Parameters, precision: float) -> Any:
    values = Parameters(*map(np.array, values))._replace(precision=precision)
    layout.check(values)
    names = assembly.scaled_terms(layout, values)
    if layout.walls or layout.cliques or assembly.soft_stencil(layout, values).weight.size:
        return ChainDraws(layout, values)
    if not names:
        return GammaDraws()
    # Where two terms share a local precision, its marginal prior is no longer a gamma.
    if layout.gaussian and (np.isinf(layout.df) or len(names) == 1) and _trends_are_free(layout):
        return GaussianDraws(layout, values)
    return ChainDraws(layout, values)


def _trends_are_free(layout: Layout) -> bool:
    """Whether no term sees the polynomials that the anchors hold."""
    found = stretches(layout.by_order(layout.present), layout.size)
    return all(stretch.lowest for stretch in found if stretch.order > 1)


class GaussianDraws:
    """Pins the free directions to draw the rest, then gives those their own priors."""

    def __init__(self, layout: Layout, values: Parameters) -> None:
        self.anchors, size = layout.anchors, layout.size
        names = assembly.scaled_terms(layout, values)
        stencil = assembly.quadratic_stencil(layout, values)
        pins = np.zeros(size)
        for stretch in stretches(layout.by_order(layout.present), size):
            pins[stretch.start : stretch.start + max(stretch.order - 1, 0)] = PIN
        self.rows = np.vstack([stencil.rows, difference(layout.axis.widths, 1)[None]])
        self.weights, self.scaled = np.vstack([stencil.weight, pins]), len(names)
        self.patches, self.first_cell = layout.patches(names), np.eye(1, size)[0]
        self.factor = pack(Factor.empty(size, 0))

    def draw(self, rng: np.random.Generator, values: Parameters) -> np.ndarray:
        size, weights, df = values.centre.size, self.weights.copy(), self.patches.df
        weights[: self.scaled] *= values.precision
        if np.isfinite(df):
            local = rng.gamma(df / 2, 2 / df, self.patches.size.size)
            weights[: self.scaled] *= np.maximum(local, 1e-200)[self.patches.index]
        factorise(self.factor, self.first_cell, self.rows, weights, np.zeros((0, size)))
        x = rng.standard_normal(size + PAD)
        colour(self.factor, x)
        x, trends = x[:size], self.anchors.trends
        x += (rng.standard_normal(len(trends)) - trends @ x) @ self.anchors.shapes + values.centre
        level = values.level_mean + values.level_sd * rng.standard_normal()
        return np.asarray(x + level - values.level_weights @ x)


class ChainDraws(TunedChain):
    def __init__(self, layout: Layout, values: Parameters) -> None:
        super().__init__(values.precision)
        if layout.shifts_with_centre:
            values = values._replace(centre=layout.log_widths, level_mean=0.0)
        self.sampler = sampler = FieldSampler(
            layout, values, Evidence.none(layout.size), MOVES, self.rng, clique_density(layout)
        )
        start = assembly.modest_start(layout, values, layout.start)
        if not sampler.is_possible(start):
            raise ValueError("The cliques give zero prior density to a nearly flat field.")
        sampler.start(start, disperse=True)
        self.warm_up(Ensemble([sampler], TUNING_DRAWS))

    def advance(self, sweeps: int) -> np.ndarray:
        sweep(self.sampler.handle, sweeps)
        return self.sampler.x.copy()

    def restart(self, x: np.ndarray, precision: float) -> None:
        self.sampler.x[:] = x
        if precision != self.sampler.frame.precision[0]:
            self.sampler.set_smoothing(precision, self.sampler.values.centre)

    def draw(self, rng: np.random.Generator, values: Parameters) -> np.ndarray:
        x = super().draw(rng, values)
        if not self.sampler.layout.shifts_with_centre:
            return x
        x += values.centre - self.sampler.values.centre
        level = values.level_mean + values.level_sd * self.rng.standard_normal()
        return np.asarray(x + level - values.level_weights @ x)

"""The chain of a field with no chart: it and the variables in its distribution move in turn."""

from collections.abc import Collection
from functools import partial
from typing import Any

import numpy as np
from scipy.special import log_softmax

from pymc_mrf.field.continuous import curvature
from pymc_mrf.field.continuous.density import JointDensity, Roles, plain_start
from pymc_mrf.field.continuous.moves.joint import log_joint
from pymc_mrf.field.evidence import Evidence, as_sums, join
from pymc_mrf.field.expansion import expand, mean_intensity
from pymc_mrf.field.layout import Layout, Parameters
from pymc_mrf.field.moves import slopes as moves
from pymc_mrf.field.moves import target
from pymc_mrf.field.moves.slopes import Slopes
from pymc_mrf.field.moves.state import FREE_LEVEL, Target
from pymc_mrf.field.predictors import NO_SPELLS
from pymc_mrf.field.sampler import FieldSampler
from pymc_mrf.field.slope_sampler import SlopeSampler, factorise_dense
from pymc_mrf.field.wall_models import WallModel
from pymc_mrf.mcmc.banded import PAD
from pymc_mrf.mcmc.compiled import Foreign, pack

CELL_NUDGE = 0.15
ACCEPTANCE = 0.85


class JointSampler(SlopeSampler):
    """The coefficients are the raw coordinates, and all their terms are the field's foreign one."""

    def __init__(
        self,
        layout: Layout,
        values: Parameters,
        evidence: Evidence,
        kinds: Collection[str],
        rng: np.random.Generator,
        density: JointDensity,
        roles: Roles,
    ) -> None:
        self.density, self._roles, self._in_raw = density, roles, False
        size = density.raw.size
        own = Foreign(0, density.raw, np.zeros(1), density.raw_gradient)
        no_design = np.zeros((size, 0)), np.zeros(0), np.zeros(size), np.zeros(size)
        slopes = Slopes(density.raw, *no_design, own, NO_SPELLS)
        super().__init__(layout, values, evidence, kinds, rng, density, slopes, None)
        self._bases = [np.eye(size) for _ in self._guides]
        self._states = density.raw[None]
        for tuning in self._tunings:
            tuning["acceptance"] = ACCEPTANCE

    def sweep(self) -> None:
        self._in_raw = False
        FieldSampler.sweep(self)
        self._in_raw = True
        for carriage in self._carriages if self.coefficients.size else ():
            moves.slope_move(carriage)

    def read_point(self) -> None:
        self.density.read_point(self.x)
        self.read_slopes()

    def start(self, x: np.ndarray, disperse: bool) -> None:
        self.density.read_point(x)
        if disperse:
            x = plain_start(self, self.density, self._roles, x)
        FieldSampler.start(self, x, disperse)

    def adapt(self) -> None:
        """Refit to the observed fields, each under the coordinates that went with it."""
        self._states, self._seen = np.array(self._seen), []
        FieldSampler.adapt(self)
        self._states = self.coefficients[None]

    def snapshot(self) -> dict[str, Any]:
        return super().snapshot() | {"bases": self._bases}

    def restore(self, snapshot: dict[str, Any]) -> None:
        super().restore(snapshot)
        self._bases = snapshot["bases"]

    def _target_of(self, evidence: Evidence) -> Target:
        """The joint terms are foreign, yet the evidence knows whether they see the level."""
        address, self._address = self._address, 0
        built, self._address = super()._target_of(evidence), address
        foreign = built.foreign._replace(address=address)
        self._foreign_handle = pack(foreign)
        return built._replace(foreign=foreign, markov=False)

    def _call_foreign(self) -> None:
        log_joint(self.density.handle, self._foreign_handle, self._in_raw)

    def _climb(self, x: np.ndarray, barrier: float) -> np.ndarray:
        return FieldSampler._climb(self, x, barrier)

    def _probed(self, points: np.ndarray, size: int) -> list[tuple[np.ndarray, np.ndarray]]:
        chosen = curvature.probed(points, size)
        return list(zip(points[chosen], self._states[chosen], strict=True))

    def _expand(self, points: np.ndarray, walls: WallModel) -> None:
        size, now, built = self.layout.size, self.coefficients.copy(), self.chain.target
        gradients = np.zeros((len(points), size + PAD))
        for x, raw, gradient in zip(self._padded(points), self._states, gradients, strict=True):
            self.coefficients[:] = raw
            target.log_remainder(self.handle, self._frame_handle(), x, gradient, True)
        probed = self._probed(points, size)
        slopes = [partial(self._nudged_field, *state) for state in probed]
        both = curvature.differences(slopes, CELL_NUDGE * np.eye(size)) / CELL_NUDGE
        both, self.coefficients[:] = np.nan_to_num(both, posinf=0, neginf=0), now
        self._cross = both[:, size:].T * ~self._roles.latent[:, None]
        matrix, expected = (both[:, :size] + both[:, :size].T) / 2, np.zeros(size)
        if built.level.mode == FREE_LEVEL:
            # As for counts in cells, a free level cancels the normaliser's dense curvature.
            shares = np.mean([self.density.shares(x) for x, _ in probed], axis=0)
            expected = self._roles.count * shares
            weights = expected / mean_intensity(log_softmax(points, axis=1))
            normaliser = as_sums(weights[None], -expected.sum(keepdims=True))
            built = built._replace(sums=join([built.sums, normaliser]))
            matrix += np.outer(expected, expected) / max(expected.sum(), 1e-300)
        mean = np.nan_to_num(gradients.mean(axis=0)[:-PAD])
        plain = expand(built, points, mean, walls, None, self._roughness, 1.0)
        plain = plain._replace(diagonal=np.maximum(plain.diagonal - expected, 0))
        self._install(curvature.add_curvature(plain, matrix, len(built.quadratic.rows)))

    def _nudged_field(self, x: np.ndarray, raw: np.ndarray, nudge: np.ndarray) -> np.ndarray:
        self.coefficients[:] = raw
        return np.append(self.density(x + nudge, True)[1], self.density.raw_gradient)

    def _couple(self, points: np.ndarray) -> None:
        """Measure the coordinates' curvature along the paths on which they carry the field."""
        if not self.coefficients.size:
            return
        coupling, x, now = self._coupling, self.x.copy(), self.coefficients.copy()
        coupling.point[:], coupling.cross[:] = self._states.mean(axis=0), self._cross
        moves.measure_response(self._carriages[0])
        probed, self._in_raw = self._probed(points, now.size), True
        for i, (carriage, (_, factor)) in enumerate(
            zip(self._carriages, self._guides, strict=True)
        ):
            slopes = [partial(self._nudged_raw, carriage, *state) for state in probed]
            self._bases[i] = curvature.whiten(
                partial(curvature.differences, slopes), self._bases[i]
            )
            inverse = np.linalg.inv(self._bases[i])
            factorise_dense(factor, inverse @ inverse.T)
        self.x[:] = x
        self._hold(now)

    def _nudged_raw(
        self, carriage: Any, x: np.ndarray, raw: np.ndarray, nudge: np.ndarray
    ) -> np.ndarray:
        self.x[:], self._work.held[:], self.coefficients[:] = x, raw, raw + nudge
        value = moves.log_carried(carriage)
        return np.where(np.isfinite(value), self._work.gradient[:-PAD], np.nan)

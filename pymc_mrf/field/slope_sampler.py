"""The chain of a field whose likelihood has coefficients."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from pymc_mrf.field.evidence import Evidence
from pymc_mrf.field.expansion import Density, mean_derivatives, mean_intensity
from pymc_mrf.field.layout import Layout, Parameters
from pymc_mrf.field.moves import slopes as moves
from pymc_mrf.field.moves.slopes import Carriage, Coupling, Slopes, SlopeWork
from pymc_mrf.field.moves.state import Target
from pymc_mrf.field.moves.sweep import sweep
from pymc_mrf.field.sampler import FieldSampler
from pymc_mrf.mcmc.banded import PAD, WIDTH, Factor, colour, factorise, pull_back
from pymc_mrf.mcmc.compiled import pack

MAX_ROUNDS = 50
ACCEPTANCE = 0.96


class SlopeSampler(FieldSampler):
    """Moves the coefficients after each sweep, and keeps the frame in step with them.

    Walls may block a field that follows the coefficients in full, so a second carriage then
    changes only its level.
    """

    def __init__(
        self,
        layout: Layout,
        values: Parameters,
        evidence: Evidence,
        kinds: Collection[str],
        rng: np.random.Generator,
        foreign: Density | None,
        slopes: Slopes,
        call_foreign: Callable[[], None] | None,
    ) -> None:
        """`call_foreign` is the function whose address `slopes.foreign` holds."""
        super().__init__(layout, values, evidence, kinds, rng, foreign)
        self.slopes, self._call_slopes_foreign = slopes, call_foreign
        self.coefficients = self.slopes.value
        count, size = self.slopes.value.size, layout.size
        vectors = [count, count + PAD, count + PAD, count + PAD, self.slopes.offset.size, size]
        self._work = SlopeWork._make(map(np.zeros, vectors))
        shapes = [count, size, (count, size), (count, size + PAD)]
        self._coupling = Coupling._make(map(np.zeros, shapes))
        carried = [self._coupling.response, np.zeros((count, size + PAD))][: 1 + bool(layout.walls)]
        self._guides = [(rows, Factor.empty(count, count)) for rows in carried]
        self._tunings = [self.chain.tuning.copy() for _ in self._guides]
        for tuning in self._tunings:
            tuning["acceptance"] = ACCEPTANCE
        self._seen: list[np.ndarray] = []
        self._harness()
        self.read_slopes()

    def sweep(self) -> None:
        sweep(self.handle, 1)
        for carriage in self._carriages:
            moves.slope_move(carriage)

    def set_tuning(self, name: str, value: float) -> None:
        for tuning in (self.chain.tuning, *self._tunings):
            tuning[name] = value

    def read_slopes(self) -> None:
        """Take in a change to the coefficients that the moves did not make."""
        moves.apply_slopes(self._carriages[0])
        moves.shift_expansion(self._carriages[0])
        self.frame.log_det[0] = np.nan

    def set_evidence(self, evidence: Evidence) -> None:
        super().set_evidence(evidence)
        self.read_slopes()

    def start(self, x: np.ndarray, disperse: bool) -> None:
        given = self.slopes.value.copy()
        super().start(x, disperse)
        if not disperse:
            self._hold(given)

    def observe(self) -> None:
        super().observe()
        self._seen.append(self.coefficients.copy())

    def adapt(self) -> None:
        """Refit at the mean coefficients, to which each observed field is carried."""
        now, mean = self.coefficients.copy(), np.mean(self._seen, axis=0)
        shifts, self._seen = (self._seen - mean) @ self._guides[-1][0][:, :-PAD], []
        self._window = [(x + s, tau) for (x, tau), s in zip(self._window, shifts, strict=True)]
        self._hold(mean)
        super().adapt()
        self._hold(now)

    def snapshot(self) -> dict[str, Any]:
        tunings = [tuning.tobytes() for tuning in self._tunings]
        return super().snapshot() | {"slopes": [self._coupling, self._guides, tunings, self._seen]}

    def restore(self, snapshot: dict[str, Any]) -> None:
        self._coupling, guides, tunings, self._seen = snapshot["slopes"]
        # Copying the snapshot may have parted the first carriage's rows from the response.
        self._guides = [(self._coupling.response, guides[0][1]), *guides[1:]]
        self._tunings = [np.frombuffer(t, self.chain.tuning.dtype).copy() for t in tunings]
        super().restore(snapshot)
        self.read_slopes()

    def _hold(self, value: np.ndarray) -> None:
        self.coefficients[:] = value
        self.read_slopes()

    def _target_of(self, evidence: Evidence) -> Target:
        target = super()._target_of(evidence)
        self._other_rate = target.rate.copy()
        return target._replace(has_mass=target.has_mass or not target.has_outcomes)

    def _replace(self, **records: Any) -> None:
        super()._replace(**records)
        self._harness()

    def _harness(self) -> None:
        shared = (self.handle, self.slopes, self._coupling, self._other_rate)
        self._carriages = [
            pack(Carriage(*shared, *guide, self._work, tuning, self.chain.tally, self.chain.rng))
            for guide, tuning in zip(self._guides, self._tunings, strict=True)
        ]

    def _climb(self, x: np.ndarray, barrier: float) -> np.ndarray:
        """Return the joint mode, by Newton steps in the field and in the coefficients in turn."""
        x = super()._climb(x, barrier)
        for _ in range(MAX_ROUNDS):
            self._couple(x[None])
            self.x[:] = x
            if self._climb_slopes() < 0.05:
                break
            x = super()._climb(self.x.copy(), barrier)
        return self.x.copy()

    def _climb_slopes(self) -> float:
        """Take one damped Newton step, and return what it gains."""
        carriage, factor = self._carriages[-1], pack(self._guides[-1][1])
        value, held = self.slopes.value, self._work.held
        held[:] = value
        height, step = moves.log_carried(carriage), self._work.gradient.copy()
        pull_back(factor, step)
        colour(factor, step)
        for halvings in range(40):
            value[:] = held + step[:-PAD] / 2**halvings
            if (gain := moves.log_carried(carriage) - height) > 0:
                self.x[:] = self.trial
                return float(gain)
        self._hold(held)
        return 0.0

    def _refit(self, points: np.ndarray) -> None:
        super()._refit(points)
        self._couple(points)

    def _couple(self, points: np.ndarray) -> None:
        """Fit the coefficients' frames to go with the expansion, which was made at `points`."""
        coupling, expansion, fidelity = self._coupling, self.chain.expansion, self.frame.fidelity[0]
        coupling.point[:], coupling.gradient[:] = self.coefficients, expansion.outcome_gradient
        information, coupling.cross[:] = self._curvatures(points)
        moves.measure_response(self._carriages[0])
        cross, design = fidelity * coupling.cross, self.slopes.design
        for level_only, _ in self._guides[1:]:
            stiffness = expansion.diagonal.sum() + fidelity * expansion.outcome_diagonal.sum()
            stiffness += np.sum(expansion.columns.sum(axis=1) ** 2)
            level_only[:, :-PAD] = cross.sum(axis=1, keepdims=True) / stiffness
        own = fidelity * information * design @ design.T
        own += np.diag(self.slopes.prior_precision + self._foreign_curvature(np.diag(own)))
        for carried, factor in self._guides:
            factorise_dense(factor, own - cross @ carried[:, :-PAD].T)

    def _curvatures(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return minus the second derivatives in each offset, and in coefficients and cells."""
        slopes, target, size = self.slopes, self.chain.target, self.layout.size
        outcomes = target.outcomes
        if outcomes.cell.size:
            information = mean_derivatives(outcomes, points)[1]
            loaded = slopes.design * information * outcomes.load
            return information, np.array([np.bincount(outcomes.cell, row, size) for row in loaded])
        spells, intensity = pack(slopes.spells), mean_intensity(points)
        risk, cross = np.exp(slopes.offset + slopes.value @ slopes.design), self._coupling.cross
        for row, out in zip(slopes.design, cross, strict=True):
            moves.expose(spells, row * risk, out)
        moves.accumulate(spells, intensity, self._work.cumulative, risk)
        return risk, cross * intensity

    def _foreign_curvature(self, information: np.ndarray) -> np.ndarray:
        """Measure it over about one standard deviation, where a kink shows as what it acts like."""
        call, value = self._call_slopes_foreign, self.coefficients
        curvature = np.zeros(value.size)
        if call is None:
            return curvature
        for a, middle in enumerate(value.copy()):
            nudge = (information[a] + 1) ** -0.5
            for sign in (-1, 1):
                value[a] = middle + sign * nudge
                call()
                curvature[a] -= sign * self.slopes.foreign.gradient[a] / (2 * nudge)
            value[a] = middle
        return np.maximum(np.nan_to_num(curvature, posinf=0), 0)


def factorise_dense(factor: Factor, precision: np.ndarray) -> None:
    """Factor a precision, made positive, as a diagonal and as many dense columns as it has rows."""
    scale, count = np.sqrt(np.maximum(np.abs(np.diag(precision)), 1e-300)), len(precision)
    values, vectors = np.linalg.eigh(precision / np.outer(scale, scale))
    values = np.maximum(np.abs(values), 1e-10)
    least = values.min() / 2
    dense = np.ascontiguousarray((vectors * np.sqrt(values - least)).T * scale)
    no_rows = np.zeros((0, WIDTH, count)), np.zeros((0, count))
    factorise(pack(factor), least * scale**2, *no_rows, dense)

"""The chain of a field that has a chart: it moves with all the coordinates in one trajectory."""

from collections.abc import Collection
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import block_diag, null_space

from pymc_mrf.field.continuous import charts, curvature
from pymc_mrf.field.continuous.density import JointDensity, Roles, plain_start
from pymc_mrf.field.continuous.moves import charted as moves
from pymc_mrf.field.continuous.moves.charted import Chart, Charted, Flight, Spot
from pymc_mrf.field.evidence import Evidence
from pymc_mrf.field.layout import Layout, Parameters
from pymc_mrf.field.moves.frames import restore_level
from pymc_mrf.field.normaliser import log_normaliser
from pymc_mrf.field.sampler import FieldSampler
from pymc_mrf.mcmc.banded import PAD, Factor
from pymc_mrf.mcmc.compiled import bound, pack

ACCEPTANCE = 0.85
# Few values leave the precision a wide range, whose rough end needs finer steps.
FEW_VALUES, CAREFUL_ACCEPTANCE = 300, 0.95
FIRST_NUDGE = 0.1
KINK_EFFORT = 400
LOOSENING = 5.0
"""How far the log precision starts below the one that suits a bell, so that kinks move freely."""


class ChartedSampler(FieldSampler):
    """A state is the field, then the raw coordinates. The field's own moves are not used."""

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
        super().__init__(layout, values, evidence, kinds, rng)
        self.density, self.coefficients, self._roles = density, density.raw, roles
        self._learned = bool(roles.log_precision.any())
        self._log_z_slope = log_normaliser(layout, values).at(1.0) if self._learned else 0.0
        self.tuning["acceptance"] = ACCEPTANCE if roles.count > FEW_VALUES else CAREFUL_ACCEPTANCE
        size = layout.size - 1 + density.raw.size
        self._here, self._ahead = (Spot._make(map(np.zeros, (size, 1, size))) for _ in range(2))
        self._seen: list[np.ndarray] = []
        self._white = FIRST_NUDGE * null_space(np.ones((1, layout.size))).T
        self._centre, self._root = np.zeros(size), np.eye(size)

    @property
    def fewest_sweeps(self) -> int:
        """With few values a kink may sit still for all of a warm-up, and yet have a rival knot."""
        return (
            int(np.clip(KINK_EFFORT / max(self._roles.count, 1), 1, 8)) if self.layout.walls else 1
        )

    def sweep(self) -> None:
        self._move()

    def read_point(self) -> None:
        self.density.read_point(self.x)
        self._locate()

    def set_evidence(self, evidence: Evidence) -> None:
        super().set_evidence(evidence)
        self._use(self._chart)

    def is_possible(self, x: np.ndarray) -> bool:
        return super().is_possible(x) and self.density(x)[0] > -1e300

    def start(self, x: np.ndarray, disperse: bool) -> None:
        """To `disperse`, begin at the mode: the first trajectory is a draw from around it."""
        self.density.read_point(x)
        self.x[:] = x
        if disperse:
            self.x[:] = plain_start(self, self.density, self._roles, x)
            self._settle()
        self._fit(self._state()[None])

    def observe(self) -> None:
        self._seen.append(self._state())

    def adapt(self) -> None:
        states, self._seen = np.array(self._seen), []
        self._fit(states)

    def snapshot(self) -> dict[str, Any]:
        own = self._chart, self._white, self._centre, self._root, self._seen
        return super().snapshot() | {"charted": own}

    def restore(self, snapshot: dict[str, Any]) -> None:
        super().restore(snapshot)
        chart, self._white, self._centre, self._root, self._seen = snapshot["charted"]
        self._use(chart)

    def _settle(self) -> None:
        """Climb with the values held in place, or a sharp edge might set at the wrong knot."""
        roles, field = self._roles, np.ones(self.x.size - 1, bool)
        if self.layout.walls:
            self._ascend(np.append(~field, roles.log_precision))
            self.coefficients[roles.log_precision] -= LOOSENING
        held = roles.latent | roles.latent_scales | roles.log_precision | self.density.ridges.any(0)
        self._ascend(np.append(field, ~held))
        restore_level(self.handle, self.chain.x)

    def _ascend(self, free: np.ndarray) -> None:
        self._fit_chart(self._state()[None])
        self._at(curvature.climb(self._at, self._position(self._state()), np.eye(free.size)[free]))
        self.x[:] = self.trial

    def _state(self) -> np.ndarray:
        return np.append(self.x, self.coefficients)

    def _precision(self, raw: np.ndarray) -> float:
        learned = np.exp(raw @ self._roles.log_precision)
        return float(learned if self._learned else self.values.precision)

    def _position(self, state: np.ndarray) -> np.ndarray:
        x, raw = np.split(state, [self.x.size])
        return np.append(charts.coordinates(self._chart, x, self._precision(raw)), raw)

    def _locate(self) -> None:
        self._here.position[:], self._here.value[0] = self._position(self._state()), np.nan

    def _fit(self, states: np.ndarray) -> None:
        """Fit the chart to some states, and then the Gaussian on it."""
        self._fit_chart(states)
        positions, size = np.array([*map(self._position, states)]), self.x.size - 1
        # The chart is new, so only the raw coordinates' spread given the field still applies.
        root = block_diag(np.eye(size), np.linalg.qr(self._root, "r")[size:, size:])
        self._root = self._whiten(positions, root)
        self._centre = positions.mean(axis=0) + self._offset(positions)
        self._root = curvature.widen(self._root, positions.std(axis=0))
        self._use(self._chart)
        self._locate()

    def _fit_chart(self, states: np.ndarray) -> None:
        built, (mean, raw) = self.chain.target, np.split(states.mean(axis=0), [self.x.size])
        precision, size = self._precision(raw), self.x.size - 1
        if self.layout.walls:
            self._use(charts.folded_chart(built, self.layout, mean, self._roles.count, precision))
            return
        chart = partial(charts.spectral_chart, built, np.array(self.values.centre))
        self._use(chart(self._white, mean, precision))
        at_mean = np.pad(self._roles.log_precision, (self.x.size, 0))
        positions = np.array([*map(self._position, np.where(at_mean, np.log(precision), states))])
        rows = self._whiten(positions, np.eye(size, positions.shape[1]))
        self._white = rows[:, :size] @ self._chart.basis
        self._use(chart(self._white, mean, precision))

    def _offset(self, positions: np.ndarray) -> np.ndarray:
        """Return the error of their mean as the gradients tell it, if chance can explain that."""
        step = self._root @ self._gradients(positions).mean(axis=0)
        is_chance = step @ step < 4 * step.size / len(positions)
        return step @ self._root if is_chance else np.zeros(step.size)

    def _whiten(self, positions: np.ndarray, rows: np.ndarray) -> np.ndarray:
        probed = positions[curvature.probed(positions, len(rows))]

        def falls(nudges: np.ndarray) -> np.ndarray:
            both = [self._gradients(at - nudges) - self._gradients(at + nudges) for at in probed]
            return curvature.typical(np.array(both) / 2, nudges)

        return curvature.whiten(falls, rows)

    def _gradients(self, positions: np.ndarray) -> np.ndarray:
        now, rows = self.coefficients.copy(), positions.copy()
        moves.replace_by_gradients(self._handle, rows)
        self.coefficients[:] = now
        return rows

    def _at(self, position: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the log density and its gradient, leaving `trial` and the coordinates there."""
        gradient = position[None].copy()
        moves.replace_by_gradients(self._handle, gradient)
        return float(self._ahead.value[0]), gradient[0]

    def _use(self, chart: Chart) -> None:
        size, free, self._chart = self._centre.size, self.x.size - 1, chart
        identity = Factor.empty(size, 0)
        identity.root[:] = 1.0
        charted = Charted(
            field=self.handle,
            joint=self.density.handle,
            buffers=self.density.buffers,
            chart=chart,
            learned=free + int(self._roles.log_precision.argmax()) if self._learned else -1,
            log_z_slope=self._log_z_slope,
            centre=self._centre,
            root=np.ascontiguousarray(self._root),
            whitener=np.linalg.inv(self._root),
            factor=identity,
            here=self._here,
            ahead=self._ahead,
            work=Flight._make(map(np.zeros, [size + PAD] * 3 + [free] * 2)),
            tuning=self.chain.tuning,
            tally=self.chain.tally,
            rng=self.chain.rng,
        )
        self._handle = pack(charted)
        self._move = bound(moves.charted_sweep, self._handle)

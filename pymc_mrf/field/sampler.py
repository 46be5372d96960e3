"""One field's chain: it owns the compiled moves' arrays, finds its start and tunes them."""

from collections.abc import Collection
from typing import Any

import numpy as np

from pymc_mrf.field import assembly, wall_models
from pymc_mrf.field.contrasts import pad
from pymc_mrf.field.evidence import Evidence
from pymc_mrf.field.expansion import Density, expand, needed_bends
from pymc_mrf.field.layout import Layout, Parameters
from pymc_mrf.field.moves import frames, target
from pymc_mrf.field.moves.state import TUNING, Chain, Expansion, Frame, Target
from pymc_mrf.field.moves.sweep import sweep
from pymc_mrf.field.names import GIBBS, HAMILTONIAN, LEVEL, MOVES
from pymc_mrf.field.wall_models import WallModel
from pymc_mrf.mcmc.banded import PAD, colour
from pymc_mrf.mcmc.compiled import pack
from pymc_mrf.mcmc.hamiltonian import TURN

MAX_NEWTON_STEPS = 200
BARRIER = 0.2
ACCEPTANCE = 0.95
# On few cells one more step costs little beside recording a draw, and spares skewed cells.
FEW_CELLS, CHEAP_ACCEPTANCE = 100, 0.98
# Walls and foreign terms make accuracy dearer.
COSTLY_ACCEPTANCE = 0.88
# Below this step size, bouncing off the walls is cheaper than folding them away.
SMALLEST_FOLDED_STEP = 0.015
SWAPS = 8


class FieldSampler:
    """The state of one field. Kernels take `handle`, and update `x` in place."""

    def __init__(
        self,
        layout: Layout,
        values: Parameters,
        evidence: Evidence,
        moves: Collection[str],
        rng: np.random.Generator,
        foreign: Density | None = None,
    ) -> None:
        layout.check(values)
        self.layout, self.values, self.moves, self.foreign = layout, values, moves, foreign
        self._callback = self._call_foreign
        self._address = id(self._callback) if foreign else 0
        self._roughness = assembly.roughness(layout, values)
        self._window: list[tuple[np.ndarray, float]] = []
        built = self._target_of(evidence)
        self._walls = WallModel.springs(np.zeros_like(built.walls.weight))
        flat = layout.log_widths[None]
        blank = expand(built, flat, np.zeros(layout.size), self._walls, None, self._roughness, 1.0)
        local = np.ones(built.patches.size.size)
        first, second = (
            assembly.build_frame(built, blank, values.precision, 1.0, values.centre, local)
            for _ in range(2)
        )
        enabled = [move in moves for move in MOVES]
        acceptance = CHEAP_ACCEPTANCE if layout.size < FEW_CELLS else ACCEPTANCE
        if layout.walls or foreign:
            acceptance = COSTLY_ACCEPTANCE
        elif not built.markov:
            acceptance = ACCEPTANCE
        self.chain = Chain(
            x=np.zeros(layout.size + PAD),
            trial=np.zeros(layout.size + PAD),
            target=built,
            expansion=blank,
            first=first,
            second=second,
            active=np.zeros(1, int),
            work=assembly.build_work(built),
            bounces=assembly.build_bounces(built),
            tuning=np.array([(0, 0.7, TURN, acceptance, [2.4] * 3, 0.3, 0, 0, 0, enabled)], TUNING),
            tally=np.zeros((2, len(MOVES))),
            rng=rng,
        )
        self._packed = Chain._make(pack(f) if hasattr(f, "_fields") else f for f in self.chain)
        self.handle = pack(self._packed)
        self.x, self.trial = self.chain.x[:-PAD], self.chain.trial[:-PAD]
        self.tuning, self.coefficients = self.chain.tuning[0], np.zeros(0)
        self._share_effort()

    @property
    def frame(self) -> Frame:
        return self.chain.second if self.chain.active[0] else self.chain.first

    @property
    def spare(self) -> Frame:
        return self.chain.first if self.chain.active[0] else self.chain.second

    def set_smoothing(self, precision: float, centre: np.ndarray) -> None:
        for frame in (self.chain.first, self.chain.second):
            frame.precision[0] = precision
            assembly.set_centre(self.chain.target, frame, centre)

    def set_evidence(self, evidence: Evidence) -> None:
        self._replace(target=self._target_of(evidence))

    def set_fidelity(self, fidelity: float) -> None:
        for frame in (self.chain.first, self.chain.second):
            frame.fidelity[0], frame.log_det[0] = fidelity, np.nan

    def set_tuning(self, name: str, value: float) -> None:
        self.tuning[name] = value

    def sweep(self) -> None:
        sweep(self.handle, 1)

    def log_density(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the log target and its gradient, ignoring the walls."""
        value = target.log_target(self.handle, self._frame_handle(), self._padded(x), True)
        return value, self.chain.work.gradient[: x.size].copy()

    def is_possible(self, x: np.ndarray) -> bool:
        return bool(
            np.isfinite(x).all()
            and self.layout.walls.hold(x, np)
            and self.log_density(x)[0] > -1e300
        )

    def start(self, x: np.ndarray, disperse: bool) -> None:
        """Fit the frame at the mode, then begin at `x` or, to `disperse`, around the mode."""
        walls, mode = self.layout.walls, x
        if walls:
            peak = None
            if walls.unimodal:
                free = self._climb(self.layout.start, 0.0) - self.layout.log_widths
                peak = int(np.argmax(np.where(self.layout.cells.finite, free, -np.inf)))
            mode = assembly.modest_start(self.layout, self.values, walls.interior(peak))
        folds = wall_models.foldable_order(self.chain.target)
        mode = self._climb(mode, 1.0 if folds else BARRIER)
        if folds:
            self._fold(mode[None], self.frame.precision)
        elif walls:
            used = walls.stencil.weight
            self._walls = WallModel.springs(used * (BARRIER / (walls.slack(mode) + 1 - used)) ** 2)
        self._refit(mode[None])
        self.x[:] = self._scatter() if disperse else x
        if disperse:
            frames.restore_level(self.handle, self.chain.x)

    def observe(self) -> None:
        """Keep the current state for the next `adapt`."""
        self._window.append((self.x.copy(), self.frame.precision[0]))

    def adapt(self) -> None:
        """Refit the frame to the states observed since the last call."""
        points, precisions = map(np.array, zip(*self._window, strict=True))
        self._window, bounces = [], self.chain.bounces
        if np.ptp(points) > 1e12 / np.sqrt(min(precisions.min(), 1)):
            raise ValueError("The field drifts without limit, so its distribution is improper.")
        if self._walls.folds.order and self.tuning["step_size"] > SMALLEST_FOLDED_STEP:
            self._fold(points, precisions)
        elif self._walls.folds.order:
            self._walls = WallModel.springs(self._walls.weights)
            self.tuning["step_size"] = 0.2
        elif bounces.time[0] > 0:
            self._walls = wall_models.from_bounces(bounces, self._walls.weights)
        bounces.total[:], bounces.time[:] = 0, 0
        self._refit(points)
        self._share_effort()

    def snapshot(self) -> dict[str, Any]:
        """Return all that warm-up has learnt."""
        return {
            "expansion": self.chain.expansion,
            "tuning": self.chain.tuning.tobytes(),
            "tally": self.chain.tally,
            "bounces": [self.chain.bounces.total, self.chain.bounces.time],
            "walls": self._walls,
            "window": self._window,
        }

    def restore(self, snapshot: dict[str, Any]) -> None:
        self._install(snapshot["expansion"])
        self.chain.tuning[:] = np.frombuffer(snapshot["tuning"], TUNING)
        self.chain.tally[:] = snapshot["tally"]
        self.chain.bounces.total[:], self.chain.bounces.time[:] = snapshot["bounces"]
        self._walls, self._window = snapshot["walls"], snapshot["window"]

    def _target_of(self, evidence: Evidence) -> Target:
        return assembly.build_target(self.layout, self.values, evidence, self._address)

    def _share_effort(self) -> None:
        """Spend more on local moves the further the target is from its Gaussian."""
        built, tuning, size = self.chain.target, self.tuning, self.layout.size
        # Past Cauchy's tails, the few largest increments outweigh all the rest.
        tuning["swaps"] = SWAPS * (built.patches.df < 1 and built.patches.size.max() == 1)
        if built.markov and built.alone.all() and MOVES[GIBBS] in self.moves:
            tuning["enabled"][HAMILTONIAN] = False
            tuning["segments"], tuning["sites"] = 1, size
        elif not tuning["enabled"][HAMILTONIAN]:
            tuning["segments"], tuning["sites"] = min(size, 100), size
        else:
            steps = min(TURN / tuning["step_size"], 100)
            tuning["segments"], tuning["sites"] = steps / 20, steps / 40
            if built.has_outcomes and MOVES[LEVEL] in self.moves:
                # It reads every row twice, and adds nothing to a trajectory of a step or two.
                tuning["enabled"][LEVEL] = steps > 2
            if built.markov and not self._walls.folds.order:
                tuning["sites"] += size * np.clip((steps - 8) / 40, 0, 1)

    def _climb(self, x: np.ndarray, barrier: float) -> np.ndarray:
        """Return the mode by damped Newton steps, kept off the walls by a log barrier."""
        walls = self.layout.walls
        used = (walls.stencil.weight > 0) & (barrier > 0)
        side = np.sign(walls.slack(x))

        def height(point: np.ndarray) -> float:
            slack = (side * walls.slack(point))[used] if walls else np.ones(0)
            if np.any(slack <= 0):
                return -np.inf
            return float(self.log_density(point)[0] + barrier * np.log(slack).sum())

        value = height(x)
        for _ in range(MAX_NEWTON_STEPS if np.isfinite(value) else 0):
            inverse = used / np.where(used, walls.slack(x), 1)
            self._expand(x[None], WallModel.springs(barrier * inverse**2, 2 * barrier * inverse))
            frames.refresh(self.handle, self._frame_handle())
            x = self.chain.expansion.point[:-PAD]
            step = self.frame.mean[:-PAD] - x
            step *= min(1, 30 / np.abs(step).max(initial=1))
            for _ in range(40):
                if (reached := height(ahead := self._field_at(x + step))) > value:
                    break
                step /= 2
            else:
                break
            x, gain, value = ahead, reached - value, reached
            if gain < 1e-2:
                break
        return x

    def _scatter(self) -> np.ndarray:
        """Return a draw from the frame, pulled in until the target finds it plausible."""
        mode, step = self.chain.expansion.point[:-PAD], self._deviations(1)[0]
        floor = self.log_density(mode)[0] - mode.size - 5
        for _ in range(60):
            x = self._field_at(mode + step)
            if self.is_possible(x) and self.log_density(x)[0] > floor:
                return x
            step /= 2
        return mode

    def _deviations(self, count: int) -> np.ndarray:
        """Return centred draws from the frame's Gaussian."""
        frames.refresh(self.handle, self._frame_handle())
        drawn = self._padded(self.chain.rng.standard_normal((count, self.layout.size)))
        factor = pack(self.frame.factor)
        for row in drawn:
            colour(factor, row)
        return drawn[:, :-PAD]

    def _field_at(self, y: np.ndarray) -> np.ndarray:
        """Return the field at the frame's coordinates `y`, or NaN if there is none."""
        log_det = frames.to_field(self.handle, self._frame_handle(), self._padded(y))
        return self.trial.copy() if np.isfinite(log_det) else np.full(y.size, np.nan)

    def _fold(self, points: np.ndarray, precisions: np.ndarray) -> None:
        widths = self.layout.cells.geometry.scale
        self._walls = wall_models.folded(self.chain.target, widths, points, precisions)

    def _refit(self, points: np.ndarray) -> None:
        self._expand(points, self._walls)
        expansion = self.chain.expansion
        if expansion.bends.offset.size:
            spread = expansion.point[:-PAD] + self._deviations(32)
            self._install(expansion._replace(bends=needed_bends(expansion.bends, spread)))

    def _expand(self, points: np.ndarray, walls: WallModel) -> None:
        gradients = np.zeros((len(points), self.layout.size + PAD))
        for x, gradient in zip(self._padded(points), gradients, strict=True):
            target.log_remainder(self.handle, self._frame_handle(), x, gradient, True)
        mean = np.nan_to_num(gradients.mean(axis=0)[:-PAD])
        given = self.foreign, self._roughness, self.frame.fidelity[0]
        self._install(expand(self.chain.target, points, mean, walls, *given))

    def _install(self, expansion: Expansion) -> None:
        old, built = self.frame, self.chain.target
        smoothing = old.precision[0], old.fidelity[0], old.centre[:-PAD], old.local
        first, second = (assembly.build_frame(built, expansion, *smoothing) for _ in range(2))
        self._replace(expansion=expansion, first=first, second=second)

    def _replace(self, **records: Any) -> None:
        self.chain = self.chain._replace(**records)
        self._packed = self._packed._replace(**{name: pack(r) for name, r in records.items()})
        self.handle = pack(self._packed)

    def _frame_handle(self) -> Any:
        return self._packed.second if self.chain.active[0] else self._packed.first

    def _padded(self, x: np.ndarray) -> np.ndarray:
        return pad(x, self.layout.size + PAD)

    def _call_foreign(self) -> None:
        assert self.foreign is not None
        buffers = self.chain.target.foreign
        buffers.value[0], buffers.gradient[:] = self.foreign(buffers.x)

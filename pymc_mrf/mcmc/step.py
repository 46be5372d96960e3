"""The part of a step method that faces PyMC, which every model family shares."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from operator import is_
from typing import Any, ClassVar, Protocol

import numpy as np
from pymc import Model
from pymc.blocking import PointType, StatsType
from pymc.step_methods.compound import BlockedStep, StepMethodState
from pymc.step_methods.state import dataclass_state
from pymc.util import get_random_generator
from rich.progress import TextColumn
from rich.table import Column

from pymc_mrf.mcmc.graphs import named_data

Point = dict[str, np.ndarray]
DRAWS_PER_TALLY = 50


class Run(Protocol):
    """One chain of a step. It updates the arrays of the point that it was begun with, in place."""

    def read(self, changed: set[str]) -> None:
        """Take in the named entries of the point, which other steps have changed."""

    def tune(self) -> None:
        """Advance by one draw of the warm-up."""

    def stop_tuning(self) -> None:
        """Fix what warm-up has learnt. This is called once, before the first `draw`."""

    def draw(self) -> None:
        """Advance by one draw."""

    def stats(self) -> Mapping[str, float]:
        """Return the step's statistics. They are running means, so are not read at every draw."""

    def snapshot(self) -> Any:
        """Return all that warm-up has learnt, in a form that can be pickled."""


@dataclass
class InTurn:
    """Several runs, each of which may depend on the variables that the others write."""

    runs: Sequence[Run]
    names: set[str]

    def read(self, changed: set[str]) -> None:
        for run in self.runs:
            run.read(changed)

    def tune(self) -> None:
        for run in self.runs:
            run.read(self.names)
            run.tune()

    def stop_tuning(self) -> None:
        for run in self.runs:
            run.stop_tuning()

    def draw(self) -> None:
        for run in self.runs:
            run.read(self.names)
            run.draw()

    def stats(self) -> Mapping[str, float]:
        each = [run.stats() for run in self.runs]
        return {key: type(each[0][key])(np.mean([s[key] for s in each])) for key in each[0]}

    def snapshot(self) -> Any:
        return [run.snapshot() for run in self.runs]


@dataclass_state
class CompiledStepState(StepMethodState):
    tune: bool
    tune_length: int
    still_adapting: bool
    learnt: Any


class CompiledStep(BlockedStep):
    """Begins a `Run` for each chain, and a new one whenever `pm.Data` change."""

    default_blocked = True
    default_tune_steps = 500
    progress: ClassVar[Mapping[str, str]] = {}
    """The statistics that the progress bar shows, and their headings."""
    thinning = 1
    """How many of a run's draws make one of the step's, after warm-up."""
    _state_class = CompiledStepState

    def __init__(self, model: Model, written: list[str], rng: Any) -> None:
        """`written` names the value variables that the step changes."""
        self._written = written
        self._last: list[np.ndarray] = []
        terms = model.basic_RVs + model.potentials + list(model.rvs_to_values.values())
        self._data = named_data(terms)
        self.setup_chain(get_random_generator(rng), self.default_tune_steps, 0)

    def begin(self, point: Point, learnt: Any) -> Run:
        """Read the data, check the start in `point`, and return the run that owns that point.

        `learnt` is a run's snapshot to go on from, or `None` for a new chain, which should be
        moved away from a default start. See also `self.rng`, `tune_length` and `draw_length`.
        """
        raise NotImplementedError

    def begin_plans(self, plans: Sequence[Any], point: Point, learnt: Any) -> Run:
        """Return one run of all the plans, which have `begin(point, rng, tune, draws, learnt)`."""
        lengths = self.tune_length, self.draw_length
        if len(plans) == 1:
            return plans[0].begin(point, self.rng, *lengths, learnt)
        pairs = zip(plans, learnt or [None] * len(plans), strict=True)
        runs = [plan.begin(point, self.rng, *lengths, own) for plan, own in pairs]
        return InTurn(runs, set(self._written))

    def setup_chain(self, rng: Any, tune: int, draws: int) -> None:
        super().setup_chain(rng, tune, draws)
        self.tune, self.tune_length, self.draw_length = tune > 0, tune, draws
        self.still_adapting, self.learnt = False, None

    def stop_tuning(self) -> None:
        self.tune = False

    @property
    def learnt(self) -> Any:
        """What warm-up has learnt so far. Once set, it takes effect at the next step."""
        return self._resume if self._run is None else self._run.snapshot()

    @learnt.setter
    def learnt(self, snapshot: Any) -> None:
        self._resume = snapshot
        self._run: Run | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the compiled records, which cannot be pickled."""
        return self.__dict__ | {"_resume": self.learnt, "_run": None}

    def step(self, point: PointType) -> tuple[PointType, StatsType]:
        run = self._run
        if run is None or (self._data and self._data_changed()):
            run = self._begin(point)
        elif not all(map(is_, point.values(), self._last)):
            self._read(run, point)
        if self.tune:
            run.tune()
            self.still_adapting, self._until_tally = True, 0
        else:
            if self.still_adapting:
                run.stop_tuning()
                self.still_adapting, self._until_tally = False, 0
            for _ in range(self.thinning):
                run.draw()
        # Reading the statistics costs as much as a small sweep.
        if not self._until_tally:
            self._stats, self._until_tally = dict(run.stats()), DRAWS_PER_TALLY
        self._until_tally -= 1
        point = point.copy()
        for name in self._written:
            point[name] = self._point[name].copy()
        self._last = [*point.values()]
        return point, [self._stats]

    def _data_changed(self) -> bool:
        return any(v.container.storage[0] is not seen for v, seen in self._seen_data)

    def _begin(self, point: PointType) -> Run:
        self._seen_data = [(v, v.container.storage[0]) for v in self._data]
        self._point = {name: np.array(value) for name, value in point.items()}
        self._until_tally = 0
        self._run, self._resume = self.begin(self._point, self._resume), None
        return self._run

    def _read(self, run: Run, point: PointType) -> None:
        changed = {name for name in point if not np.array_equal(point[name], self._point[name])}
        for name in changed:
            self._point[name][...] = point[name]
        if changed:
            run.read(changed)

    @classmethod
    def _progressbar_config(
        cls, n_chains: int = 1
    ) -> tuple[list[TextColumn], dict[str, list[float]]]:
        columns = [
            TextColumn(f"{{task.fields[{name}]:0.2f}}", table_column=Column(heading, ratio=1))
            for name, heading in cls.progress.items()
        ]
        return columns, {name: [0.0] * n_chains for name in cls.progress}

    @classmethod
    def _make_progressbar_update_functions(cls) -> tuple[Callable[..., dict[str, float]]]:
        return (lambda stats: {name: stats[name] for name in cls.progress},)

"""`SegmentRescaleMetropolis`, the field's step method."""

from collections.abc import Callable, Sequence
from operator import is_
from typing import Any, ClassVar

import numpy as np
from pymc import Model, modelcontext
from pymc.blocking import PointType, StatsType
from pymc.exceptions import SamplingError
from pymc.step_methods import STEP_METHODS
from pymc.step_methods.compound import BlockedStep, Competence, StepMethodState
from pymc.step_methods.state import dataclass_state
from pymc.util import get_random_generator, get_value_vars_from_user_vars
from pytensor.graph.basic import Variable
from rich.progress import TextColumn
from rich.table import Column

from pymc_mrf.field.distribution import FieldRV
from pymc_mrf.field.ensemble import Ensemble
from pymc_mrf.field.hyperparameters import ModelHyperparameters
from pymc_mrf.field.moves.state import MOVES
from pymc_mrf.field.reading import FieldReading, Smoothing
from pymc_mrf.field.sampler import FieldSampler
from pymc_mrf.mcmc.graphs import is_random, named_data, parents

ACCEPTANCE = [f"mrf_accept_{move}" for move in MOVES]
MAX_BORROWED = 16
DRAWS_PER_TALLY = 10


@dataclass_state
class SegmentRescaleMetropolisState(StepMethodState):
    tune: bool
    tune_length: int
    learnt: Any


def _is_field(rv: Variable) -> bool:
    op = getattr(rv.owner, "op", None)
    return isinstance(getattr(op, "core_op", op), FieldRV)


class SegmentRescaleMetropolis(BlockedStep):
    """The step that `pm.sample` assigns to an `MRFLogIntensity`.

    Parameters
    ----------
    vars : list, optional
        The fields, by default all in the model, and any continuous hyperparameters and
        coefficients that this step is to update as well.
    moves : sequence of str, optional
        The kinds of move to use, out of "hamiltonian", "segment", "gibbs", "level" and
        "smoothing", which moves a random precision or centre with the field. By default, all.
    """

    name = "segment_rescale_metropolis"
    default_blocked = True
    default_tune_steps = 500
    stats_dtypes_shapes: ClassVar[dict[str, tuple[type, list[int]]]] = {
        **{name: (float, []) for name in ACCEPTANCE},
        "mrf_sweeps": (int, []),
    }
    _state_class = SegmentRescaleMetropolisState

    def __init__(
        self,
        vars: Any = None,
        *,
        moves: Sequence[str] | str = MOVES,
        model: Model | None = None,
        initial_point: PointType | None = None,
        compile_kwargs: dict[str, Any] | None = None,
        rng: Any = None,
        blocked: bool = True,
    ) -> None:
        model, options = modelcontext(model), compile_kwargs or {}
        self.moves = (moves,) if isinstance(moves, str) else tuple(moves)
        if not self.moves or set(self.moves) - set(MOVES):
            raise ValueError(f"moves must be some of {MOVES}; got {moves!r}.")
        if vars is None:
            vars = [rv for rv in model.free_RVs if _is_field(rv)]
        self.vars = get_value_vars_from_user_vars(vars, model)
        rvs = [model.values_to_rvs[value] for value in self.vars]
        fields = [rv for rv in rvs if _is_field(rv)]
        if not fields:
            raise ValueError(
                "SegmentRescaleMetropolis needs an MRFLogIntensity among its variables."
            )
        hyper = [rv for rv in rvs if rv not in fields]
        if discrete := [rv for rv in hyper if not rv.dtype.startswith("float")]:
            raise ValueError(
                f"{discrete[0]} is discrete. Leave it out, and PyMC will assign it a step."
            )
        point = initial_point or model.initial_point()
        shapes = {rv: point[model.rvs_to_values[rv].name].shape for rv in model.free_RVs}
        if "smoothing" in self.moves:
            hyper += _borrowed(model, fields, hyper, shapes)

        moved = {*fields, *hyper}
        self.fields = [FieldReading(model, rv, shapes[rv], moved, options) for rv in fields]
        self.smoothings = [
            Smoothing(model, field, options)
            for field in self.fields
            if not field.opaque
            and is_random(field.parameters.precision + field.parameters.centre[..., 0])
        ]
        self.hyper = None
        if hyper:
            self.hyper = ModelHyperparameters(model, hyper, self.fields, self.smoothings, options)
        self._data = named_data(
            model.basic_RVs + model.potentials + list(model.rvs_to_values.values())
        )
        self.setup_chain(get_random_generator(rng), self.default_tune_steps, 0)

    def setup_chain(self, rng: Any, tune: int, draws: int) -> None:
        super().setup_chain(rng, tune, draws)
        self.tune, self.tune_length = tune > 0, tune
        self._draws = draws
        self.learnt = None

    def stop_tuning(self) -> None:
        self.tune = False

    @property
    def learnt(self) -> Any:
        """What warm-up has learnt so far. Once set, it takes effect at the next step."""
        return self._resume if self._ensemble is None else self._ensemble.snapshot()

    @learnt.setter
    def learnt(self, snapshot: Any) -> None:
        self._resume = snapshot
        self._ensemble: Ensemble | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the compiled records, which cannot be pickled."""
        return self.__dict__ | {"_resume": self.learnt, "_ensemble": None, "_rows": None}

    def step(self, point: PointType) -> tuple[PointType, StatsType]:
        if self._ensemble is None or (self._data and self._data_changed()):
            self._begin(point)
        else:
            self._read(point)
        ensemble = self._ensemble
        assert ensemble is not None
        if self.tune:
            ensemble.tune()
        else:
            if ensemble.gain:
                ensemble.stop_tuning()
            ensemble.draw()
        # The running means hardly change, and reading them costs as much as a small sweep.
        if self.tune or self._drawn % DRAWS_PER_TALLY == 0:
            self._stats = dict(zip(ACCEPTANCE, ensemble.acceptance(), strict=True))
            self._stats["mrf_sweeps"] = ensemble.warmup.sweeps
        self._drawn += not self.tune
        self._last = last = point.copy()
        for name in self._written:
            last[name] = self._point[name].copy()
        return last.copy(), [self._stats.copy()]

    def _data_changed(self) -> bool:
        return any(v.container.storage[0] is not seen for v, seen in self._seen_data)

    def _begin(self, point: PointType) -> None:
        """Read the data afresh, and start the chain."""
        self._seen_data = [(v, v.container.storage[0]) for v in self._data]
        self._point = {name: np.array(value) for name, value in point.items()}
        self._drawn = 0
        self._written = [field.name for field in self.fields]
        if self.hyper is not None:
            self.hyper.bind(self._point)
            self._written += self.hyper.names
        self._rows = {f: f.samplers(self._point, self.moves, self.rng) for f in self.fields}
        samplers = [sampler for batch in self._rows.values() for sampler in batch]
        for smoothing in self.smoothings:
            smoothing.tabulate()
        self._read_smoothing()
        rows = [row for field in self.fields for row in field.rows(self._point)]
        self._ensemble = Ensemble(samplers, self.tune_length, self.hyper, rows, self._draws)
        if self._resume is not None:
            self._ensemble.restore(self._resume)
        for field, batch in self._rows.items():
            for sampler, row in zip(batch, field.rows(self._point), strict=True):
                if self._resume is None:
                    self._start(field, sampler, row)
                else:
                    sampler.x[:] = row
        self._resume = None
        if self.hyper is not None and not np.isfinite(self.hyper.log_rest(rows)):
            raise SamplingError(f"The model has no density at the start of {self.hyper.names}.")

    def _start(self, field: FieldReading, sampler: FieldSampler, row: np.ndarray) -> None:
        """PyMC neither checks nor jitters the start of a custom step, so do both here."""
        default = np.array_equal(row, field.declared.start)
        start = field.default_start(sampler) if default else row
        if not sampler.is_possible(start):
            raise SamplingError(
                f"The model has zero or undefined density at the start of {field.rv.name}, "
                f"{start}. Check the data, the constraints and any initval; model.debug() may "
                "tell more."
            )
        sampler.start(start, disperse=default)
        row[:] = sampler.x

    def _read(self, point: PointType) -> None:
        """Take in what other steps have changed since the last draw."""
        if all(map(is_, point.values(), self._last.values())):
            return
        changed = {name for name in point if not np.array_equal(point[name], self._point[name])}
        for name in changed:
            self._point[name][...] = point[name]
        for field, batch in self._rows.items():
            if field.name in changed:
                for sampler, row in zip(batch, field.rows(self._point), strict=True):
                    sampler.x[:] = row
            if any(changed.intersection(reader.names) for _, reader in field.likelihoods):
                for sampler, evidence in zip(batch, field.evidence(self._point), strict=True):
                    sampler.set_evidence(evidence)
        if changed:
            self._read_smoothing()

    def _read_smoothing(self) -> None:
        for smoothing in self.smoothings:
            for row, sampler in enumerate(self._rows[smoothing.field]):
                centre = smoothing.centre_of(self._point, row)
                precision = smoothing.precision_of(self._point, row)
                if not 0 < precision < np.inf:
                    raise SamplingError(f"precision must be positive and finite; got {precision}.")
                sampler.set_smoothing(
                    precision, sampler.values.centre if centre is None else centre
                )

    @staticmethod
    def competence(var: Variable, has_grad: bool = False) -> Competence:
        return Competence.IDEAL if _is_field(var) else Competence.INCOMPATIBLE

    @staticmethod
    def _progressbar_config(n_chains: int = 1) -> tuple[list[TextColumn], dict[str, list[float]]]:
        columns = [
            TextColumn(f"{{task.fields[{name}]:0.2f}}", table_column=Column(move.title(), ratio=1))
            for name, move in zip(ACCEPTANCE, MOVES, strict=True)
        ]
        return columns, {name: [0.0] * n_chains for name in ACCEPTANCE}

    @staticmethod
    def _make_progressbar_update_functions() -> tuple[Callable[..., dict[str, float]]]:
        return (lambda stats: {name: stats[name] for name in ACCEPTANCE},)


def _borrowed(
    model: Model, fields: list[Variable], owned: list[Variable], shapes: dict[Variable, Any]
) -> list[Variable]:
    """Return the priors' small continuous parents, which only a joint move lets mix."""
    found = parents(model, [value for rv in fields for value in rv.owner.inputs[2:]])
    return [
        rv
        for rv in model.free_RVs
        if rv in found
        and rv not in owned
        and not _is_field(rv)
        and rv.dtype == "float64"
        and np.prod(shapes[rv]) <= MAX_BORROWED
    ]


STEP_METHODS.append(SegmentRescaleMetropolis)

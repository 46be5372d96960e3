"""`SegmentRescaleMetropolis`, the field's step method."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from pymc import Model, modelcontext
from pymc.step_methods import STEP_METHODS
from pymc.step_methods.compound import Competence
from pymc.util import get_value_vars_from_user_vars
from pytensor.graph.basic import Variable

from pymc_mrf.field.distribution import is_field
from pymc_mrf.field.moves.state import ACCEPTANCE_STATS, MOVES
from pymc_mrf.field.runs import LinePlan
from pymc_mrf.field.sparse.distribution import graph_layout_of
from pymc_mrf.field.sparse.reading import is_coefficient
from pymc_mrf.field.sparse.runs import BlockPlan
from pymc_mrf.mcmc.graphs import parents, term_parents
from pymc_mrf.mcmc.step import CompiledStep, Point, Run

MAX_BORROWED = 16


class SegmentRescaleMetropolis(CompiledStep):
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
    stats_dtypes_shapes: ClassVar[dict[str, tuple[type, list[int]]]] = {
        **{name: (float, []) for name in ACCEPTANCE_STATS},
        "mrf_sweeps": (int, []),
    }
    progress: ClassVar = dict(zip(ACCEPTANCE_STATS, map(str.title, MOVES), strict=True))

    def __init__(
        self,
        vars: Any = None,
        *,
        moves: Sequence[str] | str = MOVES,
        model: Model | None = None,
        initial_point: Point | None = None,
        compile_kwargs: dict[str, Any] | None = None,
        rng: Any = None,
        blocked: bool = True,
    ) -> None:
        model = modelcontext(model)
        self.moves = (moves,) if isinstance(moves, str) else tuple(moves)
        if not self.moves or set(self.moves) - set(MOVES):
            raise ValueError(f"moves must be some of {MOVES}; got {moves!r}.")
        if vars is None:
            vars = [rv for rv in model.free_RVs if is_field(rv)]
        self.vars = get_value_vars_from_user_vars(vars, model)
        rvs = [model.values_to_rvs[value] for value in self.vars]
        fields = [rv for rv in rvs if is_field(rv)]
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
        options = shapes, self.moves, compile_kwargs or {}
        on_graphs = [rv for rv in fields if graph_layout_of(rv)]
        on_lines = [rv for rv in fields if rv not in on_graphs]
        borrows = "smoothing" in self.moves
        self.plans: list[LinePlan | BlockPlan] = []
        if on_lines:
            borrowed = _borrowed(model, on_lines, hyper, shapes) * borrows
            self.plans.append(LinePlan(model, on_lines, hyper + borrowed, *options))
        if on_graphs:
            borrowed = _companions(model, on_graphs, hyper, shapes) * borrows
            self.plans.append(BlockPlan(model, on_graphs, hyper + borrowed, *options, point))
        self.plan = self.plans[0]
        super().__init__(model, [*{name: 0 for p in self.plans for name in p.written}], rng)

    def begin(self, point: Point, learnt: Any) -> Run:
        return self.begin_plans(self.plans, point, learnt)

    @staticmethod
    def competence(var: Variable, has_grad: bool = False) -> Competence:
        return Competence.IDEAL if is_field(var) else Competence.INCOMPATIBLE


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
        and not is_field(rv)
        and rv.dtype == "float64"
        and np.prod(shapes[rv]) <= MAX_BORROWED
    ]


def _companions(
    model: Model, fields: list[Variable], owned: list[Variable], shapes: dict[Variable, Any]
) -> list[Variable]:
    """Return the coefficients and scales that share a term with the fields, or with one another.

    On a map they trade off against the field, so only a joint move lets them mix.
    """
    eligible = {
        rv
        for rv in model.free_RVs
        if is_coefficient(model, rv)
        or (not is_field(rv) and rv.dtype == "float64" and np.prod(shapes[rv]) == 1)
    }
    groups = [term_parents(model, term) for term in model.basic_RVs + model.potentials]
    found = set(fields)
    while more := {rv for group in groups if group & found for rv in group & eligible} - found:
        found |= more
    return [rv for rv in model.free_RVs if rv in found and rv not in owned + fields]


STEP_METHODS.append(SegmentRescaleMetropolis)

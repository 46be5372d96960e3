"""`SegmentRescaleMetropolis`, the field's step method."""

from collections.abc import Sequence
from typing import Any, ClassVar

from pymc import Model, modelcontext
from pymc.step_methods import STEP_METHODS
from pymc.step_methods.compound import Competence
from pymc.util import get_value_vars_from_user_vars
from pytensor.graph.basic import Variable

from pymc_mrf.field.names import ACCEPTANCE_STATS, MOVES, is_field
from pymc_mrf.mcmc.step import CompiledStep, Point, Run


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
        from pymc_mrf.field.plans import plan_fields  # loads numba, which importing should not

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
        self.plans = plan_fields(model, fields, hyper, self.moves, point, compile_kwargs or {})
        super().__init__(model, [*{name: 0 for p in self.plans for name in p.written}], rng)

    def begin(self, point: Point, learnt: Any) -> Run:
        return self.begin_plans(self.plans, point, learnt)

    @staticmethod
    def competence(var: Variable, has_grad: bool = False) -> Competence:
        return Competence.IDEAL if is_field(var) else Competence.INCOMPATIBLE


STEP_METHODS.append(SegmentRescaleMetropolis)

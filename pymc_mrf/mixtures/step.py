"""`MixtureJumps`, the step of both priors on a normal mixture."""

from typing import Any, ClassVar

import numpy as np
import pymc as pm
from pymc import Model
from pymc.blocking import PointType, StatsType
from pymc.step_methods import STEP_METHODS
from pymc.step_methods.compound import Competence, CompoundStep
from pymc.util import get_value_vars_from_user_vars
from pytensor.graph.basic import Variable

from pymc_mrf.mcmc.blocks import Block, BlockStep, Plan, check_cap, parameters_of
from pymc_mrf.mcmc.step import Point, Run
from pymc_mrf.mixtures.elementwise import Coupled, likelihood_by_entry
from pymc_mrf.mixtures.latent import LatentPlan
from pymc_mrf.mixtures.normal import FAMILY
from pymc_mrf.mixtures.runs import ACCEPTANCE_STATS, MixturePlan, is_values


def cap_share(occupied: Any, last_weight: Any, cap: int, size: float) -> Any:
    """Return the chance that the last component kept of a process matters to a sample."""
    return np.where(occupied >= cap, 1.0, 1 - (1 - last_weight) ** size)


class MixtureJumps(BlockStep):
    """The step that `pm.sample` assigns to a normal mixture and to the latent values from it.

    Latent values whose likelihood ties several of them together are handed on to `pm.NUTS`.

    Parameters
    ----------
    vars : list, optional
        Variables of the mixtures, and their latent `MixtureValues`. By default, all in the model.
    sweeps : int, optional
        How many sweeps make a draw. By default warm-up chooses, by how well the chain mixes.
    warn_at_cap : bool
        Whether to warn at the end of a chain that `max_components` has cut short.
    """

    name = "mixture_jumps"
    family = FAMILY
    roles = ("means", "sigmas")
    stats_dtypes_shapes: ClassVar[dict[str, tuple[type, list[int]]]] = {
        **{name: (float, []) for name in ACCEPTANCE_STATS},
        "mixture_sweeps": (int, []),
    }
    progress: ClassVar = {"mixture_birth_accept": "Birth", "mixture_split_accept": "Split"}
    plans: list[Any]

    def __new__(cls, vars: Any = None, **options: Any) -> Any:
        model = pm.modelcontext(options.get("model"))
        rvs = _listed(model, vars)
        if not (coupled := cls._coupled(model, rvs)):
            return super().__new__(cls, rvs, **options)
        shared = {key: options[key] for key in _SHARED_OPTIONS if key in options}
        own = cls([rv for rv in rvs if rv not in coupled], **options)
        return CompoundStep([own, pm.NUTS(coupled, **shared)])

    def __init__(
        self,
        vars: Any = None,
        *,
        sweeps: int | None = None,
        warn_at_cap: bool = True,
        **options: Any,
    ) -> None:
        if not (sweeps is None or (isinstance(sweeps, int | np.integer) and sweeps > 0)):
            raise ValueError(f"sweeps must be a positive whole number; got {sweeps!r}.")
        super().__init__(vars, warn_at_cap=warn_at_cap, **options)
        self.warn_at_cap = warn_at_cap
        for plan in self.plans:
            plan.sweeps = sweeps and int(sweeps)
        self._occupied = [f"{plan.prefix}occupied" for plan in self.plans]
        counts: dict[str, tuple[type, list[int]]] = {name: (int, []) for name in self._occupied}
        shapes = self.stats_dtypes_shapes | counts
        self.stats_dtypes_shapes = shapes  # type: ignore[misc]
        self.stats_dtypes = [{name: dtype for name, (dtype, _) in shapes.items()}]

    @staticmethod
    def _coupled(model: Model, rvs: list[Variable]) -> list[Variable]:
        """Return the latent vectors whose likelihood does not split into a term for each entry."""
        by_mixture: dict[Variable, list[Variable]] = {}
        for rv in filter(is_values, rvs):
            by_mixture.setdefault(parameters_of(rv)[2], []).append(rv)
        found = []
        for latent in by_mixture.values():
            try:
                likelihood_by_entry(model, latent)
            except Coupled:
                found += latent
        return found

    def _find(self, model: Model, vars: Any) -> list[Block]:
        rvs = _listed(model, vars)
        blocks = super()._find(model, [rv for rv in rvs if not is_values(rv)])
        blocks = [b._replace(others=b.others + [c for c in b.children if c in rvs]) for b in blocks]
        for rv in filter(is_values, rvs):
            if not any(rv in block.others for block in blocks):
                raise ValueError(f"{rv} is updated with its mixture. List the mixture's means too.")
        return blocks

    def plan(self, model: Model, block: Block, compile_kwargs: dict[str, Any]) -> Plan:
        return (LatentPlan if block.others else MixturePlan)(model, block, compile_kwargs)

    def setup_chain(self, rng: Any, tune: int, draws: int) -> None:
        super().setup_chain(rng, tune, draws)
        self._recorded: list[list[tuple[int, float]]] = [[] for _ in self.plans]

    def begin(self, point: Point, learnt: Any) -> Run:
        run = super().begin(point, learnt)
        self._runs = getattr(run, "runs", [run])
        return run

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_runs": []}

    def step(self, point: PointType) -> tuple[PointType, StatsType]:
        point, (stats,) = super().step(point)
        stats = stats.copy()
        for name, run, recorded in zip(self._occupied, self._runs, self._recorded, strict=True):
            stats[name] = run.variables.occupied[0]
            if self.warn_at_cap and run.plan.is_process and not self.tune:
                recorded.append((stats[name], run.variables.shares.sum()))
                if len(recorded) == self.draw_length:
                    (occupied, used), cap = np.transpose(recorded), run.variables.means.size
                    share = cap_share(occupied, np.exp(-used), cap, run.state.label.size)
                    check_cap(share.mean(), cap, "max_components")
        return point, [stats]

    @classmethod
    def competence(cls, var: Variable, has_grad: bool = False) -> Competence:
        return Competence.IDEAL if is_values(var) else super().competence(var, has_grad)


_SHARED_OPTIONS = ("model", "initial_point", "compile_kwargs", "rng")


def _listed(model: Model, vars: Any) -> list[Variable]:
    if vars is None:
        return [rv for rv in model.free_RVs if MixtureJumps.competence(rv)]
    return [model.values_to_rvs[value] for value in get_value_vars_from_user_vars(vars, model)]


STEP_METHODS.append(MixtureJumps)

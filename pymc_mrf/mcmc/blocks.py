"""Blocks: several random variables of our own, which one step updates together.

A family writes a `Part` for each variable, and registers them with `Parts`::

    parts = Parts("steps", name)
    k = parts.add("k", Count(0, cap, "max_changes"), log_weights)
    heights = parts.add("heights", Heights(cap), k, shape, rate)

Its likelihood is a `Part` too, registered with `observe`. Its step is a `BlockStep` with
`family = "steps"`, which is handed each `Block` that the model holds.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
import pytensor.tensor as pt
from pymc import Model, modelcontext
from pymc.blocking import PointType, StatsType
from pymc.distributions.distribution import _support_point
from pymc.logprob.abstract import _logprob
from pymc.step_methods.compound import Competence
from pymc.util import get_value_vars_from_user_vars
from pytensor.graph.basic import Variable
from pytensor.tensor import TensorVariable
from scipy.special import softmax

from pymc_mrf.mcmc.graphs import parents, term_parents
from pymc_mrf.mcmc.python_rv import Law, PythonRV
from pymc_mrf.mcmc.step import CompiledStep, Point, Run

TOLERATED_AT_CAP = 0.01


class Part(Law):
    """The law of one variable. `draw` takes its parameters as arrays, the rest as tensors."""

    dtype = "float64"

    def shape(self, *parameters: Any) -> tuple[Any, ...]:
        return ()

    def logp(self, value: Any, *parameters: Any) -> Variable:
        raise NotImplementedError

    def start(self, *parameters: Any) -> Any:
        """Return a value of positive density, which is broadcast to `shape`."""
        raise NotImplementedError


class Count(Part):
    """A number from `lowest` to `cap`. Its parameter holds their log weights, in any scale.

    If `argument` names what sets the cap, a posterior that reaches it gives a warning.
    """

    dtype = "int64"

    def __init__(self, lowest: int, cap: int, argument: str = "") -> None:
        self.lowest, self.cap, self.argument = lowest, cap, argument

    def draw(self, rng: np.random.Generator, *parameters: Any) -> Any:
        return self.lowest + rng.choice(self.cap - self.lowest + 1, p=softmax(parameters[0]))

    def logp(self, value: Any, *parameters: Any) -> Variable:
        inside = pt.clip(value, self.lowest, self.cap)
        log_p = pt.special.log_softmax(parameters[0], axis=-1)[inside - self.lowest]
        return pt.switch(pt.eq(inside, value), log_p, -np.inf)

    def start(self, *parameters: Any) -> Any:
        return self.lowest + pt.argmax(parameters[0])


class BlockRV(PythonRV):
    law: Part
    __props__ = (*PythonRV.__props__, "place")

    def __init__(self, law: Part, place: tuple[str, str, str], **kwargs: Any) -> None:
        """`place` holds the family, the block's name and the variable's role in it."""
        super().__init__(law, **kwargs)
        self.place = place
        self._print_name = (type(law).__name__, f"\\operatorname{{{type(law).__name__}}}")

    def _supp_shape_from_params(self, dist_params: Any, param_shapes: Any = None) -> Any:
        return self.law.shape(*dist_params[1:])


@_logprob.register(BlockRV)
def _logp(op: BlockRV, values: Any, *inputs: Variable, **kwargs: Any) -> Variable:
    return op.law.logp(values[0], *inputs[3:])


@_support_point.register(BlockRV)
def _start(op: BlockRV, rv: TensorVariable, *inputs: Variable) -> Variable:
    start = pt.as_tensor(op.law.start(*inputs[3:])).astype(rv.dtype)
    return pt.broadcast_to(start, op.law.shape(*inputs[3:])) if rv.ndim else start


def _variable(law: Part, place: tuple[str, str, str], parameters: Any) -> TensorVariable:
    tensors = [pt.as_tensor(value) for value in parameters]
    ranks = [0, *(v.ndim for v in tensors), len(law.shape(*tensors))]
    cores = [f"({','.join(f'd{i}_{j}' for j in range(rank))})" for i, rank in enumerate(ranks)]
    signature = f"{','.join(cores[:-1])}->{cores[-1]}"
    op = BlockRV(law, place, name=type(law).__name__, signature=signature, dtype=law.dtype)
    rng = pt.random.shared_rng(seed=None)
    return op(np.int64(law.key), *tensors, rng=rng, return_next_rng=True)[1]


@dataclass
class Parts:
    """Adds a block's variables to the model, named `<name>_<role>`, or `<role>` if name is ""."""

    family: str
    name: str

    def named(self, role: str) -> str:
        return f"{self.name}_{role}" if self.name else role

    def add(self, role: str, law: Part, *parameters: Any, dims: Any = None) -> TensorVariable:
        """Register a free variable. Dimensions that the model lacks are added to it."""
        model = modelcontext(None)
        variable = _variable(law, (self.family, model.name_for(self.name), role), parameters)
        for dim, length in zip(dims or (), variable.type.shape, strict=False):
            if dim not in model.coords:
                model.add_coord(dim, range(length))
        return model.register_rv(variable, self.named(role), dims=dims)


def observe(name: str, law: Part, *parameters: Any, observed: Any, dims: Any = None) -> Any:
    """Register a block's likelihood, which no step claims."""
    variable = _variable(law, ("", "", ""), parameters)
    return modelcontext(None).register_rv(variable, name, observed=observed, dims=dims)


def law_of(variable: Variable) -> Part | None:
    op = getattr(variable.owner, "op", None)
    return op.law if isinstance(op, BlockRV) else None


def parameters_of(variable: Variable) -> list[Variable]:
    """Return the parameters that a part or a likelihood was registered with."""
    return list(variable.owner.inputs[3:])


def _place(variable: Variable) -> tuple[str, str, str]:
    return variable.owner.op.place if law_of(variable) else ("", "", "")


class Block(NamedTuple):
    """One block of a model, as its step finds it."""

    parts: dict[str, Variable]
    """Its free variables by role. Each is in the point under its own name."""
    children: list[Variable]
    """Every other random variable or potential whose logp depends on them."""
    others: list[Variable]
    """The variables outside any block that the step was asked to update as well."""

    @classmethod
    def find(cls, model: Model, family: str, name: str, others: list[Variable]) -> "Block":
        parts = {_place(rv)[2]: rv for rv in model.free_RVs if _place(rv)[:2] == (family, name)}
        own = set(parts.values())
        terms = [term for term in model.basic_RVs + model.potentials if term not in own]
        return cls(parts, [term for term in terms if term_parents(model, term) & own], others)

    def likelihood(self, model: Model, roles: Sequence[str], kinds: Any) -> Variable | None:
        """Return the first observed child of these `kinds` of law that a kernel can stand for.

        Its first parameters are the parts in `roles`, and no other depends on the block.
        """
        leading = [self.parts[role] for role in roles]
        for term in self.children:
            if term in model.observed_RVs and isinstance(law_of(term), kinds):
                given = parameters_of(term)
                further = parents(model, given[len(roles) :]) & set(self.parts.values())
                if given[: len(roles)] == leading and not further:
                    return term
        return None


class Plan(Protocol):
    """What a step has read from the model about one block. It is pickled with the step."""

    def begin(
        self, point: Point, rng: np.random.Generator, tune: int, draws: int, learnt: Any
    ) -> Run:
        """Return a run, as `CompiledStep.begin` does."""


class BlockStep(CompiledStep):
    """Claims every block of its `family`. Append a subclass to PyMC's `STEP_METHODS`.

    Naming one variable of a block in `vars` stands for all of them.
    """

    family: ClassVar[str]
    roles: ClassVar[tuple[str, ...]] = ()
    """The parts that must be free, where `pm.do` or `pm.observe` might have fixed them."""
    takes_others: ClassVar[bool] = False
    """Whether the plan of a single block can update `Block.others`."""

    def __init__(
        self,
        vars: Any = None,
        *,
        warn_at_cap: bool = True,
        model: Model | None = None,
        initial_point: Point | None = None,
        compile_kwargs: dict[str, Any] | None = None,
        rng: Any = None,
        blocked: bool = True,
        **options: Any,
    ) -> None:
        model = modelcontext(model)
        blocks = self._find(model, vars)
        owned = [[*block.parts.values(), *block.others] for block in blocks]
        self.vars = [model.rvs_to_values[rv] for rvs in owned for rv in rvs]
        self.plans = [self.plan(model, block, compile_kwargs or {}, **options) for block in blocks]
        laws = {rv.name: law_of(rv) for rvs in owned for rv in rvs if warn_at_cap}
        self._counts = {
            k: law for k, law in laws.items() if isinstance(law, Count) and law.argument
        }
        super().__init__(model, [value.name for value in self.vars], rng)

    def plan(self, model: Model, block: Block, compile_kwargs: dict[str, Any]) -> Plan:
        """Read one block. Further keywords of the constructor are passed on to this."""
        raise NotImplementedError

    def _find(self, model: Model, vars: Any) -> list[Block]:
        step = type(self).__name__
        if vars is None:
            rvs = [rv for rv in model.free_RVs if _place(rv)[0] == self.family]
        else:
            rvs = [model.values_to_rvs[v] for v in get_value_vars_from_user_vars(vars, model)]
        names = dict.fromkeys(_place(rv)[1] for rv in rvs if _place(rv)[0] == self.family)
        others = [rv for rv in rvs if _place(rv)[0] != self.family]
        if not names:
            raise ValueError(f"{step} needs a {self.family} among its variables.")
        if others and (len(names) > 1 or not self.takes_others):
            raise ValueError(
                f"{step} cannot update {others[0]}. Leave it out, and PyMC will assign it a step."
            )
        blocks = [Block.find(model, self.family, name, others) for name in names]
        for block in blocks:
            if fixed := [role for role in self.roles if role not in block.parts]:
                raise ValueError(
                    f"{step} updates all of a {self.family} together, but its {fixed[0]} is "
                    "observed or fixed. Say what is known in the block's arguments instead."
                )
            for rv in block.parts.values():
                if model.rvs_to_transforms[rv] is not None:
                    raise ValueError(f"{step} cannot update {rv} under a transform. Remove it.")
        return blocks

    def setup_chain(self, rng: Any, tune: int, draws: int) -> None:
        super().setup_chain(rng, tune, draws)
        self._kept, self._at_cap = 0, dict.fromkeys(self._counts, 0)

    def begin(self, point: Point, learnt: Any) -> Run:
        return self.begin_plans(self.plans, point, learnt)

    def step(self, point: PointType) -> tuple[PointType, StatsType]:
        point, stats = super().step(point)
        if self._counts and not self.tune:
            self._kept += 1
            for name, count in self._counts.items():
                self._at_cap[name] += int(point[name]) == count.cap
                if self._kept == self.draw_length:
                    check_cap(self._at_cap[name] / self._kept, count.cap, count.argument)
        return point, stats

    @classmethod
    def competence(cls, var: Variable, has_grad: bool = False) -> Competence:
        return Competence.IDEAL if _place(var)[0] == cls.family else Competence.INCOMPATIBLE


def check_cap(share: float, cap: int, argument: str) -> list[str]:
    """Warn if this `share` of the draws at the cap is too large. Return the warning as a note.

    A `fit_*` function passes `warn_at_cap=False` to its step, and calls this for all chains.
    """
    if share <= TOLERATED_AT_CAP:
        return []
    message = (
        f"{share:.0%} of the draws are at the cap {argument}={cap}, which cuts the posterior "
        f"short. Raise {argument}."
    )
    warnings.warn(message, UserWarning, skip_file_prefixes=(str(Path(__file__).parents[1]),))
    return [message]

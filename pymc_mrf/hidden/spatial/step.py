"""`SpatialMixtureStep`, the step of a spatial mixture."""

from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
from pymc.step_methods import STEP_METHODS
from scipy import sparse
from scipy.sparse.csgraph import connected_components, laplacian
from scipy.special import ndtri

from pymc_mrf.hidden.regions.run import RegionPlan, RegionRun, RegionStep
from pymc_mrf.hidden.spatial.distribution import FAMILY
from pymc_mrf.hidden.spatial.moves.fields import GAIN, INFORMATION, RIDGE
from pymc_mrf.hidden.spatial.moves.solving import factorise
from pymc_mrf.hidden.spatial.moves.state import FieldPrior, Mass, Mixture, Work
from pymc_mrf.hidden.spatial.moves.sweep import MOVES, pad, sweep
from pymc_mrf.mcmc.compiled import pack
from pymc_mrf.mcmc.step import Point, Run


class Stride(NamedTuple):
    length: float
    """Of a trajectory."""
    ridge_share: float
    """Of the data's information, in the mass matrix. Less lets broad patterns move further."""


# Under a softmax, k waits for a level's field to sink or rise over a whole patch.
SOFTMAX, GROUPED = Stride(4.0, 0.05), Stride(1.8, 0.2)


class MixturePlan(RegionPlan):
    known_moves = MOVES

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        law, self.stride = self.laws["fields"], GROUPED if "cuts" in self.names else SOFTMAX
        self.laplacian, self.mean_sd = sparse.csr_array(laplacian(law.adjacency)), law.mean_sd
        self.component = connected_components(law.adjacency, directed=False)[1].astype(np.uint32)
        self.sizes = np.bincount(self.component).astype(float)

    def field_prior(self) -> FieldPrior:
        held = np.zeros(self.component.size)
        held[np.unique(self.component, return_index=True)[1]] = 1
        colouring = factorise(self.laplacian + sparse.diags_array(held))[0]
        means = np.zeros(self.sizes.size)
        return FieldPrior(self.component, self.sizes, self.mean_sd, means, colouring)

    def mass(self, ridge: float) -> Mass:
        diagonal = ridge + 1 / (self.sizes[self.component] * self.mean_sd**2)
        return Mass(diagonal, *factorise(self.laplacian + sparse.diags_array(diagonal)))

    def begin(
        self, point: Point, rng: np.random.Generator, tune: int, draws: int, learnt: Any
    ) -> Run:
        return MixtureRun(self, point, rng, tune, draws, learnt)


class MixtureRun(RegionRun):
    prefix = "spatial_mixture"
    fewest_sweeps = 2
    leniency = 1.5  # Sweeps are dear, and only k and a few risks are slow.

    def first_tuning(self) -> np.ndarray:
        length, share = self.plan.stride
        return np.array([0.2, 0.0, 0.5, 0.5 * share, length])

    @cached_property
    def _factors(self) -> tuple[FieldPrior, Mass]:
        return self.plan.field_prior(), self.plan.mass(self.tuning[RIDGE])

    @property
    def _fields_and_cuts(self) -> tuple[np.ndarray, np.ndarray]:
        names = self.plan.names
        return self.point[names["fields"]], self.point.get(names.get("cuts"), np.zeros(0))

    def check_start(self) -> None:
        super().check_start()
        fields, cuts = self._fields_and_cuts
        self.require(np.isfinite(fields).all(), "fields", "finite")
        in_order = np.isfinite(cuts).all() and np.all(np.diff(cuts[: self.regions.k[0] - 1]) > 0)
        self.require(in_order, "cuts", "finite, with the first k - 1 in increasing order")

    def disperse(self) -> None:
        super().disperse()
        k, cuts = self.regions.k[0], self._fields_and_cuts[1]
        if cuts.size:
            cuts[: k - 1] = ndtri(np.arange(1, k) / k)

    def load(self) -> None:
        (fields, cuts), (prior, mass) = self._fields_and_cuts, self._factors
        cap, size, law = self.regions.levels.size, fields.shape[1], self.plan.psi_prior
        shapes: list[Any] = [
            (2, cap),
            cuts.size,
            *[fields.shape] * 4,
            *[(cap, size)] * 3,
            size,
            size,
            cap,
        ]
        bounds = np.array([law.lower, law.upper] if law else [], float)
        state = self.regions, bool(cuts.size), self.psi, bounds, fields, cuts
        tools = prior, mass, Work(*map(np.zeros, shapes)), self.plan.moves, self.tuning
        self.handle = pack(Mixture(*state, *tools, self.jumps))

    def sweep(self, count: int) -> None:
        # Short calls let Ctrl-C through on a large map.
        for _ in range(count):
            sweep(self.handle, 1)
        pad(self.handle)

    def tune(self) -> None:
        tuning = self.tuning
        tuning[GAIN] = self.warmup.gain()
        self.draw()
        tuning[GAIN] = 0
        if self.warmup.advance(self.probe())[1]:
            tuning[RIDGE] = self.plan.stride.ridge_share * tuning[INFORMATION]
            self._factors = self._factors[0], self.plan.mass(tuning[RIDGE])
            self.load()


class SpatialMixtureStep(RegionStep):
    """The step that `pm.sample` assigns to a `SpatialMixture`.

    Parameters
    ----------
    vars : list, optional
        The block's variables, by default all in the model, and any normal slopes in the counts'
        log means that this step is to update as well.
    moves : sequence of str, optional
        Which of "fields", "field", "shift", "psi", "cuts", "levels" (with the slopes) and "jump"
        accompany the draw of the allocation. By default, all.
    """

    name = "spatial_mixture"
    family = FAMILY
    roles = ("k", "levels", "fields", "allocation")
    plan_type = MixturePlan
    stats_dtypes_shapes: ClassVar[dict[str, Any]] = {
        "spatial_mixture_jump_rate": (float, []),
        "spatial_mixture_sweeps": (int, []),
    }
    progress: ClassVar = {"spatial_mixture_jump_rate": "Jumps of k"}


STEP_METHODS.append(SpatialMixtureStep)

"""The Dirichlet process and the Pólya tree on a partition: independent beta splits of the mass.

Neighbouring cells are paired, then neighbouring pairs, and so on; an odd one out waits for the
next round. Each pair divides its mass by a beta variate. The variable is the log of each cell's
mass plus a unit normal level, so that it has a density and serves wherever a field does.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc import Model
from pytensor.graph.basic import Variable
from pytensor.tensor import TensorVariable
from scipy.special import betaln, log_expit

from pymc_mrf.domains.inputs import as_finite, as_vector, refuse
from pymc_mrf.domains.partition import Partition, require_partition
from pymc_mrf.mcmc.arguments import positive
from pymc_mrf.mcmc.blocks import Part, Parts

FAMILY = "Dirichlet process or Pólya tree"
MAX_CELLS = 4096


def pairs(values: Any, size: int, combine: Any, xp: Any = np) -> tuple[Any, Any]:
    """Return the sides of the `size - 1` splits as two rows, finest first; and the whole."""
    sides = []
    while size > 1:
        half = size // 2
        sides.append(xp.stack([values[: 2 * half : 2], values[1 : 2 * half : 2]]))
        values = xp.concatenate([combine(sides[-1][0], sides[-1][1]), values[2 * half :]])
        size -= half
    return xp.concatenate(sides, axis=1), values[0]


def _rounds(size: int) -> Iterator[int]:
    """Yield the number of splits in each round, finest first."""
    while size > 1:
        yield size // 2
        size -= size // 2


def log_masses(log_odds: np.ndarray) -> np.ndarray:
    """Return the cells' log probabilities, from the log odds of the left side of each split.

    >>> np.exp(log_masses(np.log([1, 4])))
    array([0.4, 0.4, 0.2])
    """
    sides = log_expit(np.column_stack([log_odds, -log_odds]))
    result, end = np.zeros(1), log_odds.size
    for half in reversed([*_rounds(log_odds.size + 1)]):
        result = np.append(result[:half, None] + sides[end - half : end], result[half:])
        end -= half
    return result


def draw_log_odds(rng: np.random.Generator, shapes: np.ndarray) -> np.ndarray:
    """Draw the logits of beta variates, whose shapes may be far below one."""
    left, right = np.log(rng.standard_gamma(shapes + 1)) - rng.exponential(1 / shapes)
    return np.asarray(left - right)


def log_evidence(shapes: np.ndarray, counts: np.ndarray) -> float:
    """Return the log probability that a sample falls into the cells as it did."""
    sides, _ = pairs(counts, counts.size, np.add)
    return float(np.sum(betaln(*(shapes + sides)) - betaln(*shapes)))


class Splits(Part):
    """The parameters are the concentration, and the beta shapes that it multiplies."""

    def __init__(self, size: int) -> None:
        self.size = size

    def shape(self, *parameters: Any) -> tuple[Any, ...]:
        return (self.size,)

    def draw(self, rng: np.random.Generator, *parameters: Any) -> Any:
        return log_masses(draw_log_odds(rng, parameters[0] * parameters[1])) + rng.standard_normal()

    def logp(self, value: Any, *parameters: Any) -> Variable:
        shapes = parameters[0] * parameters[1]
        sides, level = pairs(value, self.size, pt.logaddexp, pt)
        each = shapes * (sides - pt.logaddexp(sides[0], sides[1])) - pt.gammaln(shapes)
        total = each.sum() + pt.gammaln(shapes.sum(axis=0)).sum()
        return pt.switch(parameters[0] > 0, total + pm.logp(pm.Normal.dist(), level), -np.inf)

    def start(self, *parameters: Any) -> Any:
        return -np.log(self.size)


class _Tree:
    def __new__(  # type: ignore[misc]
        cls,
        name: str,
        cells: Partition,
        *,
        concentration: Any = 1.0,
        base: Any = None,
        dims: Any = None,
    ) -> TensorVariable:
        shapes = cls.unit_shapes(base_masses(cells, base))
        dims = (dims,) if isinstance(dims, str) else dims
        model: Model = pm.modelcontext(None)
        if dims and len(labels := model.coords.get(dims[0]) or cells) != len(cells):
            raise ValueError(f"dims {dims[0]!r} has length {len(labels)}; it needs {len(cells)}.")
        parameters = positive(concentration, "concentration"), shapes
        return _Single(FAMILY, name).add("splits", Splits(len(cells)), *parameters, dims=dims)

    @staticmethod
    def unit_shapes(masses: np.ndarray) -> np.ndarray:
        """Return the beta shapes of each split at a concentration of one."""
        raise NotImplementedError


class _Single(Parts):
    def named(self, role: str) -> str:
        return self.name


class DirichletProcess(_Tree):
    """The log masses that a Dirichlet process gives to the cells, up to a constant.

    The masses are Dirichlet(c F0), and after counts n they are Dirichlet(c F0 + n).

    Parameters
    ----------
    cells : Partition
    concentration : float
        c, which is worth this many observations. It may be a variable of the model.
    base : SciPy distribution or array_like, optional
        The expected distribution F0, or a mass for each cell. By default it is flat.
    """

    @staticmethod
    def unit_shapes(masses: np.ndarray) -> np.ndarray:
        return np.asarray(pairs(masses, masses.size, np.add)[0])


class PolyaTree(_Tree):
    """The log masses that a Pólya tree gives to the cells, up to a constant.

    A split at depth m has beta shapes that add up to 2 c m^2, in the proportions of `base`. Fine
    splits thus stay close to even, and the distribution has a density in the limit. The arguments
    are those of `DirichletProcess`.
    """

    @staticmethod
    def unit_shapes(masses: np.ndarray) -> np.ndarray:
        sides, _ = pairs(masses, masses.size, np.add)
        rounds = [*_rounds(masses.size)]
        depth = np.repeat(np.arange(len(rounds), 0, -1), rounds)
        return np.asarray(2 * depth**2 * sides / sides.sum(axis=0))


def base_masses(cells: Partition, base: Any) -> np.ndarray:
    """Return the probability of each cell under `base`, given that a value lies in one."""
    require_partition(cells)
    if not 2 <= len(cells) <= MAX_CELLS:
        raise ValueError(f"cells must number 2 to {MAX_CELLS:,}; got {len(cells):,}.")
    if base is None:
        masses = cells.geometry.scale
    elif hasattr(base, "cdf"):
        below, above = base.cdf(cells.edges), (getattr(base, "sf", None) or base.ccdf)(cells.edges)
        masses = np.where(below[1:] < 0.5, np.diff(below), -np.diff(above))
    else:
        masses = as_vector(as_finite(base, "base"), "base")
    if masses.size != len(cells):
        raise ValueError(
            f"base needs a mass for each of the {len(cells)} cells; got {masses.size}."
        )
    remedy = "Widen base, or leave those cells out."
    refuse(~(masses > 1e-200 * masses.max()), masses, "the masses of base", "not positive", remedy)
    return np.asarray(masses / masses.sum())

"""Likelihoods for counts in cells or brackets, and for a reported mean.

They build PyMC's own distributions, in the forms that the field's step reads as arrays.
"""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.basic import Variable
from pytensor.tensor import TensorVariable

from pymc_mrf.domains.inputs import as_finite, as_floats, as_non_negative, refuse
from pymc_mrf.domains.partition import Partition, require_partition
from pymc_mrf.field.distribution import layout_of
from pymc_mrf.mcmc.graphs import current_value, is_random


class WeightedSums(OpFromGraph):
    """`masses @ weights.T`, as one node that the step can recognise."""

    @classmethod
    def of(cls, masses: TensorVariable, weights: np.ndarray) -> TensorVariable:
        inputs = [masses, pt.as_tensor(weights)]
        left, right = (v.type() for v in inputs)
        return cls([left, right], [pt.dot(left, right.T)], inline=True)(*inputs)


def field_on(nu: Any, cells: Partition) -> TensorVariable:
    """Return `nu` as a tensor, after checking that it belongs to `cells`."""
    require_partition(cells)
    nu = pt.as_tensor(nu)
    layout = layout_of(nu)
    if nu.ndim == 0 or nu.type.shape[-1] not in (None, len(cells)):
        raise ValueError(
            f"nu must end in one value for each of the {len(cells)} cells; got {nu.type}."
        )
    if layout is not None and not np.array_equal(layout.cells.edges, cells.edges):
        raise ValueError(f"nu is a field on {layout.cells}, whose edges are not those of {cells}.")
    return nu


def require_total(counts: np.ndarray, n: Any) -> None:
    total = counts.sum(axis=-1)
    if np.any(total != n):
        raise ValueError(f"n is {n}, but the observed counts add up to {total}.")


class CellCounts:
    """Multinomial counts in the cells: the exact likelihood for a sample of fixed size.

    Parameters
    ----------
    nu : tensor
        The field.
    n : int, optional
        The sample size, by default the observed total.
    exposure : array_like, optional
        How likely a value in each cell is to be recorded, up to a common factor.
    unobserved : array_like, optional
        A mask, or the indices, of cells in which nothing was recorded. Their counts may be NaN.
    """

    def __new__(  # type: ignore[misc]
        cls,
        name: str,
        nu: Any,
        *,
        n: Any = None,
        exposure: Any = None,
        unobserved: ArrayLike | None = None,
        observed: Any = None,
        **kwargs: Any,
    ) -> TensorVariable:
        table = _Table(nu, None, None, exposure, unobserved)
        return table.multinomial(name, n, observed, kwargs)

    @classmethod
    def dist(
        cls, nu: Any, *, n: Any, exposure: Any = None, unobserved: Any = None, **kwargs: Any
    ) -> TensorVariable:
        p = _Table(nu, None, None, exposure, unobserved).probabilities()
        return pm.Multinomial.dist(n, p, **kwargs)


class BracketCounts:
    """Multinomial counts in brackets that are coarser than the cells.

    Parameters
    ----------
    brackets : array_like or Partition
        The brackets' edges. They may fall inside cells, and the last may be `np.inf`. Values
        beyond the outer brackets are taken not to have been recorded.
    n, exposure, unobserved
        As in `CellCounts`. `exposure` is per cell, and `unobserved` per bracket.
    """

    def __new__(  # type: ignore[misc]
        cls,
        name: str,
        nu: Any,
        cells: Partition,
        brackets: ArrayLike | Partition,
        *,
        n: Any = None,
        exposure: Any = None,
        unobserved: ArrayLike | None = None,
        observed: Any = None,
        **kwargs: Any,
    ) -> TensorVariable:
        table = _Table(nu, cells, brackets, exposure, unobserved)
        return table.multinomial(name, n, observed, kwargs)

    @classmethod
    def dist(
        cls,
        nu: Any,
        cells: Partition,
        brackets: ArrayLike | Partition,
        *,
        n: Any,
        exposure: Any = None,
        unobserved: Any = None,
        **kwargs: Any,
    ) -> TensorVariable:
        p = _Table(nu, cells, brackets, exposure, unobserved).probabilities()
        return pm.Multinomial.dist(n, p, **kwargs)


class PoissonCounts:
    """Independent counts with means `exposure * exp(nu)`, per cell or summed over `brackets`.

    The arguments are those of `BracketCounts`.
    """

    def __new__(  # type: ignore[misc]
        cls,
        name: str,
        nu: Any,
        cells: Partition | None = None,
        brackets: ArrayLike | Partition | None = None,
        *,
        exposure: Any = None,
        unobserved: ArrayLike | None = None,
        observed: Any = None,
        **kwargs: Any,
    ) -> TensorVariable:
        table = _Table(nu, cells, brackets, exposure, unobserved)
        counts = table.checked(observed, kwargs.get("dims"))
        return pm.Poisson(name, table.totals(pt.exp(table.nu)), observed=counts, **kwargs)

    @classmethod
    def dist(
        cls,
        nu: Any,
        cells: Partition | None = None,
        brackets: ArrayLike | Partition | None = None,
        *,
        exposure: Any = None,
        unobserved: Any = None,
        **kwargs: Any,
    ) -> TensorVariable:
        table = _Table(nu, cells, brackets, exposure, unobserved)
        return pm.Poisson.dist(table.totals(pt.exp(table.nu)), **kwargs)


class CellMean:
    """A report of the distribution's mean, with normal error `sigma`."""

    def __new__(  # type: ignore[misc]
        cls,
        name: str,
        nu: Any,
        cells: Partition,
        *,
        sigma: Any,
        observed: Any = None,
        **kwargs: Any,
    ) -> TensorVariable:
        if not is_random(sigma):
            spread = as_finite(current_value(sigma), "sigma")
            refuse(spread <= 0, spread, "sigma", "zero or negative")
        if observed is not None:
            mean = as_finite(current_value(observed), "the observed mean")
            beyond = (mean <= cells.centres[0]) | (mean >= cells.centres[-1])
            refuse(beyond, mean, "the observed mean", f"beyond any mean possible on {cells}")
        return pm.Normal(name, cls._mean(nu, cells), sigma, observed=observed, **kwargs)

    @classmethod
    def dist(cls, nu: Any, cells: Partition, *, sigma: Any, **kwargs: Any) -> TensorVariable:
        return pm.Normal.dist(cls._mean(nu, cells), sigma, **kwargs)

    @staticmethod
    def _mean(nu: Any, cells: Partition) -> TensorVariable:
        return WeightedSums.of(pt.special.softmax(field_on(nu, cells), axis=-1), cells.centres)


class _Table:
    """The classes in which values are counted, and how the cells feed them."""

    def __init__(self, nu: Any, cells: Any, brackets: Any, exposure: Any, unobserved: Any) -> None:
        self.nu = pt.as_tensor(nu) if cells is None and brackets is None else field_on(nu, cells)
        self.size, self.shares = self.nu.type.shape[-1], None
        exposure = _checked_exposure(exposure, self.size)
        if brackets is not None:
            edges = (brackets if isinstance(brackets, Partition) else Partition(brackets)).edges
            self.shares = cells.shares(edges[:-1], edges[1:]).toarray()
            self.size = edges.size - 1
        self.hidden = np.zeros((), bool)
        if unobserved is not None:
            self.hidden = _as_mask(unobserved, self.size)
            if self.shares is not None:
                self.shares[self.hidden] = 0
            else:
                exposure = ~self.hidden * (1.0 if exposure is None else exposure)
        self.exposure = exposure

    def totals(self, masses: TensorVariable) -> TensorVariable:
        exposed = masses if self.exposure is None else masses * self.exposure
        return exposed if self.shares is None else WeightedSums.of(exposed, self.shares)

    def probabilities(self) -> TensorVariable:
        p = pt.special.softmax(self.nu, axis=-1)
        totals = self.totals(p)
        return p if totals is p else totals / totals.sum(axis=-1, keepdims=True)

    def multinomial(
        self, name: str, n: Any, observed: Any, kwargs: dict[str, Any]
    ) -> TensorVariable:
        counts = self.checked(observed, kwargs.get("dims"))
        if n is None and counts is None:
            raise ValueError(f"{name} needs observed counts, or the sample size n.")
        if n is None:
            n = counts.sum(axis=-1)
        elif counts is not None and not is_random(n):
            require_total(current_value(counts), current_value(n))
        return pm.Multinomial(name, n, self.probabilities(), observed=counts, **kwargs)

    def checked(self, observed: Any, dims: Any) -> Any:
        """Return the observed counts, if they are whole numbers that could have arisen."""
        if dims is not None:
            last = dims if isinstance(dims, str) else dims[-1]
            length = current_value(pm.modelcontext(None).dim_lengths.get(last))
            if length is not None and self.size not in (None, length):
                raise ValueError(f"dims {last!r} has length {length}; it needs {self.size}.")
        if observed is None:
            return None
        counts = np.atleast_1d(as_floats(current_value(observed), "observed"))
        if counts.shape == (self.size, 1) and not isinstance(observed, Variable):
            counts = counts[:, 0]
        if self.size not in (None, counts.shape[-1]):
            raise ValueError(f"observed needs {self.size} counts; got shape {counts.shape}.")
        counts = np.where(self.hidden & np.isnan(counts), 0, counts)
        remedy = "If nothing was recorded there, say so with unobserved=."
        refuse(~np.isfinite(counts), counts, "observed", "missing or infinite", remedy)
        refuse(counts < 0, counts, "observed", "negative")
        remedy = "Count raw values with cells.count(x); give weights to CellDensity."
        refuse(counts % 1 != 0, counts, "observed", "not whole numbers", remedy)
        if not is_random(self.exposure):
            reach = np.asarray(1.0 if self.exposure is None else current_value(self.exposure))
            if self.shares is not None:
                reach = (reach * np.ones(self.shares.shape[1])) @ self.shares.T
            impossible = (counts > 0) & (reach == 0)
            fault = "positive, though unobserved, unexposed or outside the cells"
            refuse(impossible, counts + np.zeros_like(reach), "observed", fault)
        return observed if isinstance(observed, Variable) else counts.astype(np.int64)


def _checked_exposure(given: Any, size: int | None) -> Any:
    if given is None or is_random(given):
        return given
    values = as_non_negative(current_value(given), "exposure")
    exposure = given if isinstance(given, Variable) else values
    if values.shape == (size, 1):
        return exposure[:, 0]
    if values.shape[-1:] not in ((), (size,)) and size is not None:
        raise ValueError(f"exposure needs {size} values, one per cell; got shape {values.shape}.")
    return exposure


def _as_mask(unobserved: Any, size: int) -> np.ndarray:
    chosen = np.atleast_1d(unobserved)
    if chosen.dtype == bool and chosen.shape == (size,):
        return chosen
    mask = np.isin(np.arange(size), chosen) | np.isin(np.arange(-size, 0), chosen)
    # A repeated index is most likely a mask written in zeros and ones.
    if chosen.dtype == bool or mask.sum() != chosen.size:
        raise ValueError(
            f"unobserved must be {size} booleans, or distinct indices below {size}; got {chosen}."
        )
    return mask

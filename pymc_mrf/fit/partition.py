"""`fit_partition`: a density from a Pólya tree or a Dirichlet process, by exact draws."""

from numbers import Integral
from typing import Any

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike
from scipy.special import ndtri

from pymc_mrf.domains.columns import MAX_ROWS, check_columns, name_of
from pymc_mrf.domains.partition import Partition
from pymc_mrf.field.counts import CellCounts
from pymc_mrf.fit.sampling import read_options, sample
from pymc_mrf.mixtures import ConjugateSplits, DirichletProcess, PolyaTree
from pymc_mrf.mixtures.normal import read_values
from pymc_mrf.mixtures.tree import MAX_CELLS, base_masses, log_evidence
from pymc_mrf.report import DensityFit, Observations

PRIORS = {"polya-tree": PolyaTree, "dirichlet-process": DirichletProcess}
DEFAULT_CELLS = 64
CONCENTRATIONS = np.logspace(-2, 6, 161)


def fit_partition(
    x: ArrayLike,
    prior: str = "polya-tree",
    *,
    cells: Partition | ArrayLike | int = DEFAULT_CELLS,
    base: Any = None,
    concentration: float | None = None,
    frequencies: ArrayLike | None = None,
    label: str | None = None,
    draws: int = 1000,
    tune: int | None = 0,
    chains: int = 4,
    cores: int = 1,
    random_seed: Any = None,
    progressbar: bool = False,
) -> DensityFit:
    """Estimate a density that is flat within cells, under a conjugate prior on their masses.

    Parameters
    ----------
    x : array_like
        The values.
    prior : {"polya-tree", "dirichlet-process"}
    cells : Partition, array_like or int
        The cells, their edges, or how many to cut at equal steps of probability under `base`.
    base : SciPy distribution or array_like, optional
        The prior's mean, or its mass in each of the given cells. By default it is flat on given
        cells, and otherwise the normal distribution with the mean and variance of `x`.
    concentration : float, optional
        By default, the one under which the counts are likeliest.
    frequencies : array_like, optional
        How many times each value was seen.
    label : str, optional
        The variable's name in plots, by default that of `x`.
    draws, tune, chains, cores, random_seed, progressbar
        Passed to `pm.sample`. The draws are independent, and need no warm-up.
    """
    options = read_options(draws, tune, chains, cores, random_seed, progressbar)
    check_columns(MAX_ROWS, x=x, frequencies=frequencies)
    if prior not in PRIORS:
        raise ValueError(f"prior must be one of {list(PRIORS)}; got {prior!r}.")
    values, _, copies = np.broadcast_arrays(*read_values(x, 0, frequencies, "x"))
    if not isinstance(cells, Partition) and np.ndim(cells) == 0:
        cells, base = _equal_cells(cells, base, values, copies), np.ones(cells)  # type: ignore[arg-type]
    cells = cells if isinstance(cells, Partition) else Partition(cells)
    counts, notes = cells.count(values, copies), []
    if concentration is None:
        shapes = PRIORS[prior].unit_shapes(base_masses(cells, base))
        evidence = [log_evidence(c * shapes, counts) for c in CONCENTRATIONS]
        concentration = float(CONCENTRATIONS[np.argmax(evidence)]) if counts.sum() > 1 else 1.0
        notes = [f"The concentration is {concentration:.3g}, which makes the counts likeliest."]
    with pm.Model(coords={"cell": np.arange(len(cells))}, model=None) as model:
        nu = PRIORS[prior]("nu", cells, concentration=concentration, base=base, dims="cell")
        CellCounts("counts", nu, observed=counts)
    idata = sample(model, options, ConjugateSplits(model=model))
    seen = Observations(values, values, copies)
    return DensityFit.from_idata(
        idata, cells, observed=seen, label=name_of(x, label, "x"), notes=notes, model=model
    )


def _equal_cells(count: Any, base: Any, x: np.ndarray, copies: np.ndarray) -> Partition:
    """Return cells of equal probability under `base`, with tails as long as its own."""
    if not (isinstance(count, Integral) and 2 <= int(count) <= MAX_CELLS):
        raise ValueError(
            f"cells must be a Partition, its edges, or a whole number from 2 to {MAX_CELLS:,}; "
            f"got {count!r}."
        )
    if base is None:
        if np.unique(x[copies > 0]).size < 2:
            raise ValueError(
                "x has no two different values to give it a scale. Give base or cells."
            )
        mean = np.average(x, weights=copies)
        sd = np.sqrt(np.average((x - mean) ** 2, weights=copies))
    elif not hasattr(base, "cdf"):
        raise ValueError("base must be a SciPy distribution, unless cells gives the edges.")

    def quantile(p: np.ndarray) -> np.ndarray:
        return np.asarray(
            mean + sd * ndtri(p) if base is None else (getattr(base, "ppf", None) or base.icdf)(p)
        )

    size = int(count)
    edges, beyond = quantile(np.linspace(0, 1, size + 1)), np.exp(-1) / size
    lower, upper = quantile(np.array([beyond, 1 - beyond]))
    return Partition(edges, tails=(edges[1] - lower, upper - edges[-2]))

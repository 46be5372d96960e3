"""Results, summaries and plots. They read the DataTree and nothing else."""

from pymc_mrf.report.observations import Observations
from pymc_mrf.report.plots import plot_densities
from pymc_mrf.report.result import DensityFit, load

__all__ = ["DensityFit", "Observations", "load", "plot_densities"]

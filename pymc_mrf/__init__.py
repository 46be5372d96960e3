"""Markov random field priors for Bayesian density estimation in PyMC."""

from pymc_mrf.domains.partition import Partition
from pymc_mrf.field.cliques import Clique
from pymc_mrf.field.conditioning import KnownShape
from pymc_mrf.field.constraints import Decreasing, Increasing, LogConcave, Unimodal
from pymc_mrf.field.counts import BracketCounts, CellCounts, CellMean, PoissonCounts
from pymc_mrf.field.distribution import MRFLogIntensity
from pymc_mrf.field.elicitation import cell_masses, elicit_alpha_beta, elicit_gamma
from pymc_mrf.field.step import SegmentRescaleMetropolis
from pymc_mrf.field.values import CellDensity, CellIntervals
from pymc_mrf.fit.density import fit_density
from pymc_mrf.fit.groups import GroupedFits
from pymc_mrf.report import DensityFit, load, plot_densities

__all__ = [
    "BracketCounts",
    "CellCounts",
    "CellDensity",
    "CellIntervals",
    "CellMean",
    "Clique",
    "Decreasing",
    "DensityFit",
    "GroupedFits",
    "Increasing",
    "KnownShape",
    "LogConcave",
    "MRFLogIntensity",
    "Partition",
    "PoissonCounts",
    "SegmentRescaleMetropolis",
    "Unimodal",
    "cell_masses",
    "elicit_alpha_beta",
    "elicit_gamma",
    "fit_density",
    "load",
    "plot_densities",
]

"""Dirichlet processes, Pólya trees and normal mixtures of unknown size."""

from pymc_mrf.mixtures.normal import DirichletProcessMixture, MixtureValues, NormalMixturePrior
from pymc_mrf.mixtures.step import MixtureJumps
from pymc_mrf.mixtures.tree import DirichletProcess, PolyaTree
from pymc_mrf.mixtures.tree_step import ConjugateSplits

__all__ = [
    "ConjugateSplits",
    "DirichletProcess",
    "DirichletProcessMixture",
    "MixtureJumps",
    "MixtureValues",
    "NormalMixturePrior",
    "PolyaTree",
]

"""Mixtures whose weights vary over a graph with Gaussian fields."""

from pymc_mrf.hidden.spatial.distribution import SpatialMixture
from pymc_mrf.hidden.spatial.step import SpatialMixtureStep

__all__ = ["SpatialMixture", "SpatialMixtureStep"]

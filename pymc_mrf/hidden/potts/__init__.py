"""Risks allocated to the regions of a graph by a Potts field."""

from pymc_mrf.hidden.potts.distribution import PottsField
from pymc_mrf.hidden.potts.step import PottsClusterStep

__all__ = ["PottsClusterStep", "PottsField"]

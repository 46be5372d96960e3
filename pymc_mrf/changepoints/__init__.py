"""Point processes whose intensity is a step function with an unknown number of steps."""

from pymc_mrf.changepoints.distribution import StepIntensity
from pymc_mrf.changepoints.likelihoods import EventTimes, PeriodCounts
from pymc_mrf.changepoints.step import ChangepointJump

__all__ = ["ChangepointJump", "EventTimes", "PeriodCounts", "StepIntensity"]

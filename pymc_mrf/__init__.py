"""Markov random field priors and other Bayesian nonparametric models for PyMC."""

import lazy_loader

import pymc_mrf.field.step  # noqa: F401  (registers the step; a family's blocks register theirs)

# The public names are listed in __init__.pyi, and each is imported when it is first used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

"""Finite Markov chains."""

import numpy as np
from scipy.special import gammaln

from pymc_mrf.domains.inputs import as_finite


def log_weights_of_k(mean_states: float, cap: int) -> np.ndarray:
    """Return the prior of the number of states, from one to `cap`: one more than a Poisson count.

    Many states can mimic few, so under a flat prior a short series would reach any cap.
    """
    mean = as_finite(mean_states, "mean_states")
    if mean.ndim or mean <= 1:
        raise ValueError(f"mean_states must be one number above 1; got {mean_states}.")
    return np.asarray(np.arange(cap) * np.log(mean - 1) - gammaln(np.arange(cap) + 1))


def stationary(transition: np.ndarray) -> np.ndarray:
    """Return the stationary distribution of each matrix in the last two dimensions.

    >>> stationary(np.array([[0.9, 0.1], [0.3, 0.7]]))
    array([0.75, 0.25])
    """
    k = transition.shape[-1]
    return np.linalg.solve(np.swapaxes(np.eye(k) - transition + 1, -1, -2), np.ones(k))

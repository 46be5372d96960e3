"""Checks for samplers of unknown dimension.

Parameters drawn from the prior are an exact posterior draw for the data drawn from them, so a
correct move leaves the mean of every function of both as it was.
"""

import numpy as np

from tests.checks import Z_LIMIT, effective_size


def assert_invariant(before, after):
    """Compare each column of quantities, and whether it is below its median."""
    middle = np.median(before, axis=0)
    change = np.hstack([after - before, 1.0 * (after <= middle) - (before <= middle)])
    assert np.mean(np.any(after != before, axis=1)) > 0.05, "hardly anything moved"
    change = change[:, change.any(axis=0)]
    z = np.abs(change.mean(axis=0)) / change.std(axis=0) * np.sqrt(len(change))
    assert z.max() < Z_LIMIT, f"not invariant: z = {z.round(1)}"


def assert_calibrated(truth, draws, rng):
    """Check that `truth[replicate, quantity]` has a uniform rank among the replicate's draws."""
    below, tied = (draws < truth[:, None]).sum(axis=1), (draws == truth[:, None]).sum(axis=1)
    ranks = (below + rng.random(below.shape) * (tied + 1)) / (draws.shape[1] + 1)
    levels = np.array([0.1, 0.3, 0.5, 0.7, 0.9])
    errors = np.mean(ranks[..., None] < levels, axis=0) - levels
    assert np.abs(errors / np.sqrt(levels * (1 - levels) / len(ranks))).max() < Z_LIMIT


def assert_frequencies(draws, values, chances):
    """Check one chain's share of each of `values`."""
    hits = np.ravel(draws)[:, None] == np.asarray(values)
    errors = np.sqrt(chances * (1 - chances) / effective_size(hits))
    assert np.abs((hits.mean(axis=0) - chances) / errors).max() < Z_LIMIT, hits.mean(axis=0)

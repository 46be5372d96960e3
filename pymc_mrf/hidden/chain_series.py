"""The laws of what is observed along a hidden chain, and their data as the moves take them."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import log_diff_normal_cdf
from pytensor.graph.basic import Variable

from pymc_mrf.domains.inputs import as_finite, as_floats, as_vector, refuse
from pymc_mrf.hidden.moves.chain_state import Series
from pymc_mrf.mcmc.arguments import as_counts, as_exposure
from pymc_mrf.mcmc.blocks import Part


def with_gaps(data: Any, unobserved: Any, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the values, with zero in the `unobserved` periods, and the mask of those."""
    values = as_vector(as_floats(data, name), name)
    missing = np.zeros(values.size, bool)
    if unobserved is not None and np.size(unobserved):
        try:
            missing[np.asarray(unobserved)] = True
        except IndexError as error:
            raise ValueError(f"unobserved must be a mask or indices of {name}: {error}.") from None
    remedy = "If those periods were not observed, list them in unobserved."
    refuse(~np.isfinite(values) & ~missing, values, name, "missing or infinite", remedy)
    return np.where(missing, 0, values), missing


class StateCounts(Part):
    """Its parameters are the path, the rates and each period's exposure."""

    dtype = "int64"

    def shape(self, *parameters: Any) -> tuple[int]:
        return (parameters[0].shape[0],)

    def draw(self, rng: np.random.Generator, *parameters: Any) -> np.ndarray:
        path, rates, exposure = parameters
        return rng.poisson(rates[path] * exposure)

    def logp(self, value: Any, *parameters: Any) -> Variable:
        path, rates, exposure = parameters
        return pm.logp(pm.Poisson.dist(rates[path] * exposure), value)

    def series(self, observed: np.ndarray, exposure: np.ndarray) -> Series:
        counts = as_counts(observed, "observed")
        return Series.of(False, 0.0, counts, as_exposure(exposure, counts))


class StateValues(Part):
    """Its parameters are the path, the means, the standard deviations and each period's offset."""

    def __init__(self, rounding: float, origin: float, seen: np.ndarray) -> None:
        """Draws are rounded to the lattice through `origin`."""
        self.rounding, self.origin, self.seen = rounding, origin, seen

    def shape(self, *parameters: Any) -> tuple[int]:
        return (self.seen.size,)

    def draw(self, rng: np.random.Generator, *parameters: Any) -> np.ndarray:
        path, means, sigmas, offset = parameters
        values = rng.normal(means[path] + offset, sigmas[path])
        if not self.rounding:
            return values
        return self.origin + self.rounding * np.round((values - self.origin) / self.rounding)

    def logp(self, value: Any, *parameters: Any) -> Variable:
        path, means, sigmas, offset = parameters
        mu, sigma, half = means[path] + offset, sigmas[path], np.float64(self.rounding / 2)
        value = pt.switch(self.seen, value, mu)
        if self.rounding:
            return self.seen * log_diff_normal_cdf(mu, sigma, value + half, value - half)
        return self.seen * pm.logp(pm.Normal.dist(mu, sigma), value)

    def series(self, observed: np.ndarray, offset: np.ndarray) -> Series:
        values = with_gaps(observed, ~self.seen, "observed")[0] - as_finite(offset, "offset")
        return Series.of(True, self.rounding, values, self.seen)

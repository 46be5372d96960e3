"""The models of Besag, York and Mollié: an intrinsic field plus independent effects."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr

from pymc_mrf.domains.graph import Graph
from pymc_mrf.field.distribution import MRFLogIntensity
from pymc_mrf.fit.map_data import MapData
from pymc_mrf.fit.map_priors import add_prior, add_regression, require_known
from pymc_mrf.mcmc.graphs import current_value

POSITIVE = (0, np.inf)
PARTS = ("spatial", "independent")
PRIORS = {
    "bym2": ("intercept", "slope", "sigma", "rho"),
    "bym": ("intercept", "slope", *(f"{s}_{p}" for s in ("sigma", "precision") for p in PARTS)),
}


class Convolution(NamedTuple):
    """log risk = intercept + covariates @ slope + a * phi + b * theta."""

    kind: str
    graph: Graph
    """The graph of the unit intrinsic field phi. theta is standard normal."""

    @classmethod
    def on(cls, kind: str, graph: Graph) -> "Convolution":
        return cls(kind, graph.scaled() if kind == "bym2" else graph)

    def build(self, data: MapData, priors: Mapping[str, Any]) -> pm.Model:
        require_known(priors, PRIORS[self.kind], self.kind)
        with pm.Model(coords=data.coords, model=None) as model:
            trend = add_regression(data, priors)
            a, b = _bym2_scales(priors) if self.kind == "bym2" else (_sd(p, priors) for p in PARTS)
            phi = MRFLogIntensity("phi", self.graph, gamma=1, dims="region")
            theta = pm.Normal("theta", dims="region")
            risk = pt.exp(trend + a * phi + b * theta)
            data.observe(pm.Deterministic("relative_risk", risk, dims="region"))
        return model

    def conditional(self, model: pm.Model, posterior: xr.Dataset) -> tuple[np.ndarray, np.ndarray]:
        """Return the prior mean and sd of each log risk, given the other regions' and more.

        Two directions change one risk alone, and the prior is normal and independent along them.
        One is the region's theta. The other raises its phi and lowers its whole component's, to
        keep the sum at zero, while other variables make up for that.
        """
        phi, theta = posterior["phi"].values, posterior["theta"].values
        a, b = (np.maximum(scale.values[:, None], 1e-50) for scale in self._scales(posterior))
        part, weights = self.graph.components, self.graph.adjacency
        size = np.bincount(part)[part]
        # The other thetas of the component can always make up for it.
        totals = np.stack([np.bincount(part, row) for row in theta])[:, part]
        stiffness, force, gain = (size - 1) / b**2, (totals - theta) / b, 1 - (size > 1) / size
        if size.max() > 1 and (level := _normal_level(model, posterior)):
            # The intercept does so at far less cost, though the other components must follow it.
            main = part == part[size.argmax()]
            effect, variance = b * theta + a * phi * (size == 1), b**2 + a**2 * (size == 1)
            stiffness[:, main] = level[0] + (~main / variance).sum(axis=1, keepdims=True)
            force[:, main] = level[1] - (~main * effect / variance).sum(axis=1, keepdims=True)
            gain[main] = 1
        own = weights.sum(axis=1) + (size == 1)
        precision = own + (a / size) ** 2 * stiffness
        pull = own * phi - (weights @ phi.T).T + a / size * force
        mean = np.log(posterior["relative_risk"].values) - b * theta - a * gain * pull / precision
        return mean, np.sqrt(b**2 + (a * gain) ** 2 / precision)

    def _scales(self, posterior: xr.Dataset) -> tuple[Any, Any]:
        if self.kind == "bym":
            return posterior["sigma_spatial"], posterior["sigma_independent"]
        sigma, rho = posterior["sigma"], posterior["rho"]
        return sigma * np.sqrt(rho), sigma * np.sqrt(1 - rho)


def _normal_level(model: pm.Model, posterior: xr.Dataset) -> tuple[Any, np.ndarray] | None:
    """Return the curvature and slope of minus the intercept's log prior, if that is normal."""
    level = model["level" if "level" in model.named_vars else "intercept"]
    if not isinstance(level.owner.op, pm.Normal):
        return None
    mean, sd = map(current_value, level.owner.op.dist_params(level.owner))
    return sd**-2.0, (posterior[level.name].values[:, None] - mean) / sd**2


def _bym2_scales(priors: Mapping[str, Any]) -> tuple[Any, Any]:
    sigma = add_prior("sigma", priors.get("sigma", pm.HalfNormal.dist(1)), POSITIVE)
    rho = add_prior("rho", priors.get("rho", pm.Beta.dist(0.5, 0.5)), (0, 1))
    return sigma * pt.sqrt(rho), sigma * pt.sqrt(1 - rho)


def _sd(part: str, priors: Mapping[str, Any]) -> Any:
    sigma, precision = f"sigma_{part}", f"precision_{part}"
    if precision not in priors:
        return add_prior(sigma, priors.get(sigma, pm.HalfNormal.dist(1)), POSITIVE)
    if sigma in priors:
        raise ValueError(f"priors has both {sigma} and {precision}. Keep one.")
    return pm.Deterministic(sigma, add_prior(precision, priors[precision], POSITIVE) ** -0.5)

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
        with pm.Model(coords=data.coords) as model:
            trend = add_regression(data, priors)
            a, b = _bym2_scales(priors) if self.kind == "bym2" else (_sd(p, priors) for p in PARTS)
            phi = MRFLogIntensity("phi", self.graph, gamma=1, dims="region")
            theta = pm.Normal("theta", dims="region")
            risk = pt.exp(trend + a * phi + b * theta)
            data.observe(pm.Deterministic("relative_risk", risk, dims="region"))
        return model

    def conditional(self, posterior: xr.Dataset) -> tuple[np.ndarray, np.ndarray]:
        """Return the prior mean and sd of each log risk, given the other regions' and more.

        Two directions change one risk alone. One is its own theta. The other raises its phi and
        lowers its whole component's, to keep the sum, while the others' thetas make up for that.
        Both are normal, and independent.
        """
        phi, theta = posterior["phi"].values, posterior["theta"].values
        a, b = (scale.values[:, None] for scale in self._scales(posterior))
        part, weights = self.graph.components, self.graph.adjacency
        size, degree = np.bincount(part)[part], weights.sum(axis=1)
        totals = np.stack([np.bincount(part, row) for row in theta])[:, part]
        making_up, own = a / (np.maximum(b, 1e-100) * size), degree + (size == 1)
        precision = own + (size - 1) * making_up**2
        pull = own * phi - (weights @ phi.T).T + making_up * (totals - theta)
        reach = a * np.where(size > 1, 1 - 1 / size, 1)
        mean = np.log(posterior["relative_risk"].values) - b * theta - reach * pull / precision
        return mean, np.sqrt(b**2 + reach**2 / precision)

    def _scales(self, posterior: xr.Dataset) -> tuple[Any, Any]:
        if self.kind == "bym":
            return posterior["sigma_spatial"], posterior["sigma_independent"]
        sigma, rho = posterior["sigma"], posterior["rho"]
        return sigma * np.sqrt(rho), sigma * np.sqrt(1 - rho)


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

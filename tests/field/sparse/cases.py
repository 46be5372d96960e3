"""Small priors on graphs, with a dense transcription of their log density."""

from dataclasses import dataclass, field
from functools import cache

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import linalg, special

import pymc_mrf as mrf
from tests.reference import importance_sample

AREAS = np.array([1.0, 0.4, 2.5, 1.5])
TRIANGLE_AND_TAIL = mrf.Graph.from_edges(
    [(0, 1), (1, 2), (0, 2), (2, 3)], weights=[1, 2, 0.5, 1.5], areas=AREAS
)
PATH_AND_ISLAND = mrf.Graph.from_edges([(0, 1), (1, 3)], 4, weights=[1, 3], areas=AREAS)
TWO_PAIRS = mrf.Graph.from_edges([(0, 2), (1, 3)], areas=AREAS)
LATTICE = mrf.Grid(mrf.Partition([0, 1, 3]), mrf.Partition([0, 0.5, 2]))
GAMMAS = {"alpha": [1.5, 2, 0.8, 3], "beta": [1, 0.5, 2, 1.5]}
COUNTS, EXPOSURE = np.array([3, 0, 7, 2]), np.array([1.0, 2.0, 0.5, 1.5])


@dataclass
class Prior:
    graph: mrf.Graph
    options: dict = field(default_factory=dict)

    def __getattr__(self, name):
        zero = name in ("gamma", "curvature", "epsilon", "per_unit")
        return self.options.get(name, 0 if zero else None)

    def build(self, name="nu", **changes):
        return mrf.MRFLogIntensity(name, self.graph, **(self.options | changes))

    @property
    def means(self):
        """The rows that average each component whose level is pinned, or has a normal prior."""
        if self.alpha is not None or self.dependence is not None:
            return np.zeros((0, 4))
        parts = self.graph.components == np.unique(self.graph.components)[:, None]
        parts = parts if self.level else parts[parts.sum(axis=1) > 1]
        weights = parts * (self.graph.areas if self.per_unit else 1.0)
        return weights / weights.sum(axis=1, keepdims=True)

    def log_q(self, nu, precision=1.0, dependence=None):
        weights, areas = self.graph.adjacency.toarray(), self.graph.areas
        g, degree = nu - np.log(areas), weights.sum(axis=1)
        h = g if self.centre is None else nu - np.log(self.centre)
        share = next(v for v in (dependence, self.dependence, 1) if v is not None)
        square = self.gamma * ((degree * h**2).sum(-1) - share * ((h @ weights) * h).sum(-1))
        total = 0
        for i in range(4):
            if degree[i]:
                scale, weight = (areas[i], areas[i]) if self.per_unit else (degree[i], 1)
                dip_h, dip_g = ((v @ weights[i] - degree[i] * v[..., i]) / scale for v in (h, g))
                square = square + self.curvature * weight * dip_h**2
                total = total - bool(self.epsilon) * weight * np.exp(self.epsilon * dip_g)
            elif self.alpha is None and not self.level:
                square = square + (self.gamma + self.curvature) * h[..., i] ** 2
        if self.alpha is not None:
            alpha = self.alpha * (areas if self.per_unit else np.ones(4))
            total = total + nu @ alpha - np.exp(nu) @ self.beta
        if self.level:
            total = total - (((g @ self.means.T - self.level[0]) / self.level[1]) ** 2).sum(-1) / 2
        return total - precision * square / 2

    def exact(self, log_density, extra=0):
        """Return a weighted sample of the field, followed by `extra` further unknowns."""
        pinned = len(self.means) and not self.level
        basis = linalg.null_space(self.means).T if pinned else np.eye(4)
        return importance_sample(
            lambda x: log_density(x[..., :4], *np.moveaxis(x[..., 4:], -1, 0)),
            np.append(np.log(self.graph.areas), np.zeros(extra)),
            linalg.block_diag(basis, np.eye(extra)),
        )


PRIORS = {
    "intrinsic": Prior(TRIANGLE_AND_TAIL, {"gamma": 0.7, "centre": [1, 2, 1, 4]}),
    "island": Prior(PATH_AND_ISLAND, {"gamma": 0.7, "curvature": 0.5}),
    "two levels": Prior(TWO_PAIRS, {"gamma": 2, "level": (0.5, 1.5)}),
    "island's level": Prior(PATH_AND_ISLAND, {"curvature": 2, "level": (-0.5, 1)}),
    "lattice": Prior(LATTICE, {"curvature": 1, "epsilon": 0.5, "per_unit": True}),
    "autoregression": Prior(PATH_AND_ISLAND, {"gamma": 1.5, "dependence": 0.8}),
    "all terms": Prior(TRIANGLE_AND_TAIL, GAMMAS | {"gamma": 0.5, "curvature": 1, "epsilon": 1}),
    "gammas": Prior(LATTICE, GAMMAS | {"per_unit": True}),
}


def _multinomial(nu):
    return special.log_softmax(nu + np.log(EXPOSURE), axis=-1) @ COUNTS


def _student(nu):
    return -2.5 * np.log1p((2 * nu - COUNTS / 3) ** 2 / 4).sum(-1)


LIKELIHOODS = {
    "poisson": (
        lambda nu: pm.Poisson("y", EXPOSURE * pt.exp(nu), observed=COUNTS),
        lambda nu: nu @ COUNTS - np.exp(nu) @ EXPOSURE,
    ),
    "multinomial": (
        lambda nu: mrf.CellCounts("y", nu, exposure=EXPOSURE, observed=COUNTS),
        _multinomial,
    ),
    "binomial": (
        lambda nu: pm.Binomial("y", 8, logit_p=nu - 1, observed=COUNTS),
        lambda nu: (COUNTS * (nu - 1) - 8 * np.logaddexp(0, nu - 1)).sum(-1),
    ),
    "ranges": (
        lambda nu: mrf.PoissonRanges(
            "y", [1, 0, 1, 2] * pt.exp(nu), observed=[[1, 2], [0, 0], [0, np.inf], [1, np.inf]]
        ),
        lambda nu: (
            nu[..., 0]
            + np.log1p(np.exp(nu[..., 0]) / 2)
            - np.exp(nu[..., 0])
            + np.log(-np.expm1(-2 * np.exp(nu[..., 3])))
        ),
    ),
    "foreign": (lambda nu: pm.StudentT("y", 4, mu=2 * nu, observed=COUNTS / 3), _student),
}


def model_of(case, likelihood, **changes):
    with pm.Model() as model:
        nu = PRIORS[case].build(**{name: make() for name, make in changes.items()})
        if likelihood:
            LIKELIHOODS[likelihood][0](nu)
    return model


@cache
def exact_posterior(case, likelihood=None):
    log_likelihood = LIKELIHOODS[likelihood][1] if likelihood else lambda nu: 0
    return PRIORS[case].exact(lambda nu: PRIORS[case].log_q(nu) + log_likelihood(nu))

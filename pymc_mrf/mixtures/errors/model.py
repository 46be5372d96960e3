"""The measurement error model, written with the public blocks."""

from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from pymc_mrf.mixtures.normal import MixtureValues, NormalMixture, NormalMixturePrior

INTERCEPT_SD, SLOPE_SD = 5.0, 2.5
PRECISION_SHAPE, PRECISION_RATE = 0.5, 0.001


class Design(NamedTuple):
    """A study, with the subjects whose true covariate is known first.

    The covariate and its surrogates are on the scale of the error: their logs if `is_log`.
    """

    outcome: np.ndarray
    surrogates: np.ndarray
    """A row for each subject, with NaN where one is missing."""
    true: np.ndarray
    rounding: np.ndarray
    """The width of the interval that each true value stands for in the mixture."""
    covariates: np.ndarray
    is_log: bool
    calibrate: bool
    error_sigma: float | None

    @property
    def replicates(self) -> np.ndarray:
        return np.asarray(np.isfinite(self.surrogates).sum(axis=1), float)

    @property
    def mean_surrogate(self) -> np.ndarray:
        """Each subject's own mean, or everyone's for a subject with none."""
        own = np.nansum(self.surrogates, axis=1) / np.maximum(self.replicates, 1)
        return np.where(self.replicates > 0, own, np.nanmean(self.surrogates))

    @property
    def rough(self) -> np.ndarray:
        """The true values where they are known, and the surrogates on their scale elsewhere."""
        u, known = self.mean_surrogate, self.true.size
        if self.calibrate:
            slope = np.std(self.true) / (np.std(u[:known]) or np.std(u))
            sign = np.copysign(1, (u[:known] - u[:known].mean()) @ self.true)
            u = self.true.mean() + sign * slope * (u - u[:known].mean())
        return np.concatenate([self.true, u[known:]])

    def to_x(self, t: np.ndarray) -> np.ndarray:
        return np.exp(t) if self.is_log else t

    def origins(self) -> tuple[float, float]:
        """Return the t and the x at which the two lines' levels are taken."""
        centre = self.true.mean() if self.calibrate else self.rough.mean()
        return float(centre), float(self.to_x(self.rough).mean())

    def coefficient_sds(self) -> np.ndarray:
        spreads = [self.to_x(self.rough).std(), *self.covariates.std(axis=0)]
        return np.append(INTERCEPT_SD, SLOPE_SD / np.array(spreads))

    def error_prior(self) -> np.ndarray:
        """Return the means and sds of the level and slope, and the precision's shape and rate."""
        mean, sd = np.nanmean(self.surrogates), np.nanstd(self.surrogates)
        slope_sd = INTERCEPT_SD * sd / self.rough.std()
        return np.array(
            [[mean, INTERCEPT_SD * sd], [0, slope_sd], [PRECISION_SHAPE, PRECISION_RATE * sd**2]]
        )


def build(design: Design, coords: dict[str, Any], **prior: Any) -> tuple[pm.Model, NormalMixture]:
    """Return the model and its mixture. `coords` labels `unseen` subjects and each `covariate`."""
    with pm.Model(coords=coords, model=None) as model:
        mixture = NormalMixturePrior("", design.rough, **prior)
        MixtureValues("validated", mixture, observed=design.true, rounding=design.rounding)
        t = pt.concatenate([design.true, MixtureValues("latent", mixture, dims="unseen")])
        _add_surrogates(design, t)
        _add_outcome(design, pt.exp(t) if design.is_log else t)
    return model, mixture


def _add_surrogates(design: Design, t: pt.TensorVariable) -> None:
    level, slope, precision = design.error_prior()
    mean, sigma = t, design.error_sigma
    if design.calibrate:
        origin = design.origins()[0]
        level, slope = pm.Normal("error_level", *level), pm.Normal("error_slope", *slope)
        pm.Deterministic("error_intercept", level - slope * origin)
        mean = level + slope * (t - origin)
    if sigma is None:
        precision = pm.Gamma("error_precision", *precision, default_transform=None)
        sigma = pm.Deterministic("error_sigma", precision**-0.5)
    subject, replicate = np.nonzero(np.isfinite(design.surrogates))
    pm.Normal("surrogate", mean[subject], sigma, observed=design.surrogates[subject, replicate])


def _add_outcome(design: Design, x: pt.TensorVariable) -> None:
    sds, origin = design.coefficient_sds(), design.origins()[1]
    level, slope = pm.Normal("level", 0, sds[0]), pm.Normal("slope", 0, sds[1])
    predictor, intercept = level + slope * (x - origin), level - slope * origin
    if design.covariates.size:
        slopes = pm.Normal("covariate_slope", 0, sds[2:], dims="covariate")
        means = design.covariates.mean(axis=0)
        predictor += (design.covariates - means) @ slopes
        intercept -= means @ slopes
    pm.Deterministic("intercept", intercept)
    pm.Bernoulli("y", logit_p=predictor, observed=design.outcome)

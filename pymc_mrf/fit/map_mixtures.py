"""The disease maps that give each region one of an unknown number of risks."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pytensor.graph.basic import Variable

from pymc_mrf.domains.count_ranges import log_chance
from pymc_mrf.fit.map_data import MapData
from pymc_mrf.fit.map_priors import SLOPE_SD, add_prior, require_known
from pymc_mrf.hidden.potts import PottsClusterStep, PottsField
from pymc_mrf.hidden.potts.distribution import Colours
from pymc_mrf.hidden.potts.moves.clusters import Edges
from pymc_mrf.hidden.regions.parts import DEFAULT_MAX_K, AllocatedRisks, Allocation, whole_count
from pymc_mrf.hidden.spatial import SpatialMixture, SpatialMixtureStep
from pymc_mrf.hidden.spatial.distribution import GroupedContinuous, LogisticNormal
from pymc_mrf.mcmc.blocks import check_cap
from pymc_mrf.mcmc.graphs import current_value

PRIORS = ("k", "max_k", "psi", "levels", "slope")
TOLERATED_ERROR = 0.2
"""In the log normaliser, where the posterior is."""


def build(kind: str, data: MapData, priors: Mapping[str, Any]) -> tuple[pm.Model, Any]:
    """Return the model and its step. What `finish` needs goes into the model as `pm.Data`."""
    require_known(priors, PRIORS, kind)
    with pm.Model(coords=data.coords, model=None) as model:
        options = {"psi": _psi(priors), "level_prior": _level_prior(data, priors), **_k(priors)}
        if kind == "potts":
            risks = PottsField("", data.graph, dims="region", **options)
        else:
            risks = SpatialMixture("", data.graph, kind, dims="region", **options)
        if "psi" not in model.named_vars:
            pm.Deterministic("psi", risks.psi)
        data.observe(_add_risks(risks, data, priors))
        _record(risks, data)
        slopes = [rv for rv in model.free_RVs if isinstance(rv.owner.op, pm.Normal)]
        step = PottsClusterStep if kind == "potts" else SpatialMixtureStep
        return model, step([risks.k, *slopes], warn_at_cap=False)


def _parameters(prior: Any, family: Any) -> tuple[float, ...] | None:
    """Return the parameters of `prior`, if it is a `.dist()` of that family."""
    if not (isinstance(prior, Variable) and prior.owner and isinstance(prior.owner.op, family)):
        return None
    return tuple(float(current_value(v)) for v in prior.owner.op.dist_params(prior.owner))


def _psi(priors: Mapping[str, Any]) -> Any:
    psi = priors.get("psi")
    if not isinstance(psi, Variable):
        return psi
    return _parameters(psi, pm.Uniform) or add_prior("psi", psi, (0, np.inf))


def _k(priors: Mapping[str, Any]) -> dict[str, Any]:
    k, max_k = priors.get("k"), priors.get("max_k")
    if not isinstance(k, Variable):
        return {"k": k, "max_k": max_k}
    if not k.dtype.startswith("int") or k.ndim:
        raise ValueError(f"The prior of k must be of one whole number, as pm.Poisson is; got {k}.")
    counts = np.arange(1, whole_count(DEFAULT_MAX_K if max_k is None else max_k, "max_k") + 1)
    weights = np.exp(pm.logp(k, np.append(counts, counts[-1] + 1)).eval(mode="FAST_COMPILE"))
    if weights[-1]:
        pm.Data("max_k", counts[-1])
    return {"k": weights[:-1]}


def _level_prior(data: MapData, priors: Mapping[str, Any]) -> Any:
    """By default the levels are exponential, with the overall ratio as their mean."""
    if "levels" not in priors:
        least, most = data.ranges[data.informative].T
        cases = np.where(np.isfinite(most), (least + most) / 2, least).sum() + 0.5
        return 1.0, data.expected[data.informative].sum() / cases or 1.0
    prior = priors["levels"]
    if gamma := _parameters(prior, pm.Gamma):
        return gamma[0], 1 / gamma[1]
    if isinstance(prior, Variable):
        raise ValueError(f"The prior of levels must be pm.Gamma.dist(shape, rate); got {prior}.")
    return prior


def _add_risks(risks: AllocatedRisks, data: MapData, priors: Mapping[str, Any]) -> Variable:
    """The levels hold at the covariates' means, so that their origins do not matter."""
    risk, intercept = risks.risk, pt.log(risks.risk).mean()
    if data.covariate_names:
        centre = data.covariates.mean(axis=0)
        default = pm.Normal.dist(0, SLOPE_SD / data.covariates.std(axis=0))
        slope = add_prior("slope", priors.get("slope", default), dims="covariate")
        risk = risk * pt.exp(pt.dot(data.covariates - centre, slope))
        intercept -= pt.dot(centre, slope)
    elif "slope" in priors:
        raise ValueError("priors has a slope, but there are no covariates. Leave it out.")
    pm.Deterministic("intercept", intercept)
    return pm.Deterministic("relative_risk", risk, dims="region")


def _record(risks: AllocatedRisks, data: MapData) -> None:
    pm.Data("ranges", data.ranges)
    pm.Data("expected", data.expected * data.informative)
    if (count := risks.k.owner.op.law).argument:
        pm.Data("max_k", count.cap)
    if isinstance(law := risks.allocation.owner.op.law, Colours):
        pm.Data("edges", np.array([law.edges.left, law.edges.right, law.edges.weight]))
        pm.Data("normaliser_error", law.normaliser.errors)


def finish(idata: xr.DataTree) -> list[str]:
    """Add the log likelihood, and tidy the posterior. Return notes."""
    posterior, known = idata["posterior"].to_dataset(), idata["constant_data"].to_dataset()
    del idata["constant_data"]
    idata["log_likelihood"] = _log_likelihood(posterior, known)
    k, kept, notes = posterior["k"], _tidy(posterior), []
    if "max_k" in known:
        cap = int(known["max_k"].item())
        notes += check_cap(float(np.mean(k.values == cap)), cap, "max_k")
    if "normaliser_error" in known:
        error = float(known["normaliser_error"].values[k.values - 1].mean())
        kept.attrs["normaliser_error"] = error
        if error > TOLERATED_ERROR:
            notes.append(
                "On this graph the log of the Potts normaliser has a standard error of "
                f"{error:.2f}, and so have the log posterior odds of k and psi."
            )
    idata["posterior"] = kept
    return notes


def _tidy(posterior: xr.Dataset) -> xr.Dataset:
    """Blank the padding, count the levels that some region has, and shrink the large arrays."""
    k, kept = posterior["k"], posterior.rename(levels_dim_0="level")
    kept["levels"] = kept["levels"].where(kept["level"] < k)
    kept["allocation"] = kept["allocation"].astype(np.int8)
    in_order = np.sort(kept["allocation"].values, axis=-1)
    kept["occupied"] = k.copy(data=1 + np.count_nonzero(np.diff(in_order), axis=-1))
    if "fields" in kept:
        fields = kept["fields"].values.astype(np.float32)
        fields[np.arange(fields.shape[2]) >= k.values[..., None]] = np.nan
        kept = kept.drop_dims(["fields_dim_0", "fields_dim_1"])
        kept["fields"] = ("chain", "draw", "field", "region"), fields
    if "cuts" in kept:
        kept = kept.rename(cuts_dim_0="cut")
        kept["cuts"] = kept["cuts"].where(kept["cut"] < k - 1)
    return kept


def _law(posterior: xr.Dataset, known: xr.Dataset) -> tuple[Allocation, list[str]]:
    """Return the law of the allocation, and the names of its further parameters."""
    size = posterior.sizes["region"]
    if "edges" in known:
        cap = posterior["levels"].shape[-1]
        return Colours(Edges.of(size, *known["edges"].values), cap, fixed=True), []
    if "cuts" in posterior:
        return GroupedContinuous(size), ["fields", "cuts"]
    return LogisticNormal(size), ["fields"]


def _log_likelihood(posterior: xr.Dataset, known: xr.Dataset) -> xr.Dataset:
    """Sum out each region's own level, which follows its count too closely for leaving it out."""
    (law, names), seen = _law(posterior, known), known["expected"].values > 0
    ranges, expected = known["ranges"].values[seen], known["expected"].values[seen]
    terms = posterior["relative_risk"].isel(region=seen).copy()
    given = [posterior[name].values for name in ("allocation", "k", "psi", *names)]
    all_levels, out = posterior["levels"].values, terms.values
    for draw in np.ndindex(out.shape[:2]):
        allocation, k, *others = (values[draw] for values in given)
        levels, log_weights = all_levels[draw], law.log_conditional(allocation, k, *others)
        means = np.outer(levels[:k], expected * out[draw] / levels[allocation[seen]])
        out[draw] = np.logaddexp.reduce(log_weights[:, seen] + log_chance(ranges, means))
    return xr.Dataset({"counts": terms})

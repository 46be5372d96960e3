"""`fit_disease_map`: relative risks of regions, from their counts and their neighbours'."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from xarray import DataTree

from pymc_mrf.domains.columns import check_sizes
from pymc_mrf.domains.outlines import Outlines
from pymc_mrf.domains.partition import MAX_CELLS
from pymc_mrf.fit import map_convolution
from pymc_mrf.fit.map_data import MapData
from pymc_mrf.fit.map_scores import log_likelihood
from pymc_mrf.fit.sampling import converge, read_options
from pymc_mrf.report.disease_map import DiseaseMapFit

MODELS = ("bym2", "bym", "potts", "logistic-normal", "grouped-continuous")


def fit_disease_map(
    counts: Any,
    expected: Any,
    graph: Any,
    covariates: Any = None,
    model: str = "bym2",
    *,
    suppressed: tuple[Any, Any] | None = None,
    priors: Mapping[str, Any] | None = None,
    draws: int = 1000,
    tune: int | None = None,
    chains: int = 4,
    cores: int = 1,
    random_seed: Any = None,
    progressbar: bool = False,
) -> DiseaseMapFit:
    """Estimate each region's relative risk, where counts are Poisson(expected * risk).

    Parameters
    ----------
    counts : array_like
        The cases in each region, with NaN where the number is not known. Here and below, labelled
        data are matched to the regions by label, and other data follow the graph's order.
    expected : array_like
        The cases expected at a relative risk of one. Populations will do, and give rates.
    graph
        A `Graph` or anything that it takes, a list of edges, or a GeoDataFrame.
    covariates : DataFrame, mapping or array_like, optional
        Columns whose slopes act on the log risk, in their own units.
    model : {"bym2", "bym", "potts", "logistic-normal", "grouped-continuous"}
        The first two give smooth maps. The others put the regions into groups of equal risk.
    suppressed : (least, most), optional
        The counts that are NaN are known to lie in this range, such as `(1, 4)`. An end may be
        `None`, or a column with NaN where nothing is known.
    priors : mapping, optional
        Replacements for the default priors, as in `{"sigma": pm.HalfNormal.dist(2)}`. BYM2 has
        `intercept`, `slope`, `sigma` and `rho`. In place of the last two, BYM has `sigma_spatial`
        and `sigma_independent`, or `precision_spatial` and `precision_independent`.
    draws, tune, chains, cores, random_seed, progressbar
        Passed to `pm.sample`.
    """
    options = read_options(draws, tune, chains, cores, random_seed, progressbar)
    check_sizes(MAX_CELLS, counts=counts, expected=expected, covariates=covariates)
    if model not in MODELS:
        raise ValueError(f"model must be one of {MODELS}; got {model!r}.")
    if not isinstance(priors, Mapping | None):
        raise TypeError(f"priors must map names to distributions; got {priors!r}.")
    data = MapData.read(counts, expected, graph, covariates, suppressed)
    polygons = data.graph.polygons
    outlines = None if polygons is None else Outlines.read(polygons)
    fit = _fit_convolution if model in map_convolution.PRIORS else _fit_mixture
    pymc_model, idata, notes = fit(model, data, dict(priors or {}), options)
    return DiseaseMapFit._of(idata, pymc_model, model, data, outlines, notes)


def _fit_convolution(
    kind: str, data: MapData, priors: dict[str, Any], options: dict[str, Any]
) -> tuple[Any, Any, list[str]]:
    convolution = map_convolution.Convolution.on(kind, data.graph)
    model = convolution.build(data, priors)
    idata, notes = converge(model, options, _series)
    posterior = idata["posterior"].to_dataset()
    conditional = partial(convolution.conditional, model)
    idata["log_likelihood"] = log_likelihood(posterior, data, conditional)
    return model, idata, notes


def _fit_mixture(
    kind: str, data: MapData, priors: dict[str, Any], options: dict[str, Any]
) -> tuple[Any, Any, list[str]]:
    from pymc_mrf.fit import map_mixtures

    model, step = map_mixtures.build(kind, data, priors)
    idata, warned = converge(model, options, _series, step)
    notes = map_mixtures.finish(idata)
    if "log_likelihood" not in idata.children:
        idata["log_likelihood"] = log_likelihood(idata["posterior"].to_dataset(), data, None)
    return model, idata, notes + warned


def _series(idata: DataTree) -> list[Any]:
    """Return the risks and the parameters that mean the same under any labelling of the groups."""
    hidden = ["phi", "theta", "levels", "allocation", "fields", "cuts"]
    return list(idata["posterior"].to_dataset().drop_vars(hidden, errors="ignore").values())

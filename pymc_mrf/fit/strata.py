"""Sort rows into strata: one for each group and each combination of the covariates' values."""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from pymc_mrf.domains.covariates import Covariate
from pymc_mrf.domains.inputs import as_floats, as_sample, as_vector, refuse
from pymc_mrf.fit.map_data import named_columns
from pymc_mrf.fit.reading import Data

MAX_COVARIATES, MAX_CATEGORIES = 8, 100
# A numeric covariate gets the first of these numbers of bins that leaves few enough strata.
BINS, FEW_STRATA = (40, 24, 16, 12, 8), 160
# The number of smooth functions of a numeric covariate, alone and beside others.
EFFECTS_ALONE, EFFECTS_TOGETHER = 6, 4


class Strata(NamedTuple):
    rows: list[np.ndarray]
    """The positions in each stratum. Rows with no weight are in none."""
    group: np.ndarray
    worth: np.ndarray
    """The size of a random sample that each is worth."""
    covariates: list[Covariate]
    designs: list[np.ndarray]
    """For each covariate, what its effects are multiplied by in each stratum."""
    notes: list[str]

    @classmethod
    def of(cls, data: Data, groups: np.ndarray, covariates: Any) -> Self:
        """`groups` numbers the group of each row."""
        weights = _weights(data, groups)
        used = np.flatnonzero(weights)
        columns = [_Column.read(*named, groups.size, used) for named in _named(covariates)]
        groups, weights = groups[used], weights[used]
        for bins in BINS:
            codes = [column.codes(bins, weights) for column in columns]
            stratum = groups
            for code in codes:
                stratum = np.unique(stratum * (code.max() + 1) + code, return_inverse=True)[1]
            if stratum.max() < FEW_STRATA:
                break
        members = [rows for rows in positions_of(stratum) if rows.size]
        first = np.array([rows[0] for rows in members])
        most = EFFECTS_ALONE if len(columns) + groups.any() == 1 else EFFECTS_TOGETHER
        found, designs, notes = [], [], []
        for column, code in zip(columns, codes, strict=True):
            covariate, nodes = column.covariate(code, weights, most)
            found.append(covariate)
            designs.append(np.array([covariate.row(node) for node in nodes])[code[first]])
            if len(nodes) < len(column.levels):
                notes.append(f"{column.name} enters by its means in {len(nodes)} bins.")
        worth = np.array([weights[rows].sum() for rows in members])
        return cls([used[rows] for rows in members], groups[first], worth, found, designs, notes)


def read_labels(given: Any, name: str, size: int) -> tuple[np.ndarray, list[Any]]:
    """Return the number of each row's label, and the labels in order."""
    labels = as_vector(np.asarray(given, dtype=object), name)
    if labels.size != size:
        raise ValueError(f"{name} needs a value for each of the {size} rows; got {labels.size}.")
    is_pandas = isinstance(given, pd.Series | pd.Categorical)
    codes, names = pd.factorize(pd.Series(given if is_pandas else labels), sort=True)
    refuse(codes < 0, labels, name, "missing")
    return codes, list(names)


def positions_of(codes: np.ndarray) -> list[np.ndarray]:
    """Return the positions at which each of 0, 1, 2 and so on occurs."""
    return np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])


def rows_of(data: Data, chosen: np.ndarray | slice) -> Data:
    """Return some of the rows, with every column as an array."""

    def pick(column: Any) -> Any:
        return column if np.ndim(column) == 0 else np.asarray(column)[chosen]

    columns = ("x", "intervals", "frequencies", "survey_weights", "rounding")
    changes = {name: pick(getattr(data, name)) for name in columns}
    for name in ("censored", "truncated"):
        if (pair := getattr(data, name)) is not None:
            changes[name] = tuple(map(pick, pair))
    return replace(data, **changes)


class _Column(NamedTuple):
    name: str
    levels: Any
    """The distinct values in order: an array of numbers, or a list of categories."""
    which: np.ndarray

    @classmethod
    def read(cls, name: str, given: Any, size: int, used: np.ndarray) -> Self:
        title = f"the covariate {name!r}"
        codes, labels = read_labels(given, title, size)
        kind = pd.api.types.infer_dtype(labels)
        is_categorical = isinstance(getattr(given, "dtype", None), pd.CategoricalDtype)
        seen, which = np.unique(codes[used], return_inverse=True)
        if seen.size < 2:
            raise ValueError(f"All values of {title} equal {labels[seen[0]]!r}. Leave it out.")
        if not (is_categorical or kind in ("string", "boolean")):
            as_sample(given, title)
            return cls(name, as_floats(labels, title)[seen], which)
        if seen.size > MAX_CATEGORIES:
            raise ValueError(
                f"There are {seen.size:,} categories in {title}, over the limit of "
                f"{MAX_CATEGORIES}. Give it as by=, or convert it to numbers."
            )
        return cls(name, [labels[i] for i in seen], which)

    def codes(self, bins: int, weights: np.ndarray) -> np.ndarray:
        """Number the values. Bins lie halfway between equal in width and equal in weight."""
        if isinstance(self.levels, list) or self.levels.size <= bins:
            return self.which
        shares = np.bincount(self.which, weights) / weights.sum()
        place = shares.cumsum() - shares / 2 + (self.levels - self.levels[0]) / np.ptp(self.levels)
        return np.unique((place / 2 * bins).astype(int), return_inverse=True)[1][self.which]

    def covariate(self, codes: np.ndarray, weights: np.ndarray, most: int) -> tuple[Covariate, Any]:
        """Return the covariate, and the value that each code stands for."""
        totals = np.bincount(codes, weights)
        if isinstance(self.levels, list):
            return Covariate.of_categories(self.name, self.levels, totals), self.levels
        nodes, span = self.levels, self.levels[[0, -1]]
        if totals.size < nodes.size:
            nodes = np.clip(np.bincount(codes, weights * nodes[self.which]) / totals, *span)
        return Covariate.of_numbers(self.name, span, nodes, totals, most), nodes


def _named(covariates: Any) -> list[tuple[str, Any]]:
    if covariates is None:
        return []
    if np.ndim(covariates) == 1:
        # A single column may hold categories, as a named one may.
        covariates = {getattr(covariates, "name", None) or "x": covariates}
    named = named_columns(covariates)
    names = [name for name, _ in named]
    if not 0 < len(set(names)) == len(names) <= MAX_COVARIATES:
        raise ValueError(
            f"covariates needs 1 to {MAX_COVARIATES} columns with distinct names; got "
            f"{len(names):,}: {names[: MAX_COVARIATES + 1]}."
        )
    return named


def _weights(data: Data, groups: np.ndarray) -> np.ndarray:
    """Return what each row counts for. Each group adds up to Kish's effective size of its own."""
    repeats = np.ones(groups.size) if data.frequencies is None else as_sample(data.frequencies)
    if data.survey_weights is None:
        return repeats
    survey = as_sample(data.survey_weights)
    survey = survey / survey.max()
    totals, squares = (np.bincount(groups, repeats * survey**power) for power in (1, 2))
    return np.asarray(repeats * survey * (totals / np.where(squares, squares, 1))[groups])

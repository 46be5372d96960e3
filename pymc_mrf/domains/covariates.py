"""Covariates of a density, and the functions of them by which its log may change."""

from typing import Any, NamedTuple, Self

import numpy as np

from pymc_mrf.domains.inputs import as_finite

TABULATED = 101
FIRST_BEND = 0.7
"""The prior spread of a covariate's largest bend, where that of its straight line is one."""


def plain(label: Any) -> Any:
    """Return a label as JSON can hold it: a number or text as it is, anything else as its text."""
    label = label.item() if isinstance(label, np.number | np.bool_ | np.str_) else label
    return label if type(label) in (bool, int, float, str) else str(label)


class Covariate(NamedTuple):
    """Its fields are plain lists and labels, so that JSON can hold it."""

    name: str
    levels: list[Any]
    """The categories, or increasing numbers that span the data."""
    design: list[list[float]]
    """A row for each level, and a column for each effect."""
    landmarks: list[Any]
    """A few values that are worth plotting."""
    typical: Any
    """The median, or the commonest category."""
    is_numeric: bool

    @classmethod
    def of_categories(cls, name: str, labels: list[Any], weights: np.ndarray) -> Self:
        levels = [plain(label) for label in labels]
        common = np.argsort(-weights, kind="stable")
        landmarks = [levels[i] for i in np.sort(common[:6])]
        return cls(name, levels, np.eye(len(levels)).tolist(), landmarks, levels[common[0]], False)

    @classmethod
    def of_numbers(
        cls, name: str, span: np.ndarray, nodes: np.ndarray, weights: np.ndarray, most: int
    ) -> Self:
        """Values within `span` enter the fit at weighted `nodes`, through `most` effects."""
        levels = np.union1d(np.linspace(span[0], span[1], TABULATED), nodes)
        design = _spline_components(levels, nodes, weights / weights.sum(), most)
        marks = np.quantile(nodes, [0.05, 0.5, 0.95], method="inverted_cdf", weights=weights)
        landmarks = np.unique(marks) if np.ptp(marks) else nodes[[0, -1]]
        return cls(name, levels.tolist(), design.tolist(), landmarks.tolist(), marks.item(1), True)

    def row(self, value: Any) -> np.ndarray:
        """Return what each effect is multiplied by at one value."""
        if not self.is_numeric:
            if plain(value) not in self.levels:
                raise ValueError(f"{self.name} must be one of {self.levels}; got {value!r}.")
            return np.array(self.design[self.levels.index(plain(value))])
        least, most = self.levels[0], self.levels[-1]
        if not least <= (number := as_finite(value, self.name)) <= most:
            raise ValueError(
                f"{self.name} is {value}, but the data cover only {least:g} to {most:g}. "
                "Choose a value in that range."
            )
        return np.array([np.interp(number, self.levels, c) for c in np.transpose(self.design)])


def _spline_components(
    places: np.ndarray, nodes: np.ndarray, shares: np.ndarray, most: int
) -> np.ndarray:
    """Return a straight line, and the leading principal components of a cubic spline's bends.

    With equal priors on their coefficients, the sum has the prior of a smoothing spline.
    """
    mean = shares @ nodes
    sd = np.sqrt(shares @ (nodes - mean) ** 2)
    z, at = (nodes - mean) / sd, (places - mean) / sd
    line, lines = (np.column_stack([np.ones(v.size), v]) for v in (z, at))
    off_line = np.diag(shares) - (line * shares[:, None]) @ (line.T * shares)
    kernel, kernels = (np.abs(v[:, None] - z) ** 3 for v in (z, at))
    root = off_line / np.sqrt(shares)
    variances, vectors = np.linalg.eigh(root.T @ kernel @ root)
    leading = np.argsort(-variances)[: min(most - 1, nodes.size - 2)]
    leading = leading[variances[leading] > 1e-10 * variances.max()]
    coefficients = root @ vectors[:, leading] / np.sqrt(variances[leading] * variances.max())
    bends = (kernels - lines @ (line.T * shares) @ kernel) @ coefficients
    return np.column_stack([at, FIRST_BEND * bends * np.where(bends[0] < 0, -1, 1)])

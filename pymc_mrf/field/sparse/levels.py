"""Levels that no likelihood sees, such as that of a density.

A mean over a whole field would fill in the sparse factor. So the chain holds one site of such a
field near zero instead, and the level is drawn from its prior afterwards.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from pymc_mrf.field.sparse.system import PIN, Term
from pymc_mrf.mcmc.linear import Form
from pymc_mrf.mcmc.responses import NORMAL, Responses

TOLERANCE = 1e-9
HOLD_SD = 1e-3
"""A looser hold would be swamped by the ridge on a stiff field's factor."""


class FreeLevels:
    """`terms` are the given ones, with a site in place of each mean that nothing else sees."""

    def __init__(self, terms: Sequence[Term], size: int) -> None:
        means = [term for term in terms if term.levels is not None]
        self.terms = [term for term in terms if term.levels is None]
        directions = _stack([term.levels for term in means if term.levels is not None], size)
        seen = sum(_sees(term, directions) for term in self.terms) + np.zeros(directions.shape[0])
        ends = np.cumsum([term.responses.value.size for term in means], dtype=int)
        free: list[Term] = []
        for term, sighted in zip(means, np.split(seen, ends[:-1]), strict=False):
            (self.terms if sighted.any() else free).append(term)
        self.directions = _stack([t.levels for t in free if t.levels is not None], size)[:, :-1]
        self.means = _stack([term.form for term in free], size)[:, :-1]
        priors = [(r.value, (r.family != PIN) / np.sqrt(r.size)) for _, r, *_ in free]
        self.centre, self.spread = np.hstack([np.zeros((2, 0)), *priors])
        middles = (self.means.indptr[:-1] + self.means.indptr[1:]) // 2
        self.sites, self.members = self.means.indices[middles], self.directions.T.tocsr()
        held = Form(self.sites.shape, {(): sparse.eye_array(size + 1, format="csr")[self.sites]})
        self.terms.append(Term(held, Responses.of(NORMAL, np.zeros(self.sites.size), HOLD_SD**-2)))

    def hold(self, x: np.ndarray, rng: np.random.Generator) -> None:
        """Shift the model's values to the levels at which the chain keeps them."""
        if self.sites.size:
            x += self.members @ (rng.normal(0, HOLD_SD, self.sites.size) - x[self.sites])

    def restore(self, x: np.ndarray, rng: np.random.Generator) -> None:
        """Shift the chain's values to levels drawn from their prior."""
        if self.sites.size:
            levels = self.centre + self.spread * rng.standard_normal(self.sites.size)
            x += self.members @ (levels - self.means @ x)


def _stack(forms: Sequence[Form], size: int) -> sparse.csr_array:
    return sparse.vstack([sparse.csr_array((0, size + 1)), *(f.parts[()] for f in forms)], "csr")


def _sees(term: Term, directions: sparse.csr_array) -> np.ndarray:
    """Return whether a shift along each direction changes the term."""
    seen = np.zeros(directions.shape[0], bool)
    for part in term.form.parts.values():
        change, scale = part @ directions.T, abs(part[:, :-1]).max() if part.shape[0] else 0
        if term.shared:
            # A multinomial's total absorbs whatever its rows have in common.
            change = change - change[np.arange(part.shape[0]) // term.shared * term.shared]
        seen[change.indices[np.abs(change.data) > TOLERANCE * scale]] = True
    return seen

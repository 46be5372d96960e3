"""The joint terms of one chain, as a function of the field and the raw coordinates."""

import numpy as np

from pymc_mrf.field.continuous.moves import joint as kernels
from pymc_mrf.field.continuous.moves.curve import Curve
from pymc_mrf.field.continuous.moves.joint import Bins, Joint, Priors, Rows, Shear
from pymc_mrf.field.continuous.outline import Outline
from pymc_mrf.mcmc.compiled import Foreign, pack
from pymc_mrf.mcmc.graphs import Reader, share_vector
from pymc_mrf.mcmc.step import Point


class JointDensity:
    """Owns the arrays of a `Joint`. Trial values never touch the model's `point`."""

    def __init__(
        self,
        outline: Outline,
        shear: Shear,
        rows: Rows,
        priors: Priors,
        rest: Reader | None,
        point: Point,
        names: list[str],
    ) -> None:
        """`names` are those of the field's value, then of the coordinates."""
        self._point, self._names, self._reader = point, names[1:], rest
        self._trial, self._callback = {name: point[name] for name in names}, self._call_rest
        both, size = share_vector(self._trial, names), point[names[0]].size
        self.raw, self.raw_gradient = np.zeros((2, both.size - size))
        address = id(self._callback) if rest else 0
        self._rest = Foreign(address, both[:size], np.zeros(1), np.zeros(both.size))
        self._own = Foreign(0, np.zeros(size), np.zeros(1), np.zeros(size))
        curve, count = Curve.on(outline), rows.offset.size
        counts, scratch = np.zeros((2, curve.terms.size))
        bins = Bins(self.raw * np.nan, np.zeros(count, np.int32), np.zeros(count), counts)
        vectors = self.raw, both[size:], self.raw_gradient, scratch
        self.handle = pack(Joint(curve, shear, rows, priors, bins, self._rest, *vectors))
        self._own_handle = pack(self._own)
        self.read_point(point[names[0]])

    def __call__(self, x: np.ndarray, in_raw: bool = False) -> tuple[float, np.ndarray]:
        """Return the log density and its gradient in `x`; if `in_raw`, fill `raw_gradient`."""
        self._own.x[:] = x
        kernels.log_joint(self.handle, self._own_handle, in_raw)
        return float(self._own.value[0]), self._own.gradient.copy()

    def shares(self, x: np.ndarray) -> np.ndarray:
        """Return the share of the values that each cell is expected to count."""
        shares = np.zeros(x.size)
        kernels.add_shares(self.handle, x, shares)
        return np.maximum(shares, 0)

    def read_point(self, x: np.ndarray) -> None:
        """Set `raw` to what the point's coordinates mean under the field `x`."""
        theta = np.concatenate([[], *(self._point[name].ravel() for name in self._names)])
        kernels.set_raw(self.handle, x, theta)

    def write_point(self, x: np.ndarray) -> None:
        kernels.set_theta(self.handle, x)
        for name in self._names:
            self._point[name][...] = self._trial[name]

    def _call_rest(self) -> None:
        assert self._reader is not None
        self._rest.value[0], self._rest.gradient[:] = self._reader(self._point | self._trial)

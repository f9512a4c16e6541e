"""The relative error of each field of z, given a correction that estimates the error."""

from typing import NamedTuple

import numpy as np

from saddlekit.linalg.comm import Array
from saddlekit.system.system import EPS, System

_NOISE_MULTIPLE = 100  # a field within this multiple of its rounding noise may be zero in truth
_SMALL = 1e-3  # but only if it is below this share of the equilibrated z
_SMALL_IF_SINGULAR = 1e-10  # or this one, since factors of a singular K overstate the noise
_NEGLIGIBLE = EPS**2  # and below this share it is, whatever its noise


class FieldErrors(NamedTuple):
    """Arrays with a row for each field, and a column for each of its two norms."""

    absolute: Array
    relative: Array
    own: Array  # the same, but relative to the field itself even if it may be zero
    to_zero: Array  # the reduction that would show a field to be zero; 0 if it is clearly not

    @property
    def largest(self) -> float:
        """The largest relative error, which is infinite if any is not a number."""
        return float(np.nan_to_num(self.relative.max(), nan=np.inf, posinf=np.inf))

    def reduction(self, tolerance: float) -> float:
        """The factor by which the errors must still fall."""
        return float(np.min(np.maximum(tolerance / self.relative, self.to_zero)))

    def contraction(self, before: FieldErrors, tolerance: float) -> float:
        """The largest ratio to `before` of an error that is above the tolerance."""
        above = ~(self.own <= tolerance)
        return float(np.max(self.absolute / before.absolute, initial=0, where=above))


class FieldNorms:
    """Measures each field twice: in the caller's units, and after equilibration.

    A field that is zero in truth, such as the velocity of a fluid at rest, has no relative error.
    It is told from one that is merely small by `noise`, the change in z that rounding K and b
    would cause. Its equilibrated error is then taken relative to the whole of z, of which the
    penalised unknowns are left out, since the equilibration makes them huge.
    """

    def __init__(self, system: System, unit: float) -> None:
        self._system, self._unit = system, unit or 1.0  # which keeps the squares in range
        self._undetermined = np.empty(0, dtype=int)
        self._penalised = system.scaling.penalised
        self._small = _SMALL
        self.noise: Array | None = None

    def exclude(self, rows: Array) -> bool:
        """Leave out these unknowns, which a singular K does not determine; true if any is new."""
        before, self._small = self._undetermined.size, _SMALL_IF_SINGULAR
        self._undetermined = np.union1d(self._undetermined, np.flatnonzero(rows))
        return self._system.comm.any(self._undetermined.size > before)

    def determined(self, v: Array) -> Array:
        """`v`, with zeros for the unknowns that are left out."""
        v = v.copy()
        v[self._undetermined] = 0
        return v

    def errors(self, z: Array, error: Array) -> FieldErrors:
        """How large `error` is against `z`, in one reduction."""
        vectors = (z, error) if self.noise is None else (z, error, self.noise)
        squares = self._system.comm.sum(np.array([self._squares(v) for v in vectors]))
        size, absolute, *noise = np.sqrt(squares[:, :, :2])
        whole = np.sqrt(squares[0, :, 2].sum())
        share = (size + absolute)[:, 1:] / whole
        to_zero = _NEGLIGIBLE / share
        own = np.where((absolute == 0) | (to_zero >= 1), 0, absolute / size)
        if noise:
            by_noise = _NOISE_MULTIPLE * noise[0] / (size + absolute)
            to_zero = np.fmax(to_zero, np.minimum(by_noise, self._small / share))
        relative = np.where(to_zero >= 1, np.fmin(own, absolute[:, 1:] / whole), own)
        return FieldErrors(absolute, relative, own, np.where(absolute > size / 3, to_zero, 0))

    def _squares(self, v: Array) -> Array:
        """Each field's squared norm: as given, equilibrated, and without penalised unknowns."""
        system, v = self._system, v / self._unit
        v[self._undetermined] = 0

        def by_field() -> list[Array]:
            return [(part := v[rows]) @ part for rows in system.field_rows]

        plain = by_field()
        v /= system.scaling.right
        scaled = by_field()
        v[self._penalised] = 0
        return np.transpose([plain, scaled, by_field()])

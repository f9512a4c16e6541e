"""A Gaussian belief, held by its mean and its sparse precision."""

import numbers
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse.linalg import LinearOperator
from scipy.special import ndtri

from saddlekit.api.arrays import real_array
from saddlekit.api.operands import Reader
from saddlekit.api.solver import reader_for
from saddlekit.errors import InputError
from saddlekit.linalg.comm import Array, Layout
from saddlekit.linalg.matrix import Matrix
from saddlekit.optimize.noise import EPS
from saddlekit.optimize.quadratic import Curvature, Indefinite, Quadratic
from saddlekit.optimize.root import inverse_root
from saddlekit.system.symmetry import is_symmetric

_INDEFINITE = "the precision is not positive definite where the exact observations leave x free"


class Trace(NamedTuple):
    """An estimate of tr P and its standard error, which is 0 if the value is exact."""

    value: float
    error: float


@dataclass(frozen=True)
class Information:
    """P = scale · (the leading block of K⁻¹), for K = [B Mᵀ; M −R]."""

    B: Curvature
    M: Matrix
    R: Matrix
    scale: float = 1.0


class Gaussian:
    """The belief N(mean, P) with P⁻¹ = `precision`, and whatever has been observed since.

    A PETSc `precision` gives a distributed belief, whose vectors are Vecs and whose methods are
    collective.

    Parameters
    ----------
    mean : array_like or Vec
    precision : matrix or Mat
        Symmetric. It may be singular or indefinite if later observations make it definite.
    **keywords
        Those of `Solver`, which is set up when it is first needed.
    """

    def __init__(self, mean: Any, precision: Any, **keywords: Any) -> None:
        reader = reader_for(precision, keywords.pop("backend", None), keywords.pop("prefix", ""))
        reader.real_for = type(self).__name__
        B = reader.square(precision, "precision")
        x, none = B.rows, Layout(reader.comm, 0)
        if not is_symmetric(B, np.ones(x.size)):
            raise InputError("the precision is not symmetric")
        information = Information(Curvature(B), Matrix.zeros(none, x), Matrix.zeros(none, none))
        self._hold(reader, reader.vector(mean, x, "mean"), information, keywords)

    @classmethod
    def from_information(
        cls, reader: Reader, mean: Array, information: Information, options: Mapping[str, Any]
    ) -> Self:
        """A belief from operands that have been read already."""
        belief = cls.__new__(cls)
        belief._hold(reader, mean, information, options)
        return belief

    @property
    def mean(self) -> Any:
        """A copy of the mean."""
        return self._reader.wrap(self._mean.copy())

    @property
    def covariance(self) -> Covariance:
        """P as an operator; each product is one solve."""
        return Covariance(self)

    def condition(self, M: Any, d: Any, noise: Any = None) -> Gaussian:
        """The belief after observing M x = d + e, with e ~ N(0, R); this one is left as it is.

        The new mean takes one solve with [P⁻¹ Mᵀ; M −R].

        Parameters
        ----------
        M : matrix or Mat
        d : array_like or Vec
        noise : float, vector or matrix, optional
            R, as a variance, a vector of variances or a covariance. An observation without noise
            is a constraint.

        Returns
        -------
        Gaussian
        """
        reader, old = self._reader, self._information
        M = reader.matrix(M, "M", None, self._layout)
        innovation = reader.vector(d, M.rows, "d") - M.apply(self._mean)
        rounding = 100 * EPS * abs(M).apply(np.abs(self._mean))
        innovation[np.abs(innovation) <= rounding] = 0  # so that a constraint can be repeated
        R = self._noise(noise, M.rows) * (1 / old.scale)
        zeros = Matrix.zeros(old.M.rows, M.rows), Matrix.zeros(M.rows, old.M.rows)
        new = replace(
            old, M=Matrix.stack([[old.M], [M]]), R=Matrix.stack([[old.R, zeros[0]], [zeros[1], R]])
        )
        belief = self.from_information(reader, self._mean, new, self._options)
        with _definite():
            step, _ = belief._system.solve(None, np.append(np.zeros(old.M.rows.size), innovation))
        belief._mean = self._mean + step
        return belief

    def variances(self, indices: Any) -> Array:
        """Diagonal entries of P, by one solve each.

        Parameters
        ----------
        indices : array_like of int
            Global numbers of entries of x, the same on every rank.

        Returns
        -------
        ndarray
            The marginal variances, in the shape of `indices`, on every rank.
        """
        layout, comm = self._layout, self._reader.comm
        with comm.together():
            chosen = real_array(indices, "indices")
            if chosen.dtype == bool or not np.all(
                (chosen % 1 == 0) & (chosen >= -layout.total) & (chosen < layout.total)
            ):
                raise InputError(f"indices must be numbers of entries, below {layout.total}")
        mine = chosen.astype(float).ravel()
        sizes_differ = comm.any(mine.size != comm.max(mine.size))
        if sizes_differ or comm.any(mine != comm.broadcast(mine)):
            raise InputError("every rank must ask for the same indices")
        values = [self._variance(1.0 * (layout.ids == i)) for i in chosen.ravel() % layout.total]
        return np.reshape(values, chosen.shape)

    def trace(self, probes: int = 32, seed: int = 0) -> Trace:
        """tr P, as the mean of uᵀP u over vectors u of random signs (Hutchinson's estimator).

        Parameters
        ----------
        probes : int
            The number of vectors, at one solve each. If n is no larger, the trace is exact.
        seed : int

        Returns
        -------
        Trace
        """
        layout = self._layout
        _check_count(probes, "probes", 2)
        if layout.total <= probes:
            return Trace(float(self.variances(np.arange(layout.total)).sum()), 0.0)
        values = [self._variance(np.sign(u)) for u in _uniform(layout, probes, seed)]
        return Trace(float(np.mean(values)), float(np.std(values, ddof=1) / probes**0.5))

    def sample(self, count: int = 1, seed: int = 0) -> Any:
        """Draws that satisfy the exact observations.

        Each is mean + P^(1/2) ξ, and P^(1/2) is a sum over 6 to 30 shifts s of the covariances
        that have B + s I for B. Every shift takes one set-up, which all the draws share.

        Parameters
        ----------
        count : int
        seed : int
            The draws depend on it, and not on the number of ranks.

        Returns
        -------
        ndarray or list of Vec
            One row, or one Vec, for each draw.
        """
        _check_count(count, "count", 1)
        layout, information = self._layout, self._information
        B, M, R = information.B, information.M, information.R
        normal = [ndtri((u + 1) / 2) for u in _uniform(layout, count, seed)]
        draws = np.tile(self._mean, (count, 1))
        system = self._new_system()
        with _definite():
            system.is_convex(B, M, R)
            for shift, weight in zip(*inverse_root(*self._spectrum()), strict=True):
                system.load(B.shifted(shift), M, R)
                for draw, xi in zip(draws, normal, strict=True):
                    draw += weight * information.scale**0.5 * system.solve(xi)[0]
        system.destroy()
        wrapped = [self._reader.wrap(draw) for draw in draws]
        return draws if isinstance(wrapped[0], np.ndarray) else wrapped

    def destroy(self) -> None:
        """Free the solver now, on all ranks together; it is set up again if it is needed."""
        if system := vars(self).pop("_system", None):
            system.destroy()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_system"}

    def _hold(
        self, reader: Reader, mean: Array, information: Information, options: Mapping[str, Any]
    ) -> None:
        self._reader, self._mean, self._information = reader, mean, information
        self._options, self._layout = {"rtol": 1e-10, **options}, information.M.cols

    def _new_system(self) -> Quadratic:
        return Quadratic(self._reader.backend.sibling(), self._options)

    @cached_property
    def _system(self) -> Quadratic:
        system, information = self._new_system(), self._information
        system.load(information.B, information.M, information.R)
        return system

    def _apply(self, v: Array) -> Array:
        with _definite():
            return self._information.scale * self._system.solve(v)[0]

    def _variance(self, u: Array) -> float:
        """uᵀP u. What the observations fix has a variance of zero, up to the solver's error."""
        comm, information = self._reader.comm, self._information
        value = comm.dot(u, self._apply(u))
        if value < 0 and -value * information.B.size() > 1e-6 * information.scale * comm.dot(u, u):
            raise InputError(_INDEFINITE)
        return max(value, 0.0)

    def _spectrum(self) -> tuple[float, float]:
        """Generous bounds on the eigenvalues of B + MᵀR⁻¹M; the cost is their log ratio."""
        comm, information = self._reader.comm, self._information
        B, M, noise = information.B, information.M, information.R.diagonal
        precisions = np.divide(1, noise, out=np.zeros(noise.size), where=noise > 0)
        observed = lambda v: B(v) + M.apply_transpose(precisions * M.apply(v))
        tops = []
        for product in (lambda v: self._system.solve(v)[0], observed):
            v = self._layout.noise(5)
            for _ in range(8):
                v = product(v / (comm.norm(v) or 1))
            tops.append(comm.norm(v))
        high = 100 * tops[1] or 1.0
        return 0.1 / max(tops[0], 1 / high), high

    def _noise(self, noise: Any, rows: Layout) -> Matrix:
        reader = self._reader
        if noise is None or np.isscalar(noise):
            noise = np.full(rows.size, noise or 0)
        if reader.is_vector(noise):
            R = Matrix.from_diagonal(reader.vector(noise, rows, "noise"), rows)
        else:
            R = reader.matrix(noise, "noise", rows, rows)
        if reader.comm.any(R.diagonal < 0) or not is_symmetric(R, np.ones(rows.size)):
            raise InputError("noise is a covariance: symmetric, and without negative variances")
        return R


class Covariance(LinearOperator):
    """The covariance of a belief. ``P @ v`` takes arrays, or a Vec if the belief is PETSc's."""

    def __init__(self, belief: Gaussian, factor: float = 1.0) -> None:
        super().__init__(float, (belief._layout.total,) * 2)
        self._belief, self._factor = belief, factor

    def dot(self, x: Any) -> Any:
        """P x."""
        return self._matvec(x) if hasattr(x, "array_r") else super().dot(x)

    def _matvec(self, x: Any) -> Any:
        belief, reader = self._belief, self._belief._reader
        product = self._factor * belief._apply(reader.vector(x, belief._layout, "the vector"))
        return reader.wrap(product) if hasattr(x, "array_r") else product

    def _adjoint(self) -> Self:
        return self


@contextmanager
def _definite() -> Iterator[None]:
    try:
        yield
    except Indefinite as error:
        raise InputError(f"{_INDEFINITE}: {error}") from None


def _check_count(value: Any, name: str, least: int) -> None:
    if not isinstance(value, numbers.Integral) or value < least:
        raise InputError(f"{name} is {value!r}; it takes an integer >= {least}")


def _uniform(layout: Layout, count: int, seed: int) -> Iterator[Array]:
    """Independent vectors, uniform in (−1, 1), that do not depend on the number of ranks."""
    _check_count(seed, "seed", 0)
    for stream in np.random.SeedSequence(seed).spawn(count):
        bits = np.random.PCG64(stream).advance(layout.start)
        yield np.random.Generator(bits).uniform(-1, 1, layout.size)

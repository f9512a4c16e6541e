"""The saddle-point system of a quadratic model, which steps and beliefs share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from saddlekit.api.solver import Solver
from saddlekit.errors import SaddleError
from saddlekit.linalg.comm import Array, Comm
from saddlekit.linalg.matrix import Matrix
from saddlekit.linalg.seam import Backend
from saddlekit.pc.nullspace.projected_cg import ProjectedCG, Stop

Product = Callable[[Array], Array]

_CONVEXITY_STEPS = 200  # of CG, in search of negative curvature
_CONVEXITY_RISK = 1e-6  # the chance that its random start hides some
_ROW_ROUNDING = 1e-15  # of the sum of a row
_MARGIN = 1e-8  # by which G is diagonally dominant
_SWEEPS, _PROBES = 3, 3  # of the equilibration of a matrix-free term
_SIMILAR = 1e-3  # rows within this ratio of the largest need no scaling


@dataclass(frozen=True)
class Curvature:
    """A symmetric B: a sparse matrix, plus any parts that are known only by their products."""

    matrix: Matrix
    products: tuple[Product, ...] = ()
    scales: Array | None = None  # a diagonal of the size of the products, if it has been measured

    def __call__(self, v: Array) -> Array:
        return sum((product(v) for product in self.products), self.matrix.apply(v))

    def __add__(self, other: Curvature) -> Curvature:
        return Curvature(self.matrix + other.matrix, self.products + other.products)

    def shifted(self, shift: float | Array) -> Curvature:
        """B + diag(shift)."""
        diagonal = np.full(self.matrix.rows.size, shift, dtype=float)
        return replace(self, matrix=self.matrix.plus_diagonal(diagonal))

    def equilibrated(self) -> Curvature:
        """The same B, with the scale of each variable in the matrix-free part measured.

        This is Ruiz's iteration, with the norms of the rows taken from random products (Bradley
        and Murray, arXiv:1110.2805).
        """
        if self.scales is not None or not self.products:
            return self
        rows, comm, rest = self.matrix.rows, self.matrix.comm, self._matrix_free()
        scales = np.ones(rows.size)
        for sweep in range(_SWEEPS):
            roots = np.sqrt(_filled(comm, scales))
            images = [rest(rows.noise(10 + _PROBES * sweep + k) / roots) for k in range(_PROBES)]
            scales = roots * np.abs(images).max(axis=0)
            top = comm.max(scales)
            if not comm.any((scales > 0) & (scales < _SIMILAR * top)):
                return replace(self, scales=top * (scales > 0))
        return replace(self, scales=scales)

    def size(self) -> float:
        """About the root mean square of the eigenvalues."""
        u, comm = self.matrix.rows.noise(3), self.matrix.comm
        return comm.norm(self(u)) / comm.norm(u)

    def deficit(self) -> Array:
        """What each diagonal entry of the sparse part lacks to dominate its row."""
        M = self.matrix
        sums = abs(M).apply(np.ones(M.rows.size))
        lack = sums - np.abs(M.diagonal) - M.diagonal
        return np.where(lack > _ROW_ROUNDING * sums, lack, 0)

    def definite(self) -> Matrix:
        """A sparse positive definite G that resembles B, by Gershgorin's theorem."""
        M = self.matrix
        rest = self._matrix_free().size() if self.scales is None else self.scales
        diagonal = 2 * self.deficit() + _MARGIN * np.abs(M.diagonal) + rest
        return M.plus_diagonal(np.where(diagonal > 0, diagonal, _MARGIN * self.size() or 1.0))

    def _matrix_free(self) -> Curvature:
        return Curvature(Matrix.zeros(self.matrix.rows, self.matrix.rows), self.products)


def _filled(comm: Comm, scales: Array) -> Array:
    """The scales, with the largest in place of any zero."""
    return np.where(scales > 0, scales, comm.max(scales) or 1.0)


class Indefinite(SaddleError):
    """The unit vector `direction` lies in null(A), and `curvature` along it is not positive."""

    def __init__(self, direction: Array, curvature: float) -> None:
        super().__init__(f"the curvature along a feasible direction is {curvature:.2e}")
        self.direction, self.curvature = direction, curvature


class Quadratic:
    """K = [B Aᵀ; A −C], held by one `Solver` through all changes of its blocks.

    The solver takes a sparse B as it is. For any other it takes a definite G in B's place, and
    preconditions CG, which meets any direction of negative curvature on its way.
    """

    def __init__(self, backend: Backend, options: Mapping[str, Any]) -> None:
        self.backend, self.comm = backend, backend.comm
        # B changes wholly, and serves several solves.
        self.options = {"lag": False, "recycle": False, **options}
        self._solver: Solver | None = None

    def load(self, B: Curvature, A: Matrix, C: Matrix | None = None, iterate: bool = False) -> None:
        """Take new blocks. With `iterate`, CG is used even for a sparse B."""
        self.B, self.A = B, A
        self.C = Matrix.zeros(A.rows, A.rows) if C is None else C
        self._iterate = iterate or bool(B.products)
        self.G = G = B.definite() if self._iterate else B.matrix
        self._divide = not A.rows.total and not self.comm.any((G.lengths > 1) | (G.diagonal == 0))
        if self._divide:
            return
        if self._solver is None:
            self._solver = Solver(G, A, self.C, backend=self.backend, **self.options)
        else:
            self._solver.update(H=G, A=A, C=self.C)

    def solve(
        self, f: Array | None, g: Array | None = None, roughly: float = 0.0
    ) -> tuple[Array, Array]:
        """K⁻¹ [f; g], where None is zero. CG may raise `Indefinite`.

        If `roughly` is given, CG aims at that relative residual and returns whatever it reaches.
        """
        f = np.zeros(self.A.cols.size) if f is None else f
        if not self._iterate:
            return self._inverse(f, g)
        n = self.A.cols.total
        if roughly:
            return self._cg(f, g, roughly, min(20 + 5 * n, 2000))[:2]
        x, y, converged = self._cg(f, g, 1e-10, 200 + 10 * n)
        if not converged:
            raise SaddleError("CG did not converge with this matrix-free curvature")
        return x, y

    def is_convex(
        self, B: Curvature, A: Matrix, C: Matrix | None = None, slack: float = 1e-12
    ) -> bool:
        """Whether B is semidefinite on null(A); raises `Indefinite` if it is not.

        Unless B is diagonally dominant, CG runs from a random vector. It cannot remove that
        vector's part along a negative eigenvector without meeting negative curvature. False
        means that CG came to its step limit first. Each variable is allowed negative curvature
        of `slack` times its own diagonal entry, so that a stiff one hides nothing in the others.
        """
        if not B.products and not self.comm.any(B.deficit()):
            return True
        B = B.equilibrated()
        diagonal = np.abs(B.matrix.diagonal) + (0 if B.scales is None else B.scales)
        self.load(B.shifted(slack * diagonal), A, C, iterate=True)
        f = np.sqrt(self.G.diagonal) * A.cols.noise(4)
        return self._cg(f, None, _CONVEXITY_RISK / A.cols.total**0.5, _CONVEXITY_STEPS)[2]

    def destroy(self) -> None:
        """Free the solver, on all ranks together."""
        if self._solver is not None:
            self._solver.destroy()
        self._solver = None

    def _inverse(self, f: Array, g: Array | None) -> tuple[Array, Array]:
        if self._divide:
            return f / self.G.diagonal, np.empty(0)
        assert self._solver is not None
        result = self._solver.solve(f, g)
        return result.x, result.y

    def _cg(self, f: Array, g: Array | None, rtol: float, limit: int) -> tuple[Array, Array, bool]:
        """x and y by projected CG, and whether they reached `rtol` within `limit` steps."""
        n = f.size

        def project(b: Array, out: Array) -> None:
            out[:n], out[n:] = self._inverse(b[:n], b[n:])

        cg = ProjectedCG(
            self.comm,
            n,
            H=lambda x, out: np.copyto(out, self.B(x)),
            G=self.G.apply,
            project=project,
            C=self.C.apply if self.C.nnz else None,
        )
        b = np.concatenate([f, np.zeros(self.A.rows.size) if g is None else g])
        z = np.empty(b.size)
        outcome = cg.solve(b, z, rtol, limit)
        if outcome.direction is not None:
            length = self.comm.norm(outcome.direction) or 1.0
            raise Indefinite(outcome.direction / length, outcome.curvature / length**2)
        return z[:n], z[n:], outcome.stop is Stop.CONVERGED

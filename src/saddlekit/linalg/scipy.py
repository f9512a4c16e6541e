"""The serial back end: SuperLU or MUMPS, PyAMG, and scipy's Krylov methods."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from typing import Any

import scipy.sparse as sp

from saddlekit.errors import InputError
from saddlekit.linalg import mumps
from saddlekit.linalg.comm import Array, Comm, Layout
from saddlekit.linalg.matrix import Matrix
from saddlekit.linalg.scipy_krylov import iterate
from saddlekit.linalg.seam import Inner, Inverse, Krylov, Operator, Watch
from saddlekit.linalg.superlu import SuperLU

_SUPERLU_FLOP_RATE = 5e9
_WIDE = 40  # entries in a row, from which classical coarsening is slow and aggregation is not
_LOST = 3e-14  # the share of the diagonal that rounding in the Galerkin products may cancel


class ScipyBackend:
    """See `Backend`."""

    name = "scipy"
    cholmod, complex_scalars, counts_pivots = False, True, True

    def __init__(self) -> None:
        self.comm = Comm()
        import_module("pyamg")  # not on import, which PETSc's users share, and not within a solve
        has_mumps = self.single_factors = self.orderings = self.cheap_pivoting = (
            mumps.is_installed()
        )
        self.flop_rate = mumps.FLOP_RATE if has_mumps else _SUPERLU_FLOP_RATE
        self._factorisation = mumps.Mumps if has_mumps else SuperLU
        self._factors: dict[str, Inverse] = {}

    def inverse(
        self, role: str, matrix: Matrix, inner: Inner, own: Callable[[], Inverse] | None = None
    ) -> Inverse:
        if own is not None:
            return own()
        if inner.kind != "direct":
            raise InputError(f"the inner solver {inner.kind} needs the PETSc back end; use amg")
        self._factors[role] = self._factorisation(matrix, inner, self._factors.pop(role, None))
        return self._factors[role]

    def coarsen(self, role: str, matrix: Matrix, inner: Inner) -> list[tuple[Matrix, Matrix]]:
        import pyamg

        unit = self.comm.max(matrix.diagonal) or 1.0  # PyAMG's tests for zero are absolute
        local, size = matrix.local / unit, inner.block_size
        if not (inner.aggregate or matrix.nnz > _WIDE * matrix.rows.total):
            if self.comm.min(matrix.diagonal) < _LOST * unit:
                # The diagonal of a coarse point that stands for a nearly floating cluster would
                # cancel to rounding errors. PyAMG divides by it, and prints that it has.
                local = local + sp.diags_array(_LOST * local.diagonal())
            strength = ("classical", {"theta": 0.3, "norm": "min"})
            splitting = ("RS", {"second_pass": True})  # or varying coefficients cost 3× the steps
            hierarchy = pyamg.ruge_stuben_solver(local, strength, splitting, max_coarse=200)
        else:
            hierarchy = pyamg.smoothed_aggregation_solver(
                local.tobsr((size, size)) if size > 1 else local,
                B=inner.near_nullspace,
                smooth=("jacobi", {"weighting": "local"}),
                improve_candidates=None,
                max_coarse=50,
            )
        levels, fine = [], matrix.rows
        for above, below in zip(hierarchy.levels, hierarchy.levels[1:], strict=False):
            coarse = Layout(self.comm, below.A.shape[0])
            P, A = sp.csr_array(above.P), sp.csr_array(below.A) * unit
            levels.append((_matrix(P, fine, coarse), _matrix(A, coarse, coarse)))
            fine = coarse
        return levels

    def iterate(
        self, role: str, how: Krylov, K: Operator, M: Operator, b: Array, watch: Watch | None = None
    ) -> tuple[Array, int]:
        return iterate(how, K, M, b, watch)

    def overridden(self, role: str) -> bool:
        return False

    def configured(self, role: str) -> bool:
        return False

    def event(self, name: str) -> AbstractContextManager[Any]:
        return nullcontext()

    def options(self) -> dict[str, Any]:
        return {}

    def sibling(self) -> ScipyBackend:
        return ScipyBackend()

    def release(self) -> None:
        self._factors.clear()


def _matrix(csr: Any, rows: Layout, cols: Layout) -> Matrix:
    return Matrix.from_rows(csr.data, csr.indices, csr.indptr, rows, cols)

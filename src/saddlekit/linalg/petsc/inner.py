"""Inner solvers as real KSPs, each with an options prefix of its own."""

import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
from petsc4py import PETSc

from saddlekit.errors import InputError, SetupError
from saddlekit.linalg import mumps
from saddlekit.linalg.comm import Array
from saddlekit.linalg.failures import RetryError, SingularError
from saddlekit.linalg.matrix import Fingerprint, Matrix
from saddlekit.linalg.parts import assign, is_complex
from saddlekit.linalg.petsc import bridge, database
from saddlekit.linalg.petsc.matrix import read_mat, to_mat
from saddlekit.linalg.petsc.recipes import FACTORISATIONS, PACKAGE, Recipe
from saddlekit.linalg.seam import Inner, Inverse, negative_pivots

_Failed = PETSc.PC.FailedReason
_RELIABLE = ("mumps", "cholmod")  # take any pattern, and report every failure at set-up
_MOST_STORED = 1.5  # entries in a kept pattern, for each that the matrix has
_ADJOINT_RTOL = 1e-8  # within which vᵀ(B u) and uᵀ(Bᵀ v) agree if Bᵀ is the transpose of B


def configured(mat: Any, prefix: str) -> Any:
    """A KSP on `mat` that applies its PC once, unless the options database says otherwise."""
    ksp = PETSc.KSP().create(mat.getComm())
    ksp.setOptionsPrefix(prefix)
    ksp.setType("preonly")
    ksp.setOperators(mat)
    ksp.incrementTabLevel(1)
    return ksp


def declare(mat: Any, inner: Inner) -> Any:
    """`mat`, after PETSc has been told if it is symmetric."""
    if inner.symmetric:
        mat.setOption(PETSc.Mat.Option.SYMMETRIC, True)
        mat.setOption(PETSc.Mat.Option.SYMMETRY_ETERNAL, True)
    return mat


def set_from_options(ksp: Any) -> None:
    """Read the options database, naming the prefix if PETSc refuses an option."""
    try:
        with bridge.quiet_errors():
            ksp.setFromOptions()
    except PETSc.Error as error:
        prefix = ksp.getOptionsPrefix()
        raise InputError(f"PETSc refused an option -{prefix}*: {last_line(error)}") from error


def last_line(error: Exception) -> str:
    """The message at the end of a PETSc traceback."""
    return str(error).splitlines()[-1].partition("] ")[2] or str(error)


class KSPInverse:
    """An inverse applied by a KSP: by a library's PC, or by the inverse that `own` builds.

    `recipe` holds the options that apply unless the user sets them.
    """

    def __init__(
        self,
        mat: Any,
        matrix: Matrix,
        prefix: str,
        inner: Inner,
        recipe: Recipe,
        own: Callable[[], Inverse] | None = None,
    ) -> None:
        self.inner, self.recipe, self.prefix = inner, recipe, prefix
        self.pattern: Fingerprint | None = matrix.fingerprint  # None once it holds zeros too
        self.rows, self.dtype = matrix.rows, matrix.dtype
        self.ksp, self.shell = configured(mat, prefix), bridge.Shell()
        self.vecs = bridge.hollow_vecs(mat)
        self.capped = 0
        self._transposes: bool | None = None  # whether KSPSolveTranspose is exact, once known
        self._of_transpose: KSPInverse | None = None
        self.own: Any = own() if own else None
        # Without options the KSP would only add a pass over the vectors to our own inverse.
        self._bypass = self.own is not None and not database.configures(prefix)
        if self.own is not None:
            # The KSP must not keep it alive: PETSc loses what is dropped while it collects garbage.
            self.shell.operator = weakref.proxy(self.own)
            self.ksp.getPC().setType("python")
            self.ksp.getPC().setPythonContext(self.shell)
        self._declare_hermitian(mat, matrix)
        with database.defaults(prefix, recipe):
            set_from_options(self.ksp)
            self._store_diagonal(mat, matrix)
            self._set_up(matrix)
        self.iterative = self.ksp.getType() != "preonly"
        self.singular = getattr(self.own, "singular", False)
        self.product = getattr(self.own, "product", None)
        self.description = self._describe()

    def refresh(self, matrix: Matrix) -> bool:
        """Take new values; false if the pattern has changed by more than a few entries.

        An entry that is zero in only some matrices of a sequence stays in the pattern. So the
        symbolic work is done again only when a new entry appears.
        """
        mat = self.ksp.getOperators()[0]
        values = to_mat(matrix, mat.getBlockSize(), private=self._needs_diagonal())
        self._store_diagonal(values, matrix)
        reused = self.pattern is not None and self.pattern.matches(matrix)
        if not reused:
            union = mat.duplicate()
            union.axpy(1.0, values, PETSc.Mat.Structure.DIFFERENT_NONZERO_PATTERN)
            before, after, new = (M.getInfo()["nz_used"] for M in (mat, union, values))
            if after > _MOST_STORED * new:
                return False
            values, reused, self.pattern = union, after == before, None
        if reused:
            values.copy(mat, PETSc.Mat.Structure.SAME_NONZERO_PATTERN)
            values.destroy()
        else:
            declare(values, self.inner)
            self._declare_hermitian(values, matrix)
            self.ksp.setOperators(values)
        self._transposes, self._of_transpose = None, None
        self._set_up(matrix)
        self.description = self._describe() + ", symbolic phase reused" * reused
        return True

    def __call__(self, b: Array, out: Array, transpose: bool = False) -> None:
        if self._bypass:
            (bridge.transposed(self.own) if transpose else self.own)(b, out)
            return
        if b.dtype == np.float32:
            self(b.astype(float), solution := np.empty(b.shape), transpose)
            out[:] = solution
            return
        if b.ndim > 1:
            assign(out, bridge.solve_columns(self.ksp, b))
            self.shell.reraise()
            return
        if transpose and self._transposes is None:
            self._transposes = self._prepare_transpose()
        if transpose and self._of_transpose is not None:
            self._of_transpose(b, out)
            return
        solve = self.ksp.solveTranspose if transpose and self._transposes else self.ksp.solve
        with bridge.lent(self.vecs, b, out) as (source, target):
            solve(source, target)
        self.shell.reraise()
        if self.iterative:
            self.capped += self.ksp.getConvergedReason() == self.ksp.ConvergedReason.DIVERGED_MAX_IT

    def negative_pivots(self) -> int | None:
        """See `Inverse`. Of PETSc's packages only MUMPS is asked, which counts real pivots."""
        pc = self.ksp.getPC()
        counts = (pc.getType(), self._package()) == ("cholesky", "mumps") and not bridge.IS_COMPLEX
        if self.iterative or not counts:
            return negative_pivots(self.own)
        factor = pc.getFactorMatrix()
        counts_root = self.rows.comm.size == 1 or factor.getMumpsIcntl(13) > 0
        return factor.getMumpsInfog(mumps.NEGATIVE_PIVOTS) if counts_root else None

    def _prepare_transpose(self) -> bool:
        """Whether the PC has an exact transpose: some have none, and some a wrong one.

        Those of hypre and SuperLU_DIST are among the latter. Unless the PC is its own transpose,
        it is then built anew for the transposed matrix, which is exact only for a factorisation.
        """
        pc, package = self.ksp.getPC(), self._package()
        if self.own is not None or package in _RELIABLE or self._is_transpose(pc.applyTranspose):
            return True
        if self.inner.symmetric and self._is_transpose(pc.apply):
            return False
        original = self.ksp.getOperators()[0]
        mat = original.transpose(PETSc.Mat())
        if modes := original.getNearNullSpace():
            mat.setNearNullSpace(modes)
        matrix = read_mat(mat, self.rows, self.rows, copy=False)
        self._of_transpose = KSPInverse(mat, matrix, self.prefix, self.inner, self.recipe)
        return False

    def _is_transpose(self, apply: Callable[[Any, Any], None]) -> bool:
        """Whether `apply` works, and is the transpose of the PC on a pair of random vectors."""
        try:
            v, Btv = self._probe(apply, seed=1)
        except PETSc.Error:
            return False
        u, Bu = self._probe(self.ksp.getPC().apply, seed=2)
        return abs(v.tDot(Bu) - u.tDot(Btv)) <= _ADJOINT_RTOL * Bu.norm()

    def _probe(self, apply: Callable[[Any, Any], None], seed: int) -> tuple[Any, Any]:
        """A random Vec and its image. They are new ones, since an error leaves Vecs locked."""
        v = bridge.to_vec(self.rows.noise(seed), self.ksp.getComm())
        image = v.duplicate()
        with bridge.quiet_errors():
            apply(v, image)
        return v, image

    def _package(self) -> str | None:
        pc = self.ksp.getPC()
        return pc.getFactorSolverType() or "petsc" if pc.getType() in FACTORISATIONS else None

    def _describe(self) -> str:
        words = [self.own.description if self.own else self.ksp.getPC().getType(), self._package()]
        if self._package() == "mumps" and "pc_precision" in self.recipe:
            words.append("single precision")
        return f"{self.ksp.getType()} with " * self.iterative + ", ".join(filter(None, words))

    def _declare_hermitian(self, mat: Any, matrix: Matrix) -> None:
        """A complex CHOLMOD crashes unless its Mat is marked Hermitian, which MUMPS refuses."""
        if not (bridge.IS_COMPLEX and PACKAGE in self.recipe):
            return
        is_cholmod = self.recipe[PACKAGE] == "cholmod"
        if is_cholmod and (is_complex(matrix) or not self.inner.symmetric):
            raise InputError(
                f"CHOLMOD cannot serve as -{self.prefix}*, which is not real symmetric"
            )
        mat.setOption(PETSc.Mat.Option.HERMITIAN, is_cholmod)

    def _needs_diagonal(self) -> bool:
        needed = self.inner.full_diagonal or self._package() not in (*_RELIABLE, "umfpack")
        return self.own is None and needed

    def _store_diagonal(self, mat: Any, matrix: Matrix) -> None:
        """Store zeros in the diagonal's gaps, at which SuperLU_DIST would end the process."""
        if self._needs_diagonal() and matrix.comm.any(matrix.diagonal == 0):
            ones = np.ones(self.rows.size)
            mat.axpy(1.0, to_mat(Matrix.from_diagonal(ones, self.rows) * 0.0))

    def _set_up(self, matrix: Matrix) -> None:
        """Set the KSP up, so that whatever can fail does so now and not inside a solve."""
        pc, package = self.ksp.getPC(), self._package()
        if package == "superlu_dist" and _has_zero_line(matrix):  # of which it would print a note
            raise self._failure(SingularError, "the matrix is singular")
        try:
            with bridge.quiet_errors():
                if package == "mumps":
                    bridge.set_up_mumps(pc, self.inner.memory)
                # An error inside KSPSetUp would leave PETSc's count of nested solves raised.
                pc.setUp()
                self.ksp.setUp()
            self._check_factors()
        except PETSc.Error as error:
            # MUMPS may not have started, and asking for its status would then crash.
            kind = SingularError if error.ierr in bridge.ZERO_PIVOT_ERRORS else SetupError
            raise self._failure(kind, last_line(error)) from error

    def _check_factors(self) -> None:
        """Raise what the PC has to report about a set-up that ended without an error."""
        pc, package, comm = self.ksp.getPC(), self._package(), self.rows.comm
        if not comm.any(pc.getFailedReason()):
            if self.own is not None or package in _RELIABLE:
                return
            # PCREDUNDANT and PCBJACOBI factorise at first use, and UMFPACK keeps a zero pivot.
            if not comm.any(~np.isfinite(self._probe(pc.apply, seed=0)[1].array_r)):
                return
        code = pc.getFactorMatrix().getMumpsInfog(1) if package == "mumps" else 0
        if code in mumps.NO_WORK_SPACE:
            raise self._failure(RetryError, "out of memory")
        if code in mumps.NO_MEMORY or comm.any(pc.getFailedReason() == _Failed.FACTOR_OUTMEMORY):
            raise self._failure(SetupError, "out of memory")
        if code and code not in mumps.SINGULAR:
            raise self._failure(SetupError, f"MUMPS gave the error INFOG(1) = {code}")
        raise self._failure(SingularError, "the matrix is singular" if code else "a pivot was zero")

    def _failure(self, kind: type[SetupError], cause: str) -> SetupError:
        return kind(f"the inner solver -{self.prefix}* failed: {cause}")


def _has_zero_line(matrix: Matrix) -> bool:
    """Whether a row or a column holds nothing but zeros."""
    sizes, ones = abs(matrix), np.ones(matrix.rows.size)
    return matrix.comm.any((sizes.apply(ones) == 0) | (sizes.apply_transpose(ones) == 0))

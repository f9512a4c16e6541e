"""The seam, implemented with PETSc."""

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from functools import partial
from typing import Any

import numpy as np
from petsc4py import PETSc

from saddlekit.errors import InputError, SetupError
from saddlekit.linalg import mumps
from saddlekit.linalg.comm import Array
from saddlekit.linalg.failures import RetryError
from saddlekit.linalg.matrix import Matrix
from saddlekit.linalg.petsc import bridge, database, recipes
from saddlekit.linalg.petsc.comm import PetscComm
from saddlekit.linalg.petsc.gathered import GatheredLU, OnFirstRank
from saddlekit.linalg.petsc.inner import (
    KSPInverse,
    configured,
    declare,
    last_line,
    set_from_options,
)
from saddlekit.linalg.petsc.matrix import read_level, to_mat
from saddlekit.linalg.seam import Inner, Inverse, Krylov, Operator, Watch, suits_one_rank
from saddlekit.options import DECLARATIONS

_Reason = PETSc.KSP.ConvergedReason
_OTHER_FLOP_RATE = 5e9  # see `Backend.flop_rate`


class PetscBackend:
    """See `Backend`. The inner solver in a role reads the options ``-<prefix>saddle_<role>_*``.

    PETSc objects are not destroyed one by one: they are dropped, and collected on all ranks
    together before each new matrix or inner solver and in `release`.
    """

    name, complex_scalars, counts_pivots = "petsc", bridge.IS_COMPLEX, not bridge.IS_COMPLEX

    def __init__(self, comm: Any, prefix: str = "") -> None:
        if PETSc.RealType is not np.float64:
            raise InputError("saddlekit needs a PETSc built with double-precision scalars")
        self.comm = PetscComm(comm)
        self.petsc_comm = self.comm.petsc
        self.prefix = f"{prefix}saddle_"
        self.single_factors, self.orderings = recipes.has_single_factors(), recipes.has("mumps")
        self.cheap_pivoting, self.cholmod = recipes.has("mumps"), recipes.has("cholmod")
        self.flop_rate = mumps.FLOP_RATE if recipes.has("mumps") else _OTHER_FLOP_RATE
        self._inverses: dict[str, KSPInverse] = {}
        self._first: PetscBackend | None = None  # holds the first rank's own factorisations
        self._krylov: dict[str, tuple[Any, bridge.Shell, bridge.Shell, Any]] = {}
        self.comm.free_dropped()

    @classmethod
    def serial(cls, prefix: str = "") -> PetscBackend:
        """A back end for this rank alone."""
        return cls(PETSc.COMM_SELF, prefix)

    def inverse(
        self, role: str, matrix: Matrix, inner: Inner, own: Callable[[], Inverse] | None = None
    ) -> Inverse:
        earlier = self._inverses.pop(role, None)
        if own is None and self._gathers(role, matrix, inner):
            self._first = self._first or self.serial(self.prefix.removesuffix("saddle_"))
            return OnFirstRank(matrix, partial(self._first.inverse, role, inner=inner))
        if self._first:
            self._first._inverses.pop(role, None)
        if earlier and own is None and _can_refresh(earlier, matrix, inner):
            with suppress(SetupError):
                if earlier.refresh(matrix):
                    return self._inverses.setdefault(role, earlier)
        del earlier
        self.comm.free_dropped()
        self._inverses[role] = self._new_inverse(f"{self.prefix}{role}_", matrix, inner, own)
        return self._inverses[role]

    def _gathers(self, role: str, matrix: Matrix, inner: Inner) -> bool:
        """Whether to factorise `matrix` on the first rank alone."""
        if self.comm.size == 1 or inner.kind != "direct" or not inner.gather:
            return False
        small = suits_one_rank(matrix.nnz, inner.definite, heavy=inner.ordering == "nd")
        return small and not database.tunes(f"{self.prefix}{role}_")

    def _new_inverse(
        self, prefix: str, matrix: Matrix, inner: Inner, own: Callable[[], Inverse] | None
    ) -> KSPInverse:
        """The user's choice of PC if there is one, else `own`, else the first recipe that works."""
        if own is not None and not database.configures(prefix):
            mat = bridge.shell_mat(bridge.Shell(), matrix.rows.size, self.petsc_comm)
            return KSPInverse(mat, matrix, prefix, inner, {}, own)
        mat = self._mat(matrix, inner)
        chosen = recipes.chosen(inner, self.comm.size, database.entries(prefix))
        if own is not None and not chosen:
            return KSPInverse(mat, matrix, prefix, inner, {}, own)
        failure: SetupError | None = None
        for recipe in chosen or recipes.automatic(inner, self.comm.size):
            try:
                return KSPInverse(mat, matrix, prefix, inner, recipe)
            except SetupError as error:
                # A matrix that is not definite after all is left to the next package.
                guessed = recipe.get(recipes.PACKAGE) == "cholmod" and not chosen
                if not (guessed or isinstance(error, RetryError)):
                    raise
                failure = None if guessed else type(error)(*error.args)
        if failure is not None:
            raise failure
        gathered = partial(GatheredLU, mat, matrix, inner)
        return KSPInverse(mat, matrix, prefix, inner, {}, gathered)

    def coarsen(self, role: str, matrix: Matrix, inner: Inner) -> list[tuple[Matrix, Matrix]]:
        prefix = f"{self.prefix}{role}_coarsen_"
        ksp = configured(self._mat(matrix, inner, private=False), prefix)
        with database.defaults(prefix, recipes.hierarchy(inner)):
            set_from_options(ksp)
            try:
                with bridge.quiet_errors():
                    ksp.setUp()
            except PETSc.Error as error:
                raise SetupError(f"multigrid could not coarsen: {last_line(error)}") from error
        pc, levels, fine = ksp.getPC(), [], matrix.rows
        for level in range(pc.getMGLevels() - 1, 0, -1):
            P, A = pc.getMGInterpolation(level), pc.getMGSmoother(level - 1).getOperators()[1]
            levels.append(read_level(P, A, fine))
            fine = levels[-1][1].rows
            del P, A  # so that they go with the KSP
        ksp.destroy()
        return levels

    def iterate(
        self, role: str, how: Krylov, K: Operator, M: Operator, b: Array, watch: Watch | None = None
    ) -> tuple[Array, int]:
        ksp, product, preconditioner, vecs = self._krylov_solver(role, how, b.size)
        x, first = np.zeros(b.size), 1.0
        rtol = PETSc.Options(ksp.getOptionsPrefix()).getReal("ksp_rtol", how.rtol)
        max_it = PETSc.Options(ksp.getOptionsPrefix()).getInt("ksp_max_it", how.max_it)
        seen = 0

        def test(ksp: Any, step: int, norm: float) -> int:
            nonlocal first, seen
            first = first if step else norm
            if not np.isfinite(norm):
                return _Reason.DIVERGED_NANORINF
            if norm <= rtol * first:
                return _Reason.CONVERGED_RTOL
            fresh, seen = step > seen, step  # a restart tests the same step twice
            if watch and fresh and step < max_it:
                try:
                    if watch(step, norm / first, partial(_iterate, ksp)):
                        return _Reason.CONVERGED_ITS
                except BaseException as error:  # noqa: BLE001
                    product.error = error
                    return _Reason.DIVERGED_BREAKDOWN
            return _Reason.ITERATING

        product.operator, preconditioner.operator = K, M
        ksp.setTolerances(max_it=max_it)
        ksp.setConvergenceTest(test)
        try:
            with bridge.lent(vecs, b, x) as (source, target):
                ksp.solve(source, target)
        finally:
            product.operator = preconditioner.operator = None
            ksp.setConvergenceTest(None)
        preconditioner.reraise()
        product.reraise()
        return x, ksp.getIterationNumber()

    def overridden(self, role: str) -> bool:
        return database.chooses(f"{self.prefix}{role}_")

    def configured(self, role: str) -> bool:
        return database.configures(f"{self.prefix}{role}_")

    def event(self, name: str) -> AbstractContextManager[Any]:
        return PETSc.Log.Event(f"Saddle{name}")

    def sibling(self) -> PetscBackend:
        return PetscBackend(self.petsc_comm, self.prefix.removesuffix("saddle_"))

    def options(self) -> dict[str, Any]:
        given = PETSc.Options(self.prefix)
        ours = (o for o in DECLARATIONS.values() if not o.native and given.hasName(o.name))
        return {option.name: option.parse(given.getString(option.name, "")) for option in ours}

    def release(self) -> None:
        self._inverses.clear()
        self._first = None
        self._krylov.clear()
        self.comm.free_dropped()

    def view(self, viewer: Any) -> None:
        """Show every inner KSP."""
        solvers = {role: inverse.ksp for role, inverse in self._inverses.items()}
        for role, ksp in (solvers | {role: kept[0] for role, kept in self._krylov.items()}).items():
            viewer.printfASCII(f"inner solver {role}:\n")
            viewer.pushASCIITab()
            ksp.view(viewer)
            viewer.popASCIITab()
        if self._first:
            alone = viewer.getSubViewer(PETSc.COMM_SELF)
            self._first.view(alone)
            viewer.restoreSubViewer(alone)

    def _mat(self, matrix: Matrix, inner: Inner, private: bool = True) -> Any:
        return declare(to_mat(matrix, inner.block_size, inner.near_nullspace, private), inner)

    def _krylov_solver(self, role: str, how: Krylov, size: int) -> tuple[Any, ...]:
        """The KSP for this role, kept so that its work vectors are allocated once."""
        kept = self._krylov.get(role)
        asked = (size, how.kind, how.restart, how.careful)
        if kept is None or self.comm.any(kept[0].getAttr("asked") != asked):
            product, preconditioner = bridge.Shell(), bridge.Shell()
            mat = bridge.shell_mat(product, size, self.petsc_comm)
            ksp = configured(mat, f"{self.prefix}{role}_")
            ksp.setAttr("asked", asked)
            ksp.setType(how.kind)
            ksp.setGMRESRestart(how.restart)
            if how.kind != "minres":
                ksp.setNormType(PETSc.KSP.NormType.UNPRECONDITIONED)
            ksp.getPC().setType("python")
            ksp.getPC().setPythonContext(preconditioner)
            twice = recipes.orthogonalise_twice() if how.careful else {}
            with database.defaults(ksp.getOptionsPrefix(), twice):
                set_from_options(ksp)
            kept = self._krylov[role] = (ksp, product, preconditioner, bridge.hollow_vecs(mat))
        return kept


def _can_refresh(earlier: KSPInverse, matrix: Matrix, inner: Inner) -> bool:
    """Whether the KSP may serve again. GAMG's interpolation rests on the near-null space too."""
    if earlier.own is not None or earlier.inner != inner or earlier.rows != matrix.rows:
        return False
    if earlier.dtype != matrix.dtype:
        return False
    if earlier.ksp.getPC().getType() in recipes.FACTORISATIONS:
        return True
    old, new = (
        () if i.near_nullspace is None else i.near_nullspace for i in (earlier.inner, inner)
    )
    same = earlier.pattern is not None and earlier.pattern.matches(matrix)
    return same and not matrix.comm.any(not np.array_equal(old, new))


def _iterate(ksp: Any) -> Array:
    return ksp.buildSolution().array_r.real.copy()

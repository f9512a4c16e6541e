"""The PETSc options behind each kind of inner solver, given what PETSc was built with."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any

from petsc4py import PETSc

from saddlekit.errors import InputError
from saddlekit.linalg import mumps
from saddlekit.linalg.petsc import bridge, database
from saddlekit.linalg.seam import Inner

Recipe = dict[str, Any]
FACTORISATIONS = ("lu", "cholesky", "qr")
_PACKAGES = ("mumps", "superlu_dist", "cholmod", "umfpack", "hypre")
PACKAGE = "pc_factor_mat_solver_type"


@cache
def packages() -> frozenset[str]:
    """Which of the packages that saddlekit can use this PETSc was built with."""
    return frozenset(filter(PETSc.Sys.hasExternalPackage, _PACKAGES))


def has(package: str) -> bool:
    """Whether PETSc was built with this package."""
    return package in packages()


def has_single_factors() -> bool:
    """Whether MUMPS can factorise in single precision under a double-precision PETSc."""
    return has("mumps") and _mumps_rounds_to_single()


@cache
def _mumps_rounds_to_single() -> bool:
    """Solve 3x = 1 and look at the error. An old PETSc ignores the option; others may refuse it."""
    mat = PETSc.Mat().createAIJ(1, csr=([0, 1], [0], [3.0]), comm=PETSc.COMM_SELF)
    x, b = mat.createVecs()
    b.set(1.0)
    pc, prefix = PETSc.PC().create(PETSc.COMM_SELF), "saddle_precision_trial_"
    pc.setOptionsPrefix(prefix)
    pc.setOperators(mat)
    pc.setType("lu")
    pc.setFactorSolverType("mumps")
    try:
        with database.defaults(prefix, {"pc_precision": "single"}), bridge.quiet_errors():
            pc.setFromOptions()
            bridge.set_up_mumps(pc)
            pc.apply(b, x)
    except PETSc.Error:
        return False
    return 1e-12 < abs(3 * x.sum() - 1) < 1e-6


def chosen(inner: Inner, ranks: int, given: Mapping[str, str | None]) -> list[Recipe]:
    """The recipes that complete a PC or package named in the user's options `given`, if any."""
    kind, package = given.get("pc_type"), (given.get(PACKAGE) or "").lower()
    if kind not in (None, *FACTORISATIONS):
        return automatic(inner, ranks) if kind == inner.kind else [{}]
    if kind is not None:
        inner = replace(inner, definite=False, symmetric=kind == "cholesky")
    if package:
        return _of_package(package, inner)
    return (_factorisations(inner, ranks) or [{}]) if kind else []


def automatic(inner: Inner, ranks: int) -> list[Recipe]:
    """The recipes for `inner`; each is tried if the one before it fails."""
    if inner.kind == "hypre" and not has("hypre"):
        raise InputError("this PETSc was built without hypre; use the inner solver amg or gamg")
    if inner.kind != "direct":
        return [boomeramg() if inner.kind == "hypre" else gamg()]
    return _factorisations(inner, ranks)


def _factorisations(inner: Inner, ranks: int) -> list[Recipe]:
    """CHOLMOD if it may serve, then the best package that pivots, if there is one."""
    serial = ranks == 1
    cholmod = serial and inner.definite and inner.precision == "double" and has("cholmod")
    # UMFPACK pivots as it goes, and SuperLU_DIST only beforehand.
    pivoting = ("mumps", "umfpack") if serial else ("mumps", "superlu_dist")
    names = ["cholmod"] * cholmod + [name for name in pivoting if has(name)][:1]
    return [recipe for name in names for recipe in _of_package(name, inner)]


def _of_package(package: str, inner: Inner) -> list[Recipe]:
    if package == "mumps":
        return [_mumps(inner, slack) for slack in mumps.SLACKS]
    if package == "cholmod":
        # A simplicial factor is slower to make and much quicker to solve with, unless it is dense.
        switch = {"mat_cholmod_supernodal_switch": 250} if inner.many_solves else {}
        # By itself CHOLMOD also tries nested dissection, long before that pays for a single factor.
        only_amd = {} if inner.ordering in ("nd", "auto") else {"mat_cholmod_nmethods": 2}
        return [_factor("cholesky", package) | {"mat_cholmod_print": 0} | switch | only_amd]
    if package == "superlu_dist":  # its static pivots can be zero in a regular matrix
        return [_factor("lu", package) | {"mat_superlu_dist_replacetinypivot": True}]
    return [_factor("qr" if package == "spqr" else "lu", package)]


def _factor(kind: str, package: str) -> Recipe:
    return {"pc_type": kind, PACKAGE: package}


def _mumps(inner: Inner, slack: int) -> Recipe:
    """MUMPS, with `slack` per cent of extra work space for delayed pivots."""
    recipe = _factor("cholesky" if inner.symmetric else "lu", "mumps")
    recipe |= {f"mat_mumps_{name}_{k}": v for (name, k), v in mumps.controls(inner, slack).items()}
    if inner.precision == "single":
        recipe["pc_precision"] = "single"
    return recipe


def orthogonalise_twice() -> Recipe:
    """GMRES's second Gram–Schmidt pass, under the name that this PETSc gives it."""
    family = "orthogonalization" if PETSc.Sys.getVersion() >= (3, 26) else "gmres"
    return {f"ksp_{family}_cgs_refinement_type": "refine_ifneeded"}


def boomeramg(**changes: Any) -> Recipe:
    """Classical multigrid with sparse coarse levels."""
    settings = {"coarsen_type": "HMIS", "interp_type": "ext+i", "P_max": 4, "strong_threshold": 0.4}
    settings |= changes
    return {"pc_type": "hypre", **{f"pc_hypre_boomeramg_{k}": v for k, v in settings.items()}}


def gamg() -> Recipe:
    """Smoothed aggregation."""
    return {"pc_type": "gamg", "pc_gamg_coarse_eq_limit": 200}


def hierarchy(inner: Inner) -> Recipe:
    """A multigrid PC that builds its levels and no smoothers."""
    recipe = {"mg_levels_ksp_type": "preonly", "mg_levels_pc_type": "none"}
    recipe |= {"mg_coarse_ksp_type": "preonly", "mg_coarse_pc_type": "none"}
    if inner.aggregate or not has("hypre"):
        return recipe | gamg() | {"pc_gamg_threshold": 0.01}
    # Interpolation by matrix products is quicker to build, but upsets hypre's own C/F smoother.
    changes: Recipe = {"interp_type": "ext+i-mm", "max_coarse_size": 60}
    if inner.aggressive_paths:
        changes |= {"agg_nl": 1, "agg_num_paths": inner.aggressive_paths}
    hypre = {f"hmg_inner_{key}": value for key, value in boomeramg(**changes).items()}
    return recipe | {"pc_type": "hmg"} | hypre

"""Finishing a tree: the choices that neither the caller nor a strategy has made."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from saddlekit.options import AUTO
from saddlekit.pc.nodes import (
    Adaptive,
    Augmented,
    Direct,
    Fields,
    Krylov,
    Multigrid,
    Node,
    NullSpace,
    Schur,
    Smoother,
    factorises,
)
from saddlekit.planning.cost import is_heavy
from saddlekit.planning.probes import SMALL, Probes
from saddlekit.system.fields import Field

FEW = 50  # constraints for which the Schur complement is formed
_MASS_LIKE = 0.15  # `Probes.h_lowest` above which diag(H) stands in for H
_WORTH_DISSECTING = 0.5  # as a share of a heavy factorisation; minimum degree can double the work
_BLOCK_SHARE = 0.4  # of that work, in the factorisation of one block
_AUGMENTED_FILL = 0.25  # H_γ of a flow costs several times as much to factorise as K does
_DENSE_BASIS = SMALL // 5  # rows of K up to which null(A) gets an orthonormal basis
JACOBI, GAUSS_SEIDEL = Smoother("jacobi"), Smoother("sor")


@dataclass(frozen=True)
class Needs:
    """What the iteration round a preconditioner asks of it."""

    fixed: bool = False  # one linear operator, since the Krylov method may not be flexible
    definite: bool = False  # symmetric positive definite, for MINRES
    refined: bool = True  # whether the true residual is refined, which forgives a huge γ


def finished(tree: Node, probes: Probes, needs: Needs) -> Node:
    """The tree with its pieces chosen. Their own settings are left to `tuned`."""
    if isinstance(tree, Schur):
        return _schur(tree, probes, needs)
    if isinstance(tree, Augmented):
        return _augmented(tree, probes, needs)
    return _nullspace(tree, probes) if isinstance(tree, NullSpace) else tree


def tuned[N: Node](tree: N, probes: Probes, needs: Needs) -> N:
    """The tree with the precision, the pivoting and so on of each inner solver chosen."""
    # Beside a factorisation, a cycle in single precision would save little and cost steps.
    single = probes.system.suits_single and not (needs.fixed or factorises(tree))
    precision = "single" if single else "double"

    def tune(node: Node) -> Node:
        if isinstance(node, Direct):
            return node.filled(precision="double", pivoting=True, regularise=probes.singular)
        if isinstance(node, Smoother) and node.kind == "jacobi":
            return JACOBI
        own = not isinstance(node, Multigrid) or node.kind in ("amg", "ams")
        form = "additive" if needs.definite else "multiplicative"
        return node.filled(precision=precision if own else AUTO, aggregate=False, form=form)

    return tree.mapped(tune)


def ordered[N: Node](tree: N, probes: Probes) -> N:
    """The tree with an ordering for each factorisation, which may take a search of K's graph."""
    whole = isinstance(tree, Direct) or getattr(tree, "projection", None) == "augmented"

    def order(node: Node) -> Node:
        if not isinstance(node, Direct) or node.ordering != AUTO:
            return node
        if is_heavy(probes, _WORTH_DISSECTING if whole else _WORTH_DISSECTING / _BLOCK_SHARE):
            return replace(node, ordering="nd")
        # AMF is quadratic in the length of a row.
        return replace(node, ordering="qamd" if probes.has_long_rows else "amf")

    return tree.mapped(order) if probes.backend.orderings else tree


def _by_fields(probes: Probes, solver: Callable[[Field], Node]) -> Node:
    """A solver for H, from one for each of its fields."""
    solvers = tuple(map(solver, probes.groups))
    if len(solvers) == 1 or probes.backend.overridden("h"):
        return solvers[0]
    return Fields(probes.groups, solvers)


def multigrid_by_fields(probes: Probes) -> Node:
    """Multigrid on each elliptic field of x, and Gauss–Seidel on any other."""
    cycle = lambda group: Multigrid(aggregate=probes.bends(group) or AUTO)
    return _by_fields(probes, lambda g: cycle(g) if probes.is_elliptic(g) else GAUSS_SEIDEL)


def adaptive_by_fields(probes: Probes) -> Node:
    """For each field of x, the solver that a trial shows to be enough."""
    return _by_fields(probes, lambda group: Adaptive(aggregate=probes.bends(group) or AUTO))


def callers_approximation(probes: Probes) -> str | None:
    """The Schur approximation whose matrices the caller has given, if any."""
    hints = probes.hints
    return "user" if hints.S else "pcd" if hints.Mp or hints.Ap or hints.Fp else None


def _schur(tree: Schur, probes: Probes, needs: Needs) -> Schur:
    if tree.schur == "condensed":
        return replace(tree, h=None, s=None, fact_type="full")
    if tree.schur == "control":
        h = JACOBI if probes.h_diagonal else GAUSS_SEIDEL
        return tree.filled(h=h, s=Direct() if probes.is_small else Multigrid(), fact_type="full")
    if tree.schur == "gauge":
        known = probes.hints.G is not None and probes.hints.near_nullspace is not None
        curl = (
            Multigrid("ams") if known or probes.system.is_time_harmonic else Krylov(Smoother("ilu"))
        )
        return tree.filled(h=curl, s=Multigrid(), fact_type="full")
    tree = tree if tree.h else replace(tree, h=_h_solver(probes, needs))
    exact_h = isinstance(tree.h, Direct) or probes.h_diagonal
    if tree.schur == AUTO:
        tree = replace(tree, schur=_approximation(tree, probes, exact_h))
    if tree.schur in ("explicit", "diagonal", "scaled"):
        tree = replace(tree, s=None)
    elif tree.s is None:
        tree = replace(tree, s=_s_solver(tree, probes, needs))
    kind = "full" if exact_h and tree.schur not in ("diagonal", "scaled") else "upper"
    return tree.filled(fact_type="diag" if needs.definite else kind)


def _h_solver(probes: Probes, needs: Needs) -> Node:
    if probes.h_diagonal:
        return JACOBI
    if probes.is_small:
        return Direct()
    flow = probes.h_positive and probes.a_is_divergence and not probes.a_is_incidence
    if flow and not (needs.definite or probes.h_is_viscous or probes.h_annihilates_gradients):
        return adaptive_by_fields(probes)
    if probes.h_elliptic and probes.system.h_symmetric:
        return multigrid_by_fields(probes)
    return JACOBI if probes.h_lowest > _MASS_LIKE else Direct()


def _approximation(tree: Schur, probes: Probes, exact_h: bool) -> str:
    if given := callers_approximation(probes):
        return given
    if tree.s is not None or probes.backend.overridden("s"):
        return "selfp"
    if exact_h and probes.m <= (10 * FEW if probes.is_small else FEW):
        return "explicit"
    if probes.h_elliptic and probes.a_samples:
        return "explicit" if probes.m <= FEW else "lsc"
    if probes.a_is_divergence and not (probes.is_small or probes.h_diagonal or probes.h_is_viscous):
        return "fitted"
    return "scaled" if probes.h_elliptic else "selfp"


def _s_solver(tree: Schur, probes: Probes, needs: Needs) -> Node:
    if probes.is_small:
        return Direct()
    if tree.schur == "user" and probes.h_elliptic:
        return GAUSS_SEIDEL  # the caller's S is then a mass matrix
    if probes.a_is_divergence:
        return Multigrid()
    return Adaptive() if is_heavy(probes) and not needs.definite else Direct()


def _augmented(tree: Augmented, probes: Probes, needs: Needs) -> Augmented:
    if tree.h is None:
        large = probes.n > 10 * SMALL and probes.h_elliptic and probes.system.h_symmetric
        multigrid = large and (probes.sparse_augmentation or is_heavy(probes))
        tree = replace(tree, h=Multigrid() if multigrid else _by_components(probes) or Direct())
    elif isinstance(tree.h, Krylov) and probes.h_annihilates_gradients:
        tree = replace(tree, h=Krylov(Smoother("ilu")))  # which an indefinite H would upset
    tree = tree.filled(
        fact_type="diag" if needs.definite else "lower",
        weight="diagonal" if probes.hints.W is None else "user",
        smin_form="shifted",
    )
    # A huge γ makes K times the preconditioner far from normal, which only the lower forms bear.
    return tree.filled(overshoot=needs.refined and tree.fact_type in ("lower", "full"))


def _by_components(probes: Probes) -> Fields | None:
    """For a large flow under convection, a sweep over the components of the velocity.

    This is the modified augmented Lagrangian method (Benzi, Olshanskii and Wang, Int. J. Numer.
    Methods Fluids 66, 2011). Each component's block of H_γ is a convection–diffusion problem.
    """
    size, rows = probes.hints.block_size, np.arange(probes.H.rows.size)
    flow = probes.h_elliptic and probes.convection and size > 1 and len(probes.groups) == 1
    if not (flow and is_heavy(probes, _AUGMENTED_FILL)) or probes.backend.overridden("h"):
        return None
    return Fields(tuple(Field(str(c), rows[c::size]) for c in range(size)), (Adaptive(),) * size)


def _nullspace(tree: NullSpace, probes: Probes) -> NullSpace:
    basis = "orthonormal" if probes.n + probes.m <= _DENSE_BASIS else "projected"
    tree = tree.filled(basis=basis if probes.hints.Z is None else "user")
    if tree.basis in ("projected", "user"):
        tree = tree.filled(projection="augmented")
    normal = tree.basis in ("projected", "user") and tree.projection == "normal"
    dense_or_normal = tree.basis == "orthonormal" or (tree.basis == "projected" and normal)
    return replace(
        tree,
        s=(tree.s or Direct()) if normal else None,
        factors=None if dense_or_normal else tree.factors or Direct(),
    )

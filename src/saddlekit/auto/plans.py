"""From facts to plans: a pure function that lists what to try, fastest first and sturdiest last."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from saddlekit.auto.facts import Facts
from saddlekit.options import AUTO, Options

SMALL = 3000  # rows up to which set-up outweighs everything, and nothing beats a factorisation
FEW = 50  # constraints for which the Schur complement is formed
MASS_LIKE = 0.15  # `Facts.h_lowest` above which diag(H) stands in for H


class Plan(NamedTuple):
    """Options with every choice made, and the reason."""

    options: Options
    why: str
    final: bool = False  # nothing quicker follows, so it is left only when it stalls for good


def plans(facts: Facts, options: Options) -> Iterator[Plan]:
    """What to try in turn. The user's options always stand, and a named method is never left."""
    if options.method == AUTO:
        options = _implied(facts, options)
    if options.method != AUTO:
        first = completed(facts, options)
        yield Plan(first, "as requested", final=True)
        sturdy = completed(facts, options.with_defaults(**_STURDY))
        if sturdy != first and "direct" in (first.method, first.h_solver, first.s_solver):
            yield Plan(sturdy, "as requested, now with a shift", final=True)
        return

    tried = []
    for settings, why in _fast(facts):
        tried.append(Plan(completed(facts, options.with_defaults(**settings)), why))
        yield tried[-1]
    if fits(facts, options):
        direct = options.with_defaults(method="direct")
        small = facts.n + facts.m <= SMALL
        why = "K is small" if small else "no structure was found that beats a factorisation"
        for settings in _direct(facts):
            yield Plan(completed(facts, direct.with_defaults(**settings)), why, final=True)
            why = "the sturdiest method"
    else:
        tried.append(Plan(completed(facts, options.with_defaults(**_LIGHT)), "it needs no factors"))
    for plan in tried[:1]:
        yield Plan(plan.options, f"{plan.why}, and no factorisation serves", final=True)


def fits(facts: Facts, options: Options) -> bool:
    """Whether a factorisation of K is predicted to fit in memory."""
    if options.memory == AUTO and facts.n + facts.m <= 20_000:
        return True
    memory = facts.memory if options.memory == AUTO else options.memory
    return facts.fill.entries * 12e-6 / facts.ranks < memory


def factorises(options: Options) -> bool:
    """Whether a plan with these options holds a sparse factorisation."""
    return options.method in ("direct", "nullspace") or "direct" in (
        options.h_solver,
        options.s_solver,
    )


_STURDY = {"regularise": True, "pivoting": True, "precision": "double", "projection": "augmented"}
_LIGHT = {"method": "schur", "h_solver": "sor", "schur": "diagonal"}


def _implied(facts: Facts, options: Options) -> Options:
    """An option or an operand that only one method uses asks for that method."""
    if facts.has_Z or options.basis != AUTO:
        return replace(options, method="nullspace")
    if facts.has_W or (options.gamma, options.nu, options.weight) != (AUTO, AUTO, AUTO):
        return replace(options, method="augmented")
    return replace(options, method="schur") if options.schur != AUTO else options


def _fast(facts: Facts) -> Iterator[tuple[dict[str, Any], str]]:
    """The iterative and block methods that the structure suggests."""
    if facts.n + facts.m <= SMALL or not facts.h_positive:
        return
    schur = {"method": "schur"}
    if facts.h_elliptic:
        if facts.m and facts.sparse_augmentation and not facts.has_S:
            yield {"method": "augmented", "h_solver": "amg"}, "H is elliptic and AᵀWA adds little"
        else:
            yield schur | {"h_solver": "amg"}, "H is elliptic, so multigrid suits it"
        return
    if not facts.m:
        return
    mass_like = facts.h_diagonal or facts.h_lowest > MASS_LIKE
    if mass_like and facts.a_is_incidence:
        settings = {"h_solver": "jacobi", "schur": "selfp", "s_solver": "amg", "fact_type": "full"}
        yield schur | settings, "H is like its diagonal and A diag(H)⁻¹ Aᵀ like a Laplacian"
    elif mass_like and facts.has_states:
        settings = {"h_solver": "sor", "schur": "control", "s_solver": "amg"}
        yield schur | settings, "A holds a state equation, which multigrid suits"
    if not facts.sparse_normal_equations:
        return
    if facts.h_diagonal:
        settings = {"h_solver": "jacobi", "fact_type": "full", "s_solver": "direct"}
        settings["schur"] = "explicit" if facts.m <= FEW else "selfp"
        yield schur | settings, "H is diagonal, so the Schur complement is sparse and exact"
    elif facts.symmetric:
        settings = {"method": "nullspace", "basis": "projected", "projection": "normal"}
        yield (
            settings | {"s_solver": "direct"},
            "A diag(H)⁻¹ Aᵀ is much cheaper to factorise than K",
        )


def _direct(facts: Facts) -> Iterator[dict[str, Any]]:
    if facts.n + facts.m > SMALL and facts.h_positive:
        single = facts.single_factors and not facts.fill.planar
        yield {"pivoting": False, "precision": "single" if single else "double"}
    if not facts.singular:
        yield {}
    yield _STURDY


def completed(facts: Facts, options: Options) -> Options:
    """`options`, with whatever its method needs decided."""
    small = facts.n + facts.m <= SMALL
    if options.method in ("schur", "augmented"):
        if options.h_solver == AUTO:
            options = replace(options, h_solver=_h_solver(facts, options.method, small))
        factorised = options.h_solver == "direct" or facts.h_diagonal
        if options.method == "augmented":
            kind = "diag" if options.outer == "minres" else "lower"
            weight = "user" if facts.has_W else "diagonal"
            options = options.with_defaults(fact_type=kind, weight=weight, smin_form="shifted")
        else:
            if facts.has_S:
                schur = "user"
            elif factorised and facts.m <= (10 * FEW if small else FEW):
                schur = "explicit"
            else:
                schur = "diagonal" if facts.h_elliptic and options.s_solver == AUTO else "selfp"
            options = options.with_defaults(schur=schur)
            kind = "full" if factorised and options.schur != "diagonal" else "upper"
            options = options.with_defaults(fact_type="diag" if options.outer == "minres" else kind)
            if options.schur not in ("explicit", "diagonal"):
                options = options.with_defaults(s_solver=_s_solver(facts, options.schur, small))
        if options.h_solver in ("amg", "gamg"):
            options = options.with_defaults(aggregate=facts.has_modes and facts.sparse_augmentation)
    elif options.method == "nullspace":
        basis = "orthonormal" if facts.n + facts.m <= SMALL / 5 else "projected"
        options = options.with_defaults(basis="user" if facts.has_Z else basis)
        if options.basis in ("projected", "user"):
            options = options.with_defaults(projection="augmented", s_solver="direct")

    solvers = {options.h_solver, options.s_solver}
    factors = factorises(options)
    if factors and options.ordering == AUTO:
        planar = small or facts.fill.planar
        options = replace(
            options, ordering="nd" if not planar else "qamd" if facts.has_long_rows else "amf"
        )
    rough = not factors and solvers & {"amg", "sor"} and options.outer in (AUTO, "fgmres", "bcgs")
    return options.with_defaults(
        precision="single" if rough else "double",
        outer="fgmres",
        pivoting=True,
        regularise=facts.singular,
        aggregate=False,
    )


def _h_solver(facts: Facts, method: str, small: bool) -> str:
    if method == "schur" and facts.h_diagonal:
        return "jacobi"
    if small:
        return "direct"
    if facts.h_elliptic and (facts.n > 10 * SMALL or method == "schur") and facts.h_symmetric:
        cheap = method == "schur" or facts.sparse_augmentation or not facts.fill.planar
        return "amg" if cheap else "direct"
    return "jacobi" if method == "schur" and facts.h_lowest > MASS_LIKE else "direct"


def _s_solver(facts: Facts, schur: str, small: bool) -> str:
    if small:
        return "direct"
    if schur == "user":
        return "sor" if facts.h_elliptic else "direct"
    return "amg" if schur == "control" or facts.a_is_incidence else "direct"

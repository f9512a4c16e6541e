"""Choosing γ: the ν-target rule, with a target and limits that suit the inner solver."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from saddlekit.errors import SetupError
from saddlekit.methods.augmentation import Augmentation
from saddlekit.options import AUTO
from saddlekit.result import Estimate
from saddlekit.spectrum import smin
from saddlekit.spectrum.lanczos import largest


class Regime(NamedTuple):
    """How γ is chosen for a kind of inner solver. Each γ is in units of 1 / scale."""

    nu: float  # the default target
    first: float  # the γ₀ through which s_min is estimated
    most: float  # beyond which the inner solver fails


# A factorisation costs the same at any γ, and loses only digits; multigrid slows down as γ grows.
FACTORISED = Regime(nu=0.9, first=1e8, most=1e12)
ITERATIVE = Regime(nu=0.03, first=1.0, most=10.0)


def regime(family: Augmentation) -> Regime:
    """The regime of this family's inner solver."""
    return FACTORISED if family.setup.options.h_solver == "direct" else ITERATIVE


def estimate(family: Augmentation, rtol: float, max_steps: int, accurately: bool) -> Estimate:
    """s_min, in the form that the options ask for."""
    plain = family.setup.options.smin_form == "plain"
    try:
        family.set_up(0.0 if plain else regime(family).first / family.scale, with_c=False)
    except SetupError as error:
        if plain:
            raise SetupError(
                f"the plain form needs an invertible H; use shifted ({error})"
            ) from error
        raise
    family.setup.progress.rtol = 1e-8
    with family.setup.backend.event("Lanczos"):
        return smin.estimate(family.pencil(accurately), rtol, max_steps)


def settle(family: Augmentation) -> None:
    """Set the family up at the γ that is given, or that the rule gives."""
    setup, options = family.setup, family.setup.options
    if options.gamma != AUTO or not family.blocks.m:
        setup.smin = None
        gamma, why = (0.0, "no constraints") if options.gamma == AUTO else (options.gamma, "given")
    else:
        gamma, why = _by_rule(family)
    if gamma != family.gamma or family.blocks.C.nnz:
        family.set_up(gamma)
    setup.gamma = gamma
    setup.record("gamma", gamma, why)


def _by_rule(family: Augmentation) -> tuple[float, str]:
    setup, options, limits = family.setup, family.setup.options, regime(family)
    given = options.nu != AUTO
    nu = options.nu if given else limits.nu
    rough = not given and options.smin_form == "shifted"  # it need only tell whether γ₀ will do
    found = setup.smin = estimate(family, *((0.5, 6) if rough else (0.05, 300)), not rough)
    trust = f"an eigenvalue is within {found.lower:.3g} to {found.value:.3g}"
    steps = f"{found.steps} Lanczos steps, {found.form} form"
    setup.record("s_min", found.value, f"{steps}; {trust if found.converged else 'an upper bound'}")

    gamma, why = smin.gamma_for(nu, found), f"the rule at ν = {nu:g}"
    most = (FACTORISED if given else limits).most / family.scale
    if rough and gamma <= 3 * family.gamma:
        gamma, why = (
            family.gamma,
            f"the estimator's γ₀, which meets the target ν = {nu:g} or nearly",
        )
    elif not math.isfinite(found.value):
        gamma, why = 1 / family.scale, "no s is finite, so any γ will do"
    elif gamma > most:
        gamma, why = most, f"{why} asks for {gamma:.3g}, more than the inner solver bears"
    if options.kappa_cap != AUTO and (capped := _capped(family, gamma)) < gamma:
        gamma, why = capped, f"{why} asks for {gamma:.3g}; lowered to meet kappa_cap"
    return gamma, why


def _capped(family: Augmentation, gamma: float) -> float:
    """The largest γ up to `gamma`, roughly, with cond(H_γ) <= kappa_cap · cond(H)."""
    start = family.blocks.H.rows.noise(7)

    def condition(gamma: float) -> float:
        family.set_up(gamma, with_c=False)
        top = largest(family.comm, lambda x: family.multiply(x, gamma), start)
        return top * largest(family.comm, lambda f: family.solve(f, accurately=True), start)

    try:
        allowed = family.setup.options.kappa_cap * condition(0.0)
    except SetupError:  # H is singular, so the cap is infinite
        return gamma
    for _ in range(20):
        excess = condition(gamma) / allowed
        if not np.isfinite(excess) or excess <= 1:
            break
        gamma /= 1.05 * excess
    return gamma

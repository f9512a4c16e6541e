"""Choosing γ: the ν-target rule, with a target and limits that suit the inner solver."""

import math
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from saddlekit.errors import SetupError
from saddlekit.linalg.comm import Array
from saddlekit.options import AUTO
from saddlekit.pc.augmented.augmentation import Augmentation
from saddlekit.result import Estimate
from saddlekit.spectrum import smin
from saddlekit.spectrum.lanczos import largest


class Regime(NamedTuple):
    """How γ is chosen for a kind of inner solver. Each γ is in units of 1 / scale."""

    nu: float  # the default target
    first: float  # the γ₀ through which s_min is estimated
    enough: float  # the ν at γ₀ from which a second set-up costs more than it saves
    most: float  # the γ beyond which the inner solver fails


# A factorisation costs the same at any γ, and loses digits in proportion to γ cond(H). Multigrid
# slows down as γ grows, far sooner if all of x is constrained than if an interface is.
# docs/performance.md has the measurements.
FACTORISED = Regime(nu=0.9, first=1e8, enough=0.2, most=1e12)
DIAGONAL = FACTORISED._replace(first=1e11)
INTERFACE = Regime(nu=0.5, first=5.0, enough=0.03, most=30.0)
VOLUME = Regime(nu=0.1, first=0.5, enough=0.01, most=3.0)

_STEPS = 2, 12  # the least and most of an estimate that need only tell whether γ₀ will do
_TINY = 1000  # unknowns up to which further steps cost nothing worth saving


def regime(family: Augmentation) -> Regime:
    """The regime of this family's inner solver."""
    blocks = family.blocks
    if family.factorised:
        return DIAGONAL if blocks.H.nnz == family.comm.count(blocks.H.diagonal > 0) else FACTORISED
    return INTERFACE if family.comm.count(blocks.B.lengths) < 0.75 * blocks.n else VOLUME


def estimate(
    family: Augmentation, rtol: float = 0.05, max_steps: int = 300, accurately: bool = True
) -> Estimate:
    """s_min, in the form that the options ask for."""

    def through(gamma: float) -> Estimate:
        family.set_up(gamma, with_c=False)
        with family.context.backend.event("Lanczos"):
            return smin.estimate(family.pencil(accurately), rtol, max_steps)

    if family.node.smin_form == "plain":
        try:
            return through(0.0)
        except SetupError as error:
            cause = f"the plain form needs an invertible H; use shifted ({error})"
            raise SetupError(cause) from error
    with suppress(SetupError):  # in H_γ₀, rounding may swallow the least eigenvalues of H
        found = through(min(regime(family).first, FACTORISED.first) / family.scale)
        if family.gamma * found.value < smin.RESOLVED:
            return found
    found = through(1 / family.scale)
    if family.gamma * found.value < smin.RESOLVED:
        return found
    return replace(found, value=math.inf, negative=None)  # H vanishes on a complement of null(A)


def settle(family: Augmentation) -> None:
    """Set the family up at the γ that is given, or that the rule gives."""
    node, record = family.node, family.context.record
    if node.gamma != AUTO:
        gamma, why = node.gamma, "given"
    elif not family.blocks.m:
        gamma, why = 0.0, "no constraints"
    else:
        is_open = node.nu == AUTO and node.smin_form == "shifted"
        if is_open and (node.overshoot or not family.factorised):
            gamma, why = _first_gamma_or_rule(family)
        else:
            gamma, why = _by_rule(family, estimate(family))
        if node.kappa_cap != AUTO and (capped := _capped(family, gamma)) < gamma:
            gamma, why = capped, f"{why}, lowered from {gamma:.3g} to meet kappa_cap"
    family.set_up(gamma)
    record.gamma = gamma
    record.choose("gamma", gamma, why)


def _first_gamma_or_rule(family: Augmentation) -> tuple[float, str]:
    """γ₀, whose inner solver the estimate has paid for, unless its ν is shown to be too small."""
    limits = regime(family)
    first = limits.first / family.scale
    if not family.comm.any(family.damping(first) < 1):
        return first, "diag(C) bounds the weight, so a larger γ would change little"
    family.set_up(first, with_c=False)
    enough = limits.enough / (1 - limits.enough) / first
    with family.context.backend.event("Lanczos"):
        for found in smin.estimates(family.pencil(accurately=False), 0.2, _STEPS[1]):
            # One step is enough if its residual is too small for the start to hide a low ν.
            margin = 1 if found.steps >= _STEPS[0] else (family.blocks.m / smin.RISK) ** 0.5
            if found.lower >= margin * enough and family.blocks.n > _TINY:
                break
    # A Ritz value that is still falling may be on its way to the zero of dependent constraints,
    # and only a factorisation forgives a γ that is needlessly large.
    if found.value < enough and (family.factorised or found.lower > found.value / 2):
        return _by_rule(family, found)
    _record(family, found)
    return first, f"the estimator's γ₀, kept since ν was not found to be under {limits.enough:g}"


def _by_rule(family: Augmentation, found: Estimate) -> tuple[float, str]:
    """γ = ν / ((1 − ν) s_min), as far as the inner solver bears it."""
    _record(family, found)
    if not math.isfinite(found.value):
        return 1 / family.scale, "no s is finite, so any γ will do"
    nu, most = family.node.nu, FACTORISED.most
    if nu == AUTO:
        nu, most = regime(family).nu, regime(family).most
    gamma, why = smin.gamma_for(nu, found), f"the rule at ν = {nu:g}"
    if gamma * family.scale > most:
        return most / family.scale, f"{why} asks for {gamma:.3g}, more than the inner solver bears"
    return gamma, why


def _record(family: Augmentation, found: Estimate) -> None:
    trust = f"no less than {found.lower:.3g}" if found.converged else "an upper bound"
    family.context.record.smin = found
    family.context.record.choose(
        "s_min", found.value, f"{found.steps} Lanczos steps, {found.form} form; {trust}"
    )


def _capped(family: Augmentation, gamma: float) -> float:
    """The largest γ up to `gamma`, roughly, with cond(H_γ) <= kappa_cap · cond(H)."""
    start = family.blocks.H.rows.noise(7)

    def product(x: Array) -> Array:
        family.multiply(x, out := np.empty(x.size))
        return out

    def condition(gamma: float) -> float:
        family.set_up(gamma, with_c=False)
        top = largest(family.comm, product, start)
        return top * largest(family.comm, lambda f: family.solve(f, accurately=True), start)

    try:
        allowed = family.node.kappa_cap * condition(0.0)
    except SetupError:  # H is singular, so the cap is infinite
        return gamma
    for _ in range(20):
        excess = condition(gamma) / allowed
        if not math.isfinite(excess) or excess <= 1:
            break
        gamma /= 1.05 * excess
    return gamma

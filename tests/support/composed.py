"""Random systems under random compositions of the disguises, with their exact solutions."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from support import disguises as d
from support.truth import exact_solution, uncertainty

LEADING = ("definite", "diagonal", "singular", "indefinite", "unsymmetric", "barrier", "noise")
BOUNDARIES = ("", "", "fixed", "penalised", "coupled penalty")


class Draw(NamedTuple):
    """A case, how it is to be solved, and the story of its making."""

    case: d.Case
    story: list[str]
    rtol: float
    guess: Any
    slack: Any  # with dependent rows, how far their rounding leaves z open
    rng: Any  # for whatever else the test wants to draw


def _sparse(rng, m, n):
    return rng.standard_normal((m, n)) * (rng.random((m, n)) < rng.choice([2, 4, n]) / n)


def _leading(rng, kind, n, m):
    G, some = _sparse(rng, n, n), rng.permutation(n) < rng.integers(1, m + 1)
    H = G @ G.T / 4 + np.eye(n)
    if kind == "diagonal":
        return np.diag(rng.uniform(0.1, 10, n))
    if kind in ("singular", "noise"):
        noise = np.diag(some * rng.standard_normal(n) * 1e-17 * (kind == "noise"))
        return H * np.outer(~some, ~some) + noise
    if kind == "indefinite":
        return G + G.T + np.diag(rng.standard_normal(n))
    if kind == "barrier":
        barrier = 10 ** np.where(some, rng.uniform(-12, 0, n), rng.uniform(0, 12, n))
        return H * np.outer(~some, ~some) * rng.integers(2) + np.diag(barrier)
    if kind == "degenerate barrier":  # too few or too many unknowns are off their bounds
        mu = 10 ** rng.uniform(-10, -5)
        basic = rng.random(n) < rng.uniform(0.3, 1.5) * m / n
        return np.diag(np.where(basic, mu, 1 / mu) * 10 ** rng.uniform(-1, 1, n))
    return H + (G - G.T) * (kind == "unsymmetric")


def _regular(rng, kind):
    """A system that is well conditioned once its barriers and penalties are scaled.

    A degenerate barrier leaves it a condition number of up to 1e12.
    """
    while True:
        n = rng.integers(4, 40)
        m = rng.integers(1, n + 1)
        A, F = _sparse(rng, m, n) + np.eye(n)[rng.permutation(n)[:m]], _sparse(rng, m, m)
        C = [None, None, None, 1e-8 * np.eye(m), F @ F.T][rng.integers(5)]
        case = d.posed(_leading(rng, kind, n, m), A, C, seed=n)
        units = np.sqrt(np.maximum(np.abs(case.K.diagonal()), 1))
        case = replace(case, z=case.z / units ** rng.integers(1, 3), units=units)
        rows, boundary = rng.permutation(n)[: rng.integers(1, 4)], str(rng.choice(BOUNDARIES))
        if boundary == "coupled penalty":
            case = d.mass_penalised(case, rows, 10 ** rng.uniform(14, 30))
        elif boundary:
            case = getattr(d, boundary)(case, rows)
        units[rows if boundary else []] = 1
        free = ~np.isin(np.arange(n + m), rows if boundary else [])
        K = (case.K.toarray() / np.outer(units, units))[np.ix_(free, free)]
        if np.linalg.cond(K) < (1e12 if kind == "degenerate barrier" else 1e4):
            return case, [kind, boundary]


def complex_draw(seed):
    """The same system, with rows and columns times factors such as 1 − i, which round nothing."""
    drawn = draw(seed)
    case, rng = drawn.case, drawn.rng
    form, each = str(rng.choice(["Hermitian", "symmetric", "general"])), rng.random() < 0.5
    factors = rng.choice([1, 1j, 1 + 1j, 1 - 1j, 1j - 1], (2, case.b.size))
    left, right = factors if each else factors[:, 1 * case.multipliers]
    left = {"Hermitian": right.conj(), "symmetric": right}.get(form, left)
    return drawn._replace(
        case=replace(d.scaled(case, left, right), units=case.units * np.abs(right)),
        story=[*drawn.story, form, "own phases" if each else "block phases"],
        guess=None if drawn.guess is None else drawn.guess / right,
        slack=drawn.slack / right,
    )


def draw(seed):
    """The system of this seed. `case.z` is exact unless the story says "dependent"."""
    rng = np.random.default_rng(seed)
    case, story = _regular(rng, str(rng.choice([*LEADING, "degenerate barrier"])))
    rtol = rng.choice([1e-5, 1e-8, 1e-8, 1e-12, 1e-15])

    def chance(name, probability):
        story.extend([name] * bool(happens := rng.random() < probability))
        return happens

    if chance("small field", 0.2):  # as under a hydrostatic load, down to a field of zeros
        field = case.multipliers == rng.integers(2)
        case = replace(case, z=np.where(field, rng.choice([0, 1e-10, 1e-7, 1e-4]), 1) * case.z)
    if chance("assembly noise", 0.25):
        case = d.with_noise(case, rng, -19, -16)
    if chance("underflowed entries", 0.25):
        case = d.with_noise(case, rng, -323, -20)
    case = regular = case.with_matrix(case.K)
    rows = 1 / (case.units * np.maximum(np.abs(case.K.diagonal()) / case.units**2, 1))
    if (
        story[0] != "degenerate barrier"
        and case.z[~case.multipliers].any()
        and chance("dependent", 0.35)
    ):
        m = case.multipliers.sum()
        weights = rng.integers(-2, 3, (rng.integers(1, 4), m))
        weights *= rng.random(weights.shape) < 2 / m
        weights[-1, rng.integers(m)] = 1  # an empty row would have no units to judge its b by
        case = d.dependent(case, weights)
        # Under other units, noise would make these rows independent and so any b consistent.
        if "assembly noise" not in story and chance("inconsistent", 0.5):
            excess = rng.choice([1, 1e-3, 1e-7][: 1 + (rtol < 1e-6) + (rtol < 1e-10)])
            case.b[-1] += excess * np.max(np.abs(case.b), initial=1, where=np.abs(case.b) < 1e10)

    plain, ones = case, np.ones(case.b.size)
    left, right = ones.copy(), ones.copy()
    if chance("block signs", 0.4):
        left, right = np.where(case.multipliers, *rng.choice([-1.0, 1.0], (2, 2, 1)))
    if chance("row signs", 0.1):
        left *= rng.choice([-1, 1], ones.size)
    if chance("block units", 0.3):
        left, right = (left, right) * np.where(
            case.multipliers, *10 ** rng.uniform(-8, 8, (2, 2, 1))
        )
    if chance("own units", 0.3):
        left, right = (left, right) * 10 ** rng.uniform(-5, 5, ones.size)
    if chance("constraint units", 0.2):
        left *= 10 ** (rng.uniform(-12, 0, ones.size) * case.multipliers)
    case = d.scaled(plain, left, right)
    slack = np.zeros(ones.size)
    if "dependent" in story:
        slack[: rows.size] = uncertainty(regular.K, regular.b, regular.z, rows, 1 / regular.units)
    else:
        case = replace(case, z=exact_solution(case.K, case.b, rows / left, 1 / case.units))
    order = rng.permutation(ones.size) if chance("shuffled", 0.5) else np.arange(ones.size)
    case, slack = d.permuted(case, order), (slack / right)[order]

    guess = None
    if chance("guess", 0.3):  # right but for one field, or but for some digits
        wrong = [case.multipliers, ~case.multipliers, 1][rng.integers(3)]
        guess = case.z * (1 + wrong * rng.choice([1, 1e-3, 1e-9]) * rng.standard_normal(ones.size))
    return Draw(case, story, rtol, guess, slack, rng)

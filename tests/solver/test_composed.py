"""Converged means correct, on random systems under random compositions of the disguises."""

import numpy as np
import pytest
import scipy.sparse as sp

from support.composed import complex_draw, draw
from support.job import RANKS
from support.routes import BACKENDS, COMPLEX_BACKENDS, mat, odd_nest, run, vec, whole
from support.truth import field_errors, refined_lu

# These put terms near the rounding of others, so a contradiction may fail without being named.
NEAR_ROUNDING = {"assembly noise", "underflowed entries", "coupled penalty", "small field"}


def solved(route, drawn):
    """The outcome for a draw, by one of the ways to hand it over."""
    case, story, rtol, guess, _, rng = drawn
    transpose, given, nested = rng.random(3) < [0.25, 0.3, 0.3 * (route != "scipy")]
    K, b = sp.csr_array(case.K.T if transpose else case.K), case.b
    keywords = {"transpose": bool(transpose), "guess": guess}
    story += np.compress([transpose, given, nested], ["transposed", "split given", "nest"]).tolist()
    if given and not nested:
        keywords["multipliers"] = np.flatnonzero(case.multipliers)
    if route != "scipy":
        K = odd_nest(K, case.multipliers, rng) if nested else mat(K)
        rows = slice(*K.getOwnershipRange())
        b, keywords["guess"] = vec(b, rows), None if guess is None else vec(guess, rows)
    outcome = run(route, K, b, rtol, **keywords)
    if "only one triangle" in (outcome.error or "") and "fixed" in story:
        # A Dirichlet row has taken the only entries that a sparse block had on one side.
        return run(route, K, b, rtol, triangular=True, **keywords)
    return outcome


def blurred(story):
    """Whether entries near rounding and a change of units together hide which rows are dependent.

    Such a singular system may fail. It may never get a wrong answer.
    """
    return bool(NEAR_ROUNDING & {*story}) and any(word.endswith("units") for word in story)


def fault(route, seed, draw=draw):
    """How the solve of this seed breaks the promise, if it does."""
    drawn = draw(seed)
    case, story, rtol = drawn[:3]
    z, result, error, _ = solved(route, drawn)
    told = f"seed {seed}, rtol {rtol}, {story}: {error or result.message}"
    if "inconsistent" in story:
        if not error:
            return f"passed without a solution; {told}"
        return (
            None if "no solution" in error or NEAR_ROUNDING & {*story} else f"no diagnosis; {told}"
        )
    # Where K does not show its split, and nobody gave it, z is one field.
    split = result is None or np.array_equal(
        np.sort(whole(result.y)), np.sort(whole(result.z)[case.multipliers])
    )
    rivals = refined_lu(case.K, case.b) + [case.z + drawn.slack] * ("dependent" in story)
    by_lu = np.max([field_errors(case, w, split) for w in rivals] or [np.inf], axis=0)
    if error:
        accurate = np.max(by_lu) <= max(1e3 * rtol, 1e-6)
        solvable = not blurred(story) if "dependent" in story else accurate
        return f"failed; {told}" if solvable else None
    if result.reason == "converged_rtol" and case.residual(z) > 1.01 * rtol + 1e-15:
        return f"residual {case.residual(z):.1e}; {told}"
    errors = field_errors(case, z, split)
    if (errors > np.maximum(1e3 * rtol, 100 * np.minimum(by_lu, 1e100))).any():
        return f"errors {errors}, and {by_lu} by LU; {told}"
    return None


@pytest.mark.parallel([1, 2, 3])
@pytest.mark.parametrize("route", BACKENDS)
def test_composed_disguises(route):
    count = 200 if RANKS == 1 else 25
    assert not list(filter(None, (fault(route, seed) for seed in range(count))))


@pytest.mark.parallel([1, 2])
@pytest.mark.parametrize("route", COMPLEX_BACKENDS)
def test_composed_complex_systems(route):
    count = 100 if RANKS == 1 else 25
    assert not list(filter(None, (fault(route, seed, complex_draw) for seed in range(count))))


HARD_SEEDS = {
    "singular, with rows that meet the null vector by noise": 24174,
    "a contradiction that one heavy row dwarfs": 11701,
    "a contradiction below rounding in one scaling": 13339,
    "a contradiction that one scaling cannot isolate": 22440,
    "a contradiction that another scaling would pass": 1898,
    "singular, and more accurate by shifted factors": 11523,
    "singular, and solved by shifted factors alone": 14785,
    "singular, with x and y swapped by the split": 20898,
    "singular, with unstable factors that look regular": 42739,
}


@pytest.mark.parametrize("route", BACKENDS)
@pytest.mark.parametrize("kind", HARD_SEEDS)
def test_rare_compositions(route, kind):
    assert fault(route, HARD_SEEDS[kind]) is None


@pytest.mark.slow
@pytest.mark.parallel([1, 2])
@pytest.mark.parametrize("route", BACKENDS)
def test_composed_disguises_at_length(route):
    count = 5000 if RANKS == 1 else 500
    assert not list(filter(None, (fault(route, seed) for seed in range(count))))

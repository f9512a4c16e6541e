"""The exact solution for the stored doubles, and what refined LU makes of the same system."""

from fractions import Fraction

import numpy as np
import scipy.sparse as sp
import scipy.sparse.linalg as spla
from scipy.sparse.csgraph import structural_rank

ZERO = 1e-12  # a field below this share of z, free of units, is judged against all of z


def exact_solution(K, b, rows, columns):
    """K⁻¹ b rounded to doubles, by refinement with rational residuals.

    diag(rows) K diag(columns) must be well enough conditioned for its LU factors to contract.
    """
    K = sp.coo_array(K)
    factors = spla.splu(sp.csc_array(sp.diags_array(rows) @ K @ sp.diags_array(columns)))
    entries = list(zip(K.row.tolist(), K.col.tolist(), map(Fraction, K.data), strict=True))
    r, z = list(map(Fraction, b)), np.zeros(b.size, np.longdouble)
    for _ in range(40):
        step = columns * factors.solve(rows * np.array(r, dtype=float))
        z += step
        if np.abs(step / columns).max() <= 1e-32 * np.abs(z / columns).max():
            return z.astype(float)
        exact = list(map(Fraction, step))
        for i, j, value in entries:
            r[i] -= value * exact[j]
    raise ArithmeticError("the refinement did not converge")


def refined_lu(K, b):
    """The last three iterates of SuperLU refined with extended residuals; none if it fails."""
    if structural_rank(sp.csr_array(K != 0)) < b.size:  # on which SuperLU may crash
        return []
    try:
        factors = spla.splu(sp.csc_array(K))
    except RuntimeError:
        return []
    iterates = [factors.solve(b)]
    with np.errstate(all="ignore"):
        for _ in range(5):
            r = b - K @ iterates[-1].astype(np.result_type(b, np.longdouble))
            iterates.append(iterates[-1] + factors.solve(r.astype(b.dtype)))
    return iterates[-3:]


def uncertainty(K, b, z, rows, columns):
    """How far rounding the entries of a regular K and of b can move each entry of z."""
    K = K.toarray()
    inverse = columns[:, None] * np.linalg.inv(rows[:, None] * K * columns) * rows
    return np.abs(inverse) @ (np.abs(K) @ np.abs(z) + np.abs(b)) * np.finfo(float).eps


@np.errstate(all="ignore")
def field_errors(case, z, split=True):
    """The relative errors of x and y, or of z, in the caller's units, on what b determines."""
    whole, errors = np.linalg.norm((case.z * case.units)[case.unique]), []
    for field in (~case.multipliers, case.multipliers) if split else (True,):
        exact, error, units = (v[field & case.unique] for v in (case.z, z - case.z, case.units))
        if np.linalg.norm(exact * units) <= ZERO * whole:
            errors.append(np.linalg.norm(error * units) / whole)
        else:
            errors.append(np.linalg.norm(error) / np.linalg.norm(exact if split else case.z))
    return np.nan_to_num(errors, nan=np.inf, posinf=np.inf)

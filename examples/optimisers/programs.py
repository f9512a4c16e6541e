"""The quadratic program that the examples solve: min ½ xᵀP x + qᵀx with A x = b and l ≤ x ≤ u.

It is a built-in one, or a file of the Maros–Meszaros set as qpbenchmark stores it. Inequality rows
of such a file get slack variables.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.io
import scipy.sparse as sp

from saddlekit import gallery

INFINITE = 1e19


class Program(NamedTuple):
    P: Any
    q: np.ndarray
    A: Any
    b: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


def load(name: str) -> Program:
    """Read a .mat file, or build a program of the CVXQP type with about so many unknowns."""
    if name.isdigit():
        step = gallery.build("cvxqp", int(name), spread=0)
        ones = np.ones(step.f.size)
        P = sp.csr_array(step.H / step.H.diagonal().mean())
        return Program(P, 5 * np.cos(ones.cumsum()), step.A, step.A @ ones, 0.1 * ones, 10 * ones)
    data = scipy.io.loadmat(name)
    q, low, high = (data[key].ravel().astype(float) for key in "qlu")
    low[low < -INFINITE], high[high > INFINITE] = -np.inf, np.inf
    m = low.size - q.size  # the last rows are the bounds
    loose = low[:m] != high[:m]
    # A slack gets a lower bound where it can, since pdipm fails on a mix of one-sided ones.
    signs = np.where(np.isinf(low[:m]), -1.0, 1.0)
    slacks = sp.diags_array(signs, format="csc")[:, loose]
    limits = np.sort([signs * low[:m], signs * high[:m]], axis=0)[:, loose]
    return Program(
        sp.block_diag([data["P"], sp.csr_array((slacks.shape[1],) * 2)], "csr", float),
        np.r_[q, np.zeros(slacks.shape[1])],
        sp.hstack([sp.csr_array(data["A"])[:m], -slacks], "csr", float),
        np.where(loose, 0, low[:m]),
        np.r_[low[m:], limits[0]],
        np.r_[high[m:], limits[1]],
    )

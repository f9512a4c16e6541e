"""The Krylov methods of scipy and PyAMG, behind one way to watch and to stop them."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import scipy.sparse.linalg as spla

from saddlekit.linalg.comm import Array
from saddlekit.linalg.parts import is_complex
from saddlekit.linalg.seam import Krylov, Operator, Watch

_CYCLE = 15  # GCROT's steps between two looks at the residual
_HOUSEHOLDER_ROWS = 20_000  # up to which PyAMG's FGMRES, the more accurate, is also quick


class _Stopped(Exception):
    """Leaves an iteration, which has no other way to be stopped."""


def iterate(
    how: Krylov, K: Operator, M: Operator, b: Array, watch: Watch | None
) -> tuple[Array, int]:
    """See `Backend.iterate`."""
    x, scratch, size = np.zeros(b.size), np.empty(b.size), np.linalg.norm(b)
    steps, seen, flexible = 0, 0, how.kind == "fgmres"
    estimates: list[float] = []

    def precondition(v: Array, out: Array) -> None:
        nonlocal steps
        steps += flexible  # GCROT calls back once a cycle, the others once a step
        M(v, out)
        # The library raises ValueError at an overflow, and MINRES at an indefinite M too.
        if not np.isfinite(out @ out) or (how.kind == "minres" and v @ out < 0):
            raise _Stopped

    def look(iterate: Array) -> None:
        nonlocal steps, seen
        steps += not flexible
        x[:] = iterate
        if not np.isfinite(x.sum()) or steps >= how.max_it:
            raise _Stopped
        if steps > seen and (watch or how.kind == "minres"):
            seen = steps
            if not estimates:
                K(x, scratch)
            norm = float((estimates[-1] if estimates else np.linalg.norm(b - scratch)) / size)
            if norm <= how.rtol or (watch and watch(steps, norm, lambda: x)):
                raise _Stopped

    method: Callable[..., Any]
    if flexible and how.careful and b.size <= _HOUSEHOLDER_ROWS:
        from pyamg.krylov import fgmres

        method = fgmres
        settings = {"tol": how.rtol, "restart": min(b.size, how.restart), "residuals": estimates}
    elif flexible:
        method, cycle = spla.gcrotmk, min(_CYCLE, how.max_it)
        settings = {"rtol": how.rtol, "m": cycle, "k": min(cycle, how.max_it - cycle)}
    else:  # scipy's MINRES tests against ‖K‖ ‖x‖, which says nothing if x is large
        method = {"bcgs": spla.bicgstab, "minres": spla.minres, "cg": spla.cg}[how.kind]
        settings = {"rtol": 0.0 if how.kind == "minres" else how.rtol}
    operator, inverse = as_linear_operator(K, b.size), as_linear_operator(precondition, b.size)
    # The caller checks the answer, so the library's doubts about it are dropped.
    with warnings.catch_warnings(record=True), suppress(_Stopped, np.linalg.LinAlgError):
        x = method(operator, b, maxiter=how.max_it, M=inverse, callback=look, **settings)[0]
    return x, steps


def as_linear_operator(
    operator: Operator, size: int, transpose: Operator | None = None, dtype: Any = float
) -> Any:
    """`operator` as scipy's solvers take it. It is given a complex vector if either is complex."""

    def allocating(action: Operator) -> Callable[[Array], Array]:
        def matvec(v: Array) -> Array:
            out = np.empty(size, complex if is_complex(v) else dtype)
            action(np.ascontiguousarray(v, out.dtype).ravel(), out)
            return out

        return matvec

    rmatvec = None if transpose is None else lambda v: allocating(transpose)(v.conj()).conj()
    return spla.LinearOperator((size, size), allocating(operator), rmatvec, dtype=dtype)

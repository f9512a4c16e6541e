"""`minimize`, with the calling conventions of `scipy.optimize.minimize`."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable, Mapping
from dataclasses import fields
from typing import Any

import numpy as np
from scipy.optimize import Bounds, HessianUpdateStrategy, OptimizeResult, OptimizeWarning

from saddlekit.api.solver import reader_for
from saddlekit.errors import InputError
from saddlekit.optimize.descent import Descent, Status
from saddlekit.optimize.gaussian import Covariance
from saddlekit.optimize.objective import Objective, Space
from saddlekit.optimize.problem import Problem
from saddlekit.optimize.settings import Settings

_NAMES = {option.name for option in fields(Settings)} | {"backend", "prefix"}

# The curvature that is nearest to each of scipy's smooth methods; None follows the derivatives.
_METHODS = {"gradient": "gradient", "trust-constr": None}
_METHODS |= dict.fromkeys(["bfgs", "l-bfgs-b", "slsqp", "cg"], "bfgs")
_METHODS |= dict.fromkeys(
    ["newton", "newton-cg", "tnc", "dogleg", "trust-ncg", "trust-krylov", "trust-exact"], "newton"
)


def minimize(
    fun: Callable[..., Any],
    x0: Any,
    args: Any = (),
    method: str | None = None,
    jac: Any = None,
    hess: Any = None,
    hessp: Any = None,
    bounds: Any = None,
    constraints: Any = (),
    tol: float | None = None,
    callback: Callable[..., Any] | None = None,
    options: Mapping[str, Any] | None = None,
    **keywords: Any,
) -> OptimizeResult:
    """Minimise ``fun(x, *args)`` subject to equality constraints, and say how sure that is.

    The arguments are those of `scipy.optimize.minimize`. If `x0` is a PETSc Vec, the functions
    take Vecs and return Vecs and Mats, and the call is collective. These go in `options`, or
    are given as keywords:

    curvature
        "newton" (the default if `hess` or `hessp` is given), "bfgs" or "gradient".
    tau, rho
        The prior is N(x, τI), and a gradient is observed with noise ρB. Defaults: 1e6 and 1.
    alpha, memory
        B = I/α for "gradient" and at the start of "bfgs"; the pairs that "bfgs" keeps.
    safeguard
        False takes every step to the posterior mean as it is.
    gtol, ctol, trace_tol, maxiter
        Limits on ‖g + Aᵀy‖∞ and ‖c‖∞ (both set by `tol`), on tr P, and on the steps.
    solver, backend, prefix, disp
        Options of the `Solver` as a dict, its back end and PETSc prefix; print every step.

    The result has scipy's fields, `multipliers` (with g + Aᵀy = 0), the operator `covariance`,
    and the `Gaussian` that it belongs to as `belief`. Bad input raises `InputError`; a failure to
    converge is reported by `success`, `status` and `message`.
    """
    given = _options(options, keywords)
    _refuse_bounds(bounds)
    reader = reader_for(x0, given.pop("backend", None), given.pop("prefix", ""))
    args = args if isinstance(args, tuple) else (args,)
    problem = Problem(Objective(Space(reader, x0), fun, args, jac, hess, hessp), constraints)
    defaults: dict[str, Any] = {
        "curvature": _curvature(method, hess, hessp),
        "gtol": 1e-6 if problem.rough else 1e-8,
    }
    if tol is not None:
        defaults |= {"gtol": tol, "ctol": tol}
    settings = Settings(**defaults | given)

    with np.errstate(all="ignore"):  # trial points may lie outside the functions' domain
        descent = Descent(problem, settings)
        status, message = descent.run(_watcher(descent, callback))
        result = _state(descent)
    result.update(success=status is Status.CONVERGED, status=status, message=message)
    if settings.disp and not reader.comm.rank:
        print(message)
    return result


def _options(options: Mapping[str, Any] | None, keywords: dict[str, Any]) -> dict[str, Any]:
    """The options that are set. As in scipy, an unknown one in `options` is only warned of."""
    if unknown := keywords.keys() - _NAMES:
        raise InputError(f"unknown option {min(unknown)!r}; there are {', '.join(sorted(_NAMES))}")
    given = {**(options or {}), **keywords}
    if unknown := given.keys() - _NAMES:
        warnings.warn(f"Unknown solver options: {', '.join(sorted(unknown))}", OptimizeWarning, 3)
    return {name: value for name, value in given.items() if name in _NAMES and value is not None}


def _refuse_bounds(bounds: Any) -> None:
    pairs = [bounds.lb, bounds.ub] if isinstance(bounds, Bounds) else bounds
    if pairs is not None and any(np.isfinite(np.array(pair, dtype=float)).any() for pair in pairs):
        raise InputError("saddlekit.minimize takes equality constraints only, and no bounds")


def _curvature(method: Any, hess: Any, hessp: Any) -> str:
    name = "trust-constr" if method is None else str(method).lower()
    if name not in _METHODS:
        raise InputError(f"method is {method!r}; it takes {', '.join(_METHODS)}")
    updated = isinstance(hess, HessianUpdateStrategy)
    if not (hess is None or updated or callable(hess) or isinstance(hess, str)):
        raise InputError(f"hess is {type(hess).__name__}, and should be a function")
    return _METHODS[name] or ("bfgs" if updated or (hess is None and not hessp) else "newton")


def _state(descent: Descent) -> OptimizeResult:
    problem, point, belief = descent.problem, descent.point, descent.belief()
    objective, lend = problem.objective, problem.space.lend
    return OptimizeResult(
        x=lend(point.x),
        fun=point.f,
        jac=lend(point.g),
        grad=lend(point.g),
        lagrangian_grad=lend(point.residual(descent.y)),
        optimality=descent.optimality,
        constr=[
            lend(c + g.target) for g, c in zip(problem.groups, problem.split(point.c), strict=True)
        ],
        constr_violation=point.violation,
        multipliers=lend(descent.y),
        v=[lend(part) for part in problem.split(descent.y)],
        covariance=belief.covariance,
        hess_inv=Covariance(belief, 1 / descent.settings.rho),
        belief=belief,
        nit=descent.nit,
        nfev=objective.nfev,
        njev=objective.njev,
        nhev=objective.nhev,
    )


def _watcher(descent: Descent, callback: Callable[..., Any] | None) -> Callable[[], bool]:
    """Reports a step in the style that the callback's signature asks for; true means stop."""
    comm, lend = descent.comm, descent.problem.space.lend
    try:
        parameters = dict(inspect.signature(callback).parameters) if callback else {}
    except ValueError:  # some built-in functions have no signature
        parameters = {}
    required = sum(
        p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters.values()
    )

    def stops() -> bool:
        point, optimality, stop = descent.point, descent.optimality, False
        if descent.settings.disp and not comm.rank:
            print(
                f"{descent.nit:4d}  f = {point.f:.10e}  optimality = {optimality:.2e}  "
                f"violation = {point.violation:.2e}  prior precision = {descent.steps.shift:.1e}"
            )
        try:
            if parameters.keys() == {"intermediate_result"} and callback:
                callback(intermediate_result=_state(descent))
            elif required == 2 and callback:  # as trust-constr calls it
                stop = bool(callback(lend(point.x), _state(descent)))
            elif callback:
                callback(lend(point.x))
        except StopIteration:
            stop = True
        return comm.any(stop)

    return stops

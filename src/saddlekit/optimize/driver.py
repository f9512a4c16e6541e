"""`minimize`, with the calling conventions of `scipy.optimize.minimize`."""

import inspect
import warnings
from collections.abc import Callable, Mapping
from dataclasses import fields
from typing import Any

import numpy as np
from scipy.optimize import Bounds, HessianUpdateStrategy, OptimizeResult, OptimizeWarning

from saddlekit.api.solver import reader_for
from saddlekit.errors import InputError
from saddlekit.optimize.descent import Descent
from saddlekit.optimize.gaussian import Covariance
from saddlekit.optimize.objective import Objective, Space
from saddlekit.optimize.problem import Problem
from saddlekit.optimize.settings import Settings
from saddlekit.optimize.status import Status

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
    """Minimise ``fun(x, *args)`` subject to equality constraints, and give a covariance for x.

    The method is sequential quadratic programming with a line search. The arguments are those of
    `scipy.optimize.minimize`. If `x0` is a PETSc Vec, the functions take Vecs and return Vecs and
    Mats, and the call is collective.

    Parameters
    ----------
    fun : callable
        The objective.
    x0 : array_like or Vec
        The starting point.
    args : tuple
        Further arguments of `fun`, `jac`, `hess` and `hessp`.
    method : str, optional
        The name of one of scipy's smooth methods. It only selects the nearest `curvature`.
    jac : callable or True, optional
        The gradient; True if `fun` returns it too. Otherwise central differences, on one rank.
    hess, hessp : callable, optional
        The Hessian, or its product with a vector.
    bounds : None
        Finite bounds are refused.
    constraints : constraint or list of them
        `LinearConstraint` or `NonlinearConstraint` with lb = ub, `LinearEquality`, or a dict.
    tol : float, optional
        Sets `gtol` and `ctol`.
    callback : callable, optional
        Called after each step, in any of scipy's styles.
    options, **keywords
        Either takes the other parameters below.

    Other Parameters
    ----------------
    curvature : {"newton", "bfgs", "gradient"}
        The model B of the Hessian: "newton" if `hess` or `hessp` is given, otherwise "bfgs".
    tau, rho : float
        The prior is N(x, τI), and a gradient is observed with noise ρB. Defaults: 1e6 and 1.
    alpha : float
        B = I/α for "gradient", and at the start of "bfgs".
    memory : int
        The pairs that "bfgs" keeps.
    safeguard : bool
        False takes every step to the posterior mean as it is.
    gtol, ctol, trace_tol, maxiter : float
        Limits on ‖g + Aᵀy‖∞, on ‖c‖∞, on tr P, and on the steps.
    solver : dict
        Options of the `Solver`.
    backend, prefix : str
        Its back end and PETSc options prefix.
    disp : bool
        Print every step.

    Returns
    -------
    OptimizeResult
        scipy's fields, `multipliers` (with g + Aᵀy = 0), the operator `covariance`, and its
        `Gaussian` as `belief`. `success` means that each component of g + Aᵀy and of c meets its
        tolerance or its own rounding level, and that no way down along negative curvature was
        found. Otherwise `status` and `message` give the cause.

    Raises
    ------
    InputError
        For bad input.

    References
    ----------
    J. Nocedal and S. J. Wright, Numerical Optimization, 2nd ed., Springer, 2006, chapter 18.
    """
    given = _options(options, keywords)
    _refuse_bounds(bounds)
    reader = reader_for(x0, given.pop("backend", None), given.pop("prefix", ""))
    reader.real_for = "minimize"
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
        status, message = descent.run(_step_reporter(descent, callback))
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


def _step_reporter(descent: Descent, callback: Callable[..., Any] | None) -> Callable[[], bool]:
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

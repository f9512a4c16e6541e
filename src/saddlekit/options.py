"""Every option, declared once.

The Python keyword, PETSc key, command-line flag, help text and reference row of an option all
derive from its field in `Options`.
"""

import difflib
import math
import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from saddlekit.errors import InputError

AUTO = "auto"
_INNER = ("direct", "amg", "hypre", "gamg", "adaptive", "cg", "ilu", "sor", "jacobi")
_TRUTH = {"1": True, "true": True, "yes": True, "on": True, "": True}
_TRUTH |= {"0": False, "false": False, "no": False, "off": False}


@dataclass(frozen=True)
class Declaration:
    """What one option means and which values it takes."""

    name: str
    default: Any
    help: str
    kind: type
    choices: tuple[str, ...] = ()
    admits: Callable[[float], bool] = lambda value: 0 < value < math.inf
    domain: str = "a positive number"
    native: bool = False  # PETSc's KSP has this option already

    @property
    def key(self) -> str:
        """The key in PETSc's options database, without prefix or dash."""
        return ("ksp_" if self.native else "saddle_") + self.name

    @property
    def flag(self) -> str:
        """The command-line flag."""
        return "--" + self.name.replace("_", "-")

    @property
    def values(self) -> str:
        """The admissible values, in words."""
        return "true, false" if self.kind is bool else ", ".join(self.choices) or self.domain

    def parse(self, text: str) -> Any:
        """The value that `text` spells."""
        word = text.strip().lower()
        try:
            value = _TRUTH[word] if self.kind is bool else self.kind(word)
        except KeyError, ValueError:
            value = AUTO if word == AUTO else text
        return self.check(value)

    def check(self, value: Any) -> Any:
        """`value` in canonical form; None stands for the default."""
        if value is None or (isinstance(value, str) and value == AUTO == self.default):
            return self.default
        if self.kind is str:
            valid = isinstance(value, str) and value in self.choices
        elif self.kind is bool:
            valid = value in (True, False)
        else:
            number = numbers.Integral if self.kind is int else numbers.Real
            valid = isinstance(value, number) and self.admits(float(value))
        if not valid:
            raise InputError(f"option {self.name} is {value!r}; it takes {self.values}")
        return self.kind(value)


def _option(default: Any, kind: type, text: str, **rest: Any) -> Any:
    return field(default=default, metadata={"help": text, "kind": kind, **rest})


def _choice(text: str, *choices: str) -> Any:
    return _option(AUTO, str, text, choices=(AUTO, *choices))


def _fraction(default: Any, text: str) -> Any:
    return _option(default, float, text, admits=lambda v: 0 < v < 1, domain="a number in (0, 1)")


def _limit(default: Any, kind: type, text: str, **rest: Any) -> Any:
    domain = f"{'an integer' if kind is int else 'a number'} >= 0"
    return _option(default, kind, text, admits=lambda v: 0 <= v < math.inf, domain=domain, **rest)


@dataclass(frozen=True)
class Options:
    """A set of option values; "auto" leaves the choice to saddlekit."""

    method: str = _choice("How K is solved", "schur", "nullspace", "augmented", "direct")
    rtol: float = _limit(
        1e-8, float, "Relative residual to reach, as given and after equilibration", native=True
    )
    atol: float = _limit(0.0, float, "Residual norm that also counts as converged", native=True)
    max_it: int = _limit(10_000, int, "Most outer steps, over all methods tried", native=True)
    outer: str = _choice(
        "Iteration on K; preonly applies the method once", "fgmres", "bcgs", "minres", "preonly"
    )
    fact_type: str = _choice(
        "Block factorisation of schur and augmented", "diag", "lower", "upper", "full"
    )
    schur: str = _choice(
        "What stands in for the Schur complement",
        *("explicit", "exact", "selfp", "diagonal", "scaled", "fitted", "lsc"),
        *("pcd", "control", "gauge", "condensed", "corner", "user"),
    )
    basis: str = _choice(
        "How nullspace represents null(A)", "projected", "reduction", "orthonormal", "user"
    )
    projection: str = _choice(
        "What projected CG factorises: the constraint preconditioner, or its Schur complement",
        *("augmented", "normal"),
    )
    gamma: Any = _limit(AUTO, float, "Augmentation parameter; auto applies the nu-target rule")
    nu: Any = _fraction(AUTO, "Target of the rule gamma = nu / ((1 - nu) s_min)")
    weight: str = _choice(
        "Weight W of the augmentation; diagonal is unit-free", "diagonal", "identity", "user"
    )
    smin_form: str = _choice("Operator on which Lanczos estimates s_min", "shifted", "plain")
    kappa_cap: Any = _option(
        AUTO, float, "Lower the rule's gamma until cond(H_gamma) <= this multiple of cond(H)"
    )
    h_solver: str = _choice("Inner solver for H or H_gamma", *_INNER, "ams")
    s_solver: str = _choice("Inner solver for the Schur approximation", *_INNER)
    aggregate: Any = _option(AUTO, bool, "Use the near-null space of H, by smoothed aggregation")
    inner_rtol: Any = _fraction(AUTO, "Tolerance of inner iterations")
    inner_max_it: int = _option(1000, int, "Most steps of an inner iteration")
    precision: str = _choice("Precision of factors and multigrid cycles", "double", "single")
    ordering: str = _choice(
        "Fill-reducing ordering of MUMPS and CHOLMOD", "amd", "amf", "qamd", "nd"
    )
    pivoting: Any = _option(
        AUTO, bool, "Pivot for stability when K is factorised; if not, shift it"
    )
    regularise: Any = _option(AUTO, bool, "Shift factorised matrices so that singular ones serve")
    factorise: Any = _option(AUTO, bool, "Whether K, or a matrix as large, may be factorised")
    gather: bool = _option(True, bool, "Move a small matrix to one rank, to factorise it there")
    memory: Any = _option(AUTO, float, "Megabytes that a factorisation may use on each rank")
    inconsistent: str = _option(
        "fail",
        str,
        "Whether the least-squares z of a system without a solution is a failure or a success",
        choices=("fail", "project"),
    )
    inertia: bool = _option(False, bool, "Report the inertia of every K")
    correction: str = _option(
        "none",
        str,
        "Shift H and C until K has the inertia (n, m, 0), or until the step has positive curvature",
        choices=("none", "inertia", "curvature"),
    )
    conjugate: Any = _option(
        AUTO, bool, "Whether a complex block A stands above as its adjoint, not its transpose"
    )
    triangular: bool = _option(False, bool, "Take a triangular K, H or C as it is")
    lag: bool = _option(True, bool, "Keep the last set-up for new values while that is faster")
    recycle: bool = _option(True, bool, "Start from the solutions that earlier values of K had")

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> Options:
        """Checked options from Python keywords."""
        for name in keywords.keys() - DECLARATIONS.keys():
            close = difflib.get_close_matches(name, DECLARATIONS, n=1)
            raise InputError(f"unknown option {name!r}" + "".join(f"; try {c!r}" for c in close))
        return cls(**{name: DECLARATIONS[name].check(value) for name, value in keywords.items()})

    def changed(self) -> dict[str, Any]:
        """The options that differ from their defaults."""
        values = {item.name: (getattr(self, item.name), item.default) for item in fields(self)}
        return {name: value for name, (value, default) in values.items() if value != default}


DECLARATIONS = {f.name: Declaration(f.name, f.default, **f.metadata) for f in fields(Options)}

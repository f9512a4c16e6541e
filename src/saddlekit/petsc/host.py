"""What the plugins read from the program that hosts them, and what they tell it."""

import re
import sys
from collections.abc import Iterable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from petsc4py import PETSc

from saddlekit.api.operands import MATRIX_HINTS
from saddlekit.api.petsc_operands import PetscReader, decomposition, leaves
from saddlekit.linalg.petsc import bridge, database
from saddlekit.options import DECLARATIONS, Options
from saddlekit.solver.engine import Engine
from saddlekit.system.arrange import with_found_split
from saddlekit.system.source import Source

_FIELDS = "saddle_fields"  # the attribute of a PC that holds index sets taken from PCFIELDSPLIT
_DEVICES = ("cuda", "cusparse", "hip", "hipsparse", "kokkos", "viennacl")  # how such types end
# How the prefixes end that PETSc's own preconditioners give to their KSPs.
_INNER = re.compile(
    r"(^|_)(fieldsplit_.+|mg_(levels|coarse).*|sub(_\d+)?|ksp|redundant|telescope)_$"
)
_helped: set[str] = set()  # like PETSc, we list the options of each prefix once


class Tolerances(NamedTuple):
    """The stopping parameters of a KSP."""

    rtol: float
    atol: float
    divtol: float
    max_it: int


@cache
def default_tolerances() -> Tolerances:
    """Those of a KSP on which nothing has been set."""
    return Tolerances(*PETSc.KSP().create(PETSc.COMM_SELF).getTolerances())


def prefix(owner: Any) -> str:
    """The options prefix of a KSP or PC."""
    return owner.getOptionsPrefix() or ""


def is_inner(ksp: Any) -> bool:
    """Whether `ksp` is part of another solver's preconditioner, which only its prefix shows."""
    return bool(_INNER.search(prefix(ksp)))


def own_options(owner: Any) -> dict[str, Any]:
    """The ``-<prefix>saddle_*`` entries of the options database, as they are now."""
    lead = f"{prefix(owner)}saddle_"
    return {lead + name: value for name, value in database.entries(lead).items()}


def read_source(reader: PetscReader, pc: Any, triangular: bool) -> Source:
    """The system that `pc` is to solve, with whatever is composed on it or on its matrices."""
    K, P = pc.getOperators()

    def composed(name: str) -> Any:
        return next(filter(None, (owner.query(f"saddle_{name}") for owner in (pc, P, K))), None)

    fields, how = pc.getAttr(_FIELDS) or {}, "the index sets of PCFIELDSPLIT"
    if not fields and (dm := pc.getDM()):
        fields, how = decomposition(dm), "the DM"
    source = reader.assembled(K, composed("multipliers"), P, fields, how)
    hints = {name: value for name in MATRIX_HINTS if (value := composed(name))}
    return reader.with_hints(with_found_split(source, triangular), hints)


def publish(pc: Any, engine: Engine | None) -> None:
    """Compose on the operator, for C to read, the inertia and the shifts that were asked for.

    Without an engine, take away those of the K before.
    """
    K, options = pc.getOperators()[0], engine.options if engine else Options()
    counts = engine.sequence.inertia if engine and options.inertia else None
    if counts or K.query("saddle_inertia"):
        K.compose("saddle_inertia", counts and PETSc.IS().createGeneral(counts, PETSc.COMM_SELF))
    shifts = engine.system.source.shifts if engine and options.correction != "none" else None
    if shifts or K.query("saddle_shifts"):
        K.compose("saddle_shifts", shifts and bridge.to_vec(np.array(shifts), PETSc.COMM_SELF))


def fingerprint(pc: Any) -> list[tuple[int, int]]:
    """Something that changes whenever an operator does, or a block of a nest."""
    return [(M.id, M.stateGet()) for whole in pc.getOperators() for M in (whole, *leaves(whole))]


def mat_types(pc: Any) -> list[str]:
    """The types of the operators, and of the blocks of nests."""
    return [M.getType() or "" for whole in pc.getOperators() for M in leaves(whole)]


def device_notes(types: Iterable[str]) -> list[str]:
    """What ``-ksp_view`` says of those Mat types that live on a GPU."""
    return [
        f"note: a matrix of type {name} is copied from its device, and solved on the host"
        for name in sorted(set(types))
        if name.endswith(_DEVICES)
    ]


def residual_norm(K: Any, b: Any, x: Any, transpose: bool) -> float:
    """‖b − K x‖ or ‖b − Kᵀ x‖, by the host's own product."""
    r = b.duplicate()
    (K.multTranspose if transpose else K.mult)(x, r)
    r.axpy(-1.0, b)
    norm: float = r.norm()
    r.destroy()
    return norm


def take_fields(pc: Any) -> None:
    """Keep the index sets that the host gave to a PCFIELDSPLIT, before its type is changed."""
    if pc.getType() != "fieldsplit":
        return
    pc.setFieldSplitType(PETSc.PC.CompositeType.ADDITIVE)  # which lists its splits without set-up
    lead = f"{prefix(pc)}fieldsplit_"
    names = [prefix(ksp).removeprefix(lead)[:-1] for ksp in pc.getFieldSplitSubKSP()]
    if fields := {name: field for name in names if (field := pc.getFieldSplitSubIS(name))}:
        pc.setAttr(_FIELDS, fields)


def print_help(owner: Any) -> None:
    """List the options under ``-help``, in PETSc's layout."""
    lead = prefix(owner)
    if lead in _helped or not PETSc.Options().hasName("help"):
        return
    _helped.add(lead)
    lines = [
        f"  -{lead}{option.key}: <default {option.default}>: {option.help} ({option.values})"
        for option in DECLARATIONS.values()
        if not option.native
    ]
    inner = (
        f"  -{lead}saddle_<role>_*: Any KSP or PC option, for an inner solver that -ksp_view names"
    )
    PETSc.Sys.Print("\n".join(["saddlekit options:", *lines, inner]), comm=owner.getComm())


def complain(owner: Any, message: str) -> None:
    """Say why a solve failed, from the first rank."""
    if owner.getComm().rank == 0:
        name = f"saddlekit ({prefix(owner)})" if prefix(owner) else "saddlekit"
        print(f"{name}: {message}", file=sys.stderr, flush=True)

"""What the plugins read from the program that hosts them, and what they tell it."""

from __future__ import annotations

import sys
from typing import Any

from petsc4py import PETSc

from saddlekit.api.petsc_operands import PetscReader, decomposition, leaves
from saddlekit.options import DECLARATIONS
from saddlekit.system.recognise import with_found_split
from saddlekit.system.source import Source

FIELDS = "saddle_fields"  # the attribute of a PC that holds index sets taken from PCFIELDSPLIT


def read_source(reader: PetscReader, pc: Any, triangular: bool) -> Source:
    """The system that `pc` is to solve, with whatever is composed on it or on its matrices."""
    K, P = pc.getOperators()

    def composed(name: str) -> Any:
        return next(filter(None, (owner.query(f"saddle_{name}") for owner in (pc, P, K))), None)

    fields, how = pc.getAttr(FIELDS) or [], "the index sets of PCFIELDSPLIT"
    if not fields and (dm := pc.getDM()):
        fields, how = decomposition(dm), "the DM"
    source = reader.assembled(K, composed("multipliers"), P, fields, how)
    hints = {name: value for name in "SWZ" if (value := composed(name))}
    return reader.with_hints(with_found_split(source, triangular), hints)


def fingerprint(pc: Any) -> list[tuple[int, int]]:
    """Something that changes whenever an operator does, or a block of a nest."""
    return [(M.id, M.stateGet()) for whole in pc.getOperators() for M in (whole, *leaves(whole))]


def take_fields(pc: Any) -> None:
    """Keep the index sets that the host gave to a PCFIELDSPLIT, before its type is changed."""
    if pc.getType() != "fieldsplit":
        return
    pc.setFieldSplitType(PETSc.PC.CompositeType.ADDITIVE)  # which lists its splits without set-up
    lead = f"{pc.getOptionsPrefix() or ''}fieldsplit_"
    names = [ksp.getOptionsPrefix().removeprefix(lead)[:-1] for ksp in pc.getFieldSplitSubKSP()]
    if fields := [field for name in names if (field := pc.getFieldSplitSubIS(name))]:
        pc.setAttr(FIELDS, fields)


def print_help(owner: Any) -> None:
    """List the options under ``-help``, in PETSc's layout."""
    if not PETSc.Options().hasName("help"):
        return
    prefix, lines = owner.getOptionsPrefix() or "", ["saddlekit options:"]
    for option in DECLARATIONS.values():
        if not option.native:
            lines.append(
                f"  -{prefix}{option.key} <{option.default}>: {option.help} ({option.values})"
            )
    lines.append(
        f"  Inner solvers: -{prefix}saddle_<h,s,k,p,b,z,schur,outer>_<any KSP or PC option>"
    )
    PETSc.Sys.Print("\n".join(lines), comm=owner.getComm())


def complain(owner: Any, message: str) -> None:
    """Say why a solve failed, once."""
    if owner.getComm().rank == 0:
        prefix = owner.getOptionsPrefix()
        print(
            f"saddlekit{f' ({prefix})' if prefix else ''}: {message}", file=sys.stderr, flush=True
        )

"""PETSc's options database. Names ignore case, and listing them marks none as used."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from petsc4py import PETSc

_SOLVER_OPTIONS = ("ksp_", "pc_", "mat_")
_CHOOSING = ("ksp_type", "pc_type", "pc_factor_mat_solver_type")


def entries(prefix: str = "") -> dict[str, str | None]:
    """The options that start with `prefix`, by the rest of their names in lower case."""
    lead = prefix.lower()
    given = ((name.lower(), value) for name, value in PETSc.Options().getAll().items())
    return {name.removeprefix(lead): value for name, value in given if name.startswith(lead)}


def configures(prefix: str) -> bool:
    """Whether the KSP with this prefix has any option, if only a monitor or a viewer."""
    return any(name.startswith(_SOLVER_OPTIONS) for name in entries(prefix))


def tunes(prefix: str) -> bool:
    """Whether an option chooses or sets up the solver with this prefix, and does not just watch."""
    return any(name.startswith(("ksp_type", "pc_", "mat_")) for name in entries(prefix))


def chooses(prefix: str) -> bool:
    """Whether an option names the Krylov method, PC or package of the KSP with this prefix."""
    return not entries(prefix).keys().isdisjoint(_CHOOSING)


@contextmanager
def defaults(prefix: str, values: Mapping[str, Any]) -> Iterator[None]:
    """Put into the database, for a while, those of `values` that the user has not set."""
    if not values:
        yield
        return
    database, given = PETSc.Options(prefix), entries(prefix)
    added = [name for name in values if name.lower() not in given]
    for name in added:
        database[name] = values[name]
    try:
        yield
    finally:
        for name in added:
            database.delValue(name)

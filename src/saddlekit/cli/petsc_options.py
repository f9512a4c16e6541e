"""Starting PETSc with the user's words, and accounting for each of them."""

import re
import signal
import sys
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from saddlekit.cli.arguments import spelled, suggestion
from saddlekit.cli.console import Console, launched
from saddlekit.cli.status import UnavailableError
from saddlekit.errors import InputError
from saddlekit.options import DECLARATIONS

PLUGIN = {"ksp_type": "python", "ksp_python_type": "saddlekit.petsc.KSP"}
_KEYS = [option.key for option in DECLARATIONS.values()]
_INNER = re.compile(r"saddle_\w+?_(ksp|pc|mat)_")
_READ_AT_EXIT = re.compile(r"options_(left|view)|citations|objects_dump|mpidump|get_total_flops")


def files_named(words: Sequence[str]) -> list[str]:
    """The options files among PETSc's words."""
    return [value for key, value in pairwise(words) if key.startswith("-options_file")]


def quoted(word: str) -> str:
    """The word as it stands in an options file."""
    return f'"{word}"' if " " in word else word


def initialise(words: Sequence[str], console: Console) -> None:
    """Start PETSc as a C program with these arguments would."""
    import petsc4py

    if words and words[-1].startswith("-options_file"):
        raise InputError(f"{words[-1]} needs the name of a file")
    for file in files_named(words):
        if not Path(file).is_file():
            raise InputError(f"{file}: there is no such options file")
    running = "petsc4py.PETSc" in sys.modules
    try:
        petsc4py.init(["saddlekit", *words])
    except ImportError as error:
        raise UnavailableError(f"petsc4py does not load ({error}); try --backend scipy") from error
    except RuntimeError as error:
        raise InputError(f"PETSc refused to start with {' '.join(words)}") from error
    from petsc4py import PETSc

    database = PETSc.Options()
    if running:
        database.insertString(" ".join(map(quoted, words)))
    else:
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # else PETSc reports `| head` as a crash
        # We report unused options ourselves, except where petsc4py is too old to list them.
        if not database.hasName("options_left"):
            database["options_left"] = bool(words) and not hasattr(database, "used")
    if PETSc.COMM_WORLD.size < launched()[1]:
        raise UnavailableError("this mpiexec does not belong to the MPI that PETSc was built with")
    console.speaks = PETSc.COMM_WORLD.rank == 0


def merge(flags: Mapping[str, Any]) -> dict[str, Any]:
    """Put the flags in PETSc's database, where they prevail, and return all that is set there."""
    database = _database()
    for name, value in flags.items():
        database[DECLARATIONS[name].key] = spelled(value)
    given = database.getAll()
    for key in given:
        if key.startswith("saddle_") and key not in _KEYS and not _INNER.match(key):
            raise InputError(f"there is no option -{key}{_suggestion(key)}")
    for key, value in (PLUGIN | {"pc_type": "python"}).items():
        if database.getString(key, value) != value:
            raise InputError(
                f"-{key} {given[key]} would replace saddlekit; -saddle_method and -saddle_outer "
                "choose the method, and options such as -saddle_h_pc_type its inner solvers"
            )
    return {
        name: option.parse(database.getString(option.key, ""))
        for name, option in DECLARATIONS.items()
        if database.hasName(option.key)
    }


def inner() -> dict[str, str]:
    """The options of the inner solvers."""
    return {key: value or "" for key, value in _database().getAll().items() if _INNER.match(key)}


def unused() -> set[str]:
    """The keys that nothing has read, and that nothing will."""
    database = _database()
    keys = database.getAll() if hasattr(database, "used") else ()
    return {key for key in keys if not database.used(key) and not _READ_AT_EXIT.match(key)}


def warn_unused(keys: Iterable[str], console: Console) -> None:
    """Name each option that had no effect."""
    for key in sorted(keys):
        console.warn(f"warning: nothing used the option -{key}{_suggestion(key)}")


def _suggestion(key: str) -> str:
    native = key.replace("saddle_", "ksp_")
    return suggestion(f"-{native if native in _KEYS else key}", [f"-{k}" for k in _KEYS])


def _database() -> Any:
    from petsc4py import PETSc

    return PETSc.Options()

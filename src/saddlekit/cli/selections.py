"""The rows that ``--fields`` and ``--multipliers`` select."""

import re
from argparse import Namespace
from typing import Any

import numpy as np

from saddlekit import files
from saddlekit.cli.runtime import Runtime
from saddlekit.errors import InputError

_RANGE = re.compile(r"(\d*):(\d*)(?::(\d*))?")
_EXAMPLE = "velocity=0:9000,pressure=9000:"


def keywords(args: Namespace, size: int, owned: np.ndarray, runtime: Runtime) -> dict[str, Any]:
    """The solver's `fields` and `multipliers`, as masks of the rows `owned` of `size` in all."""
    declared = files.Declared(float64=args.float64)
    found: dict[str, Any] = {}
    if args.fields is not None:
        names, numbers = _from_root(lambda: _fields(args.fields, size, declared), owned, runtime)
        found["fields"] = {name: numbers == number for number, name in enumerate(names)}
    if (text := args.multipliers) is None:
        return found
    fields, named = found.get("fields", {}), [name.strip() for name in text.split(",")]
    if all(name in fields for name in named):
        return found | {"multipliers": np.any([fields[name] for name in named], axis=0)}
    if fields and not (_RANGE.fullmatch(text) or files.split_name(text)[0].exists()):
        raise InputError(f"--multipliers {text}: the fields are {', '.join(fields)}")
    _, mask = _from_root(lambda: ([], _multipliers(text, size, declared)), owned, runtime)
    return found | {"multipliers": mask == 1}


def _from_root(task: Any, owned: np.ndarray, runtime: Runtime) -> tuple[list[str], np.ndarray]:
    """Have rank 0 make some names and a number for each row; each rank gets its rows' numbers."""
    numbers = np.empty(0)

    def names() -> list[str]:
        nonlocal numbers
        made, numbers = task()
        return made

    return runtime.on_root(names), runtime.look_up(numbers, owned)


def _range(text: str, size: int) -> np.ndarray | None:
    """The rows that START:STOP:STEP selects, or None if the text is no range."""
    if not (span := _RANGE.fullmatch(text.strip())):
        return None
    start, stop, step = int(span[1] or 0), int(span[2] or size), int(span[3] or 1)
    return np.arange(start, stop, step) if stop <= size and step else np.empty(0, int)


def _multipliers(text: str, size: int, declared: files.Declared) -> np.ndarray:
    """A 1 for each row of y, and a 0 for each other row."""
    rows = _range(text, size)
    if rows is None:
        rows = files.read_vector(text, declared)
        if rows.size == size and np.isin(rows, (0, 1)).all():
            rows = np.flatnonzero(rows)
    if not 0 < rows.size < size or ((rows < 0) | (rows >= size) | (rows % 1 != 0)).any():
        raise InputError(f"--multipliers {text}: expected some of the rows 0 to {size - 1}")
    return np.isin(np.arange(size), rows).astype(int)


def _fields(text: str, size: int, declared: files.Declared) -> tuple[list[str], np.ndarray]:
    """The fields' names, and for each row the position of its field among them."""
    if files.split_name(text)[0].exists() or not ("=" in text or _RANGE.match(text)):
        return files.read_labels(text, size, declared)
    names: list[str] = []
    numbers = np.full(size, -1)
    for item in text.split(","):
        name, _, span = (part.strip() for part in item.partition("="))
        rows = _range(span, size)
        if not name or rows is None:
            raise InputError(f"--fields: {item!r} is not NAME=START:STOP[:STEP], as in {_EXAMPLE}")
        if not rows.size:
            raise InputError(f"--fields: {item!r} should select some of the rows 0 to {size - 1}")
        if (taken := rows[numbers[rows] >= 0]).size:
            other = names[numbers[taken[0]]]
            raise InputError(f"--fields: row {taken[0]} is in both {other} and {name}")
        if name not in names:  # a name that is repeated joins its ranges
            names.append(name)
        numbers[rows] = names.index(name)
    if (left := np.flatnonzero(numbers < 0)).size:
        raise InputError(f"--fields: row {left[0]} is in no field ({left.size} such rows in all)")
    return names, numbers

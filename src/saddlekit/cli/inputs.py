"""From the arguments to a system."""

from __future__ import annotations

import re
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np

from saddlekit import files, gallery
from saddlekit.cli.arguments import SIZE, suggestion
from saddlekit.cli.console import Console
from saddlekit.cli.runtime import Runtime, System
from saddlekit.errors import InputError


def load(args: Namespace, runtime: Runtime, console: Console) -> System:
    """The system that the arguments name. If they give no b, it has a test load."""
    if is_gallery(args):
        if args.rhs is not None or args.multipliers is not None:
            raise InputError("a gallery problem has a right-hand side and multipliers of its own")
        console.doing(f"building {args.system}")
        system = runtime.from_gallery(gallery.build(args.system, args.size or SIZE.default))
    elif args.size is not None:
        raise InputError(f"--size is for the gallery, which has {', '.join(gallery.FAMILIES)}")
    else:
        console.doing(f"reading {args.system or 'the blocks'}")
        system = _blocks(args, runtime) if args.system is None else _assembled(args, runtime)
    system.name = Path(args.system or args.H).name
    if not has_rhs(args):
        system.test_load = True
        system.b = runtime.product(system.K, np.cos(numbers(system, runtime) ** 2.0))
    return system


def is_gallery(args: Namespace) -> bool:
    """Whether the system is a name in the gallery; a file of that name comes first."""
    return args.system in gallery.FAMILIES and not Path(args.system).is_file()


def has_rhs(args: Namespace) -> bool:
    """Whether the arguments say what b is."""
    return is_gallery(args) or any(file is not None for file in (args.rhs, args.f, args.g))


def numbers(system: System, runtime: Runtime) -> np.ndarray:
    """The user's numbers for the rows that this rank owns."""
    return runtime.row_ids(system.K) if system.numbers is None else system.numbers


def renumbered(
    rows: list[int], text: str, system: System, runtime: Runtime
) -> tuple[list[int], str]:
    """Rows of K, and a message that names some of them, in the user's numbering."""
    if system.numbers is None or not rows:
        return rows, text
    theirs = runtime.look_up(system.numbers, np.array(rows)).tolist()
    names = dict(zip(map(str, rows), map(str, theirs), strict=True))
    listed = lambda found: ", ".join(names.get(row, row) for row in found[0].split(", "))
    return theirs, re.sub(r"(?:(?<=row )|(?<=rows ))\d+(?:, \d+)*", listed, text)


def read_vector(file: str, length: int, owner: str, runtime: Runtime) -> Any:
    """A vector with an entry for each row of the matrix called `owner`."""
    vector = runtime.vector(file)
    if vector.size != length:
        raise InputError(f"{file}: it has {vector.size} entries, but {owner} has {length} rows")
    return vector


def _assembled(args: Namespace, runtime: Runtime) -> System:
    close = suggestion(args.system, gallery.FAMILIES)
    if close and not Path(args.system).suffix and not files.split_name(args.system)[0].exists():
        raise InputError(f"{args.system}: there is no such file or gallery problem{close}")
    system = System(runtime.matrix(args.system))
    size = _square(system.K, args.system, "K", runtime)
    if args.rhs is not None:
        system.b = read_vector(args.rhs, size, "K", runtime)
    if args.multipliers is not None:
        rows = runtime.on_root(lambda: _multipliers(args.multipliers, size))
        system.keywords["multipliers"] = np.isin(runtime.row_ids(system.K), rows)
    return system


def _multipliers(text: str, size: int) -> np.ndarray:
    if span := re.fullmatch(r"(\d*):(\d*)", text):
        rows = np.arange(int(span[1] or 0), min(int(span[2] or size), size + 1))
    else:
        rows = files.read_vector(text)
        if rows.size == size and np.isin(rows, (0, 1)).all():
            rows = np.flatnonzero(rows)
    if not 0 < rows.size < size or ((rows < 0) | (rows >= size) | (rows % 1 != 0)).any():
        raise InputError(f"--multipliers {text}: expected some of the rows 0 to {size - 1}")
    return rows


def _blocks(args: Namespace, runtime: Runtime) -> System:
    H, A = runtime.matrix(args.H), runtime.matrix(args.A)
    n, (m, columns) = _square(H, args.H, "H", runtime), runtime.shape(A)
    if columns != n:
        hint = "; is it transposed?" if m == n else ""
        raise InputError(f"{args.A}: A is {m}×{columns}, but H has {n} columns{hint}")
    C = None if args.C is None else runtime.matrix(args.C)
    if C is not None and (size := _square(C, args.C, "C", runtime)) != m:
        raise InputError(f"{args.C}: C has {size} rows, but A has {m}")
    f = None if args.f is None else read_vector(args.f, n, "H", runtime)
    g = None if args.g is None else read_vector(args.g, m, "A", runtime)
    return runtime.from_blocks(H, A, C, f, g)


def _square(M: Any, file: str, name: str, runtime: Runtime) -> int:
    rows, columns = runtime.shape(M)
    if not rows:
        raise InputError(f"{file}: {name} has no rows")
    if rows != columns:
        hint = "; a list of entries needs a Matrix Market header" if columns == 3 else ""
        raise InputError(f"{file}: {name} is {rows}×{columns}, and should be square{hint}")
    return rows

"""From the arguments to a system."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import saddlekit
from saddlekit import files, gallery
from saddlekit.cli import grid, selections
from saddlekit.cli.arguments import SIZE, suggestion
from saddlekit.cli.console import Console
from saddlekit.cli.runtime import Runtime, System
from saddlekit.errors import InputError


def load(args: Namespace, runtime: Runtime, console: Console) -> System:
    """The system that the arguments name. If they give no b, it has a test load."""
    if is_gallery(args):
        if any(given is not None for given in (args.rhs, args.multipliers, args.fields)):
            raise InputError("a gallery problem has a right-hand side and fields of its own")
        console.doing(f"building {args.system}")
        system = runtime.from_gallery(gallery.build(args.system, args.size or SIZE.default))
    elif args.size is not None:
        raise InputError(f"--size is for the gallery, which has {', '.join(gallery.FAMILIES)}")
    else:
        console.doing(f"reading {args.system or 'the blocks'}")
        system = _assembled(args, runtime) if args.H is None else _blocks(args, runtime)
    system.name = Path(args.system or args.H or "the grid").name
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


def diagnose(system: System, runtime: Runtime, factorise: bool | None) -> saddlekit.Diagnosis:
    """Examine the system. The messages and `rows` number its rows as the user does."""
    options = runtime.options | {"factorise": factorise}
    if system.blocks is None:
        b = None if system.test_load else system.b
        return saddlekit.diagnose(system.K, b=b, **system.keywords | options)
    blocks = system.blocks | ({"f": None, "g": None} if system.test_load else {})
    found = saddlekit.diagnose(**blocks, **options)
    found.multipliers = runtime.row_ids(system.K)[system.blocks["H"].local_size[0] :]
    return found


def read_vector(file: str, length: int, owner: str, args: Namespace, runtime: Runtime) -> Any:
    """A vector with an entry for each row of the matrix called `owner`."""
    vector = runtime.vector(file, _declared(args, runtime))
    if vector.size != length:
        raise InputError(f"{file}: it has {vector.size} entries, but {owner} has {length} rows")
    return vector


def _declared(args: Namespace, runtime: Runtime) -> files.Declared:
    """What the flags say of PETSc binary files."""
    sbaij = args.sbaij or (False if runtime.options.get("triangular") else None)
    return files.Declared(sbaij=sbaij, float64=args.float64)


def _whole_matrix(args: Namespace, runtime: Runtime) -> Any:
    declared = _declared(args, runtime)
    if args.row:  # off the diagonal, a triangle is never half of a symmetric block
        as_stored = replace(declared, sbaij=False)
        read = lambda file, on_diagonal: runtime.matrix(
            file, declared if on_diagonal else as_stored
        )
        return grid.assemble(args.row, read, runtime)
    close = suggestion(args.system, gallery.FAMILIES)
    if close and not Path(args.system).suffix and not files.split_name(args.system)[0].exists():
        raise InputError(f"{args.system}: there is no such file or gallery problem{close}")
    return runtime.matrix(args.system, replace(declared, system=True))


def _assembled(args: Namespace, runtime: Runtime) -> System:
    system = System(_whole_matrix(args, runtime))
    size = _square(system.K, args.system or "the grid", "K", runtime)
    if args.rhs is not None:
        system.b = read_vector(args.rhs, size, "K", args, runtime)
    system.keywords = selections.keywords(args, size, runtime.row_ids(system.K), runtime)
    return system


def _blocks(args: Namespace, runtime: Runtime) -> System:
    declared = _declared(args, runtime)
    H, A = runtime.matrix(args.H, declared), runtime.matrix(args.A, replace(declared, sbaij=False))
    n, (m, columns) = _square(H, args.H, "H", runtime), runtime.shape(A)
    if columns != n:
        hint = "; is it transposed?" if m == n else ""
        raise InputError(f"{args.A}: A is {m}×{columns}, but H has {n} columns{hint}")
    C = None if args.C is None else runtime.matrix(args.C, declared)
    if C is not None and (size := _square(C, args.C, "C", runtime)) != m:
        raise InputError(f"{args.C}: C has {size} rows, but A has {m}")
    f = None if args.f is None else read_vector(args.f, n, "H", args, runtime)
    g = None if args.g is None else read_vector(args.g, m, "A", args, runtime)
    return runtime.from_blocks(H, A, C, f, g)


def _square(M: Any, file: str, name: str, runtime: Runtime) -> int:
    rows, columns = runtime.shape(M)
    if not rows:
        raise InputError(f"{file}: {name} has no rows")
    if rows != columns:
        hint = "; a list of entries needs a Matrix Market header" if columns == 3 else ""
        raise InputError(f"{file}: {name} is {rows}×{columns}, and should be square{hint}")
    return rows

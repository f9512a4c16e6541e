"""The files that a command writes: checked before the work, and written whole or not at all."""

import signal
from argparse import Namespace
from collections.abc import Callable
from contextlib import AbstractContextManager
from importlib import import_module
from pathlib import Path
from typing import Any

from saddlekit import files
from saddlekit.cli import petsc_options
from saddlekit.cli.arguments import files_named
from saddlekit.cli.console import launched, on_interrupt
from saddlekit.cli.runtime import Runtime
from saddlekit.errors import InputError

_PICTURES = (".png", ".pdf", ".svg")


def prepare_plot(args: Namespace) -> None:
    """Check the plot's name, and load matplotlib, which may run a program to list the fonts."""
    if args.plot is not None:
        if Path(args.plot).suffix.lower() not in _PICTURES:
            raise InputError(f"{args.plot}: a plot's name ends in {', '.join(_PICTURES)}")
        import_module("matplotlib.figure" if launched()[0] == 0 else "matplotlib")


def check(args: Namespace, runtime: Runtime) -> None:
    """Refuse an output that cannot be written, or that would replace an input."""
    runtime.on_root(lambda: _check_files(args))


def _check_files(args: Namespace) -> None:
    named = files_named(args) + petsc_options.files_named(args.petsc)
    taken = {files.split_name(name)[0]: "an input" for name in named}
    for flag in ("output", "plot"):
        if (file := getattr(args, flag, None)) is None:
            continue
        path = Path(file)
        for other, role in taken.items():
            linked = path.exists() and other.exists() and path.samefile(other)
            if linked or path.resolve() == other.resolve():
                raise InputError(f"{file} is {role} too; give --{flag} another name")
        files.check_writable(file, vector=(args.command, flag) == ("solve", "output"))
        taken[path] = "the output"


def tidily() -> AbstractContextManager[None]:
    """Let Ctrl-C unwind, so that a draft is removed."""
    return on_interrupt(signal.default_int_handler)


def write(file: str, fill: Callable[[Path], Any], runtime: Runtime) -> None:
    """Have `fill` write a draft on rank 0, which then becomes the file."""

    def task() -> None:
        with files.replacing(file) as draft:
            fill(draft)

    with tidily():
        runtime.on_root(task)


def draw(file: str, picture: str, runtime: Runtime, *data: Any) -> None:
    """Save the figure that the function of this name in `plots` makes of `data`."""

    def fill(draft: Path) -> None:
        from saddlekit.cli import plots  # which needs matplotlib, an optional package

        figure = getattr(plots, picture)(*data)
        figure.savefig(draft, format=Path(file).suffix[1:].lower(), dpi=130)

    write(file, fill, runtime)

"""Choosing and starting the runtime."""

from argparse import Namespace
from importlib.util import find_spec

from saddlekit.cli import petsc_options
from saddlekit.cli.console import Console, launched
from saddlekit.cli.runtime import Runtime
from saddlekit.cli.status import UnavailableError
from saddlekit.errors import InputError


def start(args: Namespace, console: Console) -> Runtime:
    """PETSc if it is installed, unless scipy is asked for."""
    needs = f"{args.petsc[0]} is a PETSc option" if args.petsc else None
    if launched()[1] > 1:
        needs = "several ranks need PETSc"
    if args.backend == "scipy":
        if needs:
            raise InputError(f"{needs}, so leave out --backend scipy")
        return Runtime(args.options)
    if missing := [name for name in ("petsc4py", "mpi4py") if not find_spec(name)]:
        if needs or args.backend:
            raise UnavailableError(
                f"{needs or '--backend petsc needs PETSc'}, but {missing[0]} is not installed "
                "(conda-forge has petsc4py and mpi4py). Without it, run one process, and use the "
                f"options of saddlekit {args.command} --help"
            )
        return Runtime(args.options)

    console.doing("starting PETSc")
    petsc_options.initialise(args.petsc, console)
    # Importing this any sooner would start PETSc without the user's options.
    from saddlekit.cli.petsc_runtime import PetscRuntime

    return PetscRuntime(petsc_options.merge(args.options))

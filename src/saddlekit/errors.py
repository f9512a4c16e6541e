"""The exceptions. Under MPI each one is raised on every rank together."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from saddlekit.result import Result


class SaddleError(Exception):
    """Root of every error that saddlekit raises."""


class InputError(SaddleError, ValueError):
    """The operands or options are malformed, or the chosen method cannot take them."""


class SetupError(InputError):
    """A method cannot start on this system, though another method may."""


class RealBuildError(InputError):
    """Complex data has met a PETSc with real scalars. The argument names the data."""

    def __str__(self) -> str:
        return (
            f"{self.args[0]} is complex, and this PETSc has real scalars; use a complex build "
            "(conda-forge's petsc=*=complex*), or the scipy back end in one process"
        )


class ConvergenceError(SaddleError, RuntimeError):
    """No verified answer was found; ``result`` holds the best iterate and the reason."""

    def __init__(self, result: Result) -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        return self.result.message

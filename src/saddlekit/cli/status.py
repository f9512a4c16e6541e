"""Exit codes, and which one an outcome earns."""

import enum
import sys
import traceback

from saddlekit.errors import InputError, SaddleError
from saddlekit.result import Reason

_EXTRAS = {"matplotlib": "plot", "skfem": "gallery"}


class Status(enum.IntEnum):
    """What the command's exit code means."""

    OK = 0
    FAULT = 1
    BAD_INPUT = 2
    NOT_CONVERGED = 3
    NO_SOLUTION = 4
    UNAVAILABLE = 5
    INTERRUPTED = 130
    BROKEN_PIPE = 141

    @classmethod
    def of(cls, reason: Reason) -> Status:
        """The code for a solve that ended so."""
        if reason.converged:
            return cls.OK
        return cls.NO_SOLUTION if reason is Reason.INCONSISTENT else cls.NOT_CONVERGED


class UnavailableError(SaddleError):
    """The command needs something that is not installed."""


def explain(error: Exception) -> tuple[Status, str, bool]:
    """The code and the message for an error, and whether every rank has met it."""
    if isinstance(error, InputError):
        return Status.BAD_INPUT, str(error), True
    if isinstance(error, UnavailableError):
        return Status.UNAVAILABLE, str(error), True
    if isinstance(error, ModuleNotFoundError) and (extra := _EXTRAS.get(error.name or "")):
        advice = f"this needs {error.name}, which saddlekit's extra [{extra}] installs"
        return Status.UNAVAILABLE, advice, True
    if isinstance(error, MemoryError):
        return Status.UNAVAILABLE, f"out of memory. {error}".strip(), False
    traceback.print_exception(error, file=sys.stderr)
    return Status.FAULT, f"internal fault: {error!r}", False

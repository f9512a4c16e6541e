"""How a fault in a file reaches the user."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from saddlekit.errors import InputError

FileName = str | os.PathLike[str]


@contextmanager
def blame(file: FileName) -> Iterator[None]:
    """Turn whatever goes wrong inside into an InputError that names the file."""
    try:
        yield
    except MemoryError as error:
        raise InputError(f"{file}: it claims more than memory holds. {error}".strip()) from error
    except Exception as error:
        raise InputError(f"{file}: {getattr(error, 'strerror', None) or error}") from error


@contextmanager
def parsing(form: str) -> Iterator[None]:
    """Explain a library parser's failure; on damaged data they raise errors of every type."""
    try:
        yield
    except InputError, MemoryError:
        raise
    except Exception as error:
        raise InputError(f"truncated or malformed {form}: {error}") from error


def require_memory(words: int, what: str) -> None:
    """Refuse an allocation that the system would grant lazily and then kill us for using."""
    if os.name == "posix" and 8 * words > os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"):
        raise MemoryError(f"{what} needs {8 * words / 2**30:.3g} GiB")

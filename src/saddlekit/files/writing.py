"""Write a vector in the format that its file's name implies, whole or not at all."""

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
import scipy.io
from numpy.typing import ArrayLike

from saddlekit.errors import InputError
from saddlekit.files import compression, petsc_binary
from saddlekit.files.faults import FileName, blame

_PETSC_SUFFIXES = (".petsc", ".bin", ".dat")
_TEXT = {"f": "%.17g", "c": "%.17g%+.17gj"}
_WRITERS: dict[str, Callable[[IO[bytes], np.ndarray], object]] = {
    ".mtx": lambda out, z: scipy.io.mmwrite(out, z[:, None], precision=17, symmetry="general"),
    ".npy": np.save,
    ".npz": lambda out, z: np.savez(out, z=z),
    ".mat": lambda out, z: scipy.io.savemat(out, {"z": z}, oned_as="column"),
    **dict.fromkeys([".txt", ".csv"], lambda out, z: np.savetxt(out, z, _TEXT[z.dtype.kind])),
}


def write_vector(file: FileName, z: ArrayLike) -> None:
    """Write z without loss of precision, replacing ``file`` atomically.

    Parameters
    ----------
    file : str or path
        Its name ends in ``.mtx``, ``.npy``, ``.npz``, ``.mat``, ``.txt`` or ``.csv``, or for PETSc
        binary in ``.petsc``, ``.bin`` or ``.dat``; ``.gz``, ``.bz2`` or ``.xz`` may follow. In
        ``.npz`` and ``.mat`` files the variable is called z.
    z : array_like
        A real or complex vector.

    Raises
    ------
    InputError
        If the file cannot be written. An older file of that name is then left as it was.
    """
    z = np.asarray(z)
    if z.ndim != 1 or z.dtype.kind not in "biufc":
        raise InputError(f"{file}: expected a vector, but got {z.dtype} of shape {z.shape}")
    write_pieces(file, z.size, [z.astype(complex if z.dtype.kind == "c" else float)], np.int32)


def check_writable(file: FileName, vector: bool = True) -> None:
    """Find out, before any work is done, whether a file can be written.

    Parameters
    ----------
    file : str or path
    vector : bool
        Whether the name must also imply a format of `write_vector`.

    Raises
    ------
    InputError
        If it cannot.
    """
    with blame(file):
        if vector:
            _suffix(file)
        with _scratch(file):
            pass


@contextmanager
def replacing(file: FileName) -> Iterator[Path]:
    """Write a file whole or not at all.

    Yields
    ------
    Path
        A draft to write, which replaces ``file`` atomically if nothing goes wrong.
    """
    with blame(file), _scratch(file) as scratch:
        yield (draft := Path(scratch, "draft"))
        with draft.open("ab") as stream:
            os.fsync(stream)
        draft.replace(Path(file).resolve())


def write_pieces(file: FileName, n: int, pieces: Iterable[np.ndarray], integer: Any) -> None:
    """Write the vector of length n that ``pieces`` make up; ``integer`` is PETSc's index type."""
    with replacing(file) as draft:
        suffix = _suffix(file)
        with draft.open("wb") as stream:
            if suffix in _PETSC_SUFFIXES:
                petsc_binary.write(stream, n, pieces, integer)
            else:
                _WRITERS[suffix](stream, np.concatenate(list(pieces)))
        if codec := compression.BY_SUFFIX.get(Path(file).suffix.lower()):
            draft.write_bytes(codec.compress(draft.read_bytes()))


def is_petsc_binary(file: FileName) -> bool:
    """Whether the name implies that format."""
    return any(suffix in _PETSC_SUFFIXES for suffix in Path(Path(file).name.lower()).suffixes[-2:])


def _suffix(file: FileName) -> str:
    name = Path(Path(file).name.lower())
    suffix = Path(name.stem).suffix if name.suffix in compression.BY_SUFFIX else name.suffix
    known = [*_WRITERS, *_PETSC_SUFFIXES]
    if suffix not in known:
        raise InputError(f"the name implies no format; end it in one of {', '.join(known)}")
    return suffix


def _scratch(file: FileName) -> tempfile.TemporaryDirectory[str]:
    """A directory on the target's file system, from which a rename is atomic."""
    target = Path(file).resolve()
    if target.exists() and not target.is_file():
        raise InputError("it exists and is not a regular file")
    if target.exists() and not os.access(target, os.W_OK):
        raise InputError("it exists and is read-only")
    return tempfile.TemporaryDirectory(prefix=".saddlekit-", dir=target.parent)

"""Recognise a file's format, choose an array in it, and make that a matrix or a vector."""

import io
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np
import scipy.io
import scipy.sparse as sp

from saddlekit.errors import InputError
from saddlekit.files import compression, harwell_boeing, matrix_market, petsc_binary, table
from saddlekit.files.faults import FileName, blame, parsing, require_memory
from saddlekit.files.petsc_binary import UNDECLARED, Declared

Role = Literal["matrix", "vector"]

# Formats that are recognised by their first bytes only to be refused by name.
_UNSUPPORTED = {
    rb"MATLAB 7\.3|\x89HDF": "HDF5 and MATLAB 7.3 are not supported; in MATLAB, save with -v7",
    rb"(?s).{257}ustar[\0 ]": "it is a tar archive; unpack it first",
    rb"\x1f\x9d": "it is compressed by compress (.Z); unpack it first",
    rb"\x28\xb5\x2f\xfd": "it is compressed by Zstandard; unpack it first",
    rb"7z\xbc\xaf": "it is a 7-Zip archive; unpack it first",
    rb"\xd0\xcf\x11\xe0": "it is an Excel workbook; save it as CSV",
    rb"\xff\xfe|\xfe\xff": "it is UTF-16 text; save it as UTF-8",
    rb"\s*Mat Object:": "it is MatView's ASCII output; write it with a binary viewer",
    rb"(?s)# Created by Octave.*?(?:# type: sparse|# name:.*# name:)": (
        "it holds a sparse matrix or several variables in Octave's text format; save with -v7"
    ),
    harwell_boeing.SUPPLEMENT: (
        "Rutherford–Boeing supplementary files are not supported; save the vector as Matrix Market"
    ),
}
_MISPLACED_BANNER = re.compile(rb"(?is).{0,4096}?%%MatrixMarket")


def read_matrix(file: FileName, declared: Declared = UNDECLARED) -> sp.csr_array:
    """Read a matrix.

    Parameters
    ----------
    file : str or path
        A file, or ``file:name`` for one of several arrays in it.
    declared : Declared, optional
        What is known of a PETSc binary file beyond its content.

    Returns
    -------
    scipy.sparse.csr_array
        In float64 or complex128, with symmetric storage expanded and repeated entries summed.

    Raises
    ------
    InputError
        If the file is missing, malformed or ambiguous. The message names it and the cause.
    """
    with blame(file):
        array = _read(file, "matrix", declared)
        matrix = sp.csr_array(array if sp.issparse(array) else np.atleast_2d(array))
        matrix.sum_duplicates()
        return matrix


def read_vector(file: FileName, declared: Declared = UNDECLARED) -> np.ndarray:
    """Read one row or one column of numbers.

    Parameters
    ----------
    file, declared
        As for `read_matrix`, which raises the same errors.

    Returns
    -------
    numpy.ndarray
        A flat array of float64 or complex128.
    """
    with blame(file):
        array = _read(file, "vector", declared)
        if array.ndim == 2 and min(array.shape) > 1:
            raise InputError(
                f"expected one row or one column, but it holds {_size(array)} numbers "
                "(in plain text, a comma separates columns)"
            )
        return (array.toarray() if sp.issparse(array) else array).ravel()


def split_name(file: FileName) -> tuple[Path, str | None]:
    """Split ``file:name``, unless the colon is a part of the file's own name.

    Returns
    -------
    path : Path
    name : str or None
        The array that is named after the colon.
    """
    path, _, name = os.fspath(file).rpartition(":")
    if path and Path(path).is_file() and not Path(file).exists():
        return Path(path), name
    return Path(file), None


def choose(arrays: Mapping[str, Any], name: str | None, role: Role) -> str:
    """The name of the array that is meant: the one given, or the only one that fits the role."""
    if name is None:
        fitting = [key for key, array in arrays.items() if len(arrays) == 1 or _role(array) == role]
        if len(fitting) == 1:
            return fitting[0]
    elif name in arrays:
        return name
    if name is not None and "" in arrays:
        raise InputError(f"its one array has no name; leave out ':{name}'")
    if not arrays:
        raise InputError("it holds no numeric array")
    listing = ", ".join(f"{key} ({_size(array)})" for key, array in arrays.items())
    problem = f"cannot tell which {role} is meant" if name is None else f"there is no {name!r}"
    raise InputError(f"{problem}; write FILE:NAME with one of {listing}")


def _size(array: Any) -> str:
    return " x ".join(map(str, array.shape)) or "scalar"


def _role(array: Any) -> Role | None:
    long_axes = sum(length != 1 for length in array.shape)
    if sp.issparse(array) or long_axes == 2 or getattr(array, "kind", None) == "mat":
        return "matrix"
    return "vector" if long_axes == 1 else None


def _read(file: FileName, role: Role, declared: Declared) -> Any:
    """The chosen array, checked, in double precision and with at most two axes."""
    path, name = split_name(file)
    arrays = _parse(compression.expanded(path.read_bytes()), path, declared)
    array = arrays[choose(arrays, name, role)]
    if isinstance(array, petsc_binary.Record):
        array = array.array(declared)
    if array.dtype.kind not in "biufc":
        raise InputError(f"its entries are {array.dtype.name}, and should be numbers")
    if array.ndim > 2:
        raise InputError(f"expected a {role}, but it holds a {_size(array)} array")
    require_memory(sum(array.shape), f"a {_size(array)} {role}")
    if sp.issparse(array) and array.format in ("csr", "csc", "bsr"):
        with parsing("sparse matrix"):
            array.check_format(full_check=True)
    return array.astype(complex if array.dtype.kind == "c" else float, copy=False)


def _parse(data: bytes, path: Path, declared: Declared) -> Mapping[str, Any]:
    """A file's arrays by name; the name is empty in formats that hold just one."""
    if not data:
        raise InputError("it is empty, and so holds no numbers")
    if petsc_binary.index_type(data):
        return petsc_binary.scan(data, declared)
    if matrix_market.BANNER.match(data):
        return {"": matrix_market.read(data)}
    if harwell_boeing.HEADER.match(data):
        return harwell_boeing.read(data)
    if data.startswith(b"\x93NUMPY"):
        with parsing(".npy file"):
            return {"": np.load(io.BytesIO(data), allow_pickle=False)}
    if data.startswith((b"PK\3\4", b"PK\5\6")):
        return _archive(data)
    for start, refusal in _UNSUPPORTED.items():
        if re.match(start, data):
            raise InputError(refusal)
    if b"\0" in data:
        if not (data.startswith(b"MATLAB") or ".mat" in map(str.lower, path.suffixes)):
            raise InputError(
                "it is not Matrix Market, Harwell–Boeing, PETSc binary, .npz, .npy, MATLAB .mat "
                "or UTF-8 text"
            )
        with parsing("MATLAB file"):
            return dict(_variables(scipy.io.loadmat(io.BytesIO(data), spmatrix=False)))
    # Taken for tables, these would lose their headers without a word.
    if ".mtx" in path.suffixes or _MISPLACED_BANNER.match(data):
        raise InputError("it does not start with a '%%MatrixMarket matrix ...' line")
    if any(map(harwell_boeing.SUFFIX.fullmatch, path.suffixes)):
        raise InputError(
            "truncated or malformed Harwell–Boeing header: expected a title, the numbers of "
            "lines, and a type such as RSA with the sizes, on a line each"
        )
    return {"": table.read(data)}


def _archive(data: bytes) -> Mapping[str, Any]:
    """The arrays that numpy's ``savez`` or scipy's ``save_npz`` put in a zip archive."""
    with parsing(".npz file"), np.load(io.BytesIO(data), allow_pickle=False) as archive:
        if {"format", "shape", "data"} <= archive.keys():
            return {"": sp.load_npz(io.BytesIO(data))}
        if {"[Content_Types].xml", "mimetype"} & archive.keys():
            raise InputError("it is a workbook (.xlsx or .ods); save it as CSV")
        arrays = {key: a for key, a in archive.items() if isinstance(a, np.ndarray)}
        if archive.keys() and not arrays:
            raise InputError("it is a zip archive, and not an .npz file; unpack it first")
        return arrays


def _variables(struct: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """MATLAB's numeric variables, with the fields of structs as ``struct.field``."""
    for name, value in struct.items():
        if name.startswith("__") or not hasattr(value, "dtype"):
            continue
        if value.dtype.names and value.size == 1:
            fields = dict(zip(value.dtype.names, value.item(), strict=True))
            yield from _variables(fields, f"{prefix}{name}.")
        elif value.dtype.kind in "biufc":
            yield prefix + name, value

"""Recognise a file's format, choose an array in it, and make that a matrix or a vector."""

import gzip
import io
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np
import scipy.io
import scipy.sparse as sp

from saddlekit.errors import InputError
from saddlekit.files import petsc_binary, text
from saddlekit.files.faults import FileName, blame, parsing, require_memory

Role = Literal["matrix", "vector"]


def read_matrix(file: FileName) -> sp.csr_array:
    """The matrix in ``file`` or ``file:name``, in float64, with repeated entries summed."""
    with blame(file):
        array = _read(file, "matrix")
        matrix = sp.csr_array(array if sp.issparse(array) else np.atleast_2d(array))
        matrix.sum_duplicates()
        return matrix


def read_vector(file: FileName) -> np.ndarray:
    """The row or column in ``file`` or ``file:name``, as a flat float64 array."""
    with blame(file):
        array = _read(file, "vector")
        if array.ndim == 2 and min(array.shape) > 1:
            raise InputError(
                f"expected one row or one column, but it holds {_size(array)} numbers "
                "(in plain text, a comma separates columns)"
            )
        return (array.toarray() if sp.issparse(array) else array).ravel()


def split_name(file: FileName) -> tuple[Path, str | None]:
    """Split ``file:name``, unless the colon is a part of the file's own name."""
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


def _read(file: FileName, role: Role) -> Any:
    """The chosen array, checked, as float64 with at most two axes."""
    path, name = split_name(file)
    arrays = _parse(path.read_bytes(), path)
    array = arrays[choose(arrays, name, role)]
    if isinstance(array, petsc_binary.Record):
        array = array.array()
    if array.dtype.kind not in "biuf":
        raise InputError(f"its entries are {array.dtype.name}, but saddlekit needs real numbers")
    if array.ndim > 2:
        raise InputError(f"expected a {role}, but it holds a {_size(array)} array")
    require_memory(sum(array.shape), f"a {_size(array)} {role}")
    if sp.issparse(array) and array.format in ("csr", "csc", "bsr"):
        with parsing("sparse matrix"):
            array.check_format(full_check=True)
    return array.astype(float, copy=False)


def _parse(data: bytes, path: Path) -> Mapping[str, Any]:
    """A file's arrays by name; the name is empty in formats that hold just one."""
    if data.startswith(b"\x1f\x8b"):
        with parsing("gzip file"):
            data = gzip.decompress(data)
    if petsc_binary.index_type(data):
        return petsc_binary.scan(data)
    if text.BANNER.match(data):
        return {"": text.read_matrix_market(data)}
    if data.startswith(b"\x93NUMPY"):
        with parsing(".npy file"):
            return {"": np.load(io.BytesIO(data), allow_pickle=False)}
    if data.startswith(b"PK"):
        with parsing(".npz file"), np.load(io.BytesIO(data), allow_pickle=False) as archive:
            if {"format", "shape", "data"} <= archive.keys():
                return {"": sp.load_npz(io.BytesIO(data))}
            return {key: a for key, a in archive.items() if isinstance(a, np.ndarray)}
    if data.startswith((b"MATLAB 7.3", b"\x89HDF")):
        raise InputError("HDF5 and MATLAB 7.3 files are not supported; in MATLAB, save with -v7")
    if data.startswith(b"MATLAB") or (path.suffix.lower() == ".mat" and b"\0" in data):
        with parsing("MATLAB file"):
            return dict(_variables(scipy.io.loadmat(io.BytesIO(data), spmatrix=False)))
    if data.startswith(b"# Created by Octave") and data.count(b"# name:") > 1:
        raise InputError("it holds several variables in Octave's text format; save with -v7")
    if data.startswith(b"ustar", 257):
        raise InputError("it is a tar archive; unpack it first")
    if ".mtx" in path.suffixes:
        raise InputError("it does not start with a '%%MatrixMarket matrix ...' line")
    return {"": text.read_table(data)}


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

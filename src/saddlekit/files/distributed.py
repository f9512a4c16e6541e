"""Files to and from distributed PETSc objects.

Only rank 0 touches the file, and PETSc moves the data. PETSc binary files stream through rank 0, so
that no rank holds a whole matrix or vector; the other formats have serial parsers and are shared
out once read. Rows and columns are always laid out as by PETSC_DECIDE, so blocks loaded from
separate files conform.
"""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp

from saddlekit.errors import InputError, RealBuildError
from saddlekit.files import petsc_binary
from saddlekit.files.faults import FileName, blame
from saddlekit.files.petsc_binary import UNDECLARED, Declared
from saddlekit.files.reading import Role, choose, read_matrix, read_vector, split_name
from saddlekit.files.writing import is_petsc_binary, write_pieces

if TYPE_CHECKING:
    from petsc4py import PETSc

_PIECE = 1 << 22  # entries of a vector that rank 0 fetches at once


def load_mat(file: FileName, comm: Any = None, declared: Declared = UNDECLARED) -> PETSc.Mat:
    """Load a matrix on all ranks. Collective.

    Parameters
    ----------
    file : str or path
        A file, or ``file:name`` for one of several arrays in it.
    comm : PETSc.Comm or mpi4py.MPI.Comm, optional
        By default PETSc's world.
    declared : Declared, optional
        What is known of a PETSc binary file beyond its content.

    Returns
    -------
    PETSc.Mat
        An AIJ matrix.

    Raises
    ------
    InputError
        On every rank, if the file is missing, malformed or ambiguous.
    """
    from petsc4py import PETSc

    comm = _mpi(comm)
    if mat := _load_natively(file, "matrix", declared, comm):
        return mat
    shape, rows = _read_on_root(file, lambda: read_matrix(file, declared), comm)
    if rows is None:
        rows = sp.csr_array((0, shape[1]))
    csr = rows.indptr.astype(PETSc.IntType), rows.indices.astype(PETSc.IntType), rows.data
    size = (rows.shape[0], shape[0]), (PETSc.DECIDE, shape[1])
    whole = PETSc.Mat().createAIJ(size, csr=csr, comm=comm)
    whole.assemble()
    if comm.size == 1:
        return whole
    del rows, csr
    share = _share(shape[0], comm)
    mat = whole.createSubMatrix(share)
    whole.destroy()
    share.destroy()
    return mat


def load_vec(file: FileName, comm: Any = None, declared: Declared = UNDECLARED) -> PETSc.Vec:
    """Load a vector on all ranks. Collective.

    Parameters
    ----------
    file, comm, declared
        As for `load_mat`, which raises the same errors.

    Returns
    -------
    PETSc.Vec
        Distributed like the rows of `load_mat`.
    """
    from petsc4py import PETSc

    comm = _mpi(comm)
    if vec := _load_natively(file, "vector", declared, comm):
        return vec
    shape, values = _read_on_root(file, lambda: read_vector(file, declared), comm)
    vec = _vec(shape[0], comm)
    scatter, whole = PETSc.Scatter.toZero(vec)
    if values is not None:
        whole.setArray(values)
    scatter.scatter(whole, vec, mode=PETSc.ScatterMode.REVERSE)
    scatter.destroy()
    whole.destroy()
    return vec


def save_vec(file: FileName, vec: PETSc.Vec) -> None:
    """Write a distributed vector. Collective.

    Parameters
    ----------
    file : str or path
        Its name implies the format, as for `write_vector`.
    vec : PETSc.Vec

    Raises
    ------
    InputError
        On every rank, if the file cannot be written.
    """
    from petsc4py import PETSc

    comm = _mpi(vec.comm)
    # A complex PETSc loads only complex binary files, but other readers expect real values as such.
    as_is = is_petsc_binary(file) or comm.allreduce(bool(vec.array_r.imag.any()))
    fetched = (_fetch(vec, start) for start in range(0, vec.size or 1, _PIECE))
    pieces = (piece if as_is else piece.real for piece in fetched)

    def fetch_the_rest() -> None:
        for _ in pieces:  # each fetch is collective, so all are made even after a failure
            pass

    def write() -> None:
        try:
            write_pieces(file, vec.size, pieces, PETSc.IntType)
        finally:
            fetch_the_rest()

    if comm.rank > 0:
        fetch_the_rest()
    on_root(write, comm)


def on_root[T](task: Callable[[], T], comm: Any) -> T | None:
    """Run a task on rank 0 alone. Collective.

    Parameters
    ----------
    task : callable
    comm : mpi4py.MPI.Comm

    Returns
    -------
    object
        The task's result on rank 0, and None elsewhere.

    Raises
    ------
    InputError
        On every rank, if the task raised it.
    """
    try:
        result = task() if comm.rank == 0 else None
    except InputError as error:
        comm.bcast(str(error))
        raise
    if message := comm.bcast(None):
        raise InputError(message)
    return result


def _mpi(comm: Any) -> Any:
    from petsc4py import PETSc

    return PETSc.Comm(PETSc.COMM_WORLD if comm is None else comm).tompi4py()


def _vec(size: int, comm: Any) -> PETSc.Vec:
    from petsc4py import PETSc

    vec = PETSc.Vec().create(comm)
    vec.setSizes(size)
    vec.setType("standard")
    return vec


def _share(size: int, comm: Any) -> PETSc.IS:
    """The rows that PETSC_DECIDE gives to this rank."""
    from petsc4py import PETSc

    vec = _vec(size, comm)
    share = PETSc.IS().createStride(vec.local_size, vec.owner_range[0], 1, comm)
    vec.destroy()
    return share


def _fetch(vec: PETSc.Vec, start: int) -> np.ndarray:
    """The piece of a vector that begins at `start` on rank 0, and nothing elsewhere."""
    from petsc4py import PETSc

    count = 0 if vec.comm.rank else min(_PIECE, vec.size - start)
    rows = PETSc.IS().createStride(count, start, 1, vec.comm)
    piece = vec.getSubVector(rows)
    values = piece.array_r.copy()
    vec.restoreSubVector(rows, piece)
    rows.destroy()
    return values


def _read_on_root(file: FileName, read: Callable[[], Any], comm: Any) -> tuple[Any, Any]:
    """The array's shape, on every rank, and the array, which is None except on rank 0."""
    from saddlekit.linalg.petsc.bridge import IS_COMPLEX

    def checked() -> Any:
        array = read()
        with blame(file):
            _check_size(array.shape, array.size)
        if array.dtype.kind != "c" or IS_COMPLEX:
            return array
        if abs(array.imag).sum():
            raise RealBuildError(os.fspath(file))
        return array.real.copy()

    array = on_root(checked, comm)
    return comm.bcast(None if array is None else array.shape), array


def _check_size(shape: tuple[int, ...], entries: int) -> None:
    from petsc4py import PETSc

    if max(*shape, entries) > np.iinfo(PETSc.IntType).max:
        raise InputError(f"its size, {max(*shape, entries)}, needs a PETSc with 64-bit indices")


def _load_natively(file: FileName, role: Role, declared: Declared, comm: Any) -> Any:
    """The object as loaded by PETSc itself, or None if its loader cannot take this file."""
    from petsc4py import PETSc

    plan = comm.bcast(on_root(lambda: _plan(file, role, declared), comm))
    if plan is None:
        return None
    path, kinds = plan
    classes = {"mat": PETSc.Mat, "vec": PETSc.Vec, "is": PETSc.IS}
    # A .info file beside the data would put its options into the caller's database.
    options = PETSc.Options("saddle_files_")
    viewer = PETSc.Viewer().create(comm)
    options["viewer_binary_skip_info"] = True
    try:
        viewer.setOptionsPrefix(options.prefix)
        viewer.setType("binary")
        viewer.setFileMode("r")
        viewer.setFileName(path)
        for kind in kinds[:-1]:  # a viewer cannot seek
            classes[kind]().create(comm).load(viewer).destroy()
        return classes[kinds[-1]]().create(comm).load(viewer)
    finally:
        viewer.destroy()
        del options["viewer_binary_skip_info"]


def _plan(file: FileName, role: Role, declared: Declared) -> tuple[str, list[str]] | None:
    """The path, and the kinds of object up to the wanted one, if PETSc can load them safely.

    Its loader trusts a file, and on a bad one fails on some ranks only. So the file is checked
    first, through a memory map.
    """
    from petsc4py import PETSc

    with blame(file):
        path, name = split_name(file)
        if not path.is_file() or path.stat().st_size == 0:
            return None
        data = np.memmap(path, mode="r")
        integer = petsc_binary.index_type(data)
        if integer is None or integer.itemsize != np.dtype(PETSc.IntType).itemsize:
            return None
        records = petsc_binary.scan(data, declared)
        wanted = list(records).index(choose(records, name, role))
        leading = list(records.values())[: wanted + 1]
        if leading[-1].kind != role[:3] or not all(record.is_sorted() for record in leading):
            return None
        widths = {record.values.itemsize for record in leading if record.kind != "is"}
        if widths != {np.dtype(PETSc.ScalarType).itemsize} or leading[-1].is_half(declared):
            return None
        return str(path), [record.kind for record in leading]

"""Files to and from distributed PETSc objects.

Only rank 0 touches the file. PETSc binary files stream through it, so that no rank holds a whole
matrix or vector; the other formats have serial parsers and are scattered once read. Rows and
columns are always shared out as by PETSC_DECIDE, so blocks loaded from separate files conform.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from saddlekit.errors import InputError
from saddlekit.files import petsc_binary
from saddlekit.files.faults import FileName, blame
from saddlekit.files.reading import Role, choose, read_matrix, read_vector, split_name
from saddlekit.files.writing import write_pieces

if TYPE_CHECKING:
    from petsc4py import PETSc

T = TypeVar("T")


def load_mat(file: FileName, comm: Any = None) -> PETSc.Mat:
    """The matrix in ``file`` or ``file:name``, as AIJ on a PETSc or mpi4py communicator.

    Collective; the default communicator is PETSc's world.
    """
    from petsc4py import PETSc

    comm = _mpi(comm)
    if mat := _load_natively(file, "matrix", comm):
        return mat
    shape, rows = _scatter(file, read_matrix, comm)
    csr = rows.indptr.astype(PETSc.IntType), rows.indices.astype(PETSc.IntType), rows.data
    size = (rows.shape[0], shape[0]), (PETSc.DECIDE, shape[1])
    mat = PETSc.Mat().createAIJ(size, csr=csr, comm=comm)
    mat.assemble()
    return mat


def load_vec(file: FileName, comm: Any = None) -> PETSc.Vec:
    """The vector in ``file`` or ``file:name``, distributed like the rows of `load_mat`."""
    from petsc4py import PETSc

    comm = _mpi(comm)
    if vec := _load_natively(file, "vector", comm):
        return vec
    shape, rows = _scatter(file, read_vector, comm)
    vec = PETSc.Vec().create(comm)
    vec.setSizes((rows.size, shape[0]))
    vec.setType("standard")
    vec.setArray(rows)
    return vec


def save_vec(file: FileName, vec: PETSc.Vec) -> None:
    """Write a distributed vector as `write_vector` would. Collective."""
    from petsc4py import PETSc

    comm, owned = _mpi(vec.comm), vec.array_r
    turns = (comm.gather(owned if comm.rank == rank else None) for rank in range(comm.size))
    pieces = (turn[rank] for rank, turn in enumerate(turns))

    def write() -> None:
        try:
            write_pieces(file, vec.size, pieces, PETSc.IntType)
        finally:
            serve()

    def serve() -> None:
        for _ in turns:  # every rank goes through all the turns, even after a failure
            pass

    if comm.rank > 0:
        serve()
    on_root(write, comm)


def _mpi(comm: Any) -> Any:
    from petsc4py import PETSc

    return PETSc.Comm(PETSc.COMM_WORLD if comm is None else comm).tompi4py()


def on_root(task: Callable[[], T], comm: Any) -> T | None:
    """Run a task on rank 0, which alone gets the result; every rank gets an InputError."""
    try:
        result = task() if comm.rank == 0 else None
    except InputError as error:
        comm.bcast(str(error))
        raise
    if message := comm.bcast(None):
        raise InputError(message)
    return result


def _scatter(file: FileName, read: Callable[[FileName], Any], comm: Any) -> Any:
    """Read on rank 0, and give every rank the global shape and its own rows."""
    from mpi4py.util import pkl5  # for messages over 2 GiB

    def cut() -> list[Any]:
        array = read(file)
        with blame(file):
            _check_size(array.shape, array.size)
            share, extra = divmod(array.shape[0], comm.size)
            starts = [rank * share + min(rank, extra) for rank in range(comm.size + 1)]
            return [(array.shape, array[start:end]) for start, end in pairwise(starts)]

    return pkl5.Intracomm(comm).scatter(on_root(cut, comm))


def _check_size(shape: tuple[int, ...], entries: int) -> None:
    from petsc4py import PETSc

    if max(*shape, entries) > np.iinfo(PETSc.IntType).max:
        raise InputError(f"its size, {max(*shape, entries)}, needs a PETSc with 64-bit indices")


def _load_natively(file: FileName, role: Role, comm: Any) -> Any:
    """The object as loaded by PETSc itself, or None if its loader cannot take this file."""
    from petsc4py import PETSc

    plan = comm.bcast(on_root(lambda: _plan(file, role), comm))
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


def _plan(file: FileName, role: Role) -> tuple[str, list[str]] | None:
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
        records = petsc_binary.scan(data)
        wanted = list(records).index(choose(records, name, role))
        leading = list(records.values())[: wanted + 1]
        if leading[-1].kind != role[:3] or not all(record.is_sorted() for record in leading):
            return None
        return str(path), [record.kind for record in leading]

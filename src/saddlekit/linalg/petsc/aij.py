"""The arrays inside an AIJ Mat. petsc4py only copies them, so these few calls go to libpetsc."""

import ctypes
from typing import Any

import numpy as np
from petsc4py import PETSc

from saddlekit.linalg.rows import Array, Block

_LIBRARY = ctypes.PyDLL(PETSc.__file__)  # symbols are also sought in the libpetsc that it links
_INDEX = np.dtype(PETSc.IntType)


class _Memory:
    """Shows memory of PETSc's to numpy, and keeps its owner alive as long as any array on it."""

    def __init__(self, owner: Any, address: int, size: int, dtype: Any, readonly: bool) -> None:
        self.owner = owner
        self.__array_interface__ = {
            "data": (address, readonly),
            "shape": (size,),
            "typestr": np.dtype(dtype).str,
            "version": 3,
        }


def _call(function: str, handle: int, outputs: int = 0, *rest: Any) -> list[int]:
    """Call a function of a Mat that returns so many pointers or integers through its arguments."""
    results = [ctypes.c_void_p() for _ in range(outputs)]
    arguments = ctypes.c_void_p(handle), *map(ctypes.byref, results), *rest
    if code := getattr(_LIBRARY, function)(*arguments):
        raise PETSc.Error(code)
    return [result.value or 0 for result in results]


def _view(owner: Any, address: int, size: int, dtype: Any, readonly: bool) -> Array:
    return (
        np.asarray(_Memory(owner, address, size, dtype, readonly)) if size else np.empty(0, dtype)
    )


def _addresses(mat: Any) -> list[int]:
    """Where a SEQAIJ or MPIAIJ Mat keeps the three arrays of each block, and its ghost numbers."""
    if mat.getType() == "seqaij":
        return _call("MatSeqAIJGetCSRAndMemType", mat.handle, 3, None)
    *handles, ghosts = _call("MatMPIAIJGetSeqAIJ", mat.handle, 3)
    return [*(a for h in handles for a in _call("MatSeqAIJGetCSRAndMemType", h, 3, None)), ghosts]


def blocks(mat: Any, rows: int, readonly: bool) -> tuple[tuple[Block, ...], Array]:
    """Views of the diagonal block and of any off-diagonal one, and a copy of the ghost numbers.

    They hold this rank's first `rows` rows, and are valid until the Mat is assembled again.
    """
    columns, found = mat.getLocalSize()[1], _addresses(mat)

    def block(owner: Any, i: int, j: int, a: int) -> Block:
        indptr = _view(owner, i, rows + 1, _INDEX, readonly)
        indices = _view(owner, j, int(indptr[-1]), _INDEX, readonly)
        return Block(
            indptr, indices, _view(owner, a, indices.size, PETSc.ScalarType, readonly), columns
        )

    if mat.getType() == "seqaij":
        return (block(mat, *found),), np.empty(0, _INDEX)
    # Another Mat may come to hold the diagonal block's arrays. They refer to the sequential block
    # alone, since a parallel object that is dropped during PETSc's garbage collection is lost.
    own, away = block(mat.getDiagonalBlock(), *found[:3]), block(mat, *found[3:6])
    count = int(away.indices.max(initial=-1)) + 1
    return (own, away._replace(columns=count)), _view(mat, found[6], count, _INDEX, True).copy()


def pattern_state(mat: Any) -> int:
    """A counter that PETSc raises whenever it changes the Mat's pattern."""
    state = ctypes.c_int64()
    if code := _LIBRARY.MatGetNonzeroState(ctypes.c_void_p(mat.handle), ctypes.byref(state)):
        raise PETSc.Error(code)
    return state.value


def forget_factors(product: Any) -> Any:
    """A product of Mats, after it has released its factors and its work space."""
    _call("MatProductClear", product.handle)
    return product

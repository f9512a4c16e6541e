"""The few functions of PETSc's public C interface that the plugins need and petsc4py lacks."""

import ctypes
from typing import Any

import numpy as np
from petsc4py import PETSc

_petsc = ctypes.PyDLL(PETSc.__file__)  # symbols are also sought in the libpetsc that it links
_Int = np.ctypeslib.as_ctypes_type(PETSc.IntType)


def minimum_steps(ksp: Any) -> int:
    """The value of ``-ksp_min_it``."""
    return _integer("KSPGetMinimumIterations", ksp)


def is_locked(vec: Any) -> bool:
    """Whether `vec` is locked for reading."""
    return _integer("VecLockGet", vec) > 0


def has_test(ksp: Any, name: str) -> bool:
    """Whether the convergence test of `ksp` is PETSc's function of this name."""
    test = ctypes.c_void_p()
    _call("KSPGetConvergenceTest", ksp, ctypes.byref(test), None, None)
    return test.value == ctypes.cast(_petsc[name], ctypes.c_void_p).value


def support_norm(ksp: Any, norm: int, side: int, priority: int) -> None:
    """Let `ksp` take this norm type and PC side; the pair of highest priority is the default."""
    _call("KSPSetSupportedNorm", ksp, norm, side, _Int(priority))


def _integer(name: str, owner: Any) -> int:
    value = _Int()
    _call(name, owner, ctypes.byref(value))
    return value.value


def _call(name: str, owner: Any, *arguments: Any) -> None:
    if code := _petsc[name](ctypes.c_void_p(owner.handle), *arguments):
        raise PETSc.Error(code)

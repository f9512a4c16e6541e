"""`Solver`: set up once, solve many times."""

import sys
import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Self, cast

import numpy as np

from saddlekit.api.columns import merged, solve_each
from saddlekit.api.operands import HINTS, Reader
from saddlekit.errors import ConvergenceError, InputError, SaddleError
from saddlekit.linalg.comm import Array, Comm, Layout
from saddlekit.linalg.scipy import ScipyBackend
from saddlekit.linalg.seam import Backend
from saddlekit.options import AUTO, Options
from saddlekit.result import Inertia, Result, Shifts
from saddlekit.solver.complex_engine import ComplexEngine
from saddlekit.system.arrange import with_found_split
from saddlekit.system.source import Source

_SPLIT = ("multipliers", "fields")


class Solver:
    """A solver for K = [H Aᵀ; A −C], or through `Solver.assembled` for a K in one piece.

    PETSc operands run on PETSc, on their own communicator, and every call is then collective.
    Others run on scipy, unless ``backend="petsc"``. The operands are copied: to solve with other
    values, call `update`. Threads may share a solver; their calls take turns.

    Parameters
    ----------
    H, A, C : matrices
        The blocks, real or complex; C may be None. The option `conjugate` says whether a complex
        A stands above as Aᴴ.
    method : {"auto", "schur", "nullspace", "augmented", "direct"}
        How K is solved. Every other field of `saddlekit.options.Options` is a keyword too.
    backend, prefix : str, optional
        "scipy" or "petsc", and the prefix under which PETSc's options database is read.
    P : matrix, optional
        What to precondition with in place of H (or of K), which may then be matrix-free.
    S, W, Z : matrices, optional
        An approximation of the Schur complement, the weight of the augmentation (a matrix or its
        diagonal), and a basis of null(A).
    Mp, Ap, Fp : matrices, optional
        The mass matrix, the Laplacian and the counterpart of H on the pressure space, for PCD.
    G : matrix, optional
        The discrete gradient of edge elements, for the inner solver "ams".
    block_size, near_nullspace : optional
        The interleaved components of x, and H's near-null space as columns. Either may be a dict
        by field name.
    nullspace : array, optional
        Null vectors of K, as columns.

    Raises
    ------
    InputError
        If an operand or an option is refused, or a named method cannot start.
    """

    _source: Source | None  # None once the solver is destroyed
    _standing: dict[str, Any]  # the hints and the split, which outlast an update

    def __init__(self, H: Any, A: Any, C: Any = None, method: str = AUTO, **keywords: Any) -> None:
        self._open({"H": H, "A": A, "C": C}, keywords | {"method": method})
        self._engine.set_up()

    @classmethod
    def assembled(
        cls, K: Any, multipliers: Any = None, *, fields: Any = None, **keywords: Any
    ) -> Self:
        """A solver for K in one piece, in any order and with any signs.

        Parameters
        ----------
        K : matrix
        multipliers, fields : optional
            The split, as for `saddlekit.solve_assembled`.
        **keywords
            Those of `Solver`.
        """
        solver = cls._prepared({"K": K, "multipliers": multipliers, "fields": fields}, keywords)
        solver._engine.set_up()
        return solver

    def solve(
        self,
        f: Any,
        g: Any = None,
        *,
        guess: Any = None,
        transpose: bool = False,
        adjoint: bool = False,
        monitor: Callable[[int, float], Any] | None = None,
    ) -> Result:
        """Solve, and verify the answer.

        Parameters
        ----------
        f, g : vectors
            The right-hand side; None is zero. If K came assembled, `f` is the whole of b. An array
            or a dense Mat with several columns holds a right-hand side in each.
        guess : vector, optional
            A first z.
        transpose, adjoint : bool
            Whether to solve with Kᵀ, or with its conjugate Kᴴ.
        monitor : callable, optional
            Called with the step and the relative residual. If it raises on any rank, the solve
            ends with an exception on all.

        Returns
        -------
        Result

        Raises
        ------
        ConvergenceError
            If no answer could be verified; its `result` holds the best iterate.
        """
        with self._lock:
            if transpose and adjoint:
                raise InputError("ask for transpose or for adjoint, and not for both")
            engine = self._live().transposed() if transpose or adjoint else self._live()
            count = max(map(self._reader.count_columns, (f, g)))
            b = self._right_hand_sides(f, g, count)
            if guess is not None:
                guess = self._vectors(guess, engine.layout, "guess", count)
            if adjoint:  # Kᴴ z = b is the conjugate of a system with Kᵀ
                b, guess = b.conj(), None if guess is None else guess.conj()
            results = solve_each(engine, b, guess, _collective(engine.system.comm, monitor))
            result = merged(results) if count > 1 else results[0]
            self._reader.collect_garbage()
            if not result.converged:
                raise ConvergenceError(self._wrapped(result, adjoint))
            return self._wrapped(result, adjoint)

    def update(self, **operands: Any) -> None:
        """Take new operands; those left out stay as they were.

        Whatever still applies is kept: the plan, the symbolic factorisation, s_min as a start.

        Parameters
        ----------
        **operands
            H, A and C, or K and its split; P; and any hint that `Solver` takes.

        Raises
        ------
        InputError
            If an operand is refused, or no method can start. The solver then keeps the system
            that it had.
        """
        with self._lock:
            engine = self._live()
            known = {"P", *HINTS, *(("K", *_SPLIT) if self._is_assembled else "HAC")}
            if unknown := operands.keys() - known:
                raise InputError(f"update takes {', '.join(sorted(known))}; not {unknown.pop()}")
            if self._is_assembled and "K" not in operands:
                raise InputError("update needs K")
            before, system = (self._source, self._standing), engine.system
            self._load({k: v for k, v in operands.items() if v is not None or k not in "HA"})
            try:
                engine.set_up()
            except InputError:
                self._source, self._standing = before
                engine.adopt(system)
                raise

    def inertia(self) -> Inertia:
        """The numbers of positive, negative and zero eigenvalues of a symmetric K.

        Under the option `correction` they are those of K with its `shifts`.

        Raises
        ------
        InputError
            If K is not symmetric.
        SetupError
            If the counts cannot be had within the memory, or within the precision.
        """
        with self._lock:
            return self._live().inertia()

    @property
    def shifts(self) -> Shifts:
        """What the option `correction` has added to the diagonals of H and of C."""
        return self._live().system.source.shifts

    def as_preconditioner(self) -> Any:
        """One application of the method to [f; g], for use in your own Krylov method.

        It is a fixed linear operator in double precision, unless the options say otherwise. It
        has a set-up of its own, which follows `update` and does not affect `solve`.

        Returns
        -------
        scipy.sparse.linalg.LinearOperator, or a PETSc PC for PETSc operands
        """

        def apply(r: Array, out: Array, transpose: bool = False) -> None:
            with self._lock:
                self._preconditioning().precondition(r, out, transpose)

        with self._lock:
            size = self._preconditioning().layout.size
        return self._reader.wrap_preconditioner(apply, lambda r, out: apply(r, out, True), size)

    def destroy(self) -> None:
        """Free the inner solvers now, on all ranks together."""
        with self._lock:
            self._source = None
            self._engine.release()
            if self._pc_engine is not None:
                self._pc_engine.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.destroy()

    @classmethod
    def _prepared(
        cls, operands: dict[str, Any], keywords: dict[str, Any], copy: bool = True, like: Any = None
    ) -> Self:
        """A solver that has recognised its system, and set nothing up."""
        solver = cls.__new__(cls)
        solver._open(operands, keywords, copy, like)
        return solver

    def _open(
        self,
        operands: dict[str, Any],
        keywords: dict[str, Any],
        copy: bool = True,
        like: Any = None,
    ) -> None:
        keywords = dict(keywords)
        operands |= {name: keywords.pop(name) for name in ("P", *HINTS) if name in keywords}
        self._is_assembled = "K" in operands
        first = operands["K" if self._is_assembled else "H"]
        place = keywords.pop("backend", None), keywords.pop("prefix", "")
        self._reader = reader_for(first, *place, copy=copy, like=like)
        backend = self._reader.backend
        given = {k: v for k, v in keywords.items() if not (isinstance(v, str) and v == AUTO)}
        Options.from_keywords(keywords)
        self._engine = ComplexEngine(backend, Options.from_keywords(backend.options() | given))
        self._reader.conjugate = self._engine.options.conjugate
        self._pc_engine: ComplexEngine | None = None
        self._lock = threading.RLock()
        self._source = None
        self._standing = {}
        self._load(operands)

    def _load(self, operands: dict[str, Any]) -> None:
        reader, engine = self._reader, self._engine
        standing = self._standing | {k: operands[k] for k in (*HINTS, *_SPLIT) if k in operands}
        if self._is_assembled:
            multipliers, fields = map(standing.get, _SPLIT)
            source = reader.assembled(operands["K"], multipliers, operands.get("P"), fields)
            source = with_found_split(source, engine.options.triangular)
        else:
            source = reader.blocks(operands, self._source)
        hints = {name: standing[name] for name in HINTS if standing.get(name) is not None}
        engine.load(reader.with_hints(source, hints))
        self._source, self._standing = source, standing

    def _live(self) -> ComplexEngine:
        if self._source is None:
            raise InputError("this solver has been destroyed")
        return self._engine

    def _preconditioning(self) -> ComplexEngine:
        """The engine behind `as_preconditioner`, set up for the present system."""
        engine = self._live()
        if self._pc_engine is None:
            self._pc_engine = ComplexEngine(engine.backend.sibling(), engine.options, pc_mode=True)
        elif self._pc_engine.system is engine.system:
            return self._pc_engine
        self._pc_engine.adopt(engine.system)
        self._pc_engine.as_preconditioner()
        return self._pc_engine

    def _right_hand_sides(self, f: Any, g: Any, count: int) -> Array:
        """This rank's part of `count` right-hand sides, as the rows of an array."""
        assert self._source is not None
        blocks, read = self._source.blocks, partial(self._vectors, count=count)
        if not self._is_assembled:
            x, y = blocks.H.rows, blocks.C.rows
            return np.hstack([read(f, x, "f"), read(g, y, "g")])
        if g is not None:
            raise InputError("K came assembled, so solve takes the whole of b and no g")
        return read(f, self._engine.layout, "b")

    def _vectors(self, values: Any, layout: Layout, name: str, count: int) -> Array:
        """The same for one operand, of which a single vector stands for every column."""
        if (given := self._reader.count_columns(values)) == 1:
            vector = self._reader.vector(values, layout, name)
            return vector[None] if count == 1 else np.tile(vector, (count, 1))
        columns = self._reader.columns(values, layout, name)
        if layout.comm.any(columns.shape[1] != count):
            raise InputError(f"{name} has {given} columns, and should have {count}")
        return np.ascontiguousarray(columns.T)

    def _wrapped(self, result: Result, conjugate: bool) -> Result:
        wrap = lambda values: self._reader.wrap(values.conj() if conjugate else values)
        vectors = {name: wrap(getattr(result, name)) for name in "xyz"}
        vectors["removed"] = None if result.removed is None else wrap(result.removed)
        vectors["columns"] = [self._wrapped(column, conjugate) for column in result.columns]
        return replace(result, null_modes=list(map(wrap, result.null_modes)), **vectors)


def _collective(comm: Comm, monitor: Any) -> Callable[..., None] | None:
    """The caller's monitor, which some ranks may lack, made to fail on all ranks if on one."""
    if comm.any(monitor is not None and not callable(monitor)):
        raise InputError("monitor should be a function of the step and the residual")
    if not comm.any(monitor is not None):
        return None

    def told(step: int, residual: float, _: Any) -> None:
        try:
            if monitor is not None:
                monitor(step, residual)
        except BaseException:
            comm.any(True)
            raise
        if comm.any(False):
            raise SaddleError(f"the monitor raised an exception on another rank, at step {step}")

    return told


def reader_for(
    operand: Any,
    backend: Backend | str | None = None,
    prefix: str = "",
    copy: bool = True,
    like: Any = None,
) -> Reader:
    """The reader, and with it the back end, that suits this matrix or vector."""
    if isinstance(getattr(backend, "comm", None), Comm):
        return Reader(cast(Backend, backend), copy)
    PETSc: Any = sys.modules.get("petsc4py.PETSc")
    native = PETSc and isinstance(operand, PETSc.Mat | PETSc.Vec)
    if backend not in (None, AUTO, "scipy", "petsc"):
        raise InputError(f"backend is {backend!r}; it takes scipy or petsc")
    if not native and backend != "petsc":
        return Reader(ScipyBackend(), copy)
    if backend == "scipy":
        raise InputError("PETSc operands run on PETSc; pass scipy matrices for the scipy back end")
    try:
        from saddlekit.api.petsc_operands import PetscReader
        from saddlekit.linalg.petsc import PetscBackend
    except ImportError as error:
        raise InputError(f"the PETSc back end needs petsc4py: {error}") from error
    if not native:
        return Reader(PetscBackend.serial(prefix), copy)
    if not operand:
        raise InputError("a PETSc operand has not been created, or has been destroyed")
    like = like if isinstance(like, PETSc.Vec) and like else None
    return PetscReader(PetscBackend(operand.getComm(), prefix), copy, like)

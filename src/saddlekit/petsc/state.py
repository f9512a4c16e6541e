"""The set-up that a plugin holds, and when it is renewed."""

import enum
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from petsc4py import PETSc

from saddlekit.api.petsc_operands import PetscReader
from saddlekit.errors import ConvergenceError, InputError
from saddlekit.linalg.comm import Array
from saddlekit.linalg.petsc import PetscBackend, database
from saddlekit.options import AUTO, Options
from saddlekit.petsc import host
from saddlekit.result import Inertia, Result
from saddlekit.solver.complex_engine import ComplexEngine
from saddlekit.solver.engine import Engine
from saddlekit.solver.iteration import Monitor
from saddlekit.system.source import Source


class Stage(enum.Enum):
    """Where the set-up stands."""

    DUE = enum.auto()
    READY = enum.auto()
    FAILED = enum.auto()


class State:
    """The engine behind one PC. In KSP mode it solves, and in PC mode it preconditions.

    `update` is the only way out of the stage DUE:

    ======================================  ===================================================
    Event                                   Effect
    ======================================  ===================================================
    PCSetUp, which follows a new Pmat       DUE
    other options, other mode, PCReset      DUE, and the engine is freed
    `update` when DUE                       K is read and set up: READY or FAILED
    `update` when READY, after K changed    K is read and the set-up is kept: READY or FAILED
    `update` when FAILED, after K changed   as when DUE
    ======================================  ===================================================

    K changes without PCSetUp when the preconditioner is reused, or if only Amat or a block of a
    nest is new. The PC is an argument and is not stored, or it would never be destroyed.
    """

    def __init__(self, method: str) -> None:
        self.method = method
        self.stage = Stage.DUE
        self.error: str | None = None  # why the stage is FAILED
        self.ksp_mode = False
        self.is_supervised = False  # whether the PC serves KSPSolves that we may take over
        self.engine: Engine | None = None
        self._options: dict[str, Any] = {}  # as at setFromOptions; a host may delete them later
        self._operators: Any = None  # the fingerprint of those that were read last
        self._like: Any = None  # a Vec of the host's type, for a matrix-free Amat

    def take_options(self, pc: Any, options: dict[str, Any]) -> None:
        """Note the options that setFromOptions saw. Only a change costs a new set-up."""
        if options != self._options or self.stage is not Stage.READY:
            self._options = options
            self.free(pc)

    def free(self, pc: Any) -> None:
        """Free the set-up now: in parallel, petsc4py would wait for the next collection."""
        had_engine = self.engine is not None
        self.stage, self.engine, self._like = Stage.DUE, None, None
        if had_engine:
            PETSc.garbage_cleanup(pc.getComm())

    def update(self, pc: Any, like: Any = None) -> None:
        """Catch up with the operators. Collective.

        A matrix-free Amat may work only on the host's own kind of Vec, so its set-up stays DUE
        until a call brings one as `like`.
        """
        if self.engine is not None and self.engine.pc_mode == self.ksp_mode:
            self.free(pc)
        if self.engine is None:
            backend = PetscBackend(pc.getComm(), host.prefix(pc))
            self.engine = ComplexEngine(backend, Options(), pc_mode=not self.ksp_mode)
        changed = host.fingerprint(pc) != self._operators
        if self.stage is not Stage.DUE and not self.engine.backend.comm.any(changed):
            return
        if self._like is None and self._reader().is_matrix_free(pc.getOperators()[0]):
            if like is None:
                self.stage = Stage.DUE
                return
            self._like = like.duplicate()
        keep, self.stage, self.error = self.stage is Stage.READY, Stage.DUE, None
        try:
            with self.in_use():
                self._set_up(pc, self.engine, keep)
            self.stage = Stage.READY
        except InputError as error:
            self.stage, self.error = Stage.FAILED, str(error)
        self._operators = host.fingerprint(pc)

    @contextmanager
    def in_use(self, transpose: bool = False, **limits: Any) -> Iterator[Engine]:
        """The engine for K or Kᵀ with these tolerances, while our options are in the database."""
        assert self.engine is not None
        if limits:
            self.engine.options = replace(self.engine.options, **limits)
        with database.defaults("", self._options), np.errstate(all="ignore"):
            yield self.engine.transposed() if transpose else self.engine

    def solve(
        self,
        pc: Any,
        b: Array,
        transpose: bool,
        guess: Array | None,
        monitor: Monitor | None = None,
        **limits: Any,
    ) -> Result:
        """The engine's verified solve, converged or not; `limits` are rtol, atol and max_it."""

        def reread() -> Source:
            source = self._read(pc)
            return source.transposed() if transpose else source

        with self.in_use(transpose, **limits) as engine:
            try:
                return engine.solve(b, guess, monitor, reread)
            except ConvergenceError as error:
                return error.result
            finally:
                host.publish(pc, self.engine)

    def inertia(self) -> Inertia:
        """That of the K that was set up last."""
        if self.stage is not Stage.READY:
            raise InputError(self.error or "the inertia is known after KSPSetUp or a solve")
        with self.in_use() as engine:
            return engine.inertia()

    def _set_up(self, pc: Any, engine: Engine, keep: bool) -> None:
        if not keep:
            method = {} if self.method == AUTO else {"method": self.method}
            options = Options.from_keywords(engine.backend.options() | method)
            engine.configure(options)
        if engine.options.correction != "none" and not self.ksp_mode:
            raise InputError("the option correction changes K, which only the KSP plugin can do")
        host.publish(pc, None)
        engine.load(self._read(pc), keep=keep)
        if self.ksp_mode:
            engine.set_up()
        elif not keep or engine.active is None:
            engine.as_preconditioner(supervised=self.is_supervised)
        elif engine.options.inertia:
            engine.set_up()
        host.publish(pc, engine)

    def _read(self, pc: Any) -> Source:
        assert self.engine is not None
        return host.read_source(self._reader(), pc, self.engine.options.triangular)

    def _reader(self) -> PetscReader:
        assert self.engine is not None and isinstance(self.engine.backend, PetscBackend)
        return PetscReader(self.engine.backend, copy=False, like=self._like)

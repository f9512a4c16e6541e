"""One system after another, solved or preconditioned, on either back end."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Self

import numpy as np

from saddlekit.errors import ConvergenceError, InputError, SetupError
from saddlekit.linalg.comm import Array
from saddlekit.linalg.seam import Backend
from saddlekit.options import AUTO, DECLARATIONS, Options
from saddlekit.pc.context import Nested
from saddlekit.planning.defaults import Needs
from saddlekit.result import Inertia, Reason, Result
from saddlekit.solver import driver, report
from saddlekit.solver.consistency import Contradiction
from saddlekit.solver.fallback import Active, FallbackSequence
from saddlekit.solver.inertia import Undetermined, inertia
from saddlekit.solver.iteration import HeadStart, Monitor
from saddlekit.solver.nested import nested_inverse
from saddlekit.solver.original import confirm, is_faithful
from saddlekit.solver.preconditioning import precondition
from saddlekit.solver.shifting import Schedule, shifted
from saddlekit.solver.trial import Trial, tried
from saddlekit.system.recognise import recognise
from saddlekit.system.source import Source, check_load_and_guess
from saddlekit.system.system import System

# The options that no set-up depends on.
_PASSING = [
    "lag",
    "recycle",
    "inertia",
    *(name for name, option in DECLARATIONS.items() if option.native),
]
_PC_MODE = Needs(fixed=True, refined=False)
_LINEAR = 1e-12  # the inner tolerance at which an inner iteration passes for a linear operator
_PATIENCE = 30, 6  # applications, and more for each step of the trial
_RUNAWAY = 1e8  # ‖z‖ / ‖b‖ after equilibration, from which a host's estimates mean nothing


class Engine:
    """Vectors come and go in the caller's order. Every method is collective.

    In KSP mode the plan serves our own iteration. In PC mode it serves the caller's, which may not
    be flexible, does not refine, and cannot move on to another plan.
    """

    def __init__(self, backend: Backend, options: Options, pc_mode: bool = False) -> None:
        self.backend, self.options, self.pc_mode = backend, options, pc_mode
        self._sequence: FallbackSequence | None = None
        self._transposed: Self | None = None
        self._nested = _nesting(backend, pc_mode)
        self._trial: Trial | None = None
        self._schedule, self._is_counted = Schedule(), False
        self.patience = math.inf
        self._unbilled = 0.0  # set-up time that no result has reported yet

    @property
    def sequence(self) -> FallbackSequence:
        if self._sequence is None:
            raise InputError("this solver has been destroyed")
        return self._sequence

    @property
    def system(self) -> System:
        return self.sequence.system

    @property
    def active(self) -> Active | None:
        """The plan that is set up, if any."""
        return self._sequence.active if self._sequence else None

    def configure(self, options: Options) -> None:
        """Take other options, for the systems that are loaded from now on."""
        if replace(self.options, **{k: getattr(options, k) for k in _PASSING}) != options:
            self._sequence = None
        self.options = options

    def load(self, source: Source, keep: bool = False) -> None:
        """Take a new K, unless it is refused. With `keep` the set-up stays as it is."""
        started = time.perf_counter()
        with self.backend.event("Recognise"), np.errstate(all="ignore"):
            self.adopt(recognise(source, self.options.triangular), keep)
        self._unbilled += time.perf_counter() - started

    def adopt(self, system: System, keep: bool = False) -> None:
        """Take a K that is recognised already."""
        needs = _PC_MODE if self.pc_mode else Needs()
        sequence = FallbackSequence(system, self.backend, self.options, needs, self._nested)
        if self._sequence is not None:
            sequence.inherit(self._sequence, keep)
            self._unbilled += self._sequence.setup_time
        self._sequence, self._transposed, self._is_counted = sequence, None, False

    def set_up(self) -> Active:
        """The active plan; if there is none, the next one that can be set up.

        If the options ask for it, the inertia is found first, and corrected.
        """
        corrects = self.options.correction == "inertia" and not self.pc_mode
        while (corrects or self.options.inertia) and not self._is_counted:
            counts = self._inertia_if_known()
            shifts = counts and corrects and self._schedule.after_inertia(self.system, counts)
            if shifts:
                self.load(shifted(self.system.source, shifts))
            self._is_counted = not shifts
        return self.sequence.set_up()

    def inertia(self) -> Inertia:
        """The inertia of the K that is loaded, with any shifts that it has."""
        sequence = self.sequence
        if sequence.inertia is None:
            with suppress(SetupError):
                sequence.set_up()
            started = time.perf_counter()
            with self.backend.event("Inertia"):
                sequence.inertia = inertia(sequence)
            self._unbilled += time.perf_counter() - started
        return sequence.inertia

    def solve(
        self,
        b: Array,
        guess: Array | None = None,
        monitor: Monitor | None = None,
        reread: Callable[[], Source] | None = None,
        start: HeadStart | None = None,
    ) -> Result:
        """A verified answer, or a `ConvergenceError` that holds the best that was found.

        If the caller's own K disagrees with our reading of it, K is read again by `reread`. If it
        still disagrees, the reading only preconditions, and the caller's K is iterated with.
        """
        check_load_and_guess(b, guess, self.system.layout)
        started, earlier = time.perf_counter(), self._setup_time()
        self.set_up()
        result = self._confirmed(b, guess, monitor, reread, start)
        while self._tests_curvature(result) and (
            shifts := self._schedule.after_solve(self.system, b, result)
        ):
            self.load(shifted(self.system.source, shifts))
            self.set_up()
            result = self._confirmed(b, guess, monitor, reread)
        result.setup_time = self._setup_time()
        result.solve_time = time.perf_counter() - started - (result.setup_time - earlier)
        self._unbilled = self.sequence.setup_time = 0.0
        if not result.converged:
            raise ConvergenceError(result)
        return result

    def contradiction(self, b: Array, search: bool = False) -> Contradiction | None:
        """Why `b` has no solution, if known null vectors or, with `search`, new factors tell."""
        return driver.contradiction(self.sequence, self.options, b, search or self._runs_off(b))

    def precondition(self, r: Array, out: Array, transpose: bool = False) -> None:
        """Apply the active plan once, or its exact transpose."""
        active, given = self.set_up(), self.options.inner_rtol
        active.progress.rtol, active.progress.weights = _LINEAR if given == AUTO else given, None
        active.progress.limit = math.inf
        precondition(self.system, active.pc, r, out, transpose)

    def as_preconditioner(self, supervised: bool = False) -> None:
        """Set up for PC mode. A plan that we chose gets a trial, since it cannot be left later.

        If the host's solves are `supervised`, a trial with an earlier K may do. `patience` is then
        the number of applications after which such a solve should be taken over.
        """
        self.set_up()
        self.patience, trial = math.inf, self._trial
        if self.options.method != AUTO:
            return
        if supervised and trial and trial.holds_for(self.sequence):
            self.patience = _PATIENCE[0] + _PATIENCE[1] * trial.steps
        else:
            self._trial = tried(self.sequence, self.options)

    def distrust(self) -> None:
        """Ask for a new trial with the next K."""
        self._trial, self.patience = None, math.inf

    def transposed(self) -> Self:
        """The engine for Kᵀ. If K is symmetric but for rounding, it borrows this one's set-up."""
        if self.options.correction != "none":
            self.set_up()
        system, options = self.system, replace(self.options, correction="none")
        if self._transposed is None:
            engine = type(self)(self.backend.sibling(), options, self.pc_mode)
            engine.load(system.source.transposed())
            uniform = system.factors is None or not system.comm.any(system.factors != -1)
            if system.symmetric and uniform and system.lift is None:
                self.set_up()
                engine.sequence.borrow(self.sequence)
            self._transposed = engine
        self._transposed.options = options
        return self._transposed

    def release(self) -> None:
        """Free the set-up, on all ranks together; `load` must come next."""
        self._sequence = self._transposed = None
        self._nested = _nesting(self.backend, self.pc_mode)
        self.backend.release()

    def describe(self, active: Active) -> list[str]:
        """The choices with the plan's tree, what was abandoned, and the notes, as lines."""
        fields = report.plan_fields(self.sequence, active)
        return [
            *(line for choice in fields["choices"] for line in str(choice).splitlines()),
            *(f"abandoned: {text}" for text in self.sequence.abandoned),
            *(f"note: {text}" for text in fields["notes"]),
        ]

    def _confirmed(
        self,
        b: Array,
        guess: Array | None,
        monitor: Monitor | None,
        reread: Callable[[], Source] | None,
        start: HeadStart | None = None,
    ) -> Result:
        result = driver.solve(self.sequence, self.options, b, guess, monitor, start)
        with np.errstate(all="ignore"):
            if confirm(self.system, self.options, b, result):
                return result
        self._read_again(reread)
        self.set_up()
        result = driver.solve(self.sequence, self.options, b, guess, monitor)
        result.notes.append("K differed from what had been read of it, and was solved again")
        return result

    def _inertia_if_known(self) -> Inertia | None:
        try:
            return self.inertia()
        except Undetermined as error:
            self.sequence.notes = [*self.sequence.notes, str(error)]
            return None

    def _tests_curvature(self, result: Result) -> bool:
        """Whether this step is to be judged, since no inertia vouches for it."""
        if self.options.correction == "none" or self.pc_mode or result.reason is Reason.MAX_IT:
            return False
        return self.options.correction == "curvature" or self.sequence.inertia is None

    def _read_again(self, reread: Callable[[], Source] | None) -> None:
        source = self.system.source
        source = source if reread is None else shifted(reread(), source.shifts)
        if source.original and not is_faithful(source, source.blocks.noise(12)):
            forward, backward = source.original
            source = replace(source, operator=forward, transpose=backward, original=None)
        self.load(source)

    def _setup_time(self) -> float:
        return self._unbilled + self.sequence.setup_time

    def _runs_off(self, b: Array) -> bool:
        """Whether our factors of K map b to a z so large that a host's estimates mean nothing."""
        if not (self.pc_mode and self.active and self.active.name == "direct"):
            return False
        system, z = self.system, np.empty(b.size)
        with np.errstate(all="ignore"):
            self.precondition(np.array(b), z)
            size = system.comm.norm(system.ordered(z) / system.scaling.right)
            return size > _RUNAWAY * system.comm.norm(system.weights * system.ordered(b))


def _nesting(backend: Backend, pc_mode: bool) -> Nested:
    """Nested systems go to one further engine, which keeps what it can from one to the next."""
    engine = cache(lambda: Engine(backend.sibling(), Options(), pc_mode))
    return lambda context, source: nested_inverse(engine(), context, source)

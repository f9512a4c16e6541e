"""A solver inside a preconditioner, for a smaller saddle-point system with plans of its own."""

from dataclasses import replace
from typing import TYPE_CHECKING

from saddlekit.errors import ConvergenceError
from saddlekit.linalg.comm import Array
from saddlekit.options import Options
from saddlekit.pc.context import Context, Transposable
from saddlekit.pc.nodes import iterates_inside
from saddlekit.system.source import Source

if TYPE_CHECKING:
    from saddlekit.solver.engine import Engine

_INHERITED = ("precision", "ordering", "aggregate", "factorise", "gather", "memory", "lag")


def nested_inverse(engine: Engine, context: Context, source: Source) -> Transposable:
    """Set `engine` up for `source`. It solves to the tolerance that is asked for at the time.

    In PC mode it applies its preconditioner once instead, which is a fixed linear operator. So it
    does with exact factors, which the outer iteration refines.
    """
    options, progress = context.options, context.progress
    inherited = {name: getattr(options, name) for name in _INHERITED}
    engine.configure(Options(triangular=True, recycle=False, **inherited))
    engine.load(source)
    if engine.pc_mode:
        engine.as_preconditioner()
    lines = engine.describe(active := engine.set_up())
    context.record.choose("condensed system", "\n  ".join([f"{source.blocks.nnz} entries", *lines]))
    if engine.pc_mode or (active.pc.exact and not iterates_inside(active.plan.tree)):
        return engine.precondition

    def solve(b: Array, out: Array, transpose: bool = False) -> None:
        limit = progress.most_steps(options.inner_max_it)
        engine.options = replace(engine.options, rtol=progress.rtol, max_it=limit)
        try:
            result = (engine.transposed() if transpose else engine).solve(b)
        except ConvergenceError as error:
            result = error.result
        out[:] = result.z
        progress.steps += result.work
        progress.capped += result.iterations >= limit

    return solve

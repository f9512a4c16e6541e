"""The trial solve of PC mode, and for which later systems its verdict holds."""

from dataclasses import dataclass, replace

from saddlekit.linalg.comm import Array
from saddlekit.options import Options
from saddlekit.pc.nodes import Node
from saddlekit.solver import driver
from saddlekit.solver.fallback import FallbackSequence
from saddlekit.system.system import System

_ALIKE = 0.25  # the relative change of the equilibrated K up to which a trial still holds


@dataclass(frozen=True)
class Trial:
    """A plan's tree that has solved a system with a random solution, in so many steps."""

    tree: Node
    steps: int
    image: Array  # that system's right-hand side, equilibrated

    def holds_for(self, sequence: FallbackSequence) -> bool:
        """Whether the same plan is set up, and is exact or has a K much like that of the trial."""
        system, active = sequence.system, sequence.set_up()
        if system.comm.any(active.plan.tree != self.tree or system.blocks.size != self.image.size):
            return False
        if active.pc.exact:
            return True
        change = system.comm.norm(system.weights * _load(system) - self.image)
        return change < _ALIKE * system.comm.norm(self.image)


def tried(sequence: FallbackSequence, options: Options) -> Trial | None:
    """Move on until a plan passes the trial; None if none does."""
    system = sequence.system
    b = _load(system)
    limits = replace(options, rtol=1e-7, atol=0.0, max_it=1000)
    result = driver.solve(sequence, limits, system.restored(b))
    if not (result.converged and sequence.active):
        return None
    return Trial(sequence.active.plan.tree, sequence.active.fresh_steps or 0, system.weights * b)


def _load(system: System) -> Array:
    return system.product(system.scaling.right * system.blocks.noise(9))

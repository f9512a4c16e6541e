"""A plan is a tree of these records. They say what to build, and hold no matrix.

A field that has the name of an option is set by that option, and "auto" or None in a field is a
choice that is still open. `saddlekit.planning` closes those, and `saddlekit.pc.build` builds the
finished tree.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

from saddlekit.options import AUTO
from saddlekit.system.fields import Field


@dataclass(frozen=True)
class Node:
    """An approximate inverse of K or of one of its blocks."""

    def children(self) -> dict[str, Node]:
        """The nodes below this one, by their role."""
        values = {item.name: getattr(self, item.name) for item in fields(self)}
        return {role: value for role, value in values.items() if isinstance(value, Node)}

    def settings(self) -> dict[str, Any]:
        """This node's own choices that have been made."""
        values = {item.name: getattr(self, item.name) for item in fields(self) if item.repr}
        return {
            k: v for k, v in values.items() if v not in (AUTO, None) and not isinstance(v, Node)
        }

    def walk(self) -> Iterator[Node]:
        """This node, and all below it."""
        yield self
        for child in self.children().values():
            yield from child.walk()

    def mapped(self, change: Callable[[Any], Any]) -> Self:
        """The tree with `change` applied to each node, from the leaves up."""
        below = {role: child.mapped(change) for role, child in self.children().items()}
        return change(replace(self, **below))

    def filled(self, **defaults: Any) -> Self:
        """This node, with `defaults` in those of its fields that are still open."""
        is_open = lambda name: getattr(self, name, "absent") in (AUTO, None)
        return replace(self, **{name: v for name, v in defaults.items() if is_open(name)})

    def lines(self) -> list[str]:
        """The tree as indented text."""
        settings = ", ".join(f"{name} {value}" for name, value in self.settings().items())
        lines = [type(self).__name__ + (f" ({settings})" if settings else "")]
        for role, child in self.children().items():
            first, *rest = child.lines()
            lines += [f"  {role}: {first}", *(f"  {line}" for line in rest)]
        return lines


@dataclass(frozen=True)
class Direct(Node):
    """A sparse factorisation. With `lu`, it makes no use of symmetry."""

    precision: str = AUTO
    ordering: str = AUTO
    pivoting: Any = AUTO
    regularise: Any = AUTO
    lu: bool | None = None


@dataclass(frozen=True)
class Smoother(Node):
    """One step of "jacobi", of "sor" (symmetric Gauss–Seidel) or of "ilu" (ILU(0) on each rank)."""

    kind: str
    precision: str = AUTO


@dataclass(frozen=True)
class Multigrid(Node):
    """One cycle: "amg" and "ams" are saddlekit's, and "hypre" and "gamg" the libraries' own."""

    kind: str = "amg"
    aggregate: Any = AUTO
    precision: str = AUTO


@dataclass(frozen=True)
class Adaptive(Node):
    """ILU(0), with a multigrid correction if a trial shows that it needs one. It is unsymmetric."""

    aggregate: Any = AUTO
    precision: str = AUTO


@dataclass(frozen=True)
class Krylov(Node):
    """An inner iteration: CG if the block is symmetric, and otherwise FGMRES."""

    pc: Node = Smoother("sor")


@dataclass(frozen=True)
class Fields(Node):
    """One block Gauss–Seidel sweep over the fields of x, each with a solver of its own.

    This is PCFIELDSPLIT's "multiplicative". Its "additive" form ignores the couplings.
    """

    groups: tuple[Field, ...] = field(compare=False, repr=False)
    solvers: tuple[Node, ...] = field(repr=False)
    form: str = AUTO

    def children(self) -> dict[str, Node]:
        return {group.name: node for group, node in zip(self.groups, self.solvers, strict=True)}

    def mapped(self, change: Callable[[Any], Any]) -> Any:
        return change(replace(self, solvers=tuple(node.mapped(change) for node in self.solvers)))


@dataclass(frozen=True)
class Schur(Node):
    """A block factorisation. `h` solves with H, and `s` with the approximation `schur` of S.

    For the approximation "control", `h` solves with the controls' block, and `s` with the shifted
    state operator. "condensed" has neither, since the system that it leaves gets its own plan.
    """

    fact_type: str = AUTO
    schur: str = AUTO
    h: Node | None = None
    s: Node | None = None


@dataclass(frozen=True)
class Augmented(Node):
    """The augmented Lagrangian method. `h` solves with H + γ AᵀWA.

    `gamma`, `nu` and `kappa_cap` may stay "auto": γ is chosen when s_min is known. If `overshoot`,
    a γ far above the rule's may be kept, which saves a set-up and needs iterative refinement.
    """

    fact_type: str = AUTO
    weight: str = AUTO
    gamma: Any = AUTO
    nu: Any = AUTO
    smin_form: str = AUTO
    kappa_cap: Any = AUTO
    h: Node | None = None
    overshoot: Any = field(default=AUTO, repr=False)


@dataclass(frozen=True)
class NullSpace(Node):
    """The null-space method. `s` solves the normal equations, and `factors` anything else."""

    basis: str = AUTO
    projection: str = AUTO
    s: Node | None = None
    factors: Direct | None = None


_NAMED: dict[str, type[Node]] = {"direct": Direct, "adaptive": Adaptive, "cg": Krylov}


def solver_named(name: str) -> Node:
    """The node for a value of the options `h_solver` and `s_solver`."""
    if name in _NAMED:
        return _NAMED[name]()
    return Smoother(name) if name in ("jacobi", "sor", "ilu") else Multigrid(name)


def name_of_solver(node: Node | None) -> str:
    """The reverse of `solver_named`; "auto" for a node that no option names."""
    if isinstance(node, Smoother | Multigrid):
        return node.kind
    return next((name for name, kind in _NAMED.items() if isinstance(node, kind)), AUTO)


def factorises(tree: Node) -> bool:
    """Whether any part of the tree is a factorisation."""
    return any(isinstance(node, Direct | NullSpace) for node in tree.walk())


def is_nested(tree: Node) -> bool:
    """Whether the tree leaves a smaller system to a solver with plans of its own."""
    return getattr(tree, "schur", None) == "condensed"


def iterates_inside(tree: Node) -> bool:
    """Whether applying the tree runs an iteration."""
    own = getattr(tree, "schur", None) in ("exact", "condensed") or isinstance(tree, NullSpace)
    return own or any(isinstance(node, Krylov) for node in tree.walk())


def takes_batches(tree: Node) -> bool:
    """Whether the tree can be applied to a batch. Its sweeps must then be in single precision."""
    if iterates_inside(tree) or getattr(tree, "schur", None) in ("explicit", "pcd", "gauge"):
        return False
    swept = [n for n in tree.walk() if isinstance(n, Multigrid | Adaptive | Smoother)]
    return all(n.precision == "single" or name_of_solver(n) == "jacobi" for n in swept)


def is_cheap(tree: Node) -> bool:
    """Whether applying the tree costs no more than a few products with K."""
    return not (factorises(tree) or iterates_inside(tree))


METHODS: dict[str, type[Node]] = {
    "schur": Schur,
    "nullspace": NullSpace,
    "augmented": Augmented,
    "direct": Direct,
}

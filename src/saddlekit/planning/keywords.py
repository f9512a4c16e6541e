"""Options as changes to a tree, and a tree as the options that repeat it."""

from dataclasses import fields, replace
from typing import Any

from saddlekit.options import AUTO, DECLARATIONS, Options
from saddlekit.pc.nodes import METHODS, Node, name_of_solver, solver_named

_SOLVERS = {"h": "h_solver", "s": "s_solver"}


def patched(tree: Node, options: Options) -> Node:
    """The tree, with each option that the caller has set written into every node that has it."""
    for role, name in _SOLVERS.items():
        wanted = getattr(options, name)
        if wanted != AUTO and hasattr(tree, role) and wanted != name_of_solver(getattr(tree, role)):
            tree = replace(tree, **{role: solver_named(wanted)})

    def patch(node: Node) -> Node:
        given = {f.name: getattr(options, f.name) for f in fields(node) if f.name in DECLARATIONS}
        return replace(node, **{name: value for name, value in given.items() if value != AUTO})

    return tree.mapped(patch)


def method_of(tree: Node) -> str:
    """The value of the option `method` that this tree has."""
    return next(name for name, kind in METHODS.items() if isinstance(tree, kind))


def keywords_of(tree: Node) -> dict[str, Any]:
    """The options that select this tree. A setting on which its nodes differ is left out."""
    found: dict[str, set[Any]] = {}
    for node in tree.walk():
        for name, value in node.settings().items():
            found.setdefault(name, set()).add(value)
    solvers = {name: name_of_solver(getattr(tree, role, None)) for role, name in _SOLVERS.items()}
    return {
        "method": method_of(tree),
        **{
            k: values.pop() for k, values in found.items() if k in DECLARATIONS and len(values) == 1
        },
        **{name: kind for name, kind in solvers.items() if kind != AUTO},
    }

"""Moving coarse levels onto fewer ranks.

Left on all ranks, a coarse level has few rows on each and couples each to ever more of the others.
Groups of consecutive ranks therefore hand their rows to the first of the group, which keeps the
numbering. PETSc's GAMG does likewise (``-pc_gamg_process_eq_limit``).
"""

from collections.abc import Iterable, Iterator

from saddlekit.linalg.comm import Layout
from saddlekit.linalg.matrix import Matrix

ROWS_PER_RANK = 1000  # that a group aims at; a level with no more than these goes to one rank


def agglomerated(coarse: Iterable[tuple[Matrix, Matrix]]) -> Iterator[tuple[Matrix, Matrix]]:
    """The same interpolations and coarse matrices, with the small levels on fewer ranks."""
    from_above = None  # takes vectors of the level above to their new owners
    for P, A in coarse:
        P = P if from_above is None else from_above @ P
        old, new = A.rows, _grouped(A.rows)
        from_above = None
        if new != old:
            from_above, back = (
                Matrix.selection(new.ids, new, old),
                Matrix.selection(old.ids, old, new),
            )
            P, A = P @ back, from_above @ (A @ back)
        yield P, A


def _grouped(layout: Layout) -> Layout:
    """The layout after grouping. Groups are powers of two, so those of successive levels nest."""
    comm, group = layout.comm, 1
    wanted = max(1, -(-layout.total // ROWS_PER_RANK))
    while group * wanted < comm.size:
        group *= 2
    if group == 1:
        return layout
    end = layout.starts[min(comm.rank + group, comm.size)]
    return Layout(comm, 0 if comm.rank % group else end - layout.start)

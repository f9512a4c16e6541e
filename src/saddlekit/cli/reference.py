"""The options reference: ``python -m saddlekit.cli.reference > docs/options.md``."""

from saddlekit.cli.arguments import spelled
from saddlekit.options import DECLARATIONS, Declaration

_INTRODUCTION = """\
# Options

<!-- Generated from options.py by python -m saddlekit.cli.reference > docs/options.md -->

Each option has three spellings: a keyword of `solve`, `solve_assembled` and `Solver`; a key in
PETSc's options database, which takes the solver's prefix; and a flag of the
[command line](cli.md). `auto` leaves the choice to saddlekit, which reports what it chose and why.

On PETSc each inner solver is a KSP with a prefix of its own, such as `-saddle_h_`, under which any
KSP or PC option overrides the default. `-ksp_view` shows the prefixes that a solve used.

| Keyword | PETSc key | Flag | Default | Values | Meaning |
|---|---|---|---|---|---|
"""


def page() -> str:
    """The reference, in Markdown."""
    return _INTRODUCTION + "".join(map(_row, DECLARATIONS.values()))


def _row(option: Declaration) -> str:
    flags = f"`{option.flag}`" + (f", `--no{option.flag[1:]}`" if option.kind is bool else "")
    cells = [f"`{option.name}`", f"`-{option.key}`", flags, spelled(option.default)]
    cells += [text.replace("|", r"\|") for text in (option.values, option.help)]
    return f"| {' | '.join(cells)} |\n"


if __name__ == "__main__":
    print(page(), end="")

"""The command's grammar. Words with two dashes are ours, and those with one are PETSc's."""

import argparse
import difflib
import re
from collections.abc import Callable, Iterable, Sequence
from importlib import metadata
from typing import Any, NoReturn

from saddlekit.cli import grid
from saddlekit.cli.console import Console
from saddlekit.errors import InputError
from saddlekit.options import DECLARATIONS, Declaration

BLOCKS = {
    "H": "the n×n leading block",
    "A": "the m×n constraints",
    "C": "the m×m block that is subtracted (default: zero)",
    "f": "the first n entries of b",
    "g": "its last m entries (default: zero)",
}
_COMMANDS = {
    "solve": "Solve K z = b, and verify the answer.",
    "inspect": "Say what the system is, what is wrong with it, and how it would be solved.",
    "tune": "Race the methods on this system, and write the winner as a PETSc options file.",
}
_EPILOG = """Options with one dash, such as -ksp_monitor, -saddle_h_pc_type gamg or -options_file
FILE, go to PETSc; put them last. Exit codes: 0 success, 2 bad input, 3 not converged, 4 the system
has no solution, 5 a package or memory is missing."""
_PETSC_KEY = re.compile(r"-(?![ohv]$)[A-Za-z][\w-]*")
SIZE = Declaration(
    "size", 20_000, "about how many unknowns a gallery problem has", int, domain="an integer > 0"
)
_LIMIT = Declaration("limit", 600.0, "the most seconds that any candidate may take", float)


def parse(words: Sequence[str], console: Console) -> argparse.Namespace:
    """The arguments, with the solver's options in `options` and PETSc's words in `petsc`."""
    ours, petsc = _split(words)
    parser, commands = _parser(console)
    args, unknown = parser.parse_known_args(ours)
    flags = commands[args.command].flags
    for word in unknown:
        name = word.partition("=")[0]
        if re.match(r"--(ksp|pc|mat|saddle|options|log)_", name):
            raise InputError(f"PETSc's options take one dash and no '=': {name[1:]}")
        kind = "option" if word.startswith("-") else "argument"
        raise InputError(f"{args.command} takes no {kind} {word}{suggestion(name, flags)}")
    for word in petsc:
        if f"-{word}" in flags:
            raise InputError(f"{word} takes two dashes: -{word}")
    args.petsc = petsc
    args.options = {name: getattr(args, name) for name in DECLARATIONS if name in args}
    _check_system(args)
    return args


def files_named(args: argparse.Namespace) -> list[str]:
    """The arguments that may name input files."""
    names = ("system", "rhs", "multipliers", "fields", "guess", *BLOCKS)
    named = [value for name in names if (value := getattr(args, name, None))]
    return named + grid.files_of(args.row or [])


def suggestion(word: str, known: Iterable[str]) -> str:
    """The end of a message about a misspelt word."""
    return "".join(f"; try {close}" for close in difflib.get_close_matches(word, known, 1, 0.75))


def _split(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """As in PETSc, a key takes the next word as its value unless that is an option too."""
    ours: list[str] = []
    petsc: list[str] = []
    after_key = False
    for position, word in enumerate(words):
        if word == "--":
            return [*ours, *words[position:]], petsc
        is_value = after_key and not re.match(r"-[-A-Za-z]", word)
        after_key = bool(_PETSC_KEY.fullmatch(word))
        (petsc if after_key or is_value else ours).append(word)
    return ours, petsc


def _check_system(args: argparse.Namespace) -> None:
    blocks = [f"--{name}" for name in BLOCKS if getattr(args, name) is not None]
    if args.system is not None and args.row:
        raise InputError(f"give K either as {args.system} or by --row")
    if args.system is not None or args.row:
        if blocks:
            raise InputError(f"{blocks[0]} is for separate blocks; with K, give b as --rhs")
    elif not blocks:
        taken = f" (PETSc took {' '.join(args.petsc)}; put its options last)" if args.petsc else ""
        raise InputError(f"name a file with K, a gallery problem, or the blocks --H and --A{taken}")
    elif args.H is None or args.A is None:
        raise InputError("separate blocks need both --H and --A")
    elif args.fields is not None:
        raise InputError("--fields goes with K; separate blocks have the fields x and y")
    elif args.rhs is not None or args.multipliers is not None:
        raise InputError("--rhs and --multipliers go with K; with blocks, give b as --f and --g")


class _Parser(argparse.ArgumentParser):
    """A parser that raises its errors, and prints on one rank only."""

    def __init__(self, console: Console, **settings: Any) -> None:
        self.console = console
        super().__init__(allow_abbrev=False, epilog=_EPILOG, **settings)

    @property
    def flags(self) -> list[str]:
        return list(self._option_string_actions)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")

    def print_help(self, file: Any = None) -> None:
        if self.console.speaks:
            super().print_help(file)


class _Version(argparse.Action):
    def __call__(self, parser: Any, *_: Any, **__: Any) -> None:
        parser.console.say(f"saddlekit {metadata.version('saddlekit')}")
        parser.exit()


def _parser(console: Console) -> tuple[_Parser, dict[str, Any]]:
    summary = "Solve sparse saddle-point systems K z = b, with K = [H A'; A -C]."
    parser = _Parser(console, prog="saddlekit", description=summary)
    parser.add_argument("--version", action=_Version, nargs=0, help="print the version and exit")
    subparsers: Any = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    commands = {}
    for name, text in _COMMANDS.items():
        usage = "%(prog)s (SYSTEM | --H FILE --A FILE | --row BLOCKS ...) [options] [PETSc options]"
        commands[name] = command = subparsers.add_parser(
            name, console=console, help=text, description=text, usage=usage
        )
        _add_system(command.add_argument_group("the system").add_argument)
        _add_output(command.add_argument_group("the run").add_argument, name)
        add = command.add_argument_group("the solver").add_argument
        for option in DECLARATIONS.values():
            _add_option(add, option, argparse.SUPPRESS)
    return parser, commands


def _add_system(add: Callable[..., Any]) -> None:
    what = "a file with K (FILE:NAME chooses among its arrays), or a gallery name such as stokes3d"
    add("system", nargs="?", metavar="SYSTEM", help=what)
    add("--rhs", metavar="FILE", help="b (default: a test load)")
    rows = (
        "the rows of y, counted from 0: a file of them, START:STOP[:STEP], or names from --fields "
        "(default: find them)"
    )
    add("--multipliers", metavar="ROWS", help=rows)
    text = (
        "name the fields of K, by ranges (velocity=0:9000,pressure=9000:), by strides "
        "(u=0::3,v=1::3,p=2::3), or by a file with a label for each row"
    )
    add("--fields", metavar="FIELDS", help=text)
    text = (
        "one row of a grid of blocks, such as H.mtx,A.mtx^T,-I: files, I or 0, each of which may "
        "be negated, transposed, or with ^H conjugated too; repeat it for each row"
    )
    add("--row", action="append", metavar="BLOCKS", help=text)
    for name, text in BLOCKS.items():
        add(f"--{name}", metavar="FILE", help=text)
    text = "PETSc binary files that store an upper triangle of K, H or C were written from SBAIJ"
    add("--sbaij", action="store_true", help=text)
    text = "PETSc binary files hold doubles, even if these look like another precision"
    add("--float64", action="store_true", help=text)
    _add_option(add, SIZE, None)


def _add_output(add: Callable[..., Any], command: str) -> None:
    if command == "solve":
        add("-o", "--output", metavar="FILE", help="write z, in the format that the name implies")
        add("--guess", metavar="FILE", help="start from this z")
        add("-v", "--verbose", action="store_true", help="list every choice that was made")
        drawn = "the convergence"
    elif command == "inspect":
        drawn = "the block structure"
    else:
        add("-o", "--output", metavar="FILE", help="write the winner's PETSc options")
        _add_option(add, _LIMIT, _LIMIT.default)
        drawn = "the race, and cost against gamma"
    add("--plot", metavar="FILE", help=f"draw {drawn}, as .png, .pdf or .svg")
    add("--json", action="store_true", help="print one JSON object, and nothing else")
    text = "show live progress (default: on a terminal)"
    add("--progress", action=argparse.BooleanOptionalAction, help=text)
    add("--backend", choices=("petsc", "scipy"), help="default: petsc, if it is installed")


def _add_option(add: Callable[..., Any], option: Declaration, default: Any) -> None:
    def parse(text: str) -> Any:
        try:
            return option.parse(text)
        except InputError:
            raise argparse.ArgumentTypeError(f"it takes {option.values}; not {text!r}") from None

    text = f"{option.help} ({option.values}; default: {spelled(option.default)})".replace("%", "%%")
    if option.kind is bool:
        add(option.flag, action=argparse.BooleanOptionalAction, default=default, help=text)
    else:
        metavar = {str: "NAME", int: "N", float: "X"}[option.kind]
        add(option.flag, type=parse, default=default, metavar=metavar, help=text)


def spelled(value: Any) -> str:
    """An option's value as PETSc and `Declaration.parse` read it, without loss."""
    return str(value).lower()

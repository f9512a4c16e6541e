"""What ``inspect`` lists and ``tune`` races: the planner's candidates, and variations."""

from collections.abc import Mapping, Sequence
from typing import Any

from saddlekit import Diagnosis
from saddlekit.cli.arguments import spelled
from saddlekit.cli.race import Trial
from saddlekit.options import AUTO, DECLARATIONS

# Settings that may win although the planner does not propose them. Those that factorise come
# last, when the time limit is tightest.
VARIATIONS: list[dict[str, Any]] = [
    {"method": "schur", "h_solver": "amg"},
    {"method": "schur", "h_solver": "adaptive", "schur": "fitted"},
    {"method": "augmented", "h_solver": "amg"},
    {"method": "schur", "h_solver": "jacobi", "schur": "selfp"},
    {"method": "nullspace", "basis": "projected", "projection": "normal"},
    {"method": "nullspace"},
    {"method": "schur", "h_solver": "direct"},
    {"method": "augmented", "h_solver": "direct"},
    {"method": "direct", "pivoting": False},
    {"method": "direct", "pivoting": True},
]


def trials(found: Diagnosis, given: Mapping[str, Any]) -> list[Trial]:
    """``auto``, the planner's candidates, and the variations that are not among them.

    The options that the user has `given` hold for all, and exclude what contradicts them.
    """
    given = {name: value for name, value in given.items() if value != AUTO}
    planned = [dict(candidate.options) for candidate in found.candidates]
    others = [new for new in VARIATIONS if not any(new.items() <= old.items() for old in planned)]
    chosen = [options | given for options in planned]
    chosen += [
        options | given
        for options in others
        if all(given.get(key, value) == value for key, value in options.items())
    ]
    if given.get("factorise") is False:
        chosen = [options for options in chosen if not factorises(options)]
    distinct = [options for k, options in enumerate(chosen) if options not in chosen[:k]]
    return [Trial(AUTO, given), *map(Trial, _names(distinct), distinct, strict=True)]


def factorises(options: Mapping[str, Any]) -> bool:
    """Whether these options call for a factorisation that costs about as much as that of K."""
    if options.get("method") == "nullspace":
        return options.get("projection") != "normal"
    return "direct" in (options.get("method"), options.get("h_solver"))


def flags(options: Mapping[str, Any]) -> str:
    """The command-line flags that set these options."""
    words = []
    for name, value in options.items():
        flag = DECLARATIONS[name].flag
        if isinstance(value, bool):
            words.append(flag if value else f"--no{flag[1:]}")
        else:
            words.append(f"{flag} {spelled(value)}")
    return " ".join(words)


def _names(settings: Sequence[Mapping[str, Any]]) -> list[str]:
    """Short names: the method and its main pieces, with a number where those are the same."""
    names = []
    for options in settings:
        pieces = [
            options[key] for key in ("method", "h_solver", "schur", "projection") if key in options
        ]
        names.append(", ".join(pieces + ["shifted"] * (options.get("pivoting") is False)))
    repeats = [names[:k].count(name) for k, name in enumerate(names)]
    return [f"{name} ({n + 1})" if n else name for name, n in zip(names, repeats, strict=True)]

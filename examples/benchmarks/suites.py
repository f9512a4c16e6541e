"""The suites. Each yields rows: a problem, a number of ranks, and each entrant's run."""

import hashlib
import json
import os
import pickle
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from contest import Run, Worker, race_peers
from recipes import PEERS

from saddlekit import gallery

RESULTS = Path(__file__).with_name("results")
SIZES = {
    "stokes2d": 451_000,
    "stokes3d": 222_000,
    "sinkers2d": 331_000,
    "sinkers3d": 164_000,
    "darcy2d": 801_000,
    "darcy3d": 542_000,
    "tied3d": 145_000,
    "magnetostatics3d": 133_000,
    "control2d": 440_000,
    "control3d": 140_000,
    "cvxqp": 15_000,
    "cont": 81_000,
}
OTHER_SIZE = 200_000  # for a family that runs only on request

# The coefficient that moves along a sequence, and its 20 values. Powers of two scale the
# sinkers' element matrices exactly, so that assembly drops the same zeros each time.
DRIFTS = {
    "cvxqp": ("spread", np.linspace(0.5, 4, 20)),
    "cont": ("spread", np.linspace(0.5, 4, 20)),
    "control2d": ("beta", np.geomspace(1e-2, 1e-6, 20)),
    "sinkers2d": ("contrast", 2.0 ** np.arange(1, 21)),
    "darcy3d": ("sigma", np.linspace(0.5, 1.5, 20)),
}


@dataclass
class Row:
    family: str
    unknowns: int
    ranks: int
    runs: dict[str, Run]


def case(family: str, size: float, seed: int, shift: int = 0, **coefficients: float) -> Path:
    """Return the file of a pickled problem, built unless this gallery has built it before.

    ``shift`` rotates the load f. The file's name ends with the number of unknowns.
    """
    cache = Path(tempfile.gettempdir(), f"saddlekit-benchmarks-{os.getuid()}")
    cache.mkdir(mode=0o700, exist_ok=True)
    if cache.lstat().st_uid != os.getuid():
        raise SystemExit(f"{cache} belongs to another user; set TMPDIR to a folder of your own")
    sources = [path.read_bytes() for path in sorted(Path(gallery.__file__).parent.glob("*.py"))]
    request = repr((round(size), seed, shift, coefficients, sources))
    stem = f"{family}-{hashlib.sha256(request.encode()).hexdigest()[:16]}"
    for path in cache.glob(f"{stem}-*.pkl"):
        return path
    problem = gallery.build(family, round(size), seed, **coefficients)
    draft = cache / f"{stem}.{os.getpid()}"
    draft.write_bytes(pickle.dumps(replace(problem, f=np.roll(problem.f, shift))))
    return draft.replace(cache / f"{stem}-{problem.b.size}.pkl")


def _row(family: str, path: Path, ranks: int, runs: dict[str, Run]) -> Row:
    return Row(family, int(path.stem.rpartition("-")[2]), ranks, runs)


def _size(family: str, args: Namespace) -> float:
    return SIZES.get(family, OTHER_SIZE) * args.scale


def _against_peers(args: Namespace, cases: dict[str, list[Path]]) -> Iterator[Row]:
    """Race saddlekit and all recipes, the earlier races' quickest first."""
    record = args.out / "order.json"
    orders: dict[str, list[str]] = {}
    for file in (RESULTS / record.name, record):
        orders |= json.loads(file.read_text()) if file.exists() else {}
    for ranks in args.ranks:
        with closing(Worker("petsc", ranks)) as worker:
            for family, files in cases.items():
                key, paths = f"{family} {args.suite} {ranks}", list(map(str, files))
                kin = [key, *(other for other in orders if other.startswith(f"{family} "))]
                likely = [name for other in kin for name in orders.get(other, []) if name in PEERS]
                runs = race_peers(worker, paths, likely + PEERS, args.repeats, args.margin)
                finishers = [name for name in runs if runs[name].status == "ok"]
                orders[key] = sorted(finishers, key=lambda name: runs[name].score)
                record.write_text(json.dumps(orders, indent=1) + "\n")
                runs["saddlekit"] = worker.best_of(args.repeats, "saddlekit", paths, args.timeout)
                yield _row(family, files[0], ranks, runs)


def peers(args: Namespace) -> Iterator[Row]:
    """The KSP plugin against every recipe."""
    cases = {family: [case(family, _size(family, args), args.seed)] for family in args.families}
    return _against_peers(args, cases)


def sequence(args: Namespace) -> Iterator[Row]:
    """Twenty systems on one pattern; each entrant keeps its KSP, and so its symbolic work."""
    if unknown := set(args.families) - set(DRIFTS):
        raise SystemExit(f"no sequence for {', '.join(unknown)}; choose from {', '.join(DRIFTS)}")
    cases = {}
    for family in args.families:
        name, values = DRIFTS[family]
        size = max(_size(family, args), min(SIZES.values()))
        cases[family] = [
            case(family, size, args.seed, k, **{name: v}) for k, v in enumerate(values)
        ]
    return _against_peers(args, cases)


def fallback(args: Namespace) -> Iterator[Row]:
    """The scipy back end against spsolve, which is stopped at the cap."""
    with closing(Worker("scipy")) as worker:
        for size in (1_000, 15_000, 50_000, 150_000):
            for family in args.families:
                path = case(family, size * args.scale, args.seed)
                limits = {"spsolve": args.cap, "saddlekit": args.timeout}
                runs = {n: worker.best_of(args.repeats, n, [str(path)], limits[n]) for n in limits}
                yield _row(family, path, 1, runs)


def _alone(args: Namespace, family: str, size: float, ranks: int) -> Row:
    path = case(family, size, args.seed)
    with closing(Worker("petsc", ranks)) as worker:
        run = worker.best_of(args.repeats, "saddlekit", [str(path)], args.timeout)
    return _row(family, path, ranks, {"saddlekit": run})


def scaling(args: Namespace) -> Iterator[Row]:
    """The KSP plugin at 300,000 unknowns and at ten times that."""
    for family in args.families:
        for count in args.ranks:
            for size in (300_000, 3_000_000):
                yield _alone(args, family, size * args.scale, count)


def ranks(args: Namespace) -> Iterator[Row]:
    """The KSP plugin on more and more ranks, which may outnumber the cores."""
    for family in args.families:
        for count in args.ranks:
            yield _alone(args, family, _size(family, args), count)

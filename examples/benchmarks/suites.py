"""The suites. Each yields rows: a problem, a number of ranks, and each entrant's run."""

import json
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import wide as wide_suite
from cases import Case, case, trace
from contest import CANDIDATES, CHECKOUT, Run, Worker, best_of, race_peers
from recipes import PEERS
from traces import TRACES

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
HOPELESS = 10  # a plan that is predicted to overrun its limit by this factor is not run
WARM_UP = "stokes2d", 5_000

# Beside the traces: a coefficient that moves along a sequence, and its 20 values. Powers of two
# scale the sinkers' element matrices exactly, so that assembly drops the same zeros each time.
DRIFTS = {
    "control2d": ("beta", np.geomspace(1e-2, 1e-6, 20)),
    "sinkers2d": ("contrast", 2.0 ** np.arange(1, 21)),
    "darcy3d": ("sigma", np.linspace(0.5, 1.5, 20)),
}


# The kind of each system in the suite "iterative", and what is not drawn.
HARD = {
    "re400": ("oseen", {"reynolds": 400}),
    "re1000": ("oseen", {"reynolds": 1000}),
    **{kind: (kind, {}) for kind in ("timestep", "supg", "biot", "cantilever")},
}


@dataclass
class Row:
    family: str
    unknowns: int
    ranks: int
    runs: dict[str, Run]
    description: str = ""


def sizes(suite: str) -> dict[str, int]:
    """Return a suite's families and their full sizes."""
    if suite == "unseen":
        from wide import unseen

        return unseen.SIZES
    if suite == "sequence":
        return {name: size for name, (_, size) in TRACES.items()} | {
            family: SIZES[family] // 8 for family in DRIFTS
        }
    if suite == "inertia":
        return {"barrier_cont": 60_000}
    if suite == "harmonic":
        return {"harmonic_stokes3d": 100_000, "eddy3d": 100_000}
    if suite == "candidates":
        return SIZES | wide_suite.SIZES
    return wide_suite.SIZES if suite == "wide" else SIZES


def _size(family: str, args: Namespace) -> float:
    return sizes(args.suite).get(family, OTHER_SIZE) * args.scale


def _worker(backend: str, ranks: int, checkout: Path = CHECKOUT) -> closing[Worker]:
    return closing(Worker(backend, ranks, case(*WARM_UP, seed=0).path, checkout))


def _likely_first(orders: dict[str, list[str]], key: str, family: str) -> list[str]:
    """Order the recipes: those that did well in this race, on this family, and on any other."""
    kin = [key, *(other for other in orders if other.startswith(f"{family} "))]
    likely = [name for other in kin for name in orders.get(other, [])]
    winners = Counter(order[0] for order in orders.values() if order)
    names = [*likely, *(name for name, _ in winners.most_common()), *PEERS]
    return [name for name in dict.fromkeys(names) if name in PEERS]


def _against_peers(
    args: Namespace, cases: dict[str, list[Case]], flags: str = "", prefix: str = ""
) -> Iterator[Row]:
    """Race saddlekit with `flags` and the recipes whose names begin with `prefix`.

    Record the order in which those finished.
    """
    record = args.out / "order.json"
    orders: dict[str, list[str]] = {}
    for file in (RESULTS / record.name, record):
        orders |= json.loads(file.read_text()) if file.exists() else {}
    for ranks in args.ranks:
        with _worker("petsc", ranks) as worker:
            for family, series in cases.items():
                key, paths = f"{family} {args.suite} {ranks}", [one.path for one in series]
                order = [n for n in _likely_first(orders, key, family) if n.startswith(prefix)]
                ours = partial(worker.run, f"saddlekit{flags}", paths, args.timeout)
                runs = race_peers(worker, paths, order[: args.top], args, ours)
                finishers = [name for name in runs if name in PEERS and runs[name].status == "ok"]
                finishers.sort(key=lambda name: runs[name].score)
                orders[key] = list(dict.fromkeys(finishers + orders.get(key, [])))
                record.write_text(json.dumps(orders, indent=1) + "\n")
                yield Row(family, series[0].unknowns, ranks, runs, series[0].description)


def peers(args: Namespace) -> Iterator[Row]:
    """The KSP plugin against every recipe, on the gallery's twelve core families."""
    cases = {family: [case(family, _size(family, args), args.seed)] for family in args.families}
    return _against_peers(args, cases)


def wide(args: Namespace) -> Iterator[Row]:
    """The same race on seventeen other kinds, each drawn at random by the seed."""
    return peers(args)


def unseen(args: Namespace) -> Iterator[Row]:
    """The same race on kinds that were held out; only the first run of each was a fair test."""
    return peers(args)


def candidates(args: Namespace) -> Iterator[Row]:
    """No options against each plan that the planner lists, on the core and the wide suite."""
    for ranks in args.ranks:
        with _worker("petsc", ranks) as worker:
            for family in args.families:
                system = case(family, _size(family, args), args.seed)
                run = partial(worker.run, paths=[system.path])
                plans = json.loads(run(CANDIDATES).note)
                limit = args.margin * run("saddlekit", limit=args.timeout).score
                rivals = [flags for flags, cost in plans.items() if cost <= HOPELESS * limit]
                names = [f"saddlekit{flags}" for flags in rivals or list(plans)[:1]]
                attempts = [partial(run, name, limit=min(limit, args.timeout)) for name in names]
                auto = partial(run, "saddlekit", limit=args.timeout)
                runs = best_of(args.repeats, auto, *attempts)
                named = dict(zip(["saddlekit", *names], runs, strict=True))
                yield Row(family, system.unknowns, ranks, named, system.description)


def against(args: Namespace) -> Iterator[Row]:
    """This checkout's KSP plugin against that of the checkout --other, on the core families."""
    for ranks in args.ranks:
        for family in args.families:
            system = case(family, _size(family, args), args.seed)
            attempts = [partial(_afresh, args, system, ranks, c) for c in (CHECKOUT, args.other)]
            this, other = best_of(args.repeats, *attempts)
            yield Row(family, system.unknowns, ranks, {"saddlekit": this, "other": other})


def _afresh(args: Namespace, system: Case, ranks: int, checkout: Path = CHECKOUT) -> Run:
    """Time saddlekit in a worker that then ends: an idle rank would spin, and take up a core."""
    with _worker("petsc", ranks, checkout) as worker:
        return worker.run("saddlekit", [system.path], args.timeout)


def sequence(args: Namespace) -> Iterator[Row]:
    """Twenty systems on one pattern; each entrant keeps its KSP, and so its symbolic work."""
    cases = {}
    for family in args.families:
        size = _size(family, args)
        if family in TRACES:
            cases[family] = trace(family, size, args.seed)
        else:
            name, values = DRIFTS[family]
            drift = enumerate(values)
            cases[family] = [case(family, size, args.seed, k, **{name: v}) for k, v in drift]
    return _against_peers(args, cases)


def inertia(args: Namespace) -> Iterator[Row]:
    """An interior-point run with the inertia at every step, against MUMPS's LDLᵀ recipes."""
    cases = {family: trace(family, _size(family, args), args.seed) for family in args.families}
    return _against_peers(args, cases, " -saddle_inertia true", "ldlt")


def harmonic(args: Namespace) -> Iterator[Row]:
    """Complex systems against MUMPS's LDLᵀ recipes; run it with SADDLEKIT_ENV=complex."""
    cases = {family: [case(family, _size(family, args), args.seed)] for family in args.families}
    return _against_peers(args, cases, prefix="ldlt")


def fallback(args: Namespace) -> Iterator[Row]:
    """The scipy back end against spsolve, which is stopped at the cap."""
    limits = {"spsolve": args.cap, "saddlekit": args.timeout}
    with _worker("scipy", 1) as worker:
        for size in (1_000, 15_000, 50_000, 150_000):
            for family in args.families:
                system = case(family, size * args.scale, args.seed)
                attempts = [partial(worker.run, n, [system.path], limits[n]) for n in limits]
                runs = dict(zip(limits, best_of(args.repeats, *attempts), strict=True))
                yield Row(family, system.unknowns, 1, runs)


def _alone(args: Namespace, family: str, size: float, ranks: int) -> Row:
    system = case(family, size, args.seed)
    (run,) = best_of(args.repeats, partial(_afresh, args, system, ranks))
    return Row(family, system.unknowns, ranks, {"saddlekit": run}, system.description)


def scaling(args: Namespace) -> Iterator[Row]:
    """The KSP plugin at 300,000 unknowns and at ten times that."""
    for family in args.families:
        for count in args.ranks:
            for size in (300_000, 3_000_000):
                yield _alone(args, family, size * args.scale, count)


def iterative(args: Namespace) -> Iterator[Row]:
    """With factorisation forbidden, hard systems at 100,000 unknowns and at ten times that."""
    for family in args.families:
        kind, fixed = HARD[family]
        for count in args.ranks:
            for size in (100_000, 1_000_000):
                system = case(kind, size * args.scale, args.seed, **fixed)
                with _worker("petsc", count) as worker:
                    run = worker.run(
                        "saddlekit -saddle_factorise false", [system.path], args.timeout
                    )
                yield Row(family, system.unknowns, count, {"saddlekit": run}, system.description)


def ranks(args: Namespace) -> Iterator[Row]:
    """The KSP plugin on more and more ranks, which may outnumber the cores."""
    for family in args.families:
        for count in args.ranks:
            yield _alone(args, family, _size(family, args), count)

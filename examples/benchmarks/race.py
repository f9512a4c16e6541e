"""Race saddlekit against tuned PETSc and scipy, and write the tables and plots of the manual.

The clock covers set-up and solve, from assembled matrices to a true relative residual of 1e-8,
with one thread a rank. The residual is recomputed from each answer. Needs Linux.

Imports are not timed, nor is the loading of saddlekit's compiled kernels, which happens on their
first use. So each process first solves one small system, by multigrid among other ways, and that
loads the kernels from their cache on disk. A timed solve that still imports or loads anything is
discarded and run again. Each peer gets the same warm-up.

Each system is assembled once, and kept for all entrants in a folder under TMPDIR.
"""

import argparse
import json
import platform
from dataclasses import asdict
from pathlib import Path

import report
import suites
import wide

from saddlekit import gallery

# Each suite's defaults: families (None is all that it has), scale and ranks.
SUITES = {
    "peers": (None, 1.0, [1, 2]),
    "wide": (None, 1.0, [1, 2]),
    "unseen": (None, 1.0, [1, 2]),
    "candidates": (None, 1.0, [1, 2]),
    "against": (None, 1.0, [1, 2]),
    "fallback": (None, 1.0, [1]),
    "sequence": (None, 1.0, [1, 2]),
    "inertia": (None, 1.0, [1, 2]),
    "harmonic": (None, 1.0, [1, 2]),
    "scaling": (["stokes3d", "darcy3d", "tied3d"], 1.0, [1]),
    "iterative": (list(suites.HARD), 1.0, [1, 2]),
    "ranks": (None, 1.0, [1, 2, 4, 8]),
}


def arguments() -> argparse.Namespace:
    listing = "\n".join(f"  {name:10}{getattr(suites, name).__doc__}" for name in SUITES)
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog=f"suites:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("--suite", choices=SUITES, default="peers")
    add("--families", nargs="+", metavar="NAME", help="some of the suite's families")
    add("--scale", type=float, help="factor on the numbers of unknowns")
    add("--seed", type=int, default=0, help="draws the meshes, coefficients and loads")
    add("--ranks", nargs="+", type=int, help="numbers of MPI ranks")
    add("--repeats", type=int, default=2, help="runs of saddlekit and of each contender (2)")
    add("--margin", type=float, default=1.2, help="stop a recipe at this × the best's time (1.2)")
    add("--top", type=int, metavar="N", help="run only the N likeliest recipes: a quick estimate")
    add("--finish-lu", action="store_true", help="never stop LU, and tabulate it too")
    add("--other", type=Path, metavar="PATH", help="the checkout of the suite 'against'")
    add("--cap", type=float, default=20, help="seconds after which spsolve is stopped (20)")
    add("--timeout", type=float, default=300, help="the same for any other entrant (300)")
    add("--out", type=Path, default=suites.RESULTS, help="folder for the JSON, table and plot")
    suite = parser.parse_args().suite
    families, scale, ranks = SUITES[suite]
    parser.set_defaults(families=families or list(suites.sizes(suite)), scale=scale, ranks=ranks)
    args = parser.parse_args()
    if min(args.repeats, args.margin, *args.ranks) < 1 or (args.top is not None and args.top < 1):
        parser.error("--repeats, --margin, --top and --ranks must be at least 1")
    if min(args.scale, args.cap, args.timeout) <= 0:
        parser.error("--scale, --cap and --timeout must be positive")
    known = list(parser.get_default("families"))
    closed = "wide", "unseen", "sequence", "inertia", "harmonic", "iterative"
    known += [] if suite in closed else gallery.FAMILIES
    known += wide.KINDS if suite in ("scaling", "ranks") else []
    known = list(dict.fromkeys(known))
    if unknown := set(args.families) - set(known):
        parser.error(f"the suite has no {', '.join(unknown)}; choose from {', '.join(known)}")
    if suite == "against" and not (args.other and (args.other / "src/saddlekit").is_dir()):
        parser.error("--suite against needs --other PATH, a checkout that holds src/saddlekit")
    if suite == "unseen" and (args.out / "unseen.json").exists():
        parser.error(f"{args.out / 'unseen.json'} holds the first measurement; give another --out")
    return args


def tabulate(args: argparse.Namespace, rows: list[suites.Row]) -> str:
    if args.suite == "against":
        return report.side_by_side(rows)
    if len(rows[0].runs) == 1:
        return report.growth(args.suite, rows)
    caveat = f"An estimate: only the {args.top} likeliest recipes ran.\n\n" if args.top else ""
    return caveat + report.comparison(args.suite, rows, args.finish_lu)


def main() -> None:
    args = arguments()
    args.out.mkdir(parents=True, exist_ok=True)
    stem = args.out / args.suite
    settings = {key: value for key, value in vars(args).items() if key != "out"}
    rows = []
    for row in getattr(suites, args.suite)(args):
        rows.append(row)
        ours = row.runs["saddlekit"]
        progress = f"{row.family}, {row.unknowns:,} unknowns, {row.ranks} rank(s):"
        if len(row.runs) > 1:
            peer = report.best_peer(row)
            progress += f" {peer} {report.time(row.runs[peer])},"
        print(progress, f"saddlekit {report.time(ours)} [{ours.note}]", flush=True)
        raw = {"settings": settings, "machine": platform.machine(), "rows": list(map(asdict, rows))}
        stem.with_suffix(".json").write_text(json.dumps(raw, indent=1, default=str) + "\n")
    table = tabulate(args, rows)
    stem.with_suffix(".md").write_text(table, encoding="utf-8")
    print(f"\n{table}")
    if len(rows[0].runs) > 1:
        report.plot(args.suite, rows, stem.with_suffix(".png"))


if __name__ == "__main__":
    main()

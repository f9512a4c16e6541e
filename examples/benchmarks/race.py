"""Race saddlekit against tuned PETSc and scipy, and write the tables and plots of the manual.

The clock covers set-up and solve, from assembled matrices to a true relative residual of 1e-8,
with one thread a rank. The residual is recomputed from each answer. Needs Linux.
"""

import argparse
import json
import platform
from dataclasses import asdict
from pathlib import Path

import report
import suites

from saddlekit import gallery

# Each suite's defaults: families, scale and ranks.
SUITES = {
    "peers": (list(suites.SIZES), 0.5, [1, 2]),
    "fallback": (list(suites.SIZES), 1.0, [1]),
    "sequence": (list(suites.DRIFTS), 0.125, [1]),
    "scaling": (["stokes3d", "darcy3d", "tied3d"], 1.0, [1]),
    "ranks": (list(suites.SIZES), 0.5, [1, 2, 4, 8]),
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
    add("--families", nargs="+", choices=gallery.FAMILIES, metavar="NAME", help="%(choices)s")
    add("--scale", type=float, help="factor on the numbers of unknowns")
    add("--seed", type=int, default=0, help="draws the meshes, coefficients and loads")
    add("--ranks", nargs="+", type=int, help="numbers of MPI ranks")
    add("--repeats", type=int, default=2, help="runs of saddlekit and of each contender (2)")
    add("--margin", type=float, default=1.5, help="stop a recipe at this × the best time (1.5)")
    add("--cap", type=float, default=20, help="seconds after which spsolve is stopped (20)")
    add("--timeout", type=float, default=300, help="the same for saddlekit (300)")
    add("--out", type=Path, default=suites.RESULTS, help="folder for the JSON, table and plot")
    families, scale, ranks = SUITES[parser.parse_args().suite]
    parser.set_defaults(families=families, scale=scale, ranks=ranks)
    args = parser.parse_args()
    if min(args.repeats, args.margin, *args.ranks) < 1:
        parser.error("--repeats, --margin and --ranks must be at least 1")
    if min(args.scale, args.cap, args.timeout) <= 0:
        parser.error("--scale, --cap and --timeout must be positive")
    return args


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
        stem.with_suffix(".json").write_text(json.dumps(raw, indent=1) + "\n")
    raced = len(rows[0].runs) > 1
    table = (report.comparison if raced else report.growth)(args.suite, rows)
    stem.with_suffix(".md").write_text(table, encoding="utf-8")
    print(f"\n{table}")
    if raced:
        report.plot(args.suite, rows, stem.with_suffix(".png"))


if __name__ == "__main__":
    main()

"""Turn a suite's rows into a Markdown table and a plot."""

from pathlib import Path
from statistics import geometric_mean

from contest import Run
from recipes import USUAL
from suites import Row


def best_peer(row: Row) -> str:
    """Return the quickest entrant other than saddlekit; failing that, one that was stopped."""
    peers = {name: run for name, run in row.runs.items() if name != "saddlekit"}
    return min(peers, key=lambda name: (peers[name].score, peers[name].status != "stopped"))


def speedup(row: Row, peer: str) -> float | None:
    """Return a peer's time over saddlekit's; a lower bound if the peer has no correct answer."""
    ours, theirs = row.runs["saddlekit"], row.runs[peer]
    return theirs.seconds / ours.score if ours.status == "ok" and theirs.seconds else None


def time(run: Run) -> str:
    if run.status == "stopped":
        return f"> {run.seconds:.3g} s"
    return f"{run.seconds:.3g} s" if run.status == "ok" else "failed"


def _steps(run: Run) -> str:
    return str(run.steps) if run.status == "ok" else "–"


def _memory(run: Run, combine=sum) -> str:
    return f"{combine(run.memory):,.0f}" if run.status == "ok" else "–"


def _gain(races: list[tuple[Row, str]]) -> str:
    """Format the geometric mean of some speed-ups. It has no value if any is missing."""
    gains = [speedup(row, peer) for row, peer in races]
    known = [gain for gain in gains if gain]
    if len(known) < len(gains):
        return "–"
    bound = any(row.runs[peer].status != "ok" for row, peer in races)
    return f"{'> ' * bound}{geometric_mean(known):.2f}×"


def _markdown(lines: list[dict[str, object]]) -> str:
    heads = list(lines[0])
    cells = [heads, ["---"] * len(heads), *([line.get(h, "") for h in heads] for line in lines)]
    return "".join(f"| {' | '.join(map(str, line))} |\n" for line in cells)


def _groups(suite: str, rows: list[Row]) -> dict[str, list[Row]]:
    """Split rows into the sets over which a mean is taken."""
    groups: dict[str, list[Row]] = {}
    for row in rows:
        if suite == "fallback":
            title = "Small systems" if row.unknowns < 5000 else "Large systems"
        else:
            title = f"{row.ranks} rank{'s' * (row.ranks > 1)}"
        groups.setdefault(title, []).append(row)
    return groups


def comparison(suite: str, rows: list[Row], with_lu: bool) -> str:
    """Tabulate saddlekit against the best peer and perhaps LU, and list what was drawn."""
    tables = []
    for title, group in _groups(suite, rows).items():
        lines: list[dict[str, object]] = []
        for row in group:
            peer, ours = best_peer(row), row.runs["saddlekit"]
            line: dict[str, object] = {
                "Family": row.family,
                "Unknowns": f"{row.unknowns:,}",
                "saddlekit": time(ours),
                "Steps": _steps(ours),
                "MiB added": _memory(ours),
                "Best peer": peer,
                "Its time": time(row.runs[peer]),
                "Speed-up": _gain([(row, peer)]),
            }
            if with_lu and (lu := row.runs.get(USUAL)):
                line |= {"LU": time(lu), "LU's MiB": _memory(lu), "Over LU": _gain([(row, USUAL)])}
            lines.append(line)
        mean: dict[str, object] = {"Family": "**Geometric mean**"}
        mean["Speed-up"] = _gain([(row, best_peer(row)) for row in group])
        if with_lu and USUAL in group[0].runs:
            mean["Over LU"] = _gain([(row, USUAL) for row in group])
        tables.append(f"**{title}**\n\n{_markdown([*lines, mean])}")
    if drawn := dict.fromkeys(row.description for row in rows if row.description):
        tables.append("**Drawn**\n\n" + "".join(f"- {description}\n" for description in drawn))
    return "\n".join(tables)


def side_by_side(rows: list[Row]) -> str:
    """Tabulate two checkouts. Each ratio is this one's over the other's, so less is better."""
    measures = {
        "Time": (time, lambda run: run.seconds),
        "Steps": (_steps, lambda run: max(run.steps, 1)),
        "MiB added": (_memory, lambda run: max(sum(run.memory), 1)),
    }

    def ratio(group: list[Row], measure) -> str:
        pairs = [(row.runs["saddlekit"], row.runs["other"]) for row in group]
        if any(run.status != "ok" for pair in pairs for run in pair):
            return "–"
        return f"{geometric_mean(measure(this) / measure(other) for this, other in pairs):.2f}×"

    tables = []
    for title, group in _groups("against", rows).items():
        lines: list[dict[str, object]] = [
            {"Family": row.family, "Unknowns": f"{row.unknowns:,}"} for row in group
        ]
        mean: dict[str, object] = {"Family": "**Geometric mean**"}
        for head, (show, measure) in measures.items():
            for line, row in zip(lines, group, strict=True):
                line[head] = show(row.runs["saddlekit"])
                line[f"{head}, other"] = show(row.runs["other"])
                line[f"{head}, ratio"] = ratio([row], measure)
            mean[f"{head}, ratio"] = ratio(group, measure)
        tables.append(f"**{title}**\n\n{_markdown([*lines, mean])}")
    return "\n".join(tables)


def growth(suite: str, rows: list[Row]) -> str:
    """Tabulate saddlekit alone, each row also as a multiple of the first in its series."""
    firsts: dict[object, Row] = {}
    lines = []
    for row in rows:
        first = firsts.setdefault((row.family, suite != "ranks" and row.ranks), row)
        run, base = row.runs["saddlekit"], first.runs["saddlekit"]
        line = {
            "Family": row.family,
            "Unknowns": f"{row.unknowns:,}",
            "Ranks": row.ranks,
            "Time": time(run),
            "Steps": _steps(run),
            "MiB added, fullest rank": _memory(run, max),
        }
        if row is not first and run.status == base.status == "ok":
            ratios = {
                "Unknowns": (row.unknowns, first.unknowns),
                "Time": (run.seconds, base.seconds),
                "Steps": (run.steps, base.steps),
                "MiB added, fullest rank": (max(run.memory), max(base.memory)),
            }
            for head, (now, before) in ratios.items():
                if before and now != before:
                    line[head] = f"{line[head]} ({now / before:.2f}×)"
        lines.append(line)
    return _markdown(lines)


def plot(suite: str, rows: list[Row], path: Path) -> None:
    """Draw each row's speed-up over its best peer as a bar."""
    from matplotlib.figure import Figure

    groups = _groups(suite, rows)
    height = 1.2 + 0.28 * max(map(len, groups.values()))
    figure = Figure(figsize=(5.5 * len(groups), height), layout="constrained")
    panels = figure.subplots(1, len(groups), sharex=True, squeeze=False)[0]
    for axes, (title, group) in zip(panels, groups.items(), strict=True):
        gains = [speedup(row, best_peer(row)) or 1 for row in group]
        colours = ["tab:blue" if gain >= 1 else "tab:orange" for gain in gains]
        bars = axes.barh(range(len(group)), [gain - 1 for gain in gains], left=1, color=colours)
        labels = [_gain([(row, best_peer(row))]).replace("–", "failed") for row in group]
        axes.bar_label(bars, labels, padding=3)
        axes.set_yticks(range(len(group)), [f"{row.family}, {row.unknowns:,}" for row in group])
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter("{x:g}×")
        axes.set(title=title, xlabel="speed-up over the best peer")
        axes.use_sticky_edges = False
        axes.margins(x=0.25)
        axes.invert_yaxis()
    figure.savefig(path, dpi=120)

"""The command's three pictures. None needs a display."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from saddlekit.cli.race import Trial
from saddlekit.result import Result

BLUE, ORANGE, GREEN, PURPLE, GREY = "#0072b2", "#d55e00", "#009e73", "#9a4a8c", "#666666"
PALE = "#9ccbe6"


def convergence(name: str, result: Result, rtol: float) -> Figure:
    """The relative residual at each step."""
    outcome = f"{result.method}, {result.reason}, residual {result.residual:.1e}"
    figure, (axes,) = _figure(f"{name}: {outcome}", 1, 7, 4.4)
    steps, residuals = np.array(result.history, dtype=float).reshape(-1, 2).T
    residuals = np.where(residuals == 0, np.finfo(float).eps / 10, residuals)
    marker = "o" if steps.size < 60 else None
    axes.semilogy(steps, residuals, color=BLUE, marker=marker, markersize=4, label="residual")
    if rtol:
        axes.axhline(rtol, color=GREY, linestyle="--", label=f"rtol = {rtol:g}")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.set(xlabel="outer step", ylabel="‖b − K z‖ / ‖b‖")
    axes.grid(alpha=0.3)
    axes.legend()
    return figure


def structure(name: str, size: int, n: int, panels: Mapping[str, np.ndarray]) -> Figure:
    """Where K's entries lie, coloured by block; darker cells hold more."""
    split = f"n = {n:,}, m = {size - n:,}" if n < size else f"{size:,} unknowns, no split"
    figure, row = _figure(f"{name}: {split}", len(panels), 5.2 * len(panels), 5.9)
    blocks = {"H" if n < size else "K": BLUE, "Aᵀ": GREEN, "A": ORANGE, "−C": PURPLE}
    colours = np.array([to_rgb(colour) for colour in blocks.values()])
    for axes, (title, counts) in zip(row, panels.items(), strict=True):
        total = counts.sum(axis=0)
        depth = (total > 0) * (0.5 + 0.5 * np.log1p(total) / np.log1p(max(total.max(), 1)))
        # A cell mixes the colours of its blocks equally, so that a thin block still shows.
        mixed = (
            np.tensordot(counts > 0, colours, (0, 0))
            / np.maximum((counts > 0).sum(0), 1)[..., None]
        )
        extent = (-0.5, size - 0.5, size - 0.5, -0.5)
        axes.imshow(1 - depth[..., None] * (1 - mixed), extent=extent, interpolation="nearest")
        axes.set(title=title, xlabel="column", ylabel="row")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(5, integer=True))
    if n < size:
        row[-1].axhline(n - 0.5, color=GREY, linewidth=0.6)
        row[-1].axvline(n - 0.5, color=GREY, linewidth=0.6)
    sums = counts.sum(axis=(1, 2))
    keys = [
        Patch(color=colour, label=f"{block}: {count:,.0f}")
        for (block, colour), count in zip(blocks.items(), sums, strict=True)
        if count or n < size
    ]
    figure.legend(
        handles=keys, title="nonzero entries", loc="outside lower center", ncols=4, frameon=False
    )
    return figure


def tuning(
    name: str,
    methods: Sequence[Trial],
    rule: Trial | None,
    sweep: Sequence[Trial],
    winner: Trial | None,
) -> Figure:
    """Each candidate's time, and beside it the cost against γ."""
    verdict = f"the winner is {winner.name}" if winner else "no candidate converged"
    figure, row = _figure(f"{name}: {verdict}", 1 + bool(sweep), 12 if sweep else 7, 4.8)
    _bars(row[0], methods)
    if rule and sweep:
        _against_gamma(row[1], rule, sweep)
    return figure


def _bars(axes: Any, trials: Sequence[Trial]) -> None:
    trials = sorted(trials, key=lambda trial: trial.seconds or math.inf)
    names, seconds = [t.name for t in trials], [t.seconds or 0 for t in trials]
    bars = axes.barh(names, seconds, color=BLUE, label="iteration")
    axes.barh(names, [t.setup_time or 0 for t in trials], color=PALE, label="set-up")
    labels = [
        textwrap.shorten(t.failure, 50, placeholder=" …")
        if t.failure
        else f"{t.seconds:.3g} s, {t.iterations} step{'s' * (t.iterations != 1)}"
        for t in trials
    ]
    axes.bar_label(bars, labels, padding=4, fontsize=8, parse_math=False)
    axes.set(xlabel="seconds to a verified answer", xlim=(0, 1.4 * max(seconds) or 1))
    axes.invert_yaxis()
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False, reverse=True)


def _against_gamma(axes: Any, rule: Trial, sweep: Sequence[Trial]) -> None:
    gammas = [trial.gamma for trial in sweep]
    seconds = np.array([trial.seconds for trial in sweep], dtype=float)
    steps = np.array([trial.iterations for trial in sweep], dtype=float)
    right = axes.twinx()
    keys = axes.semilogx(gammas, seconds, "o-", color=BLUE, label="seconds")
    keys += right.plot(gammas, steps, "s:", color=GREEN, markersize=4, label="steps")
    keys += [axes.axvline(rule.gamma, color=ORANGE, label=f"the rule: γ = {rule.gamma:.3g}")]
    top = 1.25 * np.nanmax([*seconds, rule.seconds])
    if failed := [trial.gamma for trial in sweep if trial.failure]:
        keys += axes.plot(failed, [0.96 * top] * len(failed), "x", color=GREY, label="unfinished")
    axes.set(xlabel=f"γ, for {rule.name}", ylim=(0, top))
    axes.set_ylabel("seconds, with γ given", color=BLUE)
    right.set_ylabel("outer steps", color=GREEN)
    right.set_ylim(0, 1.25 * np.nanmax([*steps, 1]))
    right.yaxis.set_major_locator(MaxNLocator(integer=True))
    axes.grid(alpha=0.3)
    axes.legend(
        handles=keys,
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        ncols=4,
        frameon=False,
        fontsize=9,
    )


def _figure(title: str, columns: int, width: float, height: float) -> tuple[Figure, Any]:
    figure = Figure(figsize=(width, height), layout="constrained")
    figure.suptitle(textwrap.fill(title, int(11 * width)), fontsize=11, parse_math=False)
    return figure, figure.subplots(1, columns, squeeze=False)[0]

"""Tables and figures of the studies."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

FIGURES = Path(__file__).resolve().parents[2] / "docs" / "figures"


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Print a Markdown table, with three digits of each float."""
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(f"{v:.3g}" if isinstance(v, float) else str(v) for v in row), "|")
    print(flush=True)


def panels(count: int) -> Any:
    """A row of axes."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(max(4.2 * count, 5.5), 3.4), dpi=90, layout="constrained")
    return figure.subplots(1, count, squeeze=False)[0]


def save(axes: Any, name: str) -> None:
    """Write the figure of these axes where the documentation shows it."""
    for ax in axes:
        ax.grid(alpha=0.25)
        if ax.get_legend_handles_labels()[0]:
            ax.legend(fontsize=8)
    FIGURES.mkdir(exist_ok=True)
    axes[0].figure.savefig(FIGURES / f"{name}.png")
    print(f"wrote {FIGURES / name}.png")

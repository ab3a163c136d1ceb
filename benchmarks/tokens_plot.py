"""Draws the docs' plots of accuracy against tokens: `python -m benchmarks.tokens_plot OUT.png STUDY...`"""

import sys
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

import recbench
from recbench.formats.reading import read_study

_MARKERS = "osD^v<>PXh"


def draw(axes: Axes, path: str, numbers: dict[str, int]) -> None:
    """One point for each system, over all of its rows. `numbers` keeps its colour and marker the same in each panel."""
    rows = recbench.load(path).rows()
    rows["name"] = rows["system"].str.replace("(trigger=tool)", "")
    means = rows.groupby("name")[["total_tokens", "correct"]].mean().sort_values("total_tokens")
    for name, (tokens, accuracy) in means.iterrows():
        number = numbers.setdefault(name, len(numbers))
        color = "black" if name == "raw" else f"C{number}"
        axes.plot(tokens, accuracy, _MARKERS[number % len(_MARKERS)], color=color, label=name, markersize=8, alpha=0.85)
    axes.axhline(means.loc["raw", "correct"], color="black", linewidth=0.8, linestyle=":")
    axes.set(xlabel="tokens for a question, over all calls", ylabel="accuracy", ylim=(0, 1))
    axes.set_xlim(0, 1.08 * means["total_tokens"].max())
    axes.grid(alpha=0.3)
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.17), ncols=3, frameon=False)


def main(target: str, *studies: str) -> None:
    figure = Figure((5 * len(studies), 4.6), layout="constrained")
    numbers: dict[str, int] = {}
    for axes, path in zip(figure.subplots(ncols=len(studies), squeeze=False)[0], studies, strict=True):
        draw(axes, path, numbers)
        protocol = read_study(Path(path)).protocol
        axes.set_title(f"{protocol.name} ({protocol.phase})")
    figure.savefig(target, dpi=100)


if __name__ == "__main__":
    main(*sys.argv[1:])

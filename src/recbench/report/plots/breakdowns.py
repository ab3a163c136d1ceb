"""Plots that break each arm's result down: by the cause of its misses, and by family."""

from collections.abc import Sequence
from typing import Any

from recbench.formats.study import Study
from recbench.report.arms import Arm
from recbench.report.plots import canvas
from recbench.report.plots.canvas import COLOURS, FAINT, MARKERS, MAX_LINES, PAPER, Plot
from recbench.report.tables import CAUSES, cause_count

_MOST_ARMS = 6


def causes(study: Study, arms: Sequence[Arm]) -> Plot | None:
    missed = [arm for arm in arms if arm.totals.right < arm.totals.n]
    shown = missed[:MAX_LINES]
    if not shown:
        return None
    shares = {
        cause: [sum(cause_count(study, cause, entry) for entry in arm.entries) / arm.totals.n for arm in shown]
        for cause in CAUSES
    }
    seen = [cause for cause in CAUSES if any(shares[cause])]
    names = [CAUSES[cause] for cause in seen]
    axes = _named_lines([f"{arm.name}: {arm.totals.n - arm.totals.right} wrong" for arm in shown], names)
    starts, bars = [0.0] * len(shown), []
    for cause in seen:
        colour = COLOURS[list(CAUSES).index(cause)]
        bars.append(axes.barh(range(len(shown)), shares[cause], 0.36, starts, color=colour, edgecolor=PAPER))
        starts = [start + share for start, share in zip(starts, shares[cause], strict=True)]
    axes.set_xlabel("share of the items")
    canvas.add_legend(axes, bars, names)
    caption = "Each miss has one cause. The table “Causes of misses” explains them."
    return canvas.finish(axes, "Misses by cause", caption + canvas.remark_if_cut(len(missed)))


def families(study: Study, arms: Sequence[Arm]) -> Plot | None:
    labels = list(study.protocol.families)[:MAX_LINES]
    if len(labels) < 2:
        return None
    shown = arms[:_MOST_ARMS]
    names = [arm.name for arm in shown]
    chosen = {study.protocol.cell[routing.cell].family: routing.chosen for routing in study.routing}
    axes = _named_lines([f"{each} (routed to {chosen[each]})" if each in chosen else each for each in labels], names)
    marks = []
    for number, arm in enumerate(shown):
        accuracies, places = [], []
        for at, label in enumerate(labels):
            if entries := [entry for entry in arm.entries if entry.family == label]:
                accuracies.append(sum(entry.correct for entry in entries) / sum(entry.n for entry in entries))
                places.append(at + 0.06 * number)  # so that equal scores do not hide each other
        marks += axes.plot(accuracies, places, MARKERS[number], color=COLOURS[number], markerfacecolor="none")
    axes.set_xlabel("accuracy")
    canvas.add_legend(axes, marks, names)
    caption = "A family is a source of items." + canvas.remark_if_cut(len(arms), _MOST_ARMS)
    return canvas.finish(axes, "Accuracy by family", caption)


def _named_lines(names: Sequence[str], legend: Sequence[str]) -> Any:
    axes = canvas.new_axes(0.6 + 0.44 * len(names) + canvas.legend_height(legend))
    for at, name in enumerate(names):
        axes.axhline(at, color=FAINT, linewidth=1, zorder=0)
        axes.text(0, at - 0.28, canvas.shorten(name), in_layout=False)
    axes.set(xlim=(-0.02, 1.02), ylim=(len(names) - 0.5, -0.75), yticks=[])
    axes.spines["left"].set_visible(False)
    return axes

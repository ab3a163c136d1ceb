"""Plots with a line for each estimate and its interval."""

from collections.abc import Sequence
from typing import Any

from recbench.formats.study import Study
from recbench.report.arms import Arm
from recbench.report.plots.canvas import ACCENT, FAINT, INK, MAX_LINES, Plot, finish, new_axes, remark_if_cut, shorten

_MOST_DIFFERENCES = 12

Line = tuple[str, float, float, float]
"""A name, an estimate, and the two ends of its interval."""


def accuracies(arms: Sequence[Arm]) -> Plot:
    lines = []
    for arm in arms:
        right, n = arm.totals.right, arm.totals.n
        lines.append((f"{arm.name}: {right}/{n}", right / n, *(arm.interval or (right / n, right / n))))
    axes = _draw(lines[:MAX_LINES], (-0.02, 1.02), "accuracy")
    if arms[0].interval is None:
        caption = "These sums may count an item several times, so only the table of cells has intervals."
    elif any(entry.effective_n < entry.n for arm in arms for entry in arm.entries):
        caption = "With Wilson 95% intervals, widened because questions share documents or are repeated."
    else:
        caption = "With Wilson 95% intervals."
    return finish(axes, "Accuracy, with intervals", caption + remark_if_cut(len(lines)))


def differences(study: Study) -> Plot | None:
    shown = study.comparisons[:_MOST_DIFFERENCES]
    if not shown:
        return None
    lines = [(f"{each.a} minus {each.b}", each.difference, each.low, each.high) for each in shown]
    reach = 1.1 * max(max(-each.low, each.high, each.margin or 0.0) for each in shown)
    axes = _draw(lines, (-reach, reach), "difference in score")
    for at, each in enumerate(shown):
        axes.plot([0, 0], [at - 0.1, at + 0.25], color=INK, linewidth=1)
        if each.margin:
            axes.plot([-each.margin] * 2, [at - 0.1, at + 0.25], color=INK, linewidth=1, linestyle=":")
    caption = (
        f"On the same items, with {shown[0].confidence * 100:g}% intervals that are not adjusted for the number of "
        "comparisons. The upright stroke is zero."
    )
    if any(each.margin for each in shown):
        caption += " The dotted one is the margin."
    return finish(axes, "Paired differences", caption + remark_if_cut(len(study.comparisons), _MOST_DIFFERENCES))


def _draw(lines: Sequence[Line], limits: tuple[float, float], label: str) -> Any:
    """Names stand above their lines, not beside them, so that a long one fits a phone."""
    axes = new_axes(0.6 + 0.4 * len(lines))
    for at, (name, value, low, high) in enumerate(lines):
        axes.axhline(at, color=FAINT, linewidth=1)
        axes.plot([low, high], [at, at], color=ACCENT, marker="|", linewidth=2)
        axes.plot(value, at, "o", color=ACCENT)
        axes.text(limits[0], at - 0.22, shorten(name), in_layout=False)
    axes.set(xlim=limits, ylim=(len(lines) - 0.6, -0.7), yticks=[], xlabel=label)
    axes.spines["left"].set_visible(False)
    return axes

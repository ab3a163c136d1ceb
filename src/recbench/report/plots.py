"""The report's plots, as inline SVG that follows the page's light or dark colours."""

import io
import re
import textwrap
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from recbench.console import escape_controls
from recbench.formats.study import Study, Summary
from recbench.report.tables import CAUSES, cause_count, family_grid
from recbench.stats import wilson

# Stand-ins that become CSS variables.
_INK, _ACCENT, _FAINT, _PAPER = "#010101", "#020202", "#030303", "#040404"
_VARIABLES = {_INK: "var(--ink)", _ACCENT: "var(--accent)", _FAINT: "var(--line)", _PAPER: "var(--paper)"}
_STYLE = {
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color"), _INK),
    **dict.fromkeys(("axes.edgecolor", "grid.color"), _FAINT),
    **dict.fromkeys(("axes.spines.top", "axes.spines.right", "text.parse_math"), False),
    "svg.fonttype": "none",
    "font.size": 9,
    "axes.axisbelow": True,
}
_WIDTH = 5.0
_MAX_LINES = 30


@dataclass(frozen=True)
class Plot:
    title: str
    caption: str
    svg: str


@dataclass(frozen=True)
class _Arm:
    """Cells summed over families. Seeds stay apart, since they may repeat items."""

    name: str
    entries: list[Summary]

    @property
    def n(self) -> int:
        return sum(entry.n for entry in self.entries)

    @property
    def right(self) -> int:
        return sum(entry.correct for entry in self.entries)

    @property
    def interval(self) -> tuple[float, float]:
        effective_n = self.n**2 / sum(entry.n**2 / entry.effective_n for entry in self.entries)
        return wilson(self.right / self.n * effective_n, effective_n)

    @property
    def tokens(self) -> float:
        """For an item. A study of the first format has no totals, and shows its billed context."""
        means = [entry.billed_tokens if entry.total_tokens is None else entry.total_tokens for entry in self.entries]
        return sum(mean * entry.n for mean, entry in zip(means, self.entries, strict=True)) / self.n


def draw_plots(study: Study) -> list[Plot]:
    """The accuracy plot first."""
    import matplotlib

    groups: dict[str, list[Summary]] = {}
    for entry in study.summary:
        groups.setdefault(study.name_of(entry, "model", "prompt", "budget", "seed"), []).append(entry)
    arms = [_Arm(name, entries) for name, entries in groups.items()]
    with matplotlib.rc_context(_STYLE):
        plots = [_accuracy(arms), _differences(study), _frontier(arms), _causes(study, arms), _families(study)]
    return [plot for plot in plots if plot]


def _accuracy(arms: Sequence[_Arm]) -> Plot:
    lines = [(f"{arm.name}: {arm.right}/{arm.n}", arm.right / arm.n, *arm.interval) for arm in arms]
    axes = _intervals(lines, (-0.02, 1.02), "accuracy")
    is_grouped = any(entry.effective_n < entry.n for arm in arms for entry in arm.entries)
    caption = "With Wilson 95% intervals" + (", widened for groups and repeats." if is_grouped else ".")
    return _finish(axes, "Accuracy", caption + _cut(len(lines)))


def _differences(study: Study) -> Plot | None:
    lines = [(f"{each.a} minus {each.b}", each.difference, each.low, each.high) for each in study.comparisons]
    if not lines:
        return None
    reach = 1.1 * max(max(-each.low, each.high, each.margin or 0.0) for each in study.comparisons)
    axes = _intervals(lines, (-reach, reach), "difference in score")
    for at, each in enumerate(study.comparisons[:_MAX_LINES]):
        axes.plot([0, 0], [at - 0.1, at + 0.25], color=_INK, linewidth=1)
        if each.margin:
            axes.plot([-each.margin] * 2, [at - 0.1, at + 0.25], color=_INK, linewidth=1, linestyle=":")
    caption = (
        f"With {study.comparisons[0].confidence * 100:g}% intervals, not adjusted for the number of comparisons. "
        "The upright stroke is zero."
    )
    if any(each.margin for each in study.comparisons):
        caption += " The dotted one is the margin."
    return _finish(axes, "Paired differences", caption + _cut(len(lines)))


def _frontier(arms: Sequence[_Arm]) -> Plot | None:
    if len(arms) < 2:
        return None
    shown = arms[:_MAX_LINES]
    numbers: dict[tuple[float, float], list[str]] = {}
    for number, arm in enumerate(shown, 1):
        numbers.setdefault((arm.tokens, arm.right / arm.n), []).append(str(number))
    front: list[tuple[float, float]] = []
    for point in sorted(numbers, key=lambda point: (point[0], -point[1])):
        if not front or point[1] > front[-1][1]:
            front.append(point)
    axes = _axes(3.0)
    axes.step(*zip(*front, strict=True), where="post", color=_ACCENT, linewidth=1)
    for point, labels in numbers.items():
        axes.plot(*point, "o", color=_ACCENT, markerfacecolor=_ACCENT if point in front else _PAPER)
        axes.annotate(",".join(labels), point, xytext=(5, -11), textcoords="offset points")
    counted = "billed tokens" if arms[0].entries[0].total_tokens is None else "total tokens"
    axes.set(xlabel=f"{counted} for an item", ylabel="accuracy", ylim=(-0.1, 1.05))
    axes.set_xlim(0, 1.12 * max(max(numbers)[0], 1))
    axes.grid()
    key = "; ".join(f"{number} {arm.name}" for number, arm in enumerate(shown, 1))
    return _finish(axes, f"Accuracy against {counted}", f"Filled points are the Pareto front. {key}.{_cut(len(arms))}")


def _causes(study: Study, arms: Sequence[_Arm]) -> Plot | None:
    missed = [arm for arm in arms if arm.right < arm.n]
    if not missed:
        return None
    counts = {
        arm.name: [
            (count := sum(cause_count(study, cause, entry) for entry in arm.entries), str(count), arm.n)
            for cause in CAUSES
        ]
        for arm in missed
    }
    axes = _grid([textwrap.fill(label, 9) for label in CAUSES.values()], counts)
    return _finish(
        axes,
        "Causes of misses",
        "Each miss has one cause. A bar is its share of the items." + _cut(len(missed)),
    )


def _families(study: Study) -> Plot | None:
    if len(study.protocol.families) < 2:
        return None
    grid = family_grid(study)
    arms = list(grid["all"])[:6]
    chosen = {study.protocol.cell[routing.cell].family: routing.chosen for routing in study.routing}
    lines = {
        family + (f" (routed to {chosen[family]})" if family in chosen else ""): [_bar(own.get(arm)) for arm in arms]
        for family, own in grid.items()
    }
    axes = _grid([arm.replace(" model=", "\n").replace(" ", "\n") for arm in arms], lines)
    more = " Only the first six systems are drawn; the table has all." if len(grid["all"]) > 6 else ""
    return _finish(axes, "Family by system", "Right answers of the items." + more)


def _bar(score: tuple[int, int] | None) -> tuple[int, str, int]:
    """A system whose file changes the family has no score for the family as the others ran it."""
    if score is None:
        return 0, "-", 1
    right, n = score
    return right, f"{right}/{n}", n


def _intervals(lines: Sequence[tuple[str, float, float, float]], limits: tuple[float, float], label: str) -> Any:
    """Names stand above their lines, not beside them, so that a long one fits a phone."""
    lines = lines[:_MAX_LINES]
    axes = _axes(0.6 + 0.4 * len(lines))
    for at, (name, value, low, high) in enumerate(lines):
        axes.axhline(at, color=_FAINT, linewidth=1)
        axes.plot([low, high], [at, at], color=_ACCENT, marker="|", linewidth=2)
        axes.plot(value, at, "o", color=_ACCENT)
        axes.text(limits[0], at - 0.22, _label(name), in_layout=False)
    axes.set(xlim=limits, ylim=(len(lines) - 0.6, -0.7), yticks=[], xlabel=label)
    axes.spines["left"].set_visible(False)
    return axes


def _grid(columns: Sequence[str], lines: dict[str, list[tuple[int, str, int]]]) -> Any:
    """A small bar and its figure for each line and column."""
    shown = list(lines.items())[:_MAX_LINES]
    axes = _axes(0.6 + 0.46 * len(shown))
    for at, (name, parts) in enumerate(shown):
        axes.text(0, at - 0.3, _label(name), in_layout=False)
        starts = range(len(parts))
        axes.barh(at, 0.6, 0.36, starts, color=_FAINT)
        axes.barh(at, [0.6 * part / whole for part, _, whole in parts], 0.36, starts, color=_ACCENT)
        for start, (_, text, _) in enumerate(parts):
            axes.text(start + 0.63, at, text, va="center", fontsize=8)
    for start, column in enumerate(columns):
        text = "\n".join(_label(line, 90 // len(columns)) for line in column.split("\n"))
        axes.text(
            start,
            -0.8,
            text,
            fontsize=8,
            fontweight="bold",
        )
    axes.set(xlim=(0, len(columns)), ylim=(len(shown) - 0.6, -0.8))
    axes.axis("off")
    return axes


def _axes(height: float) -> Any:
    from matplotlib.figure import Figure

    return Figure((_WIDTH, height), layout="constrained").add_subplot()


def _finish(axes: Any, title: str, caption: str) -> Plot:
    output = io.StringIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a glyph missing from matplotlib's font: the browser draws the text
        axes.figure.savefig(
            output,
            format="svg",
            transparent=True,
            metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")),
        )
    svg = output.getvalue()
    svg = re.sub(
        r' (?:width|height|xmlns(?::xlink)?)="[^"]*"(?=[^<>]*viewBox|[^<>]*version="1.1")',
        "",
        svg[svg.index("<svg") :],
    )
    svg = re.sub(r"(?<=: )#0[1-4]0[1-4]0[1-4]", lambda found: _VARIABLES.get(found[0], found[0]), svg)
    return Plot(title, caption, svg)


def _label(text: str, width: int = 72) -> str:
    text = " ".join(escape_controls(text).split())
    return text if len(text) <= width else f"{text[: width - 1]}…"


def _cut(count: int) -> str:
    return f" Only the first {_MAX_LINES} of {count} are drawn; the tables have all." if count > _MAX_LINES else ""

"""The report's plots, as inline SVG that follows the page's light or dark colours."""

import io
import math
import re
import warnings
from collections.abc import Sequence
from itertools import cycle
from typing import Any, NamedTuple

from recbench.analysis.pick import Arm
from recbench.console import escape_controls
from recbench.formats.money import dollars
from recbench.formats.sides import points
from recbench.formats.study import StoredStudy
from recbench.report.answer import Answer

# Stand-ins that become CSS variables.
INK, ACCENT, FAINT, PAPER = "#010101", "#020202", "#030303", "#040404"
COLOURS = [f"#05050{number}" for number in range(9)]
_VARIABLES = {INK: "ink", ACCENT: "accent", FAINT: "line", PAPER: "paper"}
_VARIABLES |= {colour: f"series-{number}" for number, colour in enumerate(COLOURS)}
MARKERS = "osD^vPX<>h"
STYLE = {
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color"), INK),
    **dict.fromkeys(("axes.edgecolor", "grid.color"), FAINT),
    **dict.fromkeys(("axes.spines.top", "axes.spines.right", "text.parse_math"), False),
    "svg.fonttype": "none",
    "font.size": 10,
    "axes.axisbelow": True,
}
MAX_LINES = 30
_WIDTH = 4.1  # in inches. Scaled to a phone of 390 px, the text then has 12 px.
_CHARACTERS_IN_A_LINE = 50
_SHARE, _DOLLARS = "share of the items", "dollars per 1,000 requests"
_MOST_SERIES, _MOST_LABELS, _MOST_DIFFERENCES, _MOST_ARMS = 12, 40, 12, 6
_PLACES = [(0, 8, "center", "bottom"), (0, -9, "center", "top"), (9, 0, "left", "center"), (-9, 0, "right", "center")]
_Span = tuple[float, float]
Line = tuple[str, float, float, float]
"""A name, an estimate, and the two ends of its interval."""


class Plot(NamedTuple):
    title: str
    caption: str
    svg: str


def draw_plots(answer: Answer) -> list[Plot]:
    """The first stands beside the answer."""
    import matplotlib

    study, arms = answer.study, answer.arms.all
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a glyph missing from matplotlib's font: the browser draws the text
        plots = [accuracy_against_the_bill(answer), bills(answer), accuracies(arms), differences(study)]
        plots += [causes(answer), families(study, arms)]
    return [plot for plot in plots if plot]


def accuracy_against_the_bill(answer: Answer) -> Plot | None:
    study, arms = answer.study, answer.arms.all
    if len(arms) < 2:
        return None
    by_series: dict[str, list[Arm]] = {}
    for arm in sorted(arms, key=lambda arm: study.protocol.budgets[arm.entries[0].budget].active_tokens):
        by_series.setdefault(arm.series, []).append(arm)
    names = list(dict.fromkeys(arm.series for arm in arms))[:_MOST_SERIES]
    axes = _new_axes(2.75, names)
    lines, colours, references = [], {}, [arm.series for arm in arms if answer.arms.is_reference(arm)]
    for number, name in enumerate(names):
        colours[name] = INK if references == [name] else COLOURS[number % len(COLOURS)]
        xs, ys = zip(*(_point(answer, arm) for arm in by_series[name]), strict=True)
        style = {"color": colours[name], "marker": MARKERS[number % len(MARKERS)], "gid": f"series-{number}"}
        lines += axes.plot(xs, ys, linewidth=1.5, markersize=5.5, clip_on=False, **style)
    caption = "Higher and further left is better."
    if any(len(own) > 1 for own in by_series.values()):
        caption += " A line joins a system's budgets, and a number names one where there is room."
    caption += _mark_the_pick(axes, answer)
    measure = "mean score" if study.is_graded else "accuracy"
    axes.set(xlabel=_DOLLARS if answer.arms.by_cost else "tokens an item", ylabel=measure)
    _fit_the_scores(axes, answer)
    axes.set_xlim(0, 1.12 * (max(_point(answer, arm)[0] for arm in arms) or 1))
    axes.locator_params(axis="x", nbins=5)
    axes.grid()
    _add_legend(axes, lines, names)
    _label_budgets(axes, answer, [arm for name in names for arm in by_series[name]], colours)
    caption += _remark_if_cut(len(by_series), _MOST_SERIES)
    return _finish(axes, f"{measure.capitalize()} against {'cost' if answer.arms.by_cost else 'tokens'}", caption)


def _point(answer: Answer, arm: Arm) -> tuple[float, float]:
    totals = arm.totals
    return totals.cost_per_1000 if answer.arms.by_cost else totals.tokens / totals.n, totals.mean_score


def _lowest_accepted(answer: Answer) -> float | None:
    """None where it would mislead: after an early stop the points are on different items."""
    ranking = answer.ranking
    if not ranking or answer.study.protocol.stops_early or (answer.pick and answer.pick.is_by_score):
        return None
    return max(ranking.reference.totals.mean_score - ranking.margin, 0.0) or None


def _fit_the_scores(axes: Any, answer: Answer) -> None:
    """The axis spans the scores, in whole tenths and with room for labels."""
    scores = [arm.totals.mean_score for arm in answer.arms.all]
    low = max(math.floor(10 * min(*scores, _lowest_accepted(answer) or 1.0)) - 1, 0)
    high = min(math.ceil(10 * max(scores)) + 1, 10)
    tenths = range(low, high + 1, 2 if high - low > 6 else 1)
    axes.set_yticks([tenth / 10 for tenth in tenths], [f"{tenth * 10}%" for tenth in tenths])
    axes.set_ylim(low / 10 - 0.005 * (high - low), high / 10 + 0.01 * (high - low))


def _mark_the_pick(axes: Any, answer: Answer) -> str:
    """Returns what the caption says of the marks."""
    caption = ""
    if answer.pick:
        x, y = _point(answer, answer.pick.match.arm)
        axes.plot(x, y, "o", markersize=13, markerfacecolor="none", color=INK, clip_on=False)
        caption += " The ring is the pick."
    if answer.ranking and (lowest := _lowest_accepted(answer)):
        axes.axhline(lowest, color=INK, linewidth=0.8, linestyle=":")
        caption += f" The dotted line is {points(answer.ranking.margin)} below {answer.ranking.reference.name}."
    return caption


def _label_budgets(axes: Any, answer: Answer, arms: Sequence[Arm], colours: dict[str, str]) -> None:
    """A label goes where it covers nothing and is nearest to its own point. Without such a place it is left out."""
    from matplotlib.transforms import Bbox

    labelled = [arm for arm in arms if arm.budget]
    if not labelled or len(labelled) > _MOST_LABELS:
        return
    axes.figure.draw_without_rendering()
    centres = [tuple(axes.transData.transform(_point(answer, arm))) for arm in arms]
    taken = [Bbox.from_bounds(x - 5, y - 5, 10, 10) for x, y in centres]
    for arm in labelled:
        own = centres[arms.index(arm)]
        for x, y, across, upright in _PLACES:
            place = {"xytext": (x, y), "textcoords": "offset points", "ha": across, "va": upright}
            text = _shorten(str(arm.budget), 12)
            label = axes.annotate(text, _point(answer, arm), color=colours[arm.series], in_layout=False, **place)
            box = label.get_window_extent().padded(1.5)
            middle = (box.x0 + box.x1) / 2, (box.y0 + box.y1) / 2
            is_nearest = math.dist(own, middle) <= min(math.dist(centre, middle) for centre in centres)
            is_inside = box.x0 >= axes.bbox.x0 and box.y0 >= axes.bbox.y0 and box.x1 <= axes.figure.bbox.x1
            if is_inside and is_nearest and not any(box.overlaps(other) for other in taken):
                taken.append(box)
                break
            label.remove()


def accuracies(arms: Sequence[Arm]) -> Plot:
    lines = []
    for arm in arms:
        right, n = arm.totals.right, arm.totals.n
        lines.append((f"{arm.name}: {right}/{n}", right / n, *(arm.interval or (right / n, right / n))))
    axes = _intervals(lines[:MAX_LINES], (0, 1), "accuracy")
    if arms[0].interval is None:
        caption = "These sums may count an item several times, so only the table of cells has intervals."
    elif any(entry.effective_n < entry.n for arm in arms for entry in arm.entries):
        caption = "With Wilson 95% intervals, widened because questions share documents or are repeated."
    else:
        caption = "With Wilson 95% intervals."
    return _finish(axes, "Accuracy, with intervals", caption + _remark_if_cut(len(lines)))


def differences(study: StoredStudy) -> Plot | None:
    shown = study.comparisons[:_MOST_DIFFERENCES]
    if not shown:
        return None
    lines = [(f"{each.a} minus {each.b}", each.difference, each.low, each.high) for each in shown]
    reach = 1.1 * max(max(-each.low, each.high, each.margin or 0.0) for each in shown)
    axes = _intervals(lines, (-reach, reach), "difference in score")
    for at, each in enumerate(shown):
        axes.plot([0, 0], [at - 0.1, at + 0.25], color=INK, linewidth=1)
        if each.margin:
            axes.plot([-each.margin] * 2, [at - 0.1, at + 0.25], color=INK, linewidth=1, linestyle=":")
    if shown[0].level is None:
        caption = f"On the same items, with {shown[0].confidence:.0%} intervals that are not adjusted for each other."
    else:
        caption = "On the same items. Each interval is at the level of its test, so it allows for the others."
    caption += " The upright stroke is zero."
    if any(each.margin for each in shown):
        caption += " The dotted one is the margin."
    return _finish(axes, "Paired differences", caption + _remark_if_cut(len(study.comparisons), _MOST_DIFFERENCES))


def _intervals(lines: Sequence[Line], limits: _Span, label: str) -> Any:
    axes = _named_lines([name for name, *_ in lines], label, limits=limits)
    for at, (_, value, low, high) in enumerate(lines):
        axes.plot([low, high], [at, at], color=ACCENT, marker="|", linewidth=2)
        axes.plot(value, at, "o", color=ACCENT)
    return axes


def causes(answer: Answer) -> Plot | None:
    missed = [arm for arm in answer.arms.all if arm.totals.right < arm.totals.n]
    shown, figures = missed[:MAX_LINES], answer.diagnosis.figures

    def share(arm: Arm, cause: str) -> float:
        return float(sum(figures[cell].get("causes", {}).get(cause, 0) for cell in arm.cells) / arm.totals.n)

    shares = [(cause.label, [share(arm, name) for arm in shown]) for name, cause in answer.diagnosis.causes.items()]
    if not any(any(own) for _, own in shares):
        return None
    axes = _stacked([f"{arm.name}: {arm.totals.n - arm.totals.right} wrong" for arm in shown], shares, _SHARE)
    caption = "Each miss has one cause. The table “Causes of misses” explains them."
    return _finish(axes, "Misses by cause", caption + _remark_if_cut(len(missed)))


def bills(answer: Answer) -> Plot | None:
    if not (shown := dict(list(answer.bills.items())[:MAX_LINES])):
        return None
    totals = {name: sum(own.values()) for name, own in shown.items()}
    parts = [(part, [own[part] for own in shown.values()]) for part in next(iter(shown.values()))]
    axes = _stacked([f"{name}: {dollars(totals[name])}" for name in totals], parts, _DOLLARS, max(totals.values()))
    caption = "Each system is billed as if it ran alone. The table “The bill in parts” has the figures."
    return _finish(axes, "Where the bill goes", caption + _remark_if_cut(len(answer.bills)))


def _stacked(names: Sequence[str], parts: Sequence[tuple[str, list[float]]], label: str, most: float = 1) -> Any:
    """Draws a bar for each name. A part that no bar has is left out, and keeps its colour from the others."""
    legend = [part for part, sizes in parts if any(sizes)]
    axes, starts, bars = _named_lines(names, label, legend, (0, most)), [0.0] * len(names), []
    for (_, sizes), colour in zip(parts, cycle(COLOURS)):
        if any(sizes):
            bars.append(axes.barh(range(len(names)), sizes, 0.36, starts, color=colour, edgecolor=PAPER))
            starts = [start + size for start, size in zip(starts, sizes, strict=True)]
    _add_legend(axes, bars, legend)
    return axes


def families(study: StoredStudy, arms: Sequence[Arm]) -> Plot | None:
    labels = list(study.protocol.families)[:MAX_LINES]
    if len(labels) < 2:
        return None
    shown = arms[:_MOST_ARMS]
    names = [arm.name for arm in shown]
    axes = _named_lines(labels, "accuracy", names)
    marks = []
    for number, arm in enumerate(shown):
        accuracies, places = [], []
        for at, label in enumerate(labels):
            if entries := [entry for entry in arm.entries if entry.family == label]:
                accuracies.append(sum(entry.correct for entry in entries) / sum(entry.n for entry in entries))
                places.append(at + 0.06 * number)  # so that equal scores do not hide each other
        marks += axes.plot(accuracies, places, MARKERS[number], color=COLOURS[number], markerfacecolor="none")
    _add_legend(axes, marks, names)
    caption = "A family is a source of items." + _remark_if_cut(len(arms), _MOST_ARMS)
    return _finish(axes, "Accuracy by family", caption)


def _named_lines(names: Sequence[str], label: str, legend: Sequence[str] = (), limits: _Span = (0, 1)) -> Any:
    """Names stand above their lines, not beside them, so that a long one fits a phone."""
    axes, (low, high) = _new_axes(0.6 + 0.44 * len(names), legend), limits
    for at, name in enumerate(names):
        axes.axhline(at, color=FAINT, linewidth=1, zorder=0)
        axes.text(low, at - 0.28, _shorten(name), in_layout=False)
    axes.set(xlim=(low - 0.02 * (high - low), high + 0.02 * (high - low)), ylim=(len(names) - 0.5, -0.75), yticks=[])
    axes.set_xlabel(label)
    axes.locator_params(axis="x", nbins=6)
    axes.spines["left"].set_visible(False)
    return axes


def _new_axes(height: float, legend: Sequence[str]) -> Any:
    from matplotlib.figure import Figure

    height += 0.21 * math.ceil(len(legend) / _legend_columns(legend)) if legend else 0
    return Figure((_WIDTH, height), layout="constrained").add_subplot()


def _add_legend(axes: Any, handles: Sequence[Any], names: Sequence[str]) -> None:
    options = {"frameon": False, "handlelength": 1.6, "columnspacing": 1.0, "handletextpad": 0.5, "borderpad": 0}
    labels = [_shorten(name, _CHARACTERS_IN_A_LINE - 6) for name in names]
    axes.figure.legend(handles, labels, loc="outside lower center", ncols=_legend_columns(names), **options)


def _finish(axes: Any, title: str, caption: str) -> Plot:
    output = io.StringIO()
    metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    axes.figure.savefig(output, format="svg", transparent=True, metadata=metadata)
    svg = output.getvalue()
    start = svg.index("<svg")
    opening, _, body = svg[start:].partition(">")
    [view_box] = re.findall(r'viewBox="[^"]*"', opening)  # without a width and height, it takes those of the page
    body = re.sub(r"(fill|stroke): (#0[1-5]0[1-5]0\d)(?=[;\"])", _with_a_variable, body)
    return Plot(title, caption, f"<svg {view_box}>{body}")


def _shorten(text: str, width: int = _CHARACTERS_IN_A_LINE) -> str:
    """Names differ at both ends, so the middle goes."""
    text = " ".join(escape_controls(text).split())
    return text if len(text) <= width else f"{text[: width // 2]}…{text[-(width // 2 - 1) :]}"


def _remark_if_cut(count: int, most: int = MAX_LINES) -> str:
    return f" Only the first {most} of {count} are drawn; the tables have all." if count > most else ""


def _with_a_variable(found: re.Match[str]) -> str:
    return f"{found[1]}: var(--{_VARIABLES[found[2]]})" if found[2] in _VARIABLES else found[0]


def _legend_columns(names: Sequence[str]) -> int:
    return max(1, min(len(names), _CHARACTERS_IN_A_LINE // (max(map(len, names)) + 6)))

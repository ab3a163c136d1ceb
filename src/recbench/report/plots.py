"""The report's plots, as inline SVG that follows the page's light or dark colours."""

import math
import warnings
from collections.abc import Sequence
from typing import Any

from recbench.analysis.pick import Arm
from recbench.formats.sides import points
from recbench.formats.study import StoredStudy
from recbench.report.answer import Answer
from recbench.report.canvas import (
    ACCENT,
    COLOURS,
    FAINT,
    INK,
    MARKERS,
    MAX_LINES,
    PAPER,
    STYLE,
    Plot,
    add_legend,
    finish,
    legend_height,
    new_axes,
    remark_if_cut,
    shorten,
)


def draw_plots(answer: Answer) -> list[Plot]:
    """The first stands beside the answer."""
    import matplotlib

    study, arms = answer.study, answer.arms.all
    with matplotlib.rc_context(STYLE):
        plots = [
            accuracy_against_the_bill(answer),
            accuracies(arms),
            differences(study),
            causes(answer),
            families(study, arms),
        ]
    return [plot for plot in plots if plot]


_MOST_SERIES = 12
_MOST_LABELS = 40
_LABEL_PLACES = [
    (0, 8, "center", "bottom"),
    (0, -9, "center", "top"),
    (9, 0, "left", "center"),
    (-9, 0, "right", "center"),
]


def accuracy_against_the_bill(answer: Answer) -> Plot | None:
    study, arms = answer.study, answer.arms.all
    if len(arms) < 2:
        return None
    by_series: dict[str, list[Arm]] = {}
    for arm in sorted(arms, key=lambda arm: _budget_size(answer, arm)):
        by_series.setdefault(arm.series, []).append(arm)
    names = list(dict.fromkeys(arm.series for arm in arms))[:_MOST_SERIES]
    axes = new_axes(2.75 + legend_height(names))
    lines, colours = [], {}
    for number, name in enumerate(names):
        is_the_reference = sum(map(answer.arms.is_reference, arms)) == 1 and answer.arms.is_reference(
            by_series[name][0]
        )
        colours[name] = INK if is_the_reference else COLOURS[number % len(COLOURS)]
        xs, ys = zip(*(_point(answer, arm) for arm in by_series[name]), strict=True)
        style = {"color": colours[name], "marker": MARKERS[number % len(MARKERS)], "gid": f"series-{number}"}
        lines += axes.plot(xs, ys, linewidth=1.5, markersize=5.5, clip_on=False, **style)
    caption = "Higher and further left is better."
    if any(len(own) > 1 for own in by_series.values()):
        caption += " A line joins a system's budgets, and a number names one where there is room."
    caption += _mark_the_pick(axes, answer)
    measure = "mean score" if study.is_graded else "accuracy"
    axes.set(xlabel="dollars per 1,000 requests" if answer.arms.by_cost else "tokens an item", ylabel=measure)
    _fit_the_scores(axes, answer)
    axes.set_xlim(0, 1.12 * (max(_point(answer, arm)[0] for arm in arms) or 1))
    axes.locator_params(axis="x", nbins=5)
    axes.grid()
    add_legend(axes, lines, names)
    _label_budgets(axes, answer, [arm for name in names for arm in by_series[name]], colours)
    caption += remark_if_cut(len(by_series), _MOST_SERIES)
    return finish(axes, f"{measure.capitalize()} against {'cost' if answer.arms.by_cost else 'tokens'}", caption)


def _budget_size(answer: Answer, arm: Arm) -> int:
    return answer.study.protocol.budgets[arm.entries[0].budget].active_tokens


def _point(answer: Answer, arm: Arm) -> tuple[float, float]:
    totals = arm.totals
    return totals.cost_per_1000 if answer.arms.by_cost else totals.tokens / totals.n, totals.mean_score


def _lowest_accepted(answer: Answer) -> float | None:
    """None where it would mislead: after an early stop the points are on different items."""
    ranking = answer.ranking
    if not ranking or answer.study.protocol.stops_early or (answer.pick and answer.pick.is_by_score):
        return None
    if ranking.reference.totals.mean_score <= ranking.margin:
        return None
    return ranking.reference.totals.mean_score - ranking.margin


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
        axes.plot(
            *_point(answer, answer.pick.match.arm), "o", markersize=13, markerfacecolor="none", color=INK, clip_on=False
        )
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
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a glyph missing from matplotlib's font
        axes.figure.draw_without_rendering()
        centres = [tuple(axes.transData.transform(_point(answer, arm))) for arm in arms]
        taken = [Bbox.from_bounds(x - 5, y - 5, 10, 10) for x, y in centres]
        for arm in labelled:
            own = centres[arms.index(arm)]
            for x, y, across, upright in _LABEL_PLACES:
                place = {"xytext": (x, y), "textcoords": "offset points", "ha": across, "va": upright}
                text = shorten(str(arm.budget), 12)
                label = axes.annotate(text, _point(answer, arm), color=colours[arm.series], in_layout=False, **place)
                box = label.get_window_extent().padded(1.5)
                middle = (box.x0 + box.x1) / 2, (box.y0 + box.y1) / 2
                is_nearest = math.dist(own, middle) <= min(math.dist(centre, middle) for centre in centres)
                is_inside = box.x0 >= axes.bbox.x0 and box.y0 >= axes.bbox.y0 and box.x1 <= axes.figure.bbox.x1
                if is_inside and is_nearest and not any(box.overlaps(other) for other in taken):
                    taken.append(box)
                    break
                label.remove()


_MOST_DIFFERENCES = 12

Line = tuple[str, float, float, float]
"""A name, an estimate, and the two ends of its interval."""


def accuracies(arms: Sequence[Arm]) -> Plot:
    lines = []
    for arm in arms:
        right, n = arm.totals.right, arm.totals.n
        lines.append((f"{arm.name}: {right}/{n}", right / n, *(arm.interval or (right / n, right / n))))
    axes = _intervals(lines[:MAX_LINES], (-0.02, 1.02), "accuracy")
    if arms[0].interval is None:
        caption = "These sums may count an item several times, so only the table of cells has intervals."
    elif any(entry.effective_n < entry.n for arm in arms for entry in arm.entries):
        caption = "With Wilson 95% intervals, widened because questions share documents or are repeated."
    else:
        caption = "With Wilson 95% intervals."
    return finish(axes, "Accuracy, with intervals", caption + remark_if_cut(len(lines)))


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
        caption = (
            "On the same items. Each interval is at the level of its test, so it allows for the other comparisons."
        )
    caption += " The upright stroke is zero."
    if any(each.margin for each in shown):
        caption += " The dotted one is the margin."
    return finish(axes, "Paired differences", caption + remark_if_cut(len(study.comparisons), _MOST_DIFFERENCES))


def _intervals(lines: Sequence[Line], limits: tuple[float, float], label: str) -> Any:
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


_MOST_ARMS = 6


def causes(answer: Answer) -> Plot | None:
    missed = [arm for arm in answer.arms.all if arm.totals.right < arm.totals.n]
    shown, known, figures = missed[:MAX_LINES], answer.diagnosis.causes, answer.diagnosis.figures
    shares = {
        cause: [
            sum(figures[cell].get("causes", {}).get(cause, 0) for cell in arm.cells) / arm.totals.n for arm in shown
        ]
        for cause in known
    }
    seen = [cause for cause in known if any(shares[cause])]
    if not seen:
        return None
    names = [known[cause].label for cause in seen]
    axes = _named_lines([f"{arm.name}: {arm.totals.n - arm.totals.right} wrong" for arm in shown], names)
    starts, bars = [0.0] * len(shown), []
    for cause in seen:
        colour = COLOURS[list(known).index(cause) % len(COLOURS)]
        bars.append(axes.barh(range(len(shown)), shares[cause], 0.36, starts, color=colour, edgecolor=PAPER))
        starts = [start + share for start, share in zip(starts, shares[cause], strict=True)]
    axes.set_xlabel("share of the items")
    add_legend(axes, bars, names)
    caption = "Each miss has one cause. The table “Causes of misses” explains them."
    return finish(axes, "Misses by cause", caption + remark_if_cut(len(missed)))


def families(study: StoredStudy, arms: Sequence[Arm]) -> Plot | None:
    labels = list(study.protocol.families)[:MAX_LINES]
    if len(labels) < 2:
        return None
    shown = arms[:_MOST_ARMS]
    names = [arm.name for arm in shown]
    axes = _named_lines(labels, names)
    marks = []
    for number, arm in enumerate(shown):
        accuracies, places = [], []
        for at, label in enumerate(labels):
            if entries := [entry for entry in arm.entries if entry.family == label]:
                accuracies.append(sum(entry.correct for entry in entries) / sum(entry.n for entry in entries))
                places.append(at + 0.06 * number)  # so that equal scores do not hide each other
        marks += axes.plot(accuracies, places, MARKERS[number], color=COLOURS[number], markerfacecolor="none")
    axes.set_xlabel("accuracy")
    add_legend(axes, marks, names)
    caption = "A family is a source of items." + remark_if_cut(len(arms), _MOST_ARMS)
    return finish(axes, "Accuracy by family", caption)


def _named_lines(names: Sequence[str], legend: Sequence[str]) -> Any:
    axes = new_axes(0.6 + 0.44 * len(names) + legend_height(legend))
    for at, name in enumerate(names):
        axes.axhline(at, color=FAINT, linewidth=1, zorder=0)
        axes.text(0, at - 0.28, shorten(name), in_layout=False)
    axes.set(xlim=(-0.02, 1.02), ylim=(len(names) - 0.5, -0.75), yticks=[])
    axes.spines["left"].set_visible(False)
    return axes

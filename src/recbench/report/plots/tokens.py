"""Accuracy against tokens, with a line for each system through its budgets."""

import math
import warnings
from collections.abc import Sequence
from typing import Any

from recbench.formats.study import FIRST_FORMAT
from recbench.report.answer import Answer
from recbench.report.arms import Arm
from recbench.report.pick import points
from recbench.report.plots import canvas
from recbench.report.plots.canvas import COLOURS, INK, MARKERS, Plot
from recbench.report.tables import is_graded

_MOST_SERIES = 12
_MOST_LABELS = 40
_LABEL_PLACES = [
    (0, 8, "center", "bottom"),
    (0, -9, "center", "top"),
    (9, 0, "left", "center"),
    (-9, 0, "right", "center"),
]


def accuracy_against_tokens(answer: Answer) -> Plot | None:
    study, arms = answer.study, answer.arms.all
    if len(arms) < 2:
        return None
    by_series: dict[str, list[Arm]] = {}
    for arm in sorted(arms, key=lambda arm: _budget_size(answer, arm)):
        by_series.setdefault(arm.series, []).append(arm)
    names = list(dict.fromkeys(arm.series for arm in arms))[:_MOST_SERIES]
    axes = canvas.new_axes(2.75 + canvas.legend_height(names))
    lines, colours = [], {}
    for number, name in enumerate(names):
        is_the_only_raw = sum(map(answer.arms.is_raw, arms)) == 1 and answer.arms.is_raw(by_series[name][0])
        colours[name] = INK if is_the_only_raw else COLOURS[number % len(COLOURS)]
        xs, ys = zip(*map(_point, by_series[name]), strict=True)
        style = {"color": colours[name], "marker": MARKERS[number % len(MARKERS)], "gid": f"series-{number}"}
        lines += axes.plot(xs, ys, linewidth=1.5, markersize=5.5, clip_on=False, **style)
    caption = "Higher and further left is better."
    if any(len(own) > 1 for own in by_series.values()):
        caption += " A line joins a system's budgets, and a number names one where there is room."
    caption += _mark_the_pick(axes, answer)
    counted = "billed tokens" if study.format == FIRST_FORMAT else "tokens"
    measure = "mean score" if is_graded(study) else "accuracy"
    axes.set(xlabel=f"{counted} an item", ylabel=measure)
    _fit_the_scores(axes, answer)
    axes.set_xlim(0, 1.12 * max(1.0, *(_point(arm)[0] for arm in arms)))
    axes.locator_params(axis="x", nbins=5)
    axes.grid()
    canvas.add_legend(axes, lines, names)
    _label_budgets(axes, [arm for name in names for arm in by_series[name]], colours)
    caption += canvas.remark_if_cut(len(by_series), _MOST_SERIES)
    return canvas.finish(axes, f"{measure.capitalize()} against {counted}", caption)


def _budget_size(answer: Answer, arm: Arm) -> int:
    return answer.study.protocol.budgets[arm.entries[0].budget].active_tokens


def _point(arm: Arm) -> tuple[float, float]:
    return arm.totals.tokens / arm.totals.n, arm.totals.mean_score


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
        axes.plot(*_point(answer.pick.match.arm), "o", markersize=13, markerfacecolor="none", color=INK, clip_on=False)
        caption += " The ring is the pick."
    if answer.ranking and (lowest := _lowest_accepted(answer)):
        axes.axhline(lowest, color=INK, linewidth=0.8, linestyle=":")
        caption += f" The dotted line is {points(answer.ranking.margin)} below {answer.ranking.reference.name}."
    return caption


def _label_budgets(axes: Any, arms: Sequence[Arm], colours: dict[str, str]) -> None:
    """A label goes where it covers nothing and is nearest to its own point. Without such a place it is left out."""
    from matplotlib.transforms import Bbox

    labelled = [arm for arm in arms if arm.budget]
    if not labelled or len(labelled) > _MOST_LABELS:
        return
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a glyph missing from matplotlib's font
        axes.figure.draw_without_rendering()
        centres = [tuple(axes.transData.transform(_point(arm))) for arm in arms]
        taken = [Bbox.from_bounds(x - 5, y - 5, 10, 10) for x, y in centres]
        for arm in labelled:
            own = centres[arms.index(arm)]
            for x, y, across, upright in _LABEL_PLACES:
                place = {"xytext": (x, y), "textcoords": "offset points", "ha": across, "va": upright}
                text = canvas.shorten(str(arm.budget), 12)
                label = axes.annotate(text, _point(arm), color=colours[arm.series], in_layout=False, **place)
                box = label.get_window_extent().padded(1.5)
                middle = (box.x0 + box.x1) / 2, (box.y0 + box.y1) / 2
                is_nearest = math.dist(own, middle) <= min(math.dist(centre, middle) for centre in centres)
                is_inside = box.x0 >= axes.bbox.x0 and box.y0 >= axes.bbox.y0 and box.x1 <= axes.figure.bbox.x1
                if is_inside and is_nearest and not any(box.overlaps(other) for other in taken):
                    taken.append(box)
                    break
                label.remove()

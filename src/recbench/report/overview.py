"""The one table that the terminal shows and the report opens with: a line for each arm."""

from collections.abc import Callable

from recbench.formats.study import FIRST_FORMAT
from recbench.report.answer import Answer
from recbench.report.arms import Arm
from recbench.report.pick import Match
from recbench.report.tables import Table, is_graded


def overview(answer: Answer) -> Table:
    study, arms = answer.study, answer.arms.all
    matches = {match.arm.name: match for match in answer.ranking.matches} if answer.ranking else {}

    def against_the_reference(text_of: Callable[[Match], str]) -> Callable[[Arm], str]:
        return lambda arm: text_of(matches[arm.name]) if arm.name in matches else ""

    def name(arm: Arm) -> str:
        return f"{arm.name} (pick)" if answer.pick and arm is answer.pick.match.arm else arm.name

    columns: dict[str, Callable[[Arm], str]] = {
        "system": name,
        "right": lambda arm: f"{arm.totals.right}/{arm.totals.n}",
    }
    if is_graded(study):
        columns["mean score"] = lambda arm: f"{arm.totals.mean_score:.3f}"
    tokens = "billed tokens" if study.format == FIRST_FORMAT else "tokens an item"
    columns[tokens] = lambda arm: f"{arm.totals.tokens / arm.totals.n:.0f}"
    if matches:
        columns["change"] = against_the_reference(lambda match: match.token_change)
        columns["points"] = against_the_reference(lambda match: f"{match.lead * 100:+z.1f}")
    columns["accuracy"] = _accuracy
    if any(entry.cost for entry in study.summary):
        columns["cost"] = lambda arm: f"{arm.totals.cost:.4g}"
    if study.errors:
        columns["errors"] = lambda arm: str(arm.errors)
    title = f"Results, against {answer.ranking.reference.name}" if answer.ranking and matches else "Results"
    if len({arm.totals.n for arm in arms}) > 1 and matches:
        title += " (change and points are on the items that both ran)"
    return Table(title, list(columns), [[value(arm) for value in columns.values()] for arm in arms])


def _accuracy(arm: Arm) -> str:
    text = f"{arm.totals.right / arm.totals.n:.0%}"
    if arm.interval is None:
        return text
    low, high = arm.interval
    return f"{text} ({low * 100:.0f} to {high * 100:.0f})"

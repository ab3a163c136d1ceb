"""Gathers the results of one side by item, over its epochs or repeats."""

from collections import Counter
from dataclasses import dataclass
from statistics import fmean

from recbench.compare.content import Content, differences
from recbench.compare.options import Options
from recbench.compare.results import Result, ResultSet, named
from recbench.compare.scores import parse_score
from recbench.core.errors import UsageError


@dataclass(frozen=True, slots=True, eq=False)
class Item:
    id: str
    other_id: str | None
    content: Content
    group: str
    """Empty for an item that stands alone."""
    scores: list[float]
    """Of the answers that count."""
    asked: int
    errored: int
    credited: int
    """Errored answers that count with a score above 0, which Inspect can give them."""
    unscored: int
    """Answers that have no score and no error."""

    @property
    def score(self) -> float:
        return fmean(self.scores)


def group_field(side: ResultSet, options: Options) -> str | None:
    return next((name for name in options.group_fields if any(name in each.groups for each in side.results)), None)


def items_of(side: ResultSet, score: str, options: Options) -> list[Item]:
    _require_unique(side)
    _require_fractions(side, score)
    by_id: dict[str, list[Result]] = {}
    for result in side.results:
        by_id.setdefault(result.id, []).append(result)
    mixed = [
        key
        for key, (first, *others) in by_id.items()
        if any(differences(first.content, each.content) or first.groups != each.groups for each in others)
    ]
    if mixed:
        raise UsageError(
            f"In {side.name}, the repeats of these ids differ in their content or group: {named(mixed)}.",
            "Give each item an id of its own.",
        )
    field = group_field(side, options)
    return [_item(results, score, field, options) for results in by_id.values()]


def _item(results: list[Result], score: str, field: str | None, options: Options) -> Item:
    first = results[0]
    values = [_value(result, score, options) for result in results]
    return Item(
        id=first.id,
        other_id=first.other_id,
        content=first.content,
        group=first.groups.get(field, "") if field else "",
        scores=[value for value in values if value is not None],
        asked=len(results),
        errored=sum(result.errored for result in results),
        credited=sum(result.errored and bool(value) for result, value in zip(results, values, strict=True)),
        unscored=sum(not result.errored and score not in result.scores for result in results),
    )


def _value(result: Result, score: str, options: Options) -> float | None:
    """None for an answer that does not count."""
    if result.errored and options.errors == "drop":
        return None
    if score in result.scores:
        return parse_score(result.scores[score])
    return 0.0 if result.errored else None


def _require_unique(side: ResultSet) -> None:
    counts = Counter((result.id, result.repeat) for result in side.results)
    if repeated := dict.fromkeys(key for (key, _), count in counts.items() if count > 1):
        raise UsageError(f"{side.name} has duplicate ids: {named(repeated)}.", side.duplicates_fix)


def _require_fractions(side: ResultSet, score: str) -> None:
    given = ((result.id, result.scores[score]) for result in side.results if score in result.scores)
    if odd := [f"{key} ({text[:40]!r})" for key, text in given if parse_score(text) is None]:
        raise UsageError(
            f"{side.name} has scores that are not numbers from 0 to 1: {named(odd)}.",
            "Scale them to that range, fill in or remove the empty ones, or choose another score with --score.",
        )

"""One side of a comparison."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from recbench.core.errors import UsageError

_SCORES = {"1": True, "0": False, "true": True, "false": False, "c": True, "i": False}


@dataclass(frozen=True, slots=True)
class Result:
    id: str
    score: str
    content: dict[str, int] = field(default_factory=dict)
    """A hash of each thing that the file says about the item itself. Both sides must agree on those that they share."""
    other_id: str | None = None
    """lm-eval numbers its items, and they may have ids of their own too."""


@dataclass(frozen=True)
class ResultSet:
    name: str
    results: list[Result]
    fix: str = "Keep one row for each id."

    def by_id(self, *, other: bool = False) -> dict[str, Result]:
        return {(result.other_id if other else None) or result.id: result for result in self.results}

    def validate(self) -> None:
        if not self.results:
            raise UsageError(f"{self.name} has no results.", "Give a file with per-item results.")
        seen: set[str] = set()
        if repeated := [each.id for each in self.results if each.id in seen or seen.add(each.id)]:  # type: ignore[func-returns-value]
            raise UsageError(f"{self.name} has duplicate ids: {named(dict.fromkeys(repeated))}.", self.fix)
        if odd := [f"{each.id} ({each.score!r})" for each in self.results if outcome(each.score) is None]:
            raise UsageError(
                f"{self.name} has scores that are not 0 or 1: {named(odd)}.",
                "A paired test needs right or wrong.",
            )


def outcome(score: str) -> bool | None:
    text = score.strip().lower()
    whole, _, decimals = text.replace(",", ".").partition(".")
    return _SCORES.get(text if decimals.strip("0") else whole)


def content_of(**parts: object) -> dict[str, int]:
    return {name: hash(str(value).strip()) for name, value in parts.items() if value not in (None, "")}


def named(ids: Iterable[str]) -> str:
    listed = list(ids)
    shown = ", ".join(listed[:50])
    return f"{shown} and {len(listed) - 50} more" if len(listed) > 50 else shown

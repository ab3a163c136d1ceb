"""One side of a comparison: the samples of its file, the score that counts, and the items that they make up."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean
from typing import Literal

from recbench.core.errors import UsageError
from recbench.formats.config import Weigh

WORDING = "wording of the question"
_IDENTIFYING = {"question", "input", "inspect_input", "doc", "doc_fields", "item_sha256"}
_WORDS = {"true": 1.0, "yes": 1.0, "c": 1.0, "false": 0.0, "no": 0.0, "i": 0.0, "n": 0.0}
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?")


@dataclass(frozen=True)
class SideOptions:
    """One of the two files, with the options that are for it alone."""

    argument: str
    letter: Literal["a", "b"]
    score: str | None = None
    filter: str | None = None


@dataclass(frozen=True)
class Options:
    """These apply to both sides. `recbench compare --help` describes each."""

    score: str | None = None
    filter: str | None = None
    margin: float | None = None
    group: str | None = None
    independent: bool = False
    weigh: Weigh = "items"
    errors: Literal["zero", "drop"] = "zero"
    id_offset: int | None = None
    trust_ids: bool = False

    @property
    def group_fields(self) -> tuple[str, ...]:
        """These fields may name an item's group. The first that a file has counts."""
        if self.independent:
            return ()
        return ("group", "context") if self.group is None else (self.group,)


@dataclass(frozen=True)
class Content:
    """What a file says about an item itself, which shows whether two files mean the same item."""

    exact: dict[str, int]
    """These hashes must be equal wherever two files have the same part."""
    targets: frozenset[str]
    """These are the ways to write the right answer."""
    question: str
    """Files of different kinds wrap a question differently, so one need only contain the other."""

    @cached_property
    def words(self) -> str:
        """The question's words have a space around each, so that `1+1` is not found in `11+1`."""
        words = re.findall(r"\w+|\S", self.question.casefold())
        return f" {' '.join(words)} "

    def differences(self, other: "Content") -> list[str]:
        """Names the parts that both have, and that do not agree."""
        parts = [
            name for name in sorted(self.exact.keys() & other.exact.keys()) if self.exact[name] != other.exact[name]
        ]
        if self.targets and other.targets and self.targets.isdisjoint(other.targets):
            parts.append("target")
        only_wording_tells = self.question and other.question and not self._identifying(other)
        if only_wording_tells and self.words not in other.words and other.words not in self.words:
            parts.append(WORDING)
        return parts

    def shared_question(self, other: "Content") -> object:
        """For two that do not differ, returns a value that stands for their question, or None if one has none."""
        if names := self._identifying(other):
            return tuple(self.exact[name] for name in names)
        return min(self.question, other.question, key=len) or None

    def _identifying(self, other: "Content") -> list[str]:
        return sorted(_IDENTIFYING & self.exact.keys() & other.exact.keys())


def content_of(question: str, targets: Iterable[object], /, **exact: object) -> Content:
    hashes = {name: hash(str(value).strip()) for name, value in exact.items() if value not in (None, "")}
    spellings = frozenset(str(each).strip() for each in targets if each is not None)
    return Content(hashes, spellings - {""}, question.strip())


@dataclass(frozen=True, slots=True)
class Sample:
    """One answer to one item."""

    id: str
    scores: dict[str, str]
    """Each score is kept as it was written. One that the harness did not give is absent."""
    content: Content
    groups: dict[str, str]
    """This has the value of each field that may name the item's group."""
    repeat: str = ""
    errored: bool = False
    other_id: str | None = None
    """lm-eval numbers its items, and they may have ids of their own too."""


@dataclass(frozen=True)
class SampleSet:
    name: str
    kind: Literal["study", "table", "inspect", "lm-eval"]
    samples: list[Sample]
    default_score: str | None = None
    duplicates_fix: str = "Keep one result for each id."
    notes: list[str] = field(default_factory=list)
    """These tell the user what to know about the file."""

    @property
    def score_names(self) -> list[str]:
        return list(dict.fromkeys(name for sample in self.samples for name in sample.scores))

    def group_field(self, options: Options) -> str | None:
        return next((name for name in options.group_fields if any(name in each.groups for each in self.samples)), None)


def named(ids: Iterable[str]) -> str:
    """Lists the first 50 ids for a message."""
    listed = list(ids)
    shown = ", ".join(listed[:50])
    return f"{shown} and {len(listed) - 50} more" if len(listed) > 50 else shown


def _parse_score(text: str) -> float | None:
    """Returns None for anything but a score from 0 to 1."""
    text = text.strip().lower().replace(",", ".")
    if not _NUMBER.fullmatch(text):
        return _WORDS.get(text)
    return float(text) if 0 <= float(text) <= 1 else None


def choose_score(own: SampleSet, other: SampleSet, side: SideOptions, common: str | None) -> str:
    """`common` is the name given for both sides. A side that lacks it may have its own name for the same thing."""
    names = own.score_names
    if not names:
        fix = "Score it with `inspect score`." if own.kind == "inspect" else "Run it again with a metric."
        raise UsageError(" ".join([f"{own.name} has no scores.", *own.notes]), fix)
    wanted = side.score or common
    default = own.default_score or (names[0] if len(names) == 1 else None)
    if wanted is None:
        # A study has both a graded score and a verdict. The other side may have only the verdict.
        chosen = "correct" if own.kind == "study" and other.default_score == "correct" else default
    elif matches := _matches(wanted, names):
        chosen = matches[0] if len(matches) == 1 else None
    elif side.score is None and default and _may_stand_in(default, wanted, own, other):
        chosen = default
    else:
        chosen = None
    if chosen is None and own.kind == "table":
        raise UsageError(f"{own.name} has no column {wanted}.", "Name each side's with --score-a and --score-b.")
    if chosen is None:
        lacking = f"no single score named {wanted}. It has " if wanted else ""
        raise UsageError(
            f"{own.name} has {lacking}the scores {', '.join(names)}.",
            f"Choose one with --score, or for this file alone with --score-{side.letter}.",
        )
    return chosen


def _matches(wanted: str, names: list[str]) -> list[str]:
    """`scorer.key` also answers to either half."""
    return [wanted] if wanted in names else [name for name in names if wanted in name.split(".", 1)]


def _may_stand_in(default: str, wanted: str, own: SampleSet, other: SampleSet) -> bool:
    """The default cannot stand in if the other side has both, which shows that they are two different things."""
    if own.kind == "study":
        return True
    return bool(_matches(wanted, other.score_names)) and default not in other.score_names


@dataclass(frozen=True, slots=True, eq=False)
class ScoredItem:
    """An item of one side, with its samples over all epochs or repeats."""

    id: str
    other_id: str | None
    content: Content
    group: str
    """It is empty for an item that stands alone."""
    scores: list[float]
    """Only the samples that count have a score here."""
    asked: int
    errored: int
    credited: int
    """This many errored samples count with a score above 0, which Inspect can give them."""
    unscored: int
    """This many samples have no score and no error."""

    @property
    def score(self) -> float:
        return fmean(self.scores)


def items_of(side: SampleSet, score: str, options: Options) -> list[ScoredItem]:
    _require_unique(side)
    _require_fractions(side, score)
    by_id: dict[str, list[Sample]] = {}
    for sample in side.samples:
        by_id.setdefault(sample.id, []).append(sample)
    mixed = [
        key
        for key, (first, *others) in by_id.items()
        if any(first.content.differences(each.content) or first.groups != each.groups for each in others)
    ]
    if mixed:
        raise UsageError(
            f"In {side.name}, the repeats of these ids differ in their content or group: {named(mixed)}.",
            "Give each item an id of its own.",
        )
    field = side.group_field(options)
    return [_item(samples, score, field, options) for samples in by_id.values()]


def _item(samples: list[Sample], score: str, field: str | None, options: Options) -> ScoredItem:
    first = samples[0]
    values = [_value(sample, score, options) for sample in samples]
    return ScoredItem(
        id=first.id,
        other_id=first.other_id,
        content=first.content,
        group=first.groups.get(field, "") if field else "",
        scores=[value for value in values if value is not None],
        asked=len(samples),
        errored=sum(sample.errored for sample in samples),
        credited=sum(sample.errored and bool(value) for sample, value in zip(samples, values, strict=True)),
        unscored=sum(not sample.errored and score not in sample.scores for sample in samples),
    )


def _value(sample: Sample, score: str, options: Options) -> float | None:
    """Returns None for a sample that does not count."""
    if sample.errored and options.errors == "drop":
        return None
    if score in sample.scores:
        return _parse_score(sample.scores[score])
    return 0.0 if sample.errored else None


def _require_unique(side: SampleSet) -> None:
    counts = Counter((sample.id, sample.repeat) for sample in side.samples)
    if repeated := dict.fromkeys(key for (key, _), count in counts.items() if count > 1):
        raise UsageError(f"{side.name} has duplicate ids: {named(repeated)}.", side.duplicates_fix)


def _require_fractions(side: SampleSet, score: str) -> None:
    given = ((sample.id, sample.scores[score]) for sample in side.samples if score in sample.scores)
    if odd := [f"{key} ({text[:40]!r})" for key, text in given if _parse_score(text) is None]:
        raise UsageError(
            f"{side.name} has scores that are not numbers from 0 to 1: {named(odd)}.",
            "Scale them to that range, fill in or remove the empty ones, or choose another score with --score.",
        )

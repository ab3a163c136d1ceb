"""What `family.checker=judge` adds to a family: its keys, its scorer and its probes."""

import contextlib
import heapq
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, NamedTuple, Self

from pydantic import Field, model_validator

from recbench.console import collected_notices, note
from recbench.core.errors import NoVerdict, UsageError
from recbench.core.item import Item, Output, Phase, Score, Scorer, Task
from recbench.core.messages import Reply, Request, Step, Stop
from recbench.core.prompt import Prompt
from recbench.core.record import added_later
from recbench.core.row import Call
from recbench.core.settings import Local, Text, UserPath
from recbench.core.values import sha256_json
from recbench.data.base import Rule, Source
from recbench.data.listed import Listed
from recbench.data.readers.cells import as_text, as_verdict, is_missing
from recbench.data.readers.formats import read_table
from recbench.data.readers.table import MissingColumns, TableFile
from recbench.formats.protocol import FamilyPin
from recbench.formats.sources import StoredSource, source_file
from recbench.formats.study import JudgeTest
from recbench.scorers.judge import Case, verdict_in
from recbench.scorers.probes import OF_EACH_KIND, Probe, made_from, with_appeals
from recbench.scorers.text import without_reasoning

_CANDIDATES = 100
_PROBES_FILE = (
    f"Pass family.probes=FILE, with {OF_EACH_KIND} right and {OF_EACH_KIND} wrong replies in the columns question, "
    "reply and verdict (right or wrong), and where they apply, context and answer."
)


class Judgeable(Listed):
    rubric: Annotated[str | None, Text.LITERAL, Field(pattern=r"\S")] = added_later(None)
    """For `judge`, the text that says which replies are right. With it, items need no expected answer."""
    probes: Local[UserPath | None] = None
    """For `judge`, a file of replies whose verdict is known. Unset, they are made from the expected answers."""

    @model_validator(mode="after")
    def _has_a_judge_for_its_keys(self) -> Self:
        for key in ("rubric", "probes"):
            if getattr(self, key) is not None and not self.is_judged:
                raise ValueError(f"family.{key} needs family.checker=judge")
        if self.is_judged and self.checker_file:
            raise ValueError("family.checker_file would replace the judge, so set only one")
        return self

    def scorer(self, prompt: Prompt) -> Scorer:
        return Judge(self, prompt) if self.is_judged else super().scorer(prompt)

    def judges_request(self, item: Item, reply: str) -> Request | None:
        if not self.is_judged or item.expected_calls:
            return None
        return Case.of(item.input, item.targets, reply, self.rubric).request(self.rubric)

    def probes_for(self, phase: Phase) -> Source | None:
        if not self.is_judged:
            return None
        right, wrong = _read_probes(self.probes, self.rubric) if self.probes else self._made_probes(phase)
        return [probe.plain() for probe in with_appeals(right, wrong)]

    def _made_probes(self, phase: Phase) -> tuple[list[Case], list[Case]]:
        """A holdout gets those of development, so they show nothing of it, unless development has too few items."""
        items = self._drawn(Phase.DEVELOPMENT)
        if phase is Phase.HOLDOUT and len(items) < OF_EACH_KIND:
            items = self._drawn(phase)
        if not all(item.expected for item in items):
            problem = "has items without an expected answer"
        elif made := made_from(items, self.rubric):
            return made
        else:
            problem = "has no two different answers in words"
        raise UsageError(f"{self.required_path()} {problem}, so no probes can be made to test the judge.", _PROBES_FILE)

    def _drawn(self, phase: Phase) -> list[Item]:
        whole = self.model_copy(update={"n": None})
        with collected_notices(), contextlib.suppress(UsageError):  # the study's own reading reports on the file
            items = (
                item for record in whole.source_with_optional_contexts(phase) or () for item in self.items_in(record)
            )
            return [item for _, item in heapq.nsmallest(_CANDIDATES, _distinct(items))]
        return []


def _distinct(items: Iterable[Item]) -> Iterator[tuple[str, Item]]:
    """Yields each item that a judge would score with its hash, unless an earlier one has its question and answer."""
    seen = set()
    for item in items:
        if not item.expected_calls and (key := sha256_json([item.input.question, item.expected])[:16]) not in seen:
            seen.add(key)
            yield key, item


class Judge(Rule):
    """Asks the judge's model about a reply in words. A tool call is still compared by its meaning."""

    def score(self, item: Item, output: Output) -> Step[Score]:
        answer = self._prompt.final_answer(without_reasoning(output.message.text))
        request = self._family.judges_request(item, answer)
        if request is None or output.message.tool_calls:
            return (yield from super().score(item, output))
        reply = yield request
        if (verdict := verdict_in(reply)) is None:
            raise NoVerdict(_why_no_verdict(reply))
        return Score(verdict)


def _why_no_verdict(reply: Reply) -> str:
    if reply.stop is Stop.LENGTH:
        return "the judge reached judge.max_new_tokens before its verdict"
    return 'the judge did not begin or end with "Verdict: right" or "Verdict: wrong"'


class Probed(NamedTuple):
    """A probe, and the judge's call for it."""

    probe: Probe
    call: Call

    @property
    def verdict(self) -> bool | None:
        return verdict_in(self.call.as_reply())

    @property
    def is_missed(self) -> bool:
        return self.verdict is not self.probe.is_right

    def __str__(self) -> str:
        case, known = self.probe.case, "right" if self.probe.is_right else "wrong"
        expected = f", where {_short(case.expected[0])} was expected" if case.expected else ""
        said = _short(self.call.reply) + (
            "" if self.verdict is not None else f", but {_why_no_verdict(self.call.as_reply())}"
        )
        return (
            f"{_short(case.reply)} is a {known} reply to {_short(case.shown[-1][1])}{expected}. The judge said {said}."
        )


def _short(text: str) -> str:
    text = " ".join(text.split())
    return f"“{text}”" if len(text) <= 160 else f"“{text[:100]} … {text[-55:]}”"


def stored_probes(pin: FamilyPin, folder: Path) -> list[tuple[Probe, Request]]:
    """Returns the probes that a study keeps for this family, each with its request."""
    if pin.probes_sha256 is None:
        return []
    path = source_file(folder, pin.probes_sha256)
    probes = (Probe.load(record, path) for record in StoredSource(path))
    return [(probe, probe.case.request(pin.rubric)) for probe in probes]


def stored_results(pin: FamilyPin, test: JudgeTest, folder: Path) -> list[Probed]:
    path = source_file(folder, test.calls_sha256)
    pairs = zip(stored_probes(pin, folder), StoredSource(path), strict=False)
    return [Probed(probe, Call.load(record, path)) for (probe, _), record in pairs]


def _read_probes(path: Path, rubric: str | None) -> tuple[list[Case], list[Case]]:
    cases: dict[bool, dict[Case, None]] = {True: {}, False: {}}
    for is_right, case in _cases_in(path, rubric):
        cases[is_right][case] = None
    right, wrong = list(cases[True]), list(cases[False])
    found = f"{path} has {len(right)} right and {len(wrong)} wrong probes that differ"
    if min(len(right), len(wrong)) < OF_EACH_KIND:
        raise UsageError(f"{found}.", f"Give {OF_EACH_KIND} of each.")
    if len(right) + len(wrong) > 2 * OF_EACH_KIND:
        note(f"Notice: {found}. The judge gets the first {OF_EACH_KIND} of each.")
    return right[:OF_EACH_KIND], wrong[:OF_EACH_KIND]


def _cases_in(path: Path, rubric: str | None) -> Iterator[tuple[bool, Case]]:
    required = [("question",), ("reply",), ("verdict",)]
    try:
        for row in read_table(TableFile(path, required, [*required, ("context",), ("answer",)], as_shown=True)):
            cells = {name: as_text(value) for name, value in row.values.items() if not is_missing(value)}
            question, verdict, answer = (cells.get(name, "").strip() for name in ("question", "verdict", "answer"))
            if (is_right := as_verdict(verdict)) is None:
                raise row.error(f"has the verdict {verdict[:40]!r}", "Write right or wrong.")
            if not question or not (answer or rubric):
                raise row.error(f"has no {'answer' if question else 'question'}", "Fill it in, or remove that row.")
            task = Task(cells.get("context", ""), question)
            yield is_right, Case.of(task, (answer,), cells.get("reply", ""), rubric)
    except MissingColumns as error:
        raise UsageError(str(error), _PROBES_FILE) from None

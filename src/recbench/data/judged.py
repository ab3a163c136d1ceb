"""What `family.checker=judge` adds to a family: its keys, and the judge's verdicts on replies and on probes."""

from pathlib import Path
from typing import Annotated, NamedTuple, Self

from pydantic import Field, model_validator

from recbench.core.errors import NoVerdict
from recbench.core.item import Item, Output, Phase, Score, Scorer
from recbench.core.messages import Reply, Request, Step, Stop
from recbench.core.prompt import Prompt
from recbench.core.record import added_later
from recbench.core.row import Call
from recbench.core.settings import Local, Text, UserPath
from recbench.data.base import Rule, Source
from recbench.data.listed import Listed
from recbench.data.probes import Probe, make_probes, read_probes
from recbench.formats.protocol import FamilyPin
from recbench.formats.sources import StoredSource, source_file
from recbench.formats.study import JudgeTest
from recbench.scorers.judge import Case, verdict_in
from recbench.scorers.text import without_reasoning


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
        probes = read_probes(self.probes, self.rubric) if self.probes else make_probes(self, phase, self.rubric)
        return [probe.plain() for probe in probes]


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

"""The data behind the report's list of items."""

from collections.abc import Iterator, Sequence
from itertools import islice, takewhile
from operator import eq
from typing import Any

from recbench.components import PLUGIN
from recbench.console import escape_controls
from recbench.core import JUDGE
from recbench.core.messages import Message, Stop
from recbench.core.row import Call, Row
from recbench.data.base import Family
from recbench.diagnostics import CellDiagnosis
from recbench.formats.protocol import FamilyPin
from recbench.formats.reading import rules_of
from recbench.report.answer import Answer
from recbench.scorers.text import mentions
from recbench.systems.details import Cause, Details

MAX_ROWS = 10_000
MAX_CHARACTERS = 20_000_000
_SENDERS = {
    "system": "System message",
    "developer": "Developer message",
    "user": "User",
    "assistant": "Assistant, as sent",
    "tool": "Tool result",
}

_CHECKERS = {
    "action": "the reply must make the recorded tool calls, in any order, with arguments of equal value",
    "exact": "the whole reply must be the answer, apart from letter case, quotes and a closing full stop",
    "contains": "the answer must stand in the reply, and not inside a longer word or number",
    "value": "the reply must hold the value as it is written, and no other record's value of that field",
    "number": "the reply's final answer must be that number, without a hedge",
    "choice": "the reply's final answer must be the option's letter",
    "squad": "the reply must have the answer's words and no others, apart from articles and punctuation",
    "f1": "the score is the overlap between the words of the reply and of the answer",
    "squad_f1": "the score is SQuAD's overlap between the words of the reply and of the answer",
    "regex": "the pattern must match the reply",
    "json": "the whole reply must be JSON of the expected value, whatever its key order, white space or code fence",
    JUDGE: "a model must call the reply right by the rubric, and a tool call must be the recorded one",
    "cve": "the reply's final answer must be that CVE id and no other",
    "arxiv_id": "the reply's final answer must be that arXiv id and no other",
    "one_of": "the reply's final answer must name that candidate and no other",
    "symbol": "the reply's final answer must be that name and no other",
    "sequence_of": "the reply must list each step once, in a valid order",
}
Turn = tuple[str, list[int]]
"""A title, and a text as the numbers of its parts."""


class Explorer:
    def __init__(self, answer: Answer) -> None:
        self._study, self._diagnosis = answer.study, answer.diagnosis
        self._numbers: dict[int, int] = {}
        self._room = MAX_CHARACTERS
        self.texts: list[str | None] = []
        """Each distinct text once, or None where there was no room for it."""
        self._turns_before: list[Turn] = []
        self.rows = list(self._first_rows())
        cells = self._study.protocol.cells
        self._sides: dict[tuple[str, ...], str] = {(cell.name,): cell.name for cell in cells}
        self._side_numbers = {cells: number for number, cells in enumerate(self._sides)}
        self.comparison_links = [
            self._link({pairing.a_cells: pairing.a, pairing.b_cells: pairing.b}, result.n)
            for pairing, result in zip(self._study.protocol.comparisons, self._study.comparisons, strict=True)
        ]
        self.pick_link = None
        if answer.pick:
            arm, rival = answer.pick.match.arm, answer.pick.match.rival
            self.pick_link = self._link({arm.cells: arm.name, rival.cells: rival.name})

    def data(self) -> dict[str, Any]:
        protocol = self._study.protocol
        place = {cell.name: number for number, cell in enumerate(protocol.cells)}
        checkers = {label: _checker_note(pin) for label, pin in protocol.families.items()}
        return {
            "cells": [
                {"name": escape_controls(cell.name), "family": escape_controls(cell.family)}
                | {"checker": checkers[cell.family]}
                for cell in protocol.cells
            ],
            "sides": [
                {"name": escape_controls(name), "cells": [place[cell] for cell in cells]}
                for cells, name in self._sides.items()
            ],
            "rows": self.rows,
            "texts": self.texts,
        }

    def _link(self, sides: dict[tuple[str, ...], str], size: int | None = None) -> str:
        """A side is one cell, or several that are pooled. A comparison that stopped early used only `size` items."""
        for cells, name in sides.items():
            self._sides.setdefault(cells, name)
        a, b = (self._side_numbers.setdefault(cells, len(self._side_numbers)) for cells in sides)
        first = f"&first={size}" if size and self._study.protocol.stops_early else ""
        return f"#a={a}&b={b}&show=differ{first}"

    def _first_rows(self) -> Iterator[dict[str, Any]]:
        study = self._study
        sizes = [entry.n for entry in study.summary]
        most = max(sizes) if sum(sizes) <= MAX_ROWS else max(MAX_ROWS // len(sizes), 1)
        all_rows = self._diagnosis.rows()
        for cell, size in enumerate(sizes):
            for position, (row, diagnosis, details) in enumerate(islice(all_rows, size)):
                if position < most:
                    yield {"cell": cell, **self._row(row, diagnosis, details)}

    def _row(self, row: Row, diagnosis: CellDiagnosis, details: Details) -> dict[str, Any]:
        study = self._study
        miss, why = (None, None) if row.correct else self._about_the_miss(row, diagnosis.cause(row, details))
        turns, before = list(self._turns(row, details)), self._turns_before
        verdict = row.scorer_calls[-1] if row.scorer_calls and study.protocol.families[row.family].judge else None
        shared = sum(1 for _ in takewhile(bool, map(eq, turns, before)))
        self._turns_before = turns
        return {
            "id": escape_controls(row.item_id),
            "item": row.item_sha256[:15],
            "repeat": row.repeat,
            # Comparisons take groups in this order, and count an item where it first appears.
            "order": f"{study.protocol.group_rank(row.group):015x}" if rules_of(study).KNOWS_GROUPS else "",
            "question": escape_controls(row.question),
            "answers": [escape_controls(target) for target in row.targets if target],
            "reply": escape_controls(row.message.text_with_calls),
            "score": row.score,
            "miss": miss,
            "why": None if why is None else self._hold(why),
            "judge": self._hold(verdict.reply) if verdict and verdict.reply else None,
            # A conversation's rows would otherwise grow with the square of its turns.
            "turns_as_before": shared,
            "turns": turns[shared:],
        }

    def _about_the_miss(self, row: Row, name: str | None) -> Cause:
        cause = self._diagnosis.causes.get(str(name), Cause("wrong", ""))
        if row.error:
            return cause._replace(meaning=f"It failed, and counts as wrong: {row.error}")
        if row.no_verdict:
            return cause._replace(meaning=f"The outcome is unknown, since {row.no_verdict}.")
        if name == "bad_format":
            cause = cause._replace(meaning=_about_the_format(row) or cause.meaning)
        if 0 < row.score < 1 and name != "token_limit":
            return Cause(
                f"score {row.score:.2f}", cause.meaning if name == "bad_format" else "The checker gave partial credit."
            )
        return cause

    def _turns(self, row: Row, details: Details) -> Iterator[Turn]:
        # Many questions share the context of their first prompt, so that is held apart from the words around it.
        context = next((call.context for call in row.calls if not call.written_by_system), "")
        yield from self._calls(row.calls, context)
        yield from ((escape_controls(title), [self._hold(text)]) for title, text in details.notes(row))
        if row.has_output and (not row.calls or row.calls[-1].written_by_system):
            yield "The system's answer", [self._hold(row.message.text_with_calls)]
        if not self._study.protocol.families[row.family].judge:  # its requests only quote what is shown already
            yield from ((f"For the scorer: {title}", parts) for title, parts in self._calls(row.scorer_calls, context))

    def _calls(self, calls: Sequence[Call], context: str) -> Iterator[Turn]:
        """A call that goes on with the conversation of the one before shows only what it adds."""
        for before, call in zip((None, *calls), calls, strict=False):
            messages = call.as_request().messages
            new = messages[_already_shown(messages, before) :]
            if call.tools and len(new) == len(messages):
                offered = "\n".join(f"{tool.name}: {tool.description}\n{tool.parameters}" for tool in call.tools)
                yield "Tools offered", [self._hold(offered)]
            for message in new:
                text = message.text_with_calls
                yield (
                    _SENDERS[message.role],
                    [self._hold(part) for part in (text.partition(context) if context else [text]) if part],
                )
            yield from self._reply(call)

    def _reply(self, call: Call) -> Iterator[Turn]:
        if call.reasoning:
            yield "Model's reasoning", [self._hold(call.reasoning)]
        if call.error is not None:
            title, text = "The call failed", call.error
        else:
            title, text = "Model calls a tool" if call.tool_calls else "Model", call.as_reply().text_with_calls
        yield f"{title}, cut off at the token limit" if call.stop is Stop.LENGTH else title, [self._hold(text)]

    def _hold(self, text: str) -> int:
        key = hash(text)
        if key not in self._numbers:
            self._numbers[key] = len(self.texts)
            fits = len(text) <= self._room
            self._room -= len(text) if fits else 0
            self.texts.append(escape_controls(text) if fits else None)
        return self._numbers[key]


def _already_shown(messages: Sequence[Message], before: Call | None) -> int:
    """Counts the messages that repeat the call before, with its reply."""
    earlier = before.as_request().messages if before else ()
    if not before or len(messages) <= len(earlier) or messages[: len(earlier)] != earlier:
        return 0
    following = messages[len(earlier)]
    is_the_reply = following.role == "assistant" and following.text == before.reply
    return len(earlier) + 1 if is_the_reply else len(earlier)


def _checker_note(pin: FamilyPin) -> str:
    if pin.checker_sha256 or pin.kind == PLUGIN:
        return "Scored by the study's own code."
    kind = Family.from_pin(pin, {}).checker_kind()
    return f"Scored by the checker {kind}, version {pin.checker_version}: {_CHECKERS[kind]}."


def _about_the_format(row: Row) -> str | None:
    last = row.calls[-1] if row.calls else None
    if last and last.tool_error:
        return f"The model's tool call could not be run: {last.tool_error}"
    if not row.reply.strip():
        return "The reply is empty."
    if any(mentions(row.reply, target) for target in row.targets):
        return "The reply contains the answer, in a form that the checker does not accept."
    if last and last.stop is Stop.LENGTH:
        return "The reply was cut off at model.max_new_tokens."
    return None

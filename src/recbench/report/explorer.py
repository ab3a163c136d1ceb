"""The data behind the report's list of items."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from recbench.components import PLUGIN
from recbench.console import escape_controls
from recbench.core import JUDGE
from recbench.core.item import Conversation
from recbench.core.messages import Message, Stop, Tool
from recbench.core.row import Call, Row
from recbench.core.values import some
from recbench.data.base import Family, meaning_of
from recbench.data.items import cell_items
from recbench.diagnostics import CellDiagnosis
from recbench.formats.protocol import FamilyPin
from recbench.formats.reading import rules_of
from recbench.report.answer import Answer
from recbench.scorers.json_values import field_results
from recbench.scorers.text import mentions
from recbench.systems.details import Cause, Details

MAX_ROWS = 10_000
MAX_CHARACTERS = 20_000_000
_SENDERS = {"system": "System message", "developer": "Developer message", "tool": "Tool result"}
_CHECKERS = {
    "action": "the reply must make the recorded tool calls, in any order, with arguments of equal value",
    "exact": "the whole reply must be the answer, apart from letter case, quotes and a closing full stop",
    "contains": "the answer must stand in the reply, and not inside a longer word or number",
    "short_answer": "the reply's opening must have three quarters of the answer's words, and all of its numbers",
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
Turn = tuple[str, Sequence[str]]
"""A title, and the parts of a text."""


class Explorer:
    def __init__(self, answer: Answer) -> None:
        self._study, self._folder, self._diagnosis = answer.study, answer.folder, answer.diagnosis
        self._numbers: dict[int, int] = {}
        self._room = MAX_CHARACTERS
        self.texts: list[str | None] = []
        """Each distinct text once, or None where there was no room for it."""
        self._links: dict[tuple[object, ...], int] = {}
        self.rows = list(self._first_rows())
        self._recorded = dict(self._recorded_requests())
        self._sides: dict[tuple[str, ...], tuple[int, str]] = {
            (cell.name,): (number, cell.name) for number, cell in enumerate(self._study.protocol.cells)
        }
        self.comparison_links = [
            self._link({pairing.a_cells: pairing.a, pairing.b_cells: pairing.b}, result.n)
            for pairing, result in zip(self._study.protocol.comparisons, self._study.comparisons, strict=True)
        ]
        picked = (answer.pick.match.arm, answer.pick.match.rival) if answer.pick else ()
        self.pick_link = self._link({arm.cells: arm.name for arm in picked}) if picked else None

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
                for cells, (_, name) in self._sides.items()
            ],
            "rows": self.rows,
            "recorded": self._recorded,
            "links": list(self._links),
            "texts": self.texts,
        }

    def _link(self, sides: dict[tuple[str, ...], str], size: int | None = None) -> str:
        """A side is one cell, or several that are pooled. A comparison that stopped early used only `size` items."""
        a, b = (self._sides.setdefault(cells, (len(self._sides), name))[0] for cells, name in sides.items())
        first = f"&first={size}" if size and self._study.protocol.stops_early else ""
        return f"#a={a}&b={b}&show=differ{first}"

    def _first_rows(self) -> Iterator[dict[str, Any]]:
        sizes = [entry.n for entry in self._study.summary]
        most = max(sizes) if sum(sizes) <= MAX_ROWS else max(MAX_ROWS // len(sizes), 1)
        all_rows = self._diagnosis.rows()
        for cell, size in enumerate(sizes):
            for position, (row, diagnosis, details) in enumerate(islice(all_rows, size)):
                if position < most:
                    yield {"cell": cell, **self._row(row, diagnosis, details)}

    def _recorded_requests(self) -> Iterator[tuple[str, int | None]]:
        """A row has only what its system sent, so the turns of traffic are made again from the study's source."""
        protocol, shown = self._study.protocol, {row["item"] for row in self.rows}
        for cell in {(cell.family, cell.seed): cell for cell in protocol.cells}.values():
            if (pin := protocol.families[cell.family]).has_conversations and pin.kind != PLUGIN:
                family = Family.from_pin(pin, {})
                for item in cell_items(family, protocol, cell, self._folder, calibration=False):
                    if isinstance(item.input, Conversation) and (key := item.sha256[:15]) in shown:
                        yield key, self._linked(_request(item.input.messages, item.input.tools))

    def _row(self, row: Row, diagnosis: CellDiagnosis, details: Details) -> dict[str, Any]:
        study, pin = self._study, self._study.protocol.families[row.family]
        miss, why = (None, None) if row.correct else self._about_the_miss(row, diagnosis, details)
        verdict = row.scorer_calls[-1] if row.scorer_calls and pin.judge else None
        # Where a system wrote all of its requests itself, the one with the most messages stands for the turn.
        turn = max(row.calls, key=lambda call: (not call.written_by_system, len(call.messages or ())), default=None)
        sent = turn.as_request() if turn and pin.has_conversations else None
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
            "turns": self._linked(_turns(row, details, with_the_scorers=not pin.judge)),  # a judge only quotes it
            "sent": sent and self._linked(_request(sent.messages, sent.tools)),
        }

    def _about_the_miss(self, row: Row, diagnosis: CellDiagnosis, details: Details) -> Cause:
        name = diagnosis.cause(row, details)
        cause = self._diagnosis.causes.get(str(name), Cause("wrong", ""))
        if row.error:
            return cause._replace(meaning=f"It failed, and counts as wrong: {row.error}")
        if row.no_verdict:
            return cause._replace(meaning=f"The outcome is unknown, since {row.no_verdict}.")
        if name == "bad_format":
            cause = cause._replace(meaning=_about_the_format(row) or cause.meaning)
        if name == "other_value":
            cause = _with_the_fields(cause, diagnosis.setup.prompt.final_answer(row.reply), row.expected)
        if name == "other_arguments" and len(row.tool_calls) == len(row.expected_calls) == 1:
            cause = _with_the_fields(cause, meaning_of(row.tool_calls[0])[1], meaning_of(row.expected_calls[0])[1])
        if 0 < row.score < 1 and name != "token_limit":
            meaning = cause.meaning if name == "bad_format" else "The checker gave partial credit."
            return Cause(f"score {row.score:.2f}", meaning)
        return cause

    def _linked(self, turns: Iterable[Turn]) -> int | None:
        """Returns the last link. Each has the link before it, a title and its texts, so a shared start is held once."""
        link = None
        for title, parts in turns:
            link = self._links.setdefault((link, title, *map(self._hold, parts)), len(self._links))
        return link

    def _hold(self, text: str) -> int:
        key = hash(text)
        if key not in self._numbers:
            self._numbers[key] = len(self.texts)
            fits = len(text) <= self._room
            self._room -= len(text) if fits else 0
            self.texts.append(escape_controls(text) if fits else None)
        return self._numbers[key]


def _turns(row: Row, details: Details, *, with_the_scorers: bool) -> Iterator[Turn]:
    # Many questions share the context of their first prompt, so that is held apart from the words around it.
    context = next((call.context for call in row.calls if not call.written_by_system), "")
    yield from _calls(row.calls, context)
    yield from ((escape_controls(title), [text]) for title, text in details.notes(row))
    if row.has_output and (not row.calls or row.calls[-1].written_by_system):
        yield "The system's answer", [row.message.text_with_calls]
    if with_the_scorers:
        yield from ((f"For the scorer: {title}", parts) for title, parts in _calls(row.scorer_calls, context))


def _calls(calls: Sequence[Call], context: str) -> Iterator[Turn]:
    """A call that goes on with the conversation of the one before shows only what it adds."""
    for before, call in zip((None, *calls), calls, strict=False):
        messages = call.as_request().messages
        known = _already_shown(messages, before)
        yield from _request(messages[known:], () if known else call.tools, context)
        if call.reasoning:
            yield "Model's reasoning", [call.reasoning]
        if call.error is not None:
            title, text = "The call failed", call.error
        else:
            title, text = "Model calls a tool" if call.tool_calls else "Model", call.as_reply().text_with_calls
        yield f"{title}, cut off at the token limit" if call.stop is Stop.LENGTH else title, [text]


def _request(messages: Sequence[Message], tools: Sequence[Tool], context: str = "") -> Iterator[Turn]:
    if tools:
        yield "Tools offered", ["\n".join(f"{tool.name}: {tool.description}\n{tool.parameters}" for tool in tools)]
    for message in messages:
        title = "Assistant calls a tool" if message.tool_calls else _SENDERS.get(message.role, message.role.title())
        text = message.text_with_calls
        yield title, [part for part in (text.partition(context) if context else [text]) if part]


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


def _with_the_fields(cause: Cause, reply: str, expected: str) -> Cause:
    """Names the innermost fields in which a JSON value differs from the expected one."""
    wrong = [path for path, is_right in field_results(reply, expected).items() if path and not is_right]
    named = [path for path in wrong if not any(other.startswith((f"{path}.", f"{path}[")) for other in wrong)]
    return Cause(cause.label, f"{cause.meaning} Wrong or missing: {some(named, at_most=8)}.") if named else cause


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

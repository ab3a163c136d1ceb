"""The details of any system on a turn of a conversation: their check, and the causes and tables of a missed action."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

from recbench.core.findings import Check
from recbench.core.history import history_error
from recbench.core.item import Conversation, Item
from recbench.core.messages import Request, ToolCall
from recbench.core.row import Call, Row, is_refused
from recbench.formats.study import StoredStudy
from recbench.systems.details import Cause, Details, Figures, Flag, Setup, Table, Totals, shown
from recbench.tokens import count_all

_ACTION_CAUSES = {
    "other_arguments": Cause("other arguments", "The reply calls the recorded tools, with other arguments."),
    "wrong_tool": Cause("wrong tool", "The reply calls other tools than the recorded ones, or more or fewer."),
    "no_call": Cause("no call", "The reply calls no tool, where the recorded one did."),
}
_NEEDLESS_CALL = {"needless_call": Cause("needless call", "The reply calls a tool, where the recorded one did not.")}
_OUTCOMES = {
    "same": Cause("same action", "The reply takes the recorded action."),
    **_ACTION_CAUSES,
    "unusable": Cause("unusable", "The reply failed, was refused or cut off, or has a call that cannot be run."),
}
_BY_TOOL = "by tool"


class TurnDetails(Details):
    """It stores nothing, since a row's calls show all that a system made of the conversation."""

    CAUSES: ClassVar[dict[str, Cause]] = _ACTION_CAUSES | _NEEDLESS_CALL | Details.CAUSES

    def figures(self, row: Row, setup: Setup) -> Figures:
        """`active_tokens` are those of the last request, to be held against the recorded `input_tokens`."""
        return {"active_tokens": count_all(row.calls[-1].as_request().parts) if row.calls else row.input_tokens}

    def counts(self, row: Row, setup: Setup) -> Figures:
        active = self.figures(row, setup)["active_tokens"]
        counts = {"input_tokens": row.input_tokens, "active_tokens": active, "shortened": active < row.input_tokens}
        is_usable = row.error is None and row.has_output and not (is_refused(row.calls) or row.is_cut_off(setup.prompt))
        outcome = "same" if row.correct else next(self.causes(row, setup)) if is_usable else "unusable"
        tools = ", ".join(dict.fromkeys(_names(row.expected_calls)))
        return counts | ({f"{_BY_TOOL}/{outcome}/{tools}": 1} if tools else {})

    def causes(self, row: Row, setup: Setup) -> Iterator[str]:
        if row.expected_calls and not row.tool_calls:
            yield "no_call"
        elif row.expected_calls:
            yield "other_arguments" if _names(row.tool_calls) == _names(row.expected_calls) else "wrong_tool"
        elif row.tool_calls:
            yield "needless_call"
        yield from super().causes(row, setup)

    @classmethod
    def summary(cls, totals: Totals) -> Figures:
        means = {name: totals.sums[name] / max(totals.rows, 1) for name in ("input_tokens", "active_tokens")}
        return means | {"shortened": totals.sums["shortened"]}

    @classmethod
    def tables(cls, study: StoredStudy, cells: Sequence[Totals]) -> list[Table]:
        keys = {key for cell in cells for key in cell.sums if key.startswith(f"{_BY_TOOL}/")}
        by_tool = []
        for tool in sorted({key.split("/", 2)[2] for key in keys}):
            for cell in cells:
                counts = [cell.sums.get(f"{_BY_TOOL}/{outcome}/{tool}", 0) for outcome in _OUTCOMES]
                by_tool += [[tool, cell.setup.cell.name, *map(str, [sum(counts), *counts])]] if any(counts) else []
        columns = ["recorded tool", "cell", "turns", *(each.label for each in _OUTCOMES.values())]
        summaries = {cell.setup.cell.name: cls.summary(cell) for cell in cells}
        sizes = [[name, *map(shown, figures.values())] for name, figures in summaries.items()]
        return [
            Table("Tokens of a request's text, on average", ["cell", "recorded", "sent", "turns shortened"], sizes),
            *([Table("Actions by tool", columns, by_tool, terms=dict(_OUTCOMES.values()))] if by_tool else []),
        ]

    @classmethod
    def flags(cls, cells: Sequence[Totals]) -> Iterator[Flag]:
        for cell in cells:
            if cell.setup.pin.behaviour.compresses and not cell.sums["shortened"]:
                advice = "Try a smaller budget." if cell.setup.pin.gets_budget else "Check its settings."
                yield Flag(cell.setup.cell.name, "shortened no request", advice=advice)

    def check(self, row: Row, item: Item, setup: Setup, check: Check) -> None:
        """Unless the system writes all its requests, the last call must be the turn, and its reply the output."""
        if setup.pin.behaviour.writes_all_requests or not isinstance(item.input, Conversation):
            return
        turns = [index for index, call in enumerate(row.calls) if not call.written_by_system]
        if not turns:
            is_possible = setup.pin.behaviour.compresses and not row.has_output
            check.require(is_possible, "calls", "lack the request for the turn")
        elif check.require(turns == [len(row.calls) - 1], "calls", "should end with the one request for the turn"):
            call = row.calls[-1]
            due = setup.as_sent(self.due_request(call, item.input, setup), row.group, row.repeat)
            check.expect(dict(call), {"context": due.text, "prompt_sha256": due.sha256}, f"calls.{turns[0]}.")
            is_spoilt = history_error(due.messages) and not history_error(item.input.messages)
            check.require(not is_spoilt, "calls", "have a rewritten history that no provider would accept")
            if not call.ends_the_item and check.require(row.has_output, "error", "no step was left to fail"):
                check.expect(dict(row), {"reply": call.reply, "tool_calls": call.tool_calls})

    def due_request(self, call: Call, turn: Conversation, setup: Setup) -> Request:
        """A compressor may have changed the messages, and nothing else."""
        if setup.pin.behaviour.compresses:
            return turn.request_with(call.as_request().messages)
        return turn.request(setup.prompt)


def _names(calls: Sequence[ToolCall]) -> list[str]:
    return sorted(call.name for call in calls)

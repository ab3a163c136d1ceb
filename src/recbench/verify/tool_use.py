"""Checks that a row's calls are those of recovery by a native tool, and that each retrieval answers one of them."""

from typing import Any

from recbench.core.prompt import Prompt
from recbench.formats.protocol import Behaviour
from recbench.formats.rows import Row, ToolResult
from recbench.recovery.tool_use import first_request, next_request, readings, search_result
from recbench.verify.findings import Findings


def called_a_tool(row: Row) -> bool:
    """In its reply to the first prompt, though perhaps in a form that could not be run."""
    first = next((call for call in row.calls if not call.written_by_system), None)
    return first is not None and (bool(first.tool_calls) or first.tool_error is not None)


def check_tool_use(
    where: str, raw: dict[str, Any], row: Row, behaviour: Behaviour, prompt: Prompt, findings: Findings
) -> None:
    prompted = [(index, call) for index, call in enumerate(row.calls) if not call.written_by_system]
    unused = list(row.retrieval.tool_results) if row.retrieval else []
    if row.retrieval:
        findings.require(unused, where, "retrieval", "ran without its trigger (tool)")
        returned = tuple(excerpt for result in unused for excerpt in result.excerpts)
        findings.require(row.retrieval.excerpts == returned, where, "retrieval.excerpts", "are not the tools' results")
    for result in unused:
        fits = _holds_its_excerpts(result) if behaviour.over_mcp else result.text == search_result(result.excerpts)
        findings.require(fits, where, "retrieval.tool_results", "a result's text is not that of its excerpts")

    request = first_request(prompt, row.compression.active if row.compression else "", row.question, behaviour.tools)
    for position, (index, call) in enumerate(prompted):
        sent = request.in_repeat(row.repeat)
        expected = {"context": request.context, "prompt": sent.text, "prompt_sha256": sent.sha256}
        findings.expect(where, raw["calls"][index], expected, f"calls.{index}.")
        if position + 1 < len(prompted):
            results, unused = unused[: len(call.tool_calls)], unused[len(call.tool_calls) :]
            answers = bool(results) and tuple(result.call for result in results) == call.tool_calls
            findings.require(answers, where, "retrieval.tool_results", f"do not answer the tool calls of calls.{index}")
            request = next_request(request, call.as_reply(), results)
    findings.require(not unused, where, "retrieval.tool_results", "has a result that answers no recorded call")
    findings.require(len(prompted) <= behaviour.rounds + 1, where, "calls", f"go past {behaviour.rounds} rounds")

    last = prompted[-1][1] if prompted else None
    if last and last.ends_the_item:
        return
    was_to_go_on = last is None or (bool(last.tool_calls) and len(prompted) <= behaviour.rounds)
    has_failed = row.error is not None or any(call.ends_the_item for call in row.calls)
    if was_to_go_on:
        findings.require(has_failed, where, "calls", "end before the model could answer")
    elif last and findings.require(not has_failed, where, "error", "no step was left to fail"):
        findings.expect(where, raw, {"reply": "" if last.tool_calls else last.reply})


def _holds_its_excerpts(result: ToolResult) -> bool:
    texts = readings(result.text)
    return all(any(excerpt.text in text for text in texts) for excerpt in result.excerpts)

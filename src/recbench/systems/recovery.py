"""The details of a system that may compress its context and retrieve from it: their check, figures and causes."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

from recbench.core.findings import Check
from recbench.core.item import NOT_FOUND, Input, Item
from recbench.core.messages import Request
from recbench.core.record import Record, added_later
from recbench.core.row import Call, Row
from recbench.core.values import sha256_text
from recbench.formats.study import StoredStudy
from recbench.scorers.text import mentions
from recbench.systems.details import Cause, Details, Figures, Flag, Setup, Table, Totals, is_badly_formatted
from recbench.systems.recovery_report import recovery_flags, recovery_tables
from recbench.systems.retrieval import (
    FIELD_GAP,
    RETRIEVE,
    SPAN_HEADER,
    WINDOW_GAP,
    Excerpt,
    ToolResult,
    asks_for_retrieval,
    evidence_text,
    first_request,
    next_request,
    readings,
    search_result,
    with_evidence,
)
from recbench.tokens import count_all, count_tokens


class Compression(Record):
    active: str
    active_sha256: str
    stored_sha256: str | None
    """The hash of the source as the compressor's store gave it back, for one that stores all of it."""
    unchanged: bool
    over_budget: bool


class Retrieval(Record):
    excerpts: tuple[Excerpt, ...]
    evidence_sha256: str
    source_exact: bool
    tool_results: tuple[ToolResult, ...] = added_later(())


class RecoveryDetails(Details):
    """What a system compressed and retrieved. `raw` has these details too, empty, so that it is in the same tables."""

    CAUSES: ClassVar[dict[str, Cause]] = {
        "reader_missed_context": Cause(
            "missed in context", "The model had the whole text, or the part with the answer, and was still wrong."
        ),
        "dropped": Cause("dropped", "Compression dropped the answer, and this system cannot retrieve it."),
        "did_not_ask": Cause(
            "dropped, not asked", "Compression dropped the answer, and the model did not ask for retrieval."
        ),
        "retrieval_missed": Cause(
            "retrieval missed", "The model asked for retrieval, and did not get the answer from it."
        ),
        "reader_missed_evidence": Cause(
            "missed in evidence", "Retrieval brought what was needed, and the model still answered wrongly."
        ),
    }

    compression: Compression | None = None
    retrieval: Retrieval | None = None

    @property
    def evidence(self) -> str:
        return evidence_text(self.retrieval.excerpts) if self.retrieval else ""

    @property
    def tool_results(self) -> tuple[ToolResult, ...]:
        return self.retrieval.tool_results if self.retrieval else ()

    def to_replay(self, is_whole: bool) -> Figures:
        """An MCP server may word its results in another way each time, so of those only the passages count."""
        found = self.plain()
        if self.retrieval:
            found["retrieval"].pop("tool_results", None)
        return found if is_whole else {"compression": found["compression"]}

    def figures(self, row: Row, setup: Setup) -> Figures:
        active = count_tokens(self.compression.active) if self.compression else row.input_tokens
        recovered = count_all([result.text for result in self.tool_results] or [self.evidence])
        can_tell = setup.has_literal_answers and row.expected != NOT_FOUND
        return {
            "active_tokens": active,
            "recovery_tokens": recovered,
            "effective_tokens": active + recovered,
            "billed_tokens": sum(call.context_tokens for call in row.calls),
            "retrieved": self.retrieval is not None,
            "retrieval_needed": not self._kept_the_answer(row, setup) if can_tell else None,
        }

    def counts(self, row: Row, setup: Setup) -> Figures:
        figures, compression, retrieved = self.figures(row, setup), self.compression, self.retrieval is not None
        model_asked = _model_asked(row, setup)
        # A failure shows nothing of the model's judgement.
        needed = figures["retrieval_needed"] if row.error is None else None
        asked = (retrieved or model_asked) and needed is not None
        sizes = {name: figures[f"{name}_tokens"] for name in ("active", "effective", "billed")}
        passages = self.retrieval.excerpts if self.retrieval and self.tool_results else ()
        is_stored_wrongly = compression is not None and compression.stored_sha256 not in (None, row.source_sha256)
        return {
            "input_tokens": row.input_tokens,
            **{f"{name}_tokens": size for name, size in sizes.items()},
            **{f"{name}_ratio": size / row.input_tokens if row.input_tokens else 1.0 for name, size in sizes.items()},
            "first_pass_correct": row.correct and not retrieved,
            "retrievals": retrieved,
            "recoveries": row.correct and retrieved,
            "absent_missed": row.expected == NOT_FOUND and not row.correct and row.error is None,
            "unchanged": compression and compression.unchanged,
            "over_budget": compression and compression.over_budget,
            "asked": asked,
            "needed": needed,
            "asked_when_needed": asked and needed,
            "found_by_tool": bool(passages),
            "over_the_cap": any(count_tokens(each.text) > setup.budget.evidence_tokens for each in passages),
            # Two cells have the same sum if they have the same compressed texts.
            "fingerprint": compression and hash((row.item_sha256, compression.active_sha256)),
            "exact_evidence": is_stored_wrongly or (self.retrieval is not None and not self.retrieval.source_exact),
            "no_oracle": retrieved and not (setup.pin.behaviour.trigger == "always" or model_asked),
        }

    def causes(self, row: Row, setup: Setup) -> Iterator[str]:
        behaviour, answer = setup.pin.behaviour, setup.prompt.final_answer(row.reply)
        if behaviour.tools:
            still_asks, asks_in_words = any(call.tool_calls for call in row.calls[-1:]), False
        else:
            still_asks, asks_in_words = asks_for_retrieval(answer), mentions(answer, RETRIEVE)
        if not still_asks and (asks_in_words or is_badly_formatted(row, setup)):
            yield "bad_format"
        if self.evidence and (row.expected == NOT_FOUND or any(mentions(self.evidence, each) for each in row.targets)):
            yield "reader_missed_evidence"
        if self._kept_the_answer(row, setup):
            yield "reader_missed_context"
        if not behaviour.retrieves:
            yield "dropped"
        yield "retrieval_missed" if still_asks or self.retrieval else "did_not_ask"

    def notes(self, row: Row) -> Iterator[tuple[str, str]]:
        if self.retrieval and not self.retrieval.excerpts and not self.tool_results:
            yield "Retrieval", "(nothing found)"
        if self.compression and not row.calls:
            yield "Compressed text", self.compression.active
        if not row.correct and mentions(row.reply, RETRIEVE) and not asks_for_retrieval(row.reply):
            yield "Retrieval", f"The reply has {RETRIEVE} among other words. Only that word alone asks for retrieval."

    @classmethod
    def summary(cls, totals: Totals) -> Figures:
        sums, rows = totals.sums, max(totals.rows, 1)
        hits = sums["asked_when_needed"]
        judgement = {
            "retrieval_precision": hits / sums["asked"] if sums["asked"] else None,
            "retrieval_recall": hits / sums["needed"] if sums["needed"] else None,
            "needless_retrievals": sums["asked"] - hits,
            "missed_retrievals": sums["needed"] - hits,
        }
        counted = ("first_pass_correct", "retrievals", "recoveries", "absent_missed", "unchanged", "over_budget")
        averaged = [f"{size}_{unit}" for unit in ("ratio", "tokens") for size in ("active", "effective", "billed")]
        can_tell = totals.setup.pin.behaviour.retrieves and totals.setup.has_literal_answers
        return {
            **{name: sums[name] for name in counted},
            **{name: sums[name] / rows for name in (*averaged, "input_tokens")},
            **(judgement if can_tell else dict.fromkeys(judgement)),
        }

    @classmethod
    def tables(cls, study: StoredStudy, cells: Sequence[Totals]) -> list[Table]:
        return recovery_tables(cells)

    @classmethod
    def flags(cls, cells: Sequence[Totals]) -> Iterator[Flag]:
        return recovery_flags(cells)

    def check(self, row: Row, item: Item, setup: Setup, check: Check) -> None:
        """It works each stored value out again, apart from the code that recorded it."""
        source, behaviour = item.input.context, setup.pin.behaviour
        if self.compression:
            active = self.compression.active
            ratio = setup.budget.ratio if behaviour.takes == "ratio" else None
            cap = ratio * row.input_tokens if ratio else setup.budget.active_tokens
            computed = {
                "active_sha256": sha256_text(active),
                "unchanged": source in (readings(active) if behaviour.over_mcp else [active]),
                "over_budget": setup.pin.gets_budget and count_tokens(active) > cap,
            }
            check.expect(dict(self.compression), computed, "compression.")
            is_stored = self.compression.stored_sha256 is not None
            check.require(is_stored == behaviour.stores_source, "compression.stored_sha256", "is not as declared")
        if self.retrieval:
            texts = [each.text.replace(FIELD_GAP, WINDOW_GAP) for each in self.retrieval.excerpts]
            is_exact = all(segment in source for text in texts for segment in text.split(WINDOW_GAP))
            computed = {"evidence_sha256": sha256_text(self.evidence), "source_exact": is_exact}
            check.expect(dict(self.retrieval), computed, "retrieval.")
            for excerpt in self.retrieval.excerpts:
                is_plain = excerpt.text and (excerpt.header is None or SPAN_HEADER.fullmatch(excerpt.header))
                check.require(is_plain, "retrieval.excerpts", "an excerpt is empty or has a made-up header")
        self.check_calls(row, item, setup, check)

    def check_calls(self, row: Row, item: Item, setup: Setup, check: Check) -> None:
        """The calls with the cell's prompt must be those that the declared behaviour makes, and no others."""
        behaviour = setup.pin.behaviour
        prompted = {index: call for index, call in enumerate(row.calls) if not call.written_by_system}
        prompt_failed = any(call.ends_the_item and not call.written_by_system for call in row.calls[-1:])
        # The system's own code failed, or a call that it wrote. What was still to come is then missing.
        cut_short = not row.has_output and not prompt_failed
        may_lack_it = behaviour.compresses and cut_short and not prompted
        as_declared = (self.compression is not None) == behaviour.compresses or may_lack_it
        check.require(as_declared, "compression", f"does not fit a {behaviour.mode} system")
        if behaviour.tools:
            self._check_tool_calls(row, prompted, setup, check)
            return
        check.require(not self.tool_results, "retrieval.tool_results", "no tool was offered")
        asked = _model_asked(row, setup) and not (prompt_failed and len(prompted) == 1)
        is_due = behaviour.trigger == "always" or (behaviour.trigger == "model" and asked)
        if self.retrieval:
            check.require(is_due, "retrieval", f"ran without its trigger ({behaviour.trigger})")
        else:
            check.require(not is_due or cut_short, "retrieval", "was due, and did not run")
        requests = self._due_requests(item.input, setup)
        if cut_short:
            check.require(not self.retrieval and (is_due or not prompted), "error", "no step was left to fail")
            requests = requests[: len(prompted)]
        if check.require(len(prompted) == len(requests), "calls", f"should be {len(requests)}"):
            for (index, call), request in zip(prompted.items(), requests, strict=True):
                _expect_request(check, index, call, request.in_repeat(row.repeat))
            if row.has_output and prompted:
                last = prompted[max(prompted)]
                check.expect(dict(row), {"reply": last.reply, "tool_calls": last.tool_calls})

    def _due_requests(self, input: Input, setup: Setup) -> list[Request]:
        if not self.compression:
            return [input.request(setup.prompt)] if setup.pin.behaviour.uses_prompt else []
        contexts = [self.compression.active]
        if self.retrieval and self.retrieval.excerpts:
            retry = with_evidence(self.compression.active, self.evidence)
            contexts = [retry] if setup.pin.behaviour.trigger == "always" else [*contexts, retry]
        return [setup.prompt.request(context, input.question) for context in contexts]

    def _check_tool_calls(self, row: Row, prompted: dict[int, Call], setup: Setup, check: Check) -> None:
        """Each retrieval must answer a recorded tool call, and the next request must hold exactly its result."""
        behaviour, unused = setup.pin.behaviour, list(self.tool_results)
        if self.retrieval:
            check.require(unused, "retrieval", "ran without its trigger (tool)")
            returned = tuple(excerpt for result in unused for excerpt in result.excerpts)
            check.require(self.retrieval.excerpts == returned, "retrieval.excerpts", "are not the tools' results")
        for result in unused:
            fits = _holds_its_excerpts(result) if behaviour.over_mcp else result.text == search_result(result.excerpts)
            check.require(fits, "retrieval.tool_results", "a result's text is not that of its excerpts")
        active = self.compression.active if self.compression else ""
        request = first_request(setup.prompt, active, row.question, behaviour)
        for index, call in prompted.items():
            _expect_request(check, index, call, request.in_repeat(row.repeat))
            if index != max(prompted):
                results, unused = unused[: len(call.tool_calls)], unused[len(call.tool_calls) :]
                answers = bool(results) and tuple(result.call for result in results) == call.tool_calls
                check.require(answers, "retrieval.tool_results", f"do not answer the tool calls of calls.{index}")
                request = next_request(request, call.as_reply(), results)
        check.require(not unused, "retrieval.tool_results", "has a result that answers no recorded call")
        check.require(len(prompted) <= behaviour.rounds + 1, "calls", f"go past {behaviour.rounds} rounds")
        last = prompted[max(prompted)] if prompted else None
        if last is None or (last.tool_calls and len(prompted) <= behaviour.rounds):
            check.require(not row.has_output, "calls", "end before the model could answer")
        elif not last.ends_the_item and check.require(row.has_output, "error", "no step was left to fail"):
            check.expect(dict(row), {"reply": "" if last.tool_calls else last.reply, "tool_calls": ()})

    def _kept_the_answer(self, row: Row, setup: Setup) -> bool:
        if self.compression is None or self.compression.unchanged:
            return True
        active = self.compression.active
        in_sight = readings(active) if setup.pin.behaviour.over_mcp else [active]
        return row.expected != NOT_FOUND and any(mentions(text, each) for text in in_sight for each in row.targets)


def _model_asked(row: Row, setup: Setup) -> bool:
    """True if the reply to the first prompt asks for retrieval, even with a tool call that cannot be run."""
    first = next((call for call in row.calls if not call.written_by_system), None)
    if first is None:
        return False
    if setup.pin.behaviour.tools:
        return bool(first.tool_calls) or first.tool_error is not None
    return asks_for_retrieval(setup.prompt.final_answer(first.reply))


def _expect_request(check: Check, index: int, call: Call, request: Request) -> None:
    computed = {"context": request.context, "prompt": request.text, "prompt_sha256": request.sha256}
    check.expect(dict(call), computed, f"calls.{index}.")


def _holds_its_excerpts(result: ToolResult) -> bool:
    texts = readings(result.text)
    return all(any(excerpt.text in text for text in texts) for excerpt in result.excerpts)

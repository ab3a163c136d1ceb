"""Checks one row against its item and the protocol."""

from typing import Any

from recbench.checkers.text import canonical, mentions
from recbench.core.hashing import sha256_json, sha256_text
from recbench.core.item import Item, render_prompt
from recbench.families.base import Family
from recbench.formats.protocol import Behaviour, Cell, Protocol
from recbench.formats.rows import Call, Row, Stop
from recbench.recovery.markers import FIELD_GAP, SPAN_HEADER, WINDOW_GAP
from recbench.recovery.trigger import NOT_FOUND, RETRIEVE, evidence_text, with_evidence
from recbench.tokens import count_tokens
from recbench.verify.findings import Findings

_DIRECT = Behaviour(mode="direct", trigger="never", takes="nothing", stores_source=False)


class RowCheck:
    """For the rows that one model gave in one cell."""

    def __init__(
        self,
        protocol: Protocol,
        cell: Cell,
        model: str,
        routing: str | None,
        findings: Findings,
        *,
        calibration: bool,
    ) -> None:
        self._protocol, self._cell, self._model, self._routing = protocol, cell, model, routing
        self._behaviour = _DIRECT if calibration else protocol.behaviour(cell)
        self._findings = findings

    def alone(self, where: str, raw: dict[str, Any], row: Row) -> None:
        """Everything that needs no item."""
        findings, cell = self._findings, self._cell
        rest = {key: value for key, value in raw.items() if key != "provenance_sha256"}
        evidence = evidence_text(row.retrieval.excerpts) if row.retrieval else ""
        recovered = count_tokens(evidence)
        computed: dict[str, Any] = {
            "cell": cell.name,
            "system": cell.system,
            "system_version": self._protocol.systems[cell.system].version,
            "family": cell.family,
            "canonical_sha256": sha256_text(canonical(row.reply)),
            "active_tokens": count_tokens(row.compression.active) if row.compression else row.input_tokens,
            "recovery_tokens": recovered,
            "effective_tokens": row.active_tokens + recovered,
            "billed_tokens": sum(call.context_tokens for call in row.calls),
            "retrieved": row.retrieval is not None,
            "routing_sha256": self._routing,
            "provenance_sha256": sha256_json([self._protocol.sha256, rest]),
        }
        if row.error is not None:
            computed |= {"reply": "", "correct": False, "format_exact": False, "cause": "execution_error"}
        findings.expect(where, raw, computed)
        if row.compression:
            findings.expect(
                where,
                raw["compression"],
                {"active_sha256": sha256_text(row.compression.active)},
                "compression.",
            )
        if row.retrieval:
            findings.expect(where, raw["retrieval"], {"evidence_sha256": sha256_text(evidence)}, "retrieval.")
            for excerpt in row.retrieval.excerpts:
                plain = excerpt.text and (excerpt.header is None or SPAN_HEADER.fullmatch(excerpt.header))
                findings.require(plain, where, "retrieval.excerpts", "an excerpt is empty or has a made-up header")
        for index, call in enumerate(row.calls):
            self._call(where, raw["calls"][index], call, f"calls.{index}.")

    def against(self, where: str, raw: dict[str, Any], row: Row, item: Item, family: Family, *, judge: bool) -> None:
        findings, source = self._findings, item.task.context
        active = row.compression.active if row.compression else source
        answerable = item.expected != NOT_FOUND
        in_sight = active == source or (answerable and any(mentions(active, each) for each in item.answers))
        computed: dict[str, Any] = {
            "item_id": item.id,
            "item_sha256": sha256_json([source, item.task.question]),
            "source_sha256": sha256_text(source),
            "question": item.task.question,
            "expected": item.expected,
            "accepted": list(item.accepted),
            "input_tokens": count_tokens(source),
            "retrieval_needed": (not in_sight) if answerable else None,
        }
        if row.error is None:
            if judge:
                computed["correct"], computed["format_exact"] = family.judge(item, row.reply)
            computed["cause"] = None if row.correct else _cause(row, item, in_sight)
        findings.expect(where, raw, computed)
        if row.compression:
            budget = self._protocol.budgets[self._cell.budget]
            by_ratio = self._behaviour.takes == "ratio" and budget.ratio
            cap = by_ratio * row.input_tokens if by_ratio else budget.active_tokens
            flags = {"unchanged": active == source, "over_budget": row.active_tokens > cap}
            findings.expect(where, raw["compression"], flags, "compression.")
        if row.retrieval:
            texts = [each.text.replace(FIELD_GAP, WINDOW_GAP) for each in row.retrieval.excerpts]
            exact = all(segment in source for text in texts for segment in text.split(WINDOW_GAP))
            findings.expect(where, raw["retrieval"], {"source_exact": exact}, "retrieval.")
        self._course(where, raw, row, active)
        for index, call in enumerate(row.calls):
            prompt = render_prompt(family.prompt, call.context, item.task.question)
            findings.expect(where, raw["calls"][index], {"prompt": prompt}, f"calls.{index}.")

    def _call(self, where: str, raw: dict[str, Any], call: Call, prefix: str) -> None:
        pin = self._protocol.models[self._model]
        shaping = {k: v for k, v in pin.settings.items() if k not in ("price_input", "price_output", "timeout_s")}
        computed = {
            "model": self._model,
            "model_digest": pin.digest,
            "settings_sha256": sha256_json([shaping, pin.code_sha256]),
            "context_sha256": sha256_text(call.context),
            "context_tokens": count_tokens(call.context),
            "prompt_sha256": sha256_text(call.prompt),
            "reply_sha256": sha256_text(call.reply),
            "reused": call.reused,
        }
        if call.error is not None:
            computed |= {"reply": "", "stop": "error"}
        self._findings.expect(where, raw, computed, prefix)
        self._findings.require(
            call.error is not None or call.stop != Stop.ERROR, where, f"{prefix}stop", "has no error"
        )
        counted = call.token_ids is None or len(call.token_ids) == call.usage.output_tokens
        self._findings.require(counted, where, f"{prefix}token_ids", "are not as many as usage.output_tokens")

    def _course(self, where: str, raw: dict[str, Any], row: Row, active: str) -> None:
        """The calls must be those that the declared behaviour makes, and no others."""
        findings, behaviour, calls = self._findings, self._behaviour, row.calls
        call_error = calls[-1].error if calls else None
        # Only a compressor or a plugin can fail outside a call. What was still to come is then missing.
        cut_short = row.error is not None and call_error is None
        compresses = behaviour.mode == "compress"
        as_declared = (row.compression is not None) == compresses or (compresses and cut_short and not calls)
        findings.require(as_declared, where, "compression", f"does not fit a {behaviour.mode} system")
        if row.compression:
            stored = row.compression.stored_sha256 is not None
            findings.require(
                stored == behaviour.stores_source, where, "compression.stored_sha256", "is not as declared"
            )
        if row.tool is not None:
            by_tool = behaviour.mode == "route" and not calls and row.error is None and not row.retrieval
            findings.require(by_tool, where, "tool", "only a router's tool answers, and it does so without a call")
            return
        asked = bool(calls) and calls[0].error is None and calls[0].reply.strip() == RETRIEVE
        due = behaviour.trigger == "always" or (behaviour.trigger == "model" and asked)
        if row.retrieval:
            findings.require(due, where, "retrieval", f"ran without its trigger ({behaviour.trigger})")
        else:
            findings.require(not due or cut_short, where, "retrieval", "was due, and did not run")
        contexts = [active]
        if row.retrieval and row.retrieval.excerpts:
            retry = with_evidence(active, evidence_text(row.retrieval.excerpts))
            contexts = [retry] if behaviour.trigger == "always" else [active, retry]
        if cut_short:
            findings.require(not row.retrieval and (due or not calls), where, "error", "no step was left to fail")
            contexts = contexts[: len(calls)]
        if not findings.require(len(calls) == len(contexts), where, "calls", f"should be {len(contexts)}"):
            return
        for index, context in enumerate(contexts):
            findings.expect(where, raw["calls"][index], {"context": context}, f"calls.{index}.")
        if not cut_short:
            findings.expect(where, raw, {"reply": calls[-1].reply, "error": call_error})


def _cause(row: Row, item: Item, in_sight: bool) -> str:
    bare_token = row.reply.strip() == RETRIEVE
    if not bare_token:
        ran_out = any(call.stop == Stop.LENGTH for call in row.calls[-1:])
        wordy = mentions(row.reply, RETRIEVE) or any(mentions(row.reply, each) for each in item.answers)
        if ran_out or wordy or not row.reply.strip():
            return "bad_format"
    if row.retrieval and row.retrieval.excerpts:
        evidence = evidence_text(row.retrieval.excerpts)
        if item.expected == NOT_FOUND or any(mentions(evidence, each) for each in item.answers):
            return "reader_missed_evidence"
    if in_sight:
        return "reader_missed_context"
    return "retrieval_missed" if row.retrieval or bare_token else "did_not_ask"

"""Turns a finished episode into its row."""

import re

from recbench.checkers.base import WRONG
from recbench.checkers.text import canonical, mentions
from recbench.core.hashing import sha256_text
from recbench.engine.dispatch import Work
from recbench.families.base import Family
from recbench.formats.config import Budget
from recbench.formats.protocol import Protocol
from recbench.formats.rows import Cause, Compression, Retrieval, Row, Stop, provenance
from recbench.recovery.markers import FIELD_GAP, WINDOW_GAP
from recbench.recovery.trigger import NOT_FOUND, RETRIEVE, evidence_text
from recbench.tokens import count_tokens

_GAPS = re.compile(f"{re.escape(WINDOW_GAP)}|{re.escape(FIELD_GAP)}")


def score(work: Work, protocol: Protocol, family: Family, routing_sha256: str | None) -> Row:
    cell, item, trace, reply = work.cell, work.item, work.trace, work.reply or ""
    source = item.task.context
    active = source if trace.active is None else trace.active
    evidence = evidence_text(trace.excerpts or ())
    input_tokens, active_tokens, recovery_tokens = map(count_tokens, (source, active, evidence))
    verdict = WRONG if work.error is not None else family.judge(item, reply)
    answerable = item.expected != NOT_FOUND
    kept = active == source or (answerable and any(mentions(active, answer) for answer in item.answers))
    compression = retrieval = None
    if trace.active is not None:
        allowance = _allowance(protocol.budgets[cell.budget], protocol.behaviour(cell).takes, input_tokens)
        compression = Compression(
            active=active,
            active_sha256=sha256_text(active),
            stored_sha256=trace.stored_sha256,
            unchanged=active == source,
            over_budget=active_tokens > allowance,
        )
    if trace.excerpts is not None:
        retrieval = Retrieval(
            excerpts=tuple(trace.excerpts),
            evidence_sha256=sha256_text(evidence),
            source_exact=all(part in source for each in trace.excerpts for part in _GAPS.split(each.text)),
        )
    row = Row(
        cell=cell.name,
        system=cell.system,
        system_version=protocol.systems[cell.system].version,
        family=cell.family,
        item_id=item.id,
        item_sha256=item.sha256,
        source_sha256=sha256_text(source),
        question=item.task.question,
        expected=item.expected,
        accepted=item.accepted,
        reply=reply,
        canonical_sha256=sha256_text(canonical(reply)),
        correct=verdict.correct,
        format_exact=verdict.format_exact,
        cause=None if verdict.correct else _cause(work, kept, evidence),
        error=work.error,
        input_tokens=input_tokens,
        active_tokens=active_tokens,
        recovery_tokens=recovery_tokens,
        effective_tokens=active_tokens + recovery_tokens,
        billed_tokens=sum(call.context_tokens for call in work.calls),
        retrieved=retrieval is not None,
        retrieval_needed=not kept if answerable else None,
        compression=compression,
        retrieval=retrieval,
        tool=trace.tool,
        routing_sha256=routing_sha256,
        calls=tuple(work.calls),
        provenance_sha256="",
    )
    return row.model_copy(update={"provenance_sha256": provenance(protocol.sha256, row.plain())})


def _allowance(budget: Budget, takes: str, input_tokens: int) -> float:
    return budget.ratio * input_tokens if takes == "ratio" and budget.ratio else budget.active_tokens


def _cause(work: Work, kept: bool, evidence: str) -> Cause:
    if work.error is not None:
        return Cause.EXECUTION_ERROR
    reply, answers = (work.reply or "").strip(), work.item.answers
    cut_off = bool(work.calls) and work.calls[-1].stop is Stop.LENGTH
    if reply != RETRIEVE and (not reply or cut_off or any(mentions(reply, word) for word in (*answers, RETRIEVE))):
        return Cause.BAD_FORMAT
    if evidence and (work.item.expected == NOT_FOUND or any(mentions(evidence, answer) for answer in answers)):
        return Cause.READER_MISSED_EVIDENCE
    if kept:
        return Cause.READER_MISSED_CONTEXT
    asked = work.trace.excerpts is not None or reply == RETRIEVE
    return Cause.RETRIEVAL_MISSED if asked else Cause.DID_NOT_ASK

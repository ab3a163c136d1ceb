"""Sums a cell's rows as they stream past."""

import statistics
from array import array
from collections import Counter
from typing import Any

from recbench.core import AXES
from recbench.core.hashing import sha256_text
from recbench.core.messages import Stop, Usage
from recbench.formats.protocol import Cell, Protocol
from recbench.formats.rows import Cause, Row
from recbench.formats.study import Summary
from recbench.recovery.tally import RecoveryTally
from recbench.stats import wilson

_COUNTED = (
    *("format_exact", "tool_answers", "malformed_tool_calls", "errors", "self_reported"),
    *("calls", "reused_calls", "failed_attempts", "prompt_tokens", "output_tokens"),
    *("cached_tokens", "reasoning_tokens"),
)


class Tally:
    def __init__(self, protocol: Protocol, cell: Cell) -> None:
        self._protocol, self.cell = protocol, cell
        self.recovery = RecoveryTally(protocol, cell)
        # Each of these has an entry for each row, in order. Items and groups are the starts of hashes.
        self.items, self.groups, self.total_tokens = array("Q"), array("Q"), array("Q")
        self.correct, self.unanswered, self.missed_at_limit = bytearray(), bytearray(), bytearray()
        self.counts: Counter[str] = Counter()
        self._score = self._cost = 0.0
        self._latencies = array("d")

    def add(self, row: Row) -> None:
        self.items.append(int(row.item_sha256[:16], 16))
        self.groups.append(int(sha256_text(row.group)[:16], 16))
        self.total_tokens.append(row.total_tokens)
        self.correct.append(row.correct)
        self.unanswered.append(row.cause is Cause.TOKEN_LIMIT)
        self.missed_at_limit.append(not row.correct and any(call.stop is Stop.LENGTH for call in row.calls))
        self.recovery.add(row)
        facts = {
            "format_exact": row.format_exact,
            "tool_answers": row.tool is not None,
            "malformed_tool_calls": any(call.tool_error is not None for call in row.calls),
            "errors": row.error is not None,
            "self_reported": row.reported_usage is not None,
            "completed": row.error is None and all(call.stop in (Stop.END, Stop.TOOL_CALLS) for call in row.calls),
            str(row.cause): True,
        }
        self.counts.update(name for name, holds in facts.items() if holds)
        self.counts["billed_tokens"] += row.billed_tokens
        self._score += row.score
        if row.reported_usage:
            self._cost += row.reported_usage.cost
        for call in row.calls:
            self.counts["calls"] += 1
            self.counts["reused_calls"] += call.reused
            self.counts["failed_attempts"] += len(call.attempts)
            for name, count in call.usage:
                self.counts[name] += count
            self._cost += _cost(call.usage, self._protocol.models[call.model].settings)
            if not call.reused and call.error is None:
                self._latencies.append(call.latency_s)

    def summary(self) -> Summary:
        counts, n, right = self.counts, len(self.correct), sum(self.correct)
        low, high = wilson(right, n)
        fields: dict[str, Any] = {axis: getattr(self.cell, axis) for axis in AXES}
        fields |= {name: counts[name] for name in _COUNTED}
        fields |= self.recovery.summary_fields(n)
        return Summary(
            cell=self.cell.name,
            n=n,
            groups=len(set(self.groups)),
            correct=right,
            accuracy=right / n,
            mean_score=self._score / n,
            wilson_low=low,
            wilson_high=high,
            causes={cause: counts[cause] for cause in Cause},
            misses_at_limit=sum(self.missed_at_limit),
            billed_tokens=counts["billed_tokens"] / n,
            total_tokens=sum(self.total_tokens) / n,
            completion_rate=counts["completed"] / n,
            latency_p50_s=self._latency(50),
            latency_p95_s=self._latency(95),
            cost=self._cost,
            **fields,
        )

    def _latency(self, percentile: int) -> float | None:
        if len(self._latencies) < 2:
            return next(iter(self._latencies), None)
        return statistics.quantiles(self._latencies, n=100, method="inclusive")[percentile - 1]


def _cost(usage: Usage, prices: dict[str, Any]) -> float:
    cached = min(usage.cached_tokens, usage.prompt_tokens)
    millionths = (
        (usage.prompt_tokens - cached) * prices["price_input"]
        + cached * prices.get("price_cached_input", prices["price_input"])
        + usage.output_tokens * prices["price_output"]
    )
    return float(millionths / 1e6)

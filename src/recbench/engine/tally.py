"""Sums a cell's rows as they stream past."""

import statistics
from array import array
from collections import Counter
from typing import Any

from recbench.core import AXES
from recbench.core.messages import Stop
from recbench.engine.outcomes import Outcomes, is_miss_at_limit
from recbench.engine.prices import row_cost
from recbench.formats.protocol import Cell, Protocol
from recbench.formats.rows import Cause, Row
from recbench.formats.study import Summary
from recbench.recovery.tally import RecoveryTally
from recbench.stats import wilson

_COUNTED = (
    *("format_exact", "tool_answers", "malformed_tool_calls", "errors", "self_reported"),
    *("calls", "reused_calls", "failed_attempts", "prompt_tokens", "output_tokens"),
    *("cached_tokens", "reasoning_tokens", "misses_at_limit"),
)
_AVERAGED = ("input_tokens", "active_tokens", "effective_tokens", "billed_tokens", "total_tokens")


class Tally:
    def __init__(self, protocol: Protocol, cell: Cell) -> None:
        self._protocol, self.cell = protocol, cell
        self.recovery = RecoveryTally(protocol, cell)
        self.outcomes = Outcomes(protocol)
        self.rows = 0
        self.counts: Counter[str] = Counter()
        self._score = self._cost = 0.0
        self._latencies = array("d")

    def add(self, row: Row) -> None:
        self.rows += 1
        self.outcomes.add(row)
        self.recovery.add(row)
        facts = {
            "correct": row.correct,
            "misses_at_limit": is_miss_at_limit(row),
            "format_exact": row.format_exact,
            "tool_answers": row.tool is not None,
            "malformed_tool_calls": any(call.tool_error is not None for call in row.calls),
            "errors": row.error is not None,
            "self_reported": row.reported_usage is not None,
            "completed": row.error is None and all(call.stop in (Stop.END, Stop.TOOL_CALLS) for call in row.calls),
            str(row.cause): True,
        }
        self.counts.update(name for name, holds in facts.items() if holds)
        for name in _AVERAGED:
            self.counts[name] += getattr(row, name)
        self._score += row.score
        self._cost += row_cost(row, self._protocol)
        for call in row.calls:
            self.counts["calls"] += 1
            self.counts["reused_calls"] += call.reused
            self.counts["failed_attempts"] += len(call.attempts)
            for name, count in call.usage:
                self.counts[name] += count
            if not call.reused and call.error is None:
                self._latencies.append(call.latency_s)

    def summary(self) -> Summary:
        counts, n, right = self.counts, self.rows, self.counts["correct"]
        sizes = Counter(outcome.group for outcome in self.outcomes).values()
        effective = sum(sizes) ** 2 / sum(size**2 for size in sizes)
        low, high = wilson(right / n * effective, effective)
        fields: dict[str, Any] = {axis: getattr(self.cell, axis) for axis in AXES}
        fields |= {name: counts[name] for name in _COUNTED}
        fields |= {name: counts[name] / n for name in _AVERAGED}
        fields |= self.recovery.summary_fields(n)
        return Summary(
            cell=self.cell.name,
            n=n,
            items=len(self.outcomes),
            groups=len(sizes),
            effective_n=effective,
            correct=right,
            accuracy=right / n,
            mean_score=self._score / n,
            wilson_low=low,
            wilson_high=high,
            causes={cause: counts[cause] for cause in Cause},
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

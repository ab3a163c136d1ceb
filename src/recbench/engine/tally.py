"""Sums a cell's rows as they stream past."""

import statistics
from array import array
from collections import Counter
from typing import Any

from recbench.formats.protocol import Cell, Protocol
from recbench.formats.rows import Cause, Row, Stop
from recbench.formats.study import Summary
from recbench.recovery.trigger import NOT_FOUND, RETRIEVE
from recbench.stats import wilson


class Tally:
    def __init__(self, protocol: Protocol, cell: Cell) -> None:
        self._protocol, self.cell = protocol, cell
        self._always = protocol.behaviour(cell).trigger == "always"
        self.items = array("Q")
        """The start of each item's hash, in row order."""
        self.correct = bytearray()
        self.counts: Counter[str] = Counter()
        self._sums = dict.fromkeys(("active", "effective", "billed", "cost"), 0.0)
        self._latencies = array("d")

    def add(self, row: Row) -> None:
        self.items.append(int(row.item_sha256[:16], 16))
        self.correct.append(row.correct)
        said_retrieve = bool(row.calls) and row.calls[0].reply.strip() == RETRIEVE
        asked = (row.retrieved or said_retrieve) and row.retrieval_needed is not None
        stored = row.compression.stored_sha256 if row.compression else None
        facts = {
            "format_exact": row.format_exact,
            "first_pass_correct": row.correct and not row.retrieved,
            "retrievals": row.retrieved,
            "recoveries": row.correct and row.retrieved,
            "asked": asked,
            "needed": row.retrieval_needed,
            "asked_when_needed": asked and row.retrieval_needed,
            "inventions": row.expected == NOT_FOUND and not row.correct and any(map(str.isdigit, row.reply)),
            "tool_answers": row.tool is not None,
            "errors": row.error is not None,
            "completed": row.error is None and all(call.stop is Stop.END for call in row.calls),
            "unchanged": row.compression and row.compression.unchanged,
            "over_budget": row.compression and row.compression.over_budget,
            "inexact": (row.retrieval and not row.retrieval.source_exact) or stored not in (None, row.source_sha256),
            "oracle": row.retrieved and not (self._always or said_retrieve),
            str(row.cause): True,
        }
        self.counts.update(name for name, holds in facts.items() if holds)
        self.counts["billed_tokens"] += row.billed_tokens
        sizes = {"active": row.active_tokens, "effective": row.effective_tokens, "billed": row.billed_tokens}
        for name, tokens in sizes.items():
            self._sums[name] += tokens / row.input_tokens if row.input_tokens else 1.0
        for call in row.calls:
            self.counts["calls"] += 1
            self.counts["reused_calls"] += call.reused
            self.counts["failed_attempts"] += len(call.attempts)
            self.counts["prompt_tokens"] += call.usage.prompt_tokens
            self.counts["output_tokens"] += call.usage.output_tokens
            prices: dict[str, Any] = self._protocol.models[call.model].settings
            self._sums["cost"] += call.usage.prompt_tokens * prices["price_input"] / 1e6
            self._sums["cost"] += call.usage.output_tokens * prices["price_output"] / 1e6
            if not call.reused and call.error is None:
                self._latencies.append(call.latency_s)

    def summary(self) -> Summary:
        cell, counts, n, right = self.cell, self.counts, len(self.correct), sum(self.correct)
        low, high = wilson(right, n)
        hits = counts["asked_when_needed"]
        return Summary(
            cell=cell.name,
            model=cell.model,
            system=cell.system,
            family=cell.family,
            budget=cell.budget,
            seed=cell.seed,
            n=n,
            correct=right,
            accuracy=right / n,
            wilson_low=low,
            wilson_high=high,
            format_exact=counts["format_exact"],
            first_pass_correct=counts["first_pass_correct"],
            retrievals=counts["retrievals"],
            recoveries=counts["recoveries"],
            retrieval_precision=hits / counts["asked"] if counts["asked"] else None,
            retrieval_recall=hits / counts["needed"] if counts["needed"] else None,
            inventions=counts["inventions"],
            tool_answers=counts["tool_answers"],
            errors=counts["errors"],
            causes={cause: counts[cause] for cause in Cause},
            unchanged=counts["unchanged"],
            over_budget=counts["over_budget"],
            active_ratio=self._sums["active"] / n,
            effective_ratio=self._sums["effective"] / n,
            billed_ratio=self._sums["billed"] / n,
            billed_tokens=counts["billed_tokens"] / n,
            calls=counts["calls"],
            reused_calls=counts["reused_calls"],
            failed_attempts=counts["failed_attempts"],
            completion_rate=counts["completed"] / n,
            latency_p50_s=self._latency(50),
            latency_p95_s=self._latency(95),
            prompt_tokens=counts["prompt_tokens"],
            output_tokens=counts["output_tokens"],
            cost=self._sums["cost"],
        )

    def _latency(self, percentile: int) -> float | None:
        if len(self._latencies) < 2:
            return next(iter(self._latencies), None)
        return statistics.quantiles(self._latencies, n=100, method="inclusive")[percentile - 1]

"""Recomputes a cell's summary from its rows."""

import math
from array import array
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from recbench.core import AXES
from recbench.formats.protocol import Cell, Protocol
from recbench.formats.rows import Cause, Row
from recbench.recovery.trigger import NOT_FOUND
from recbench.verify.arithmetic import percentile, wilson_interval
from recbench.verify.recovery import said_retrieve

_COUNTED = (
    *("correct", "format_exact", "first_pass_correct", "retrievals", "recoveries", "inventions", "tool_answers"),
    *("malformed_tool_calls", "errors", "unchanged", "over_budget", "self_reported"),
    *("calls", "reused_calls", "failed_attempts", "prompt_tokens", "output_tokens"),
    *("cached_tokens", "reasoning_tokens", "misses_at_limit"),
)


class Outcome(NamedTuple):
    item: int
    group: int
    right: int
    tokens: int
    unanswered: int
    missed_at_limit: int


class Totals:
    def __init__(self, protocol: Protocol, cell: Cell) -> None:
        self._protocol, self.cell, self._prompt = protocol, cell, protocol.prompt(cell)
        self.n = 0
        self.sums: defaultdict[Any, Any] = defaultdict(int)
        self._columns = [array("q") for _ in Outcome._fields]  # a study may have millions of rows
        self._latencies = array("d")

    def outcomes(self) -> Iterator[Outcome]:
        return map(Outcome._make, zip(*self._columns, strict=True))

    def add(self, row: Row) -> None:
        sums = self.sums
        self.n += 1
        missed_at_limit = not row.correct and "length" in [call.stop.value for call in row.calls]
        sums["misses_at_limit"] += missed_at_limit
        outcome = Outcome(
            hash(row.item_sha256),
            hash(row.group),
            row.correct,
            row.total_tokens,
            row.cause == "token_limit",
            missed_at_limit,
        )
        for column, value in zip(self._columns, outcome, strict=True):
            column.append(value)
        sums["score"] += row.score
        sums["total_tokens"] += row.total_tokens
        sums["malformed_tool_calls"] += any(call.tool_error is not None for call in row.calls[-1:])
        if row.reported_usage:
            sums["self_reported"] += 1
            sums["reported_cost"] += row.reported_usage.cost
        sums["correct"] += row.correct
        sums["format_exact"] += row.format_exact
        sums["recoveries" if row.retrieval else "first_pass_correct"] += row.correct
        sums["retrievals"] += row.retrieval is not None
        sums["tool_answers"] += row.tool is not None
        sums["errors"] += row.error is not None
        sums["completed"] += row.error is None and {call.stop.value for call in row.calls} <= {"end", "tool_calls"}
        sums[f"cause {row.cause}"] += 1
        if row.expected == NOT_FOUND and not row.correct:
            sums["inventions"] += any(character.isdigit() for character in row.reply)
        token = said_retrieve(row, self._prompt)
        sums[f"asked {token or row.retrieval is not None}, needed {row.retrieval_needed}"] += 1
        sums["oracle"] += bool(row.retrieval) and not token and self._protocol.behaviour(self.cell).trigger != "always"
        altered = False
        if row.compression:
            sums["unchanged"] += row.compression.unchanged
            sums["over_budget"] += row.compression.over_budget
            altered = row.compression.stored_sha256 is not None and row.compression.stored_sha256 != row.source_sha256
        sums["inexact"] += altered or (row.retrieval is not None and not row.retrieval.source_exact)
        sums["billed_tokens"] += row.billed_tokens
        for name in ("active", "effective", "billed"):
            sums[name] += getattr(row, f"{name}_tokens") / row.input_tokens if row.input_tokens else 1
        for call in row.calls:
            sums["calls"] += 1
            sums["reused_calls"] += call.reused
            sums["failed_attempts"] += len(call.attempts)
            sums["prompt_tokens"] += call.usage.prompt_tokens
            sums["output_tokens"] += call.usage.output_tokens
            sums["cached_tokens"] += call.usage.cached_tokens
            sums["reasoning_tokens"] += call.usage.reasoning_tokens
            uncached = max(call.usage.prompt_tokens - call.usage.cached_tokens, 0)
            sums["price_input", call.model] += uncached
            sums["price_cached_input", call.model] += call.usage.prompt_tokens - uncached
            sums["price_output", call.model] += call.usage.output_tokens
            if not (call.reused or call.error is not None):
                self._latencies.append(call.latency_s)

    def summary(self) -> dict[str, Any]:
        sums, cell, n = self.sums, self.cell, max(self.n, 1)
        low, high = wilson_interval(sums["correct"], n)
        hits = sums["asked True, needed True"]
        asked, needed = hits + sums["asked True, needed False"], hits + sums["asked False, needed True"]
        return {
            "cell": cell.name,
            **{axis: getattr(cell, axis) for axis in AXES},
            "n": self.n,
            **{name: sums[name] for name in _COUNTED},
            "groups": len({outcome.group for outcome in self.outcomes()}),
            "mean_score": sums["score"] / n,
            "total_tokens": sums["total_tokens"] / n,
            "accuracy": sums["correct"] / n,
            "wilson_low": low,
            "wilson_high": high,
            "retrieval_precision": hits / asked if asked else None,
            "retrieval_recall": hits / needed if needed else None,
            "causes": {cause.value: sums[f"cause {cause}"] for cause in Cause},
            **{f"{name}_ratio": sums[name] / n for name in ("active", "effective", "billed")},
            "billed_tokens": sums["billed_tokens"] / n,
            "completion_rate": sums["completed"] / n,
            "latency_p50_s": percentile(self._latencies, 0.5),
            "latency_p95_s": percentile(self._latencies, 0.95),
            "cost": self._cost(),
        }

    def _cost(self) -> float:
        millionths = 0.0
        for label in self._protocol.models_of(self.cell):
            settings = self._protocol.models[label].settings
            prices = {"price_cached_input": settings.get("price_input"), **settings}
            for key in ("price_input", "price_cached_input", "price_output"):
                price = prices.get(key)
                millionths += self.sums[key, label] * (price if isinstance(price, float) else math.nan)
        return float(millionths / 1_000_000 + self.sums["reported_cost"])

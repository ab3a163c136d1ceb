"""Recomputes a cell's summary from its rows."""

import math
from array import array
from collections import defaultdict
from typing import Any

from recbench.core import AXES
from recbench.formats.protocol import Cell, Protocol
from recbench.formats.rows import Cause, Row
from recbench.recovery.trigger import NOT_FOUND, RETRIEVE
from recbench.verify.arithmetic import percentile, wilson_interval

_COUNTED = (
    *(
        "correct",
        "format_exact",
        "first_pass_correct",
        "retrievals",
        "recoveries",
        "inventions",
        "tool_answers",
    ),
    *("errors", "unchanged", "over_budget", "calls", "reused_calls", "failed_attempts"),
    *("prompt_tokens", "output_tokens"),
)


class Totals:
    def __init__(self, protocol: Protocol, cell: Cell) -> None:
        self._protocol, self.cell = protocol, cell
        self.outcomes = array("q")
        """For each row, a mark of its item with the verdict in the lowest bit."""
        self.sums: defaultdict[str, Any] = defaultdict(int)
        self._latencies = array("d")

    def add(self, row: Row) -> None:
        sums = self.sums
        self.outcomes.append(hash(row.item_sha256) >> 1 << 1 | row.correct)
        sums["correct"] += row.correct
        sums["format_exact"] += row.format_exact
        sums["recoveries" if row.retrieval else "first_pass_correct"] += row.correct
        sums["retrievals"] += row.retrieval is not None
        sums["tool_answers"] += row.tool is not None
        sums["errors"] += row.error is not None
        sums["completed"] += row.error is None and {call.stop.value for call in row.calls} <= {"end"}
        sums[f"cause {row.cause}"] += 1
        if row.expected == NOT_FOUND and not row.correct:
            sums["inventions"] += any(character.isdigit() for character in row.reply)
        token = any(call.reply.strip() == RETRIEVE for call in row.calls[:1])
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
            if not (call.reused or call.error is not None):
                self._latencies.append(call.latency_s)

    def summary(self, model: str) -> dict[str, Any]:
        """`model` is the one that answered, whose prices apply."""
        sums, cell, n = self.sums, self.cell, max(len(self.outcomes), 1)
        low, high = wilson_interval(sums["correct"], n)
        hits = sums["asked True, needed True"]
        asked, needed = hits + sums["asked True, needed False"], hits + sums["asked False, needed True"]
        settings = self._protocol.models[model].settings
        prices = [settings.get(key) for key in ("price_input", "price_output")]
        price_in, price_out = (price if isinstance(price, float) else math.nan for price in prices)
        return {
            "cell": cell.name,
            **{axis: getattr(cell, axis) for axis in AXES},
            "n": len(self.outcomes),
            **{name: sums[name] for name in _COUNTED},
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
            "cost": (sums["prompt_tokens"] * price_in + sums["output_tokens"] * price_out) / 1_000_000,
        }

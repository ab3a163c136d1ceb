"""What usage costs at a model's prices."""

from typing import Any

from recbench.core.messages import Usage
from recbench.formats.protocol import ModelPin, Protocol
from recbench.formats.rows import Row


def cost_of(usage: Usage, model: ModelPin) -> float:
    prices: dict[str, Any] = model.settings
    cached = min(usage.cached_tokens, usage.prompt_tokens)
    millionths = (
        (usage.prompt_tokens - cached) * prices["price_input"]
        + cached * prices.get("price_cached_input", prices["price_input"])
        + usage.output_tokens * prices["price_output"]
    )
    return float(millionths / 1e6)


def row_cost(row: Row, protocol: Protocol) -> float:
    reported = row.reported_usage.cost if row.reported_usage else 0.0
    return reported + sum(cost_of(call.usage, protocol.models[call.model]) for call in row.calls)

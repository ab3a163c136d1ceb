"""Recomputes what each row was billed, from its calls and the protocol's prices."""

import hashlib
from typing import NamedTuple

from recbench.core.row import Call, Row
from recbench.formats.protocol import Prices
from recbench.formats.reading import rules_of
from recbench.formats.study import StoredStudy
from recbench.tokens import count_tokens


class Counts(NamedTuple):
    sent: int
    received: int


def text_counts(call: Call) -> Counts:
    """Counts everything that was sent and received, each text on its own."""
    sent = [call.prompt] if call.messages is None else []
    for message in call.messages or ():
        sent += [message.text, *(text for each in message.tool_calls for text in (each.name, each.arguments))]
    for tool in call.tools:
        sent += [tool.name, tool.description, tool.parameters]
    sent.append(call.constraints.response_format or "")
    received = [call.reply, call.reasoning, *(text for each in call.tool_calls for text in (each.name, each.arguments))]
    return Counts(sum(map(count_tokens, sent)), sum(map(count_tokens, received)))


def stated_counts(call: Call) -> Counts:
    return Counts(call.usage.prompt_tokens, call.usage.output_tokens)


def billed_counts(call: Call) -> Counts:
    stated = stated_counts(call)
    ours = stated if all(stated) else text_counts(call)
    return Counts(stated.sent or ours.sent, stated.received or ours.received)


class Account:
    """Adds up the money of one cell. It must be given the rows in their order."""

    def __init__(self, study: StoredStudy) -> None:
        self._models, self._knows_the_bill = study.protocol.models, rules_of(study).KNOWS_THE_BILL
        self._beginnings: set[bytes] = set()

    def costs(self, row: Row) -> tuple[float, float]:
        """Returns the row's cost with the cell's own prompt cache, and without any."""
        cached = plain = 0.0
        for call in row.calls:
            prices = self._models[call.model].prices if call.model in self._models else Prices()
            if self._knows_the_bill:
                counts = billed_counts(call)
                uses_cache = counts.sent >= 1024 and prices.depend_on_a_cache
                read = self._read(row, call, counts.sent) if uses_cache else 0
                written = counts.sent - read if uses_cache else 0
            else:
                counts = stated_counts(call)
                read, written = min(call.usage.cached_tokens, counts.sent), 0
            rates = _rates(prices, counts.sent)
            parts = (counts.sent - read - written, read, written, counts.received)
            cached += sum(count * rate for count, rate in zip(parts, rates, strict=True))
            plain += counts.sent * rates[0] + counts.received * rates[-1]
        reported = row.reported_usage.cost if row.reported_usage else 0.0
        return cached / 1_000_000 + reported, plain / 1_000_000 + reported

    def close(self) -> None:
        self._beginnings = set()

    def _read(self, row: Row, call: Call, tokens: int) -> int:
        """Returns the prompt's tokens that are in the cache, and puts the prompt there."""
        digest, beginnings = hashlib.sha256(repr((row.repeat, call.model)).encode()), set()
        for block in range(len(call.prompt) // 512):
            digest.update(call.prompt[512 * block : 512 * (block + 1)].encode())
            beginnings.add(digest.digest()[:12])
        share = 512 * len(beginnings & self._beginnings) * tokens // max(len(call.prompt), 1)
        self._beginnings |= beginnings
        return 0 if share < 1024 else share


def _rates(prices: Prices, prompt_tokens: int) -> list[float]:
    """Returns the prices of a plain prompt token, one that is read, one that is written, and an output token."""
    passed = [tier for tier in prices.price_tiers if tier.above < prompt_tokens]
    levels = [prices, *sorted(passed, key=lambda tier: tier.above)]

    def highest_level(*keys: str) -> float:
        stated = (getattr(level, key) for key in keys for level in reversed(levels))
        return float(next(each for each in stated if each is not None))

    return [
        highest_level("price_input"),
        highest_level("price_cached_input", "price_input"),
        highest_level("price_cache_write", "price_input"),
        highest_level("price_output"),
    ]

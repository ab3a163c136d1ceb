"""The settings that a protocol hashes, and that may still change without making it another holdout.

They decide whether a call fails and what it costs, and never what a recorded reply says.
"""

import copy
from typing import Any

from pydantic import JsonValue

from recbench.core.hashing import sha256_json
from recbench.core.record import Record
from recbench.formats.protocol import PRICES, Protocol

_KEYS = {"models": ("timeout_s", "context_tokens", *PRICES), "systems": ("timeout_s",)}


class Limits(Record):
    protocol_format: str
    """A price that was added later changes it."""
    models: dict[str, dict[str, JsonValue]]
    systems: dict[str, dict[str, JsonValue]]


def limits_of(protocol: Protocol) -> Limits:
    stored = protocol.plain()
    groups = {
        group: {label: _only(keys, pin["settings"]) for label, pin in stored[group].items()}
        for group, keys in _KEYS.items()
    }
    return Limits(protocol_format=protocol.format, **groups)


def sha256_with(protocol: Protocol, limits: Limits) -> str:
    """The hash that `protocol` would have with `limits` in place of its own."""
    stored = copy.deepcopy(protocol.plain())
    stored["format"] = limits.protocol_format
    for group, keys in _KEYS.items():
        for label, pin in stored[group].items():
            others = {key: value for key, value in pin["settings"].items() if key not in keys}
            pin["settings"] = others | _only(keys, getattr(limits, group).get(label, {}))
    return sha256_json(stored)


def design_sha256(protocol: Protocol) -> str:
    """The same for protocols that differ only in their limits and prices."""
    return sha256_with(protocol, Limits(protocol_format="", models={}, systems={}))


def _only(keys: tuple[str, ...], settings: dict[str, Any]) -> dict[str, Any]:
    return {key: settings[key] for key in keys if key in settings}

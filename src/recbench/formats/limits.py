"""The settings that a protocol hashes, and that may still change without making it another holdout.

They decide whether a call fails and what it costs, and never what a recorded reply says.
"""

import copy
from typing import Any

from pydantic import JsonValue

from recbench.core.item import Phase
from recbench.core.record import Record
from recbench.core.values import sha256_json
from recbench.formats.protocol import PRICES, FamilyPin, Protocol

_KEYS = {"models": ("timeout_s", "context_tokens", *PRICES), "systems": ("timeout_s",)}
_CHECKER_SETTINGS = ("checker", "pattern", "rubric")


class Limits(Record):
    protocol_format: str
    """A price that was added later changes it."""
    models: dict[str, dict[str, JsonValue]]
    systems: dict[str, dict[str, JsonValue]]


_NO_LIMITS = Limits(protocol_format="", models={}, systems={})


def limits_of(protocol: Protocol) -> Limits:
    stored = protocol.plain()
    groups = {
        group: {label: _only(keys, pin["settings"]) for label, pin in stored[group].items()}
        for group, keys in _KEYS.items()
    }
    return Limits(protocol_format=protocol.format, **groups)


def sha256_with(protocol: Protocol, limits: Limits) -> str:
    """The hash that `protocol` would have with `limits` in place of its own."""
    return sha256_json(_stored_with(protocol, limits))


def _stored_with(protocol: Protocol, limits: Limits) -> dict[str, Any]:
    stored: dict[str, Any] = protocol.plain() | {"format": limits.protocol_format}
    stored |= {group: copy.deepcopy(stored[group]) for group in (*_KEYS, "families")}  # only these are changed
    for group, keys in _KEYS.items():
        for label, pin in stored[group].items():
            others = {key: value for key, value in pin["settings"].items() if key not in keys}
            pin["settings"] = others | _only(keys, getattr(limits, group).get(label, {}))
    return stored


def design_sha256(protocol: Protocol) -> str:
    """Returns a hash that is the same for protocols which differ only in their limits and prices."""
    return sha256_with(protocol, _NO_LIMITS)


def questions_sha256(protocol: Protocol) -> str:
    """Like `design_sha256`, but in development it is also the same under any checker."""
    if protocol.phase is Phase.HOLDOUT:
        return design_sha256(protocol)
    stored = _stored_with(protocol, _NO_LIMITS)
    for pin in stored["families"].values():
        pin["settings"] = {key: value for key, value in pin["settings"].items() if key not in _CHECKER_SETTINGS}
        pin["checker_version"] = pin["checker_sha256"] = None
        if pin.pop("probes_sha256", None):
            del pin["models"]
    stored["models"].pop(protocol.judge, None)
    return sha256_json(stored)


def checkers_of(protocol: Protocol) -> list[object]:
    return [(checker_of(protocol, pin), pin.checker_version, pin.probes_sha256) for pin in protocol.families.values()]


def checker_of(protocol: Protocol, family: FamilyPin) -> list[object]:
    """Returns all that decides the family's verdicts, apart from its checker's version."""
    found: list[object] = [family.checker_sha256, *map(family.settings.get, _CHECKER_SETTINGS)]
    if family.judge:
        judge = protocol.models[family.judge]
        shaping = {key: value for key, value in judge.settings.items() if key not in _KEYS["models"]}
        found += [judge.digest, judge.code_sha256, shaping]
    return found


def _only(keys: tuple[str, ...], settings: dict[str, Any]) -> dict[str, Any]:
    return {key: settings[key] for key in keys if key in settings}

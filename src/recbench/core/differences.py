"""Where a stored value and today's value differ."""

from typing import Any, NamedTuple


class Difference(NamedTuple):
    key: str
    stored: Any
    now: Any

    def __str__(self) -> str:
        return f"{self.key}: frozen as {str(self.stored)[:70]}, now {str(self.now)[:70]}"


def differences(stored: Any, now: Any, key: str = "") -> list[Difference]:
    """A key that only `now` has is no difference: it was added later, and its default is the old behaviour."""
    if isinstance(stored, dict) and isinstance(now, dict):
        children = [(name, value, now.get(name)) for name, value in stored.items()]
    elif isinstance(stored, list) and isinstance(now, list) and len(stored) == len(now):
        children = [(index, value, now[index]) for index, value in enumerate(stored)]
    else:
        return [] if stored == now else [Difference(key, stored, now)]
    prefix = f"{key}." if key else ""
    return [found for name, old, new in children for found in differences(old, new, f"{prefix}{name}")]

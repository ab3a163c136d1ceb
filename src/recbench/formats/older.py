"""What the upgrades of earlier formats share. An upgrade only adds keys."""

from collections.abc import Callable
from functools import wraps
from typing import Any

Json = dict[str, Any]


class NotItsFormat(Exception):
    """A value says that it is of an earlier format, and has another shape."""


def checked(convert: Callable[[Json], Json]) -> Callable[[Json], Json]:
    @wraps(convert)
    def converted(stored: Json) -> Json:
        try:
            return convert(stored)
        except (LookupError, TypeError, AttributeError) as error:
            raise NotItsFormat(f"a field is missing or of the wrong kind ({error!r})") from None

    return converted


def with_keys(stored: Json, **added: object) -> Json:
    later = sorted(stored.keys() & added.keys())
    if later:
        raise NotItsFormat(f"its format has no key {later[0]}")
    return stored | added

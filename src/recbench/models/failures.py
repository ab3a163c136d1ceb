"""The ways in which a call fails, by what should happen next."""

from recbench.core.errors import ItemError
from recbench.core.messages import Usage

MAX_REPLY_MB = 16


class Transient(ItemError):
    """A failure that another try may not have, such as a lost connection or a 5xx."""

    def __init__(self, message: str, wait_s: float | None = None) -> None:
        super().__init__(message)
        self.wait_s = wait_s


class Unreachable(Transient):
    """No connection was made, or it broke."""


class RateLimited(Transient):
    """Every call should wait, and this one has not failed."""


class TimedOut(ItemError):
    def __init__(self, timeout_s: float) -> None:
        super().__init__(f"no reply within {timeout_s:g} s")


class TooLarge(ItemError):
    def __init__(self) -> None:
        super().__init__(f"the reply is larger than the limit of {MAX_REPLY_MB} MB")


class Withheld(ItemError):
    """The server did the work, and may bill it, but gave no usable reply."""

    def __init__(self, message: str, usage: Usage) -> None:
        super().__init__(message)
        self.usage = usage


class NoAccess(ItemError):
    """Every further call would fail too, until the user acts."""

    def __init__(self, message: str, *, is_sure: bool) -> None:
        """It is not sure where a firewall or a moderator may have refused this prompt alone."""
        super().__init__(message)
        self.is_sure = is_sure


class BadKey(NoAccess):
    pass


class NoQuota(NoAccess):
    pass

"""Makes all calls to one server wait while it limits their rate."""

import asyncio
import time

from recbench.console import note
from recbench.core.errors import Stopped
from recbench.models.failures import RateLimited

LONGEST_WAIT_S = 300
_SHORTEST_PAUSE_S = 0.01
_LONGEST_OWN_PAUSE_S = 15
_NOTE_EVERY_S = 30


class Throttle:
    def __init__(self, name: str, first_pause_s: float, patience_s: float) -> None:
        self._name, self._patience_s = name, patience_s
        self._first_pause_s = self._pause_s = max(first_pause_s, _SHORTEST_PAUSE_S)
        self._paused_until = 0.0
        self._limited_since: float | None = None
        self._noted_at = -float("inf")

    async def wait(self) -> None:
        while (left_s := self._paused_until - time.monotonic()) > 0:
            await asyncio.sleep(left_s)

    def reset(self) -> None:
        """The server has taken a call."""
        self._limited_since, self._pause_s = None, self._first_pause_s

    def limited(self, error: RateLimited) -> None:
        """Raises `Stopped` when waiting has not helped, or the server asks for too long a wait."""
        now, asked_s = time.monotonic(), error.wait_s or 0
        if self._limited_since is None:
            self._limited_since = now
        if now - self._limited_since >= self._patience_s or asked_s > LONGEST_WAIT_S:
            raise Stopped(
                f"The server of {self._name} goes on limiting the rate: {error}.",
                "Try the same command later, which resumes, or raise model.rate_limit_wait_s.",
            )
        if now >= self._paused_until:  # the calls that were refused together lengthen the pause once
            self._paused_until = now + self._pause_s
            self._pause_s = min(2 * self._pause_s, max(_LONGEST_OWN_PAUSE_S, self._first_pause_s))
        self._paused_until = max(self._paused_until, now + asked_s)
        if now - self._noted_at >= _NOTE_EVERY_S:
            self._noted_at = now
            note(f"The server of {self._name} limits the rate, so all calls wait: {error}")

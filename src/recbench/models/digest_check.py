"""A server's tag can be pointed at other weights at any moment, so a reply counts only after a check of the digest."""

import asyncio
from collections.abc import Awaitable, Callable


class DigestCheck:
    """Replies that arrive while one check is under way share the next."""

    def __init__(self, confirm: Callable[[], Awaitable[None]]) -> None:
        self._confirm = confirm
        self._one_at_a_time = asyncio.Lock()
        self._next: asyncio.Task[Exception | None] | None = None

    async def require(self) -> None:
        """Waits for a check that begins after this moment."""
        if self._next is None:
            self._next = asyncio.create_task(self._check())
        if failure := await asyncio.shield(self._next):
            raise failure

    async def _check(self) -> Exception | None:
        """Returns its failure, which asyncio would print if it were raised with nobody left waiting."""
        async with self._one_at_a_time:
            self._next = None
            try:
                await self._confirm()
            except Exception as failure:
                return failure
            return None

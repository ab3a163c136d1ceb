"""Finds the prompts that a server read only in part, though it answered as if it had read them whole.

A low count of prompt tokens is only a suspicion, since the server's tokenizer may be thrifty with this text. So the
prompt is sent again in pieces. If the server read all of it, the pieces add up to its count, whatever its tokenizer.
"""

import threading
import uuid
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from recbench.core.messages import Request
from recbench.tokens import count_all

_SHORTEST_SUSPECT = 256
_SHORTEST_MEASURE = 64
_USUAL_TEMPLATE = 40
_FAR_BELOW = 0.8
_ALIKE = 0.9
_PIECES = 3
_LEAST_SHARE_READ = 0.97
_SEAM_TOKENS = 20


class _Size(NamedTuple):
    ours: int
    counted: int

    @property
    def ratio(self) -> float:
        return self.counted / self.ours


class CutDetector:
    """It remembers what it has found, so that a run makes only a few calls for this. Any thread may ask it."""

    def __init__(self, count: Callable[[Request], int], silent_limit: Callable[[], int | None]) -> None:
        """`count` makes a call, and returns the server's count of its prompt."""
        self._count, self._silent_limit = count, silent_limit
        self._highest_ratio = 1.0
        """The most tokens that the server has been seen to count for one of ours."""
        self._whole: list[_Size] = []
        self._cut: list[_Size] = []
        self._lock = threading.Lock()

    def is_cut(self, request: Request, counted: int) -> bool:
        has_preamble = request.tools or request.constraints.response_format  # it would pass for the tokenizer's doing
        request = Request(request.messages, request.callable_tools)  # a server need not show the model the rest
        size = _Size(count_all(request.parts), counted)
        if size.ours >= _SHORTEST_MEASURE and not has_preamble:
            self._highest_ratio = max(self._highest_ratio, (counted - _USUAL_TEMPLATE) / size.ours)
        if not counted or size.ours < _SHORTEST_SUSPECT or not self._is_suspect(size):
            return False
        with self._lock:
            if any(size.ours >= cut.ours and _ALIKE <= counted / cut.counted <= 1 / _ALIKE for cut in self._cut):
                return True
            if any(_ALIKE * size.ours <= whole.ours and size.ratio >= _ALIKE * whole.ratio for whole in self._whole):
                return False
            least = _LEAST_SHARE_READ * self._count_in_pieces(request) - _SEAM_TOKENS
            # Some servers leave out the tokens that they have cached, so a low count is taken again.
            is_cut = counted < least and self._count(_unseen(request)) < least
            (self._cut if is_cut else self._whole).append(size)
            return is_cut

    def _is_suspect(self, size: _Size) -> bool:
        if size.ratio < _FAR_BELOW * self._highest_ratio:
            return True
        limit = self._silent_limit()
        return limit is not None and self._highest_ratio * size.ours > _FAR_BELOW * limit

    def _count_in_pieces(self, request: Request) -> int:
        """Returns at most what the whole prompt has. A piece that is itself cut makes it less."""
        text = "\n".join(message.text for message in request.messages)
        length = len(text) // _PIECES + 1
        pieces = ["", *(text[start : start + length] for start in range(0, len(text), length))]
        frame, *counts = (self._count(_unseen(replace(Request.of(each), tools=request.tools))) for each in pieces)
        # Without tools the frame is small, unless the server rounds its counts up. Leaving it out allows for that.
        return sum(count - frame for count in counts) + (frame if request.tools else 0)


def _unseen(request: Request) -> Request:
    """Gives the prompt a start that no cache has."""
    first, *others = request.messages
    marked = first.model_copy(update={"content": f"{uuid.uuid4().hex[:8]} {first.text}"})
    return Request((marked, *others), request.tools)

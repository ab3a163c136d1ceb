"""A progress bar on a terminal, and a plain line now and then in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from recbench.console import note
from recbench.core.item import Input
from recbench.engine.work import Work
from recbench.formats.protocol import Cell, Protocol

_LINE_EVERY_S = 20
_CHARACTERS_IN_A_TOKEN = 4
# A pace counts as known after this long, and after this many rows or half of the tokens.
_KNOWN_AFTER_S, _KNOWN_AFTER_ROWS = 15, 8


class TimeLeft:
    """It goes by the pace in tokens. The clock starts at the first answer, so loading a model does not count."""

    def __init__(self, protocol: Protocol) -> None:
        self._protocol = protocol
        self._tokens_left = 0
        self._is_counting = False
        self._started: float | None = None
        self._timed_tokens = self._timed_rows = 0

    def expect(self, cell: Cell, task: Input) -> None:
        """It is told of every scored item before the first of them runs."""
        self._tokens_left += self._protocol.repeats * self._tokens(cell, task)
        self._is_counting = True

    def finish(self, work: Work) -> None:
        if not self._is_counting:  # it is a calibration item
            return
        tokens = self._tokens(work.cell, work.item.input)
        self._tokens_left -= tokens
        if not work.has_waited:  # a recorded row says nothing of the pace
            return
        if self._started is None:
            self._started = time.monotonic()
        else:
            self._timed_tokens += tokens
            self._timed_rows += 1

    def seconds(self) -> int | None:
        if self._started is None or not self._timed_rows:
            return None
        elapsed = time.monotonic() - self._started
        has_seen_enough = self._timed_rows >= _KNOWN_AFTER_ROWS or self._timed_tokens >= self._tokens_left
        if elapsed < _KNOWN_AFTER_S or not has_seen_enough:
            return None
        return round(elapsed * self._tokens_left / self._timed_tokens)

    def _tokens(self, cell: Cell, task: Input) -> int:
        """A rough count is enough, since only the proportions between rows matter."""
        context = sum(map(len, task.source_texts)) // _CHARACTERS_IN_A_TOKEN
        if self._protocol.behaviour(cell).compresses and task.context:
            context = min(context, self._protocol.budgets[cell.budget].active_tokens)
        return context + len(task.question) // _CHARACTERS_IN_A_TOKEN + 50  # for the template and the reply


@contextmanager
def progress(total: int, time_left: TimeLeft, *, may_stop_early: bool) -> Iterator[Callable[[Work], None]]:
    """Gives a function to call for each finished row."""

    def estimate() -> str:
        if not (seconds := time_left.seconds()):
            return ""
        return f"about {timedelta(seconds=seconds)} left" + (", unless it stops early" if may_stop_early else "")

    if sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

        columns = (TextColumn("Rows"), BarColumn(), MofNCompleteColumn(), TextColumn("{task.description}"))
        with Progress(*columns, console=Console(stderr=True)) as bar:
            task = bar.add_task("", total=total)

            def advance_the_bar(work: Work) -> None:
                time_left.finish(work)
                bar.update(task, advance=1, description=estimate())

            yield advance_the_bar
        return
    done, printed = 0, time.monotonic()

    def advance(work: Work) -> None:
        nonlocal done, printed
        time_left.finish(work)
        done, now = done + 1, time.monotonic()
        if done == total or now - printed >= _LINE_EVERY_S:
            printed = now
            note(", ".join(filter(None, [f"Rows {done}/{total}", estimate()])))

    yield advance

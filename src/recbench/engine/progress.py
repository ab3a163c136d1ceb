"""A progress bar on a terminal, and a plain line now and then in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from recbench.console import note

_LINE_EVERY_S = 20


@contextmanager
def progress(total: int, *, may_stop_early: bool = False) -> Iterator[Callable[[], None]]:
    """Gives a function to call for each finished row."""
    left = "left, unless it stops early" if may_stop_early else "left"
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import MofNCompleteColumn, Progress, TextColumn

        columns = (*Progress.get_default_columns(), TextColumn(left), MofNCompleteColumn())
        with Progress(*columns, console=Console(stderr=True), speed_estimate_period=600) as bar:
            task = bar.add_task("Rows", total=total)
            yield lambda: bar.advance(task)
        return
    done, started = 0, time.monotonic()
    printed = started

    def advance() -> None:
        nonlocal done, printed
        done, now = done + 1, time.monotonic()
        if done == total or now - printed >= _LINE_EVERY_S:
            printed = now
            seconds = round((now - started) * (total / done - 1))
            note(f"Rows {done}/{total}, about {timedelta(seconds=seconds)} {left}")

    yield advance

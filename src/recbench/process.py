"""Keeps what recbench and its libraries set in the process from outlasting a run."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_ONE_AT_A_TIME = threading.RLock()  # Hydra and the warm workers exist once in a process
_undo: list[Callable[[], object]] = []


def undo_later(undo: Callable[[], object]) -> None:
    """`undo` is called when the innermost `restored` block ends."""
    _undo.append(undo)


@contextmanager
def restored() -> Iterator[None]:
    with _ONE_AT_A_TIME, environment():
        earlier = len(_undo)
        try:
            yield
        finally:
            while len(_undo) > earlier:
                _undo.pop()()


@contextmanager
def environment(**variables: str) -> Iterator[None]:
    """Sets `variables` for the block, and then puts the whole environment back as it was."""
    before = dict(os.environ)
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update({name: value for name, value in before.items() if os.environ.get(name) != value})

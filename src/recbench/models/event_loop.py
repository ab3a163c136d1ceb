"""The one thread on which all calls to servers wait. A thread for each would spend its time on Python's global lock."""

import asyncio
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")
THREAD_NAME = "recbench-calls"


def start(coroutine: Coroutine[Any, Any, T]) -> Future[T]:
    return asyncio.run_coroutine_threadsafe(coroutine, _loop_of(os.getpid()))


def wait_for(coroutine: Coroutine[Any, Any, T]) -> T:
    """From any other thread."""
    future = start(coroutine)
    try:
        return future.result()
    finally:
        future.cancel()  # after Ctrl-C


async def in_a_thread(function: Callable[[], T]) -> T:
    """Unlike that of `asyncio.to_thread`, this thread does not hold up the end of the process if it hangs."""
    future: Future[T] = Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(function())
            except Exception as error:
                future.set_exception(error)
            except BaseException as error:  # such as sys.exit(), which would end the event loop
                future.set_exception(RuntimeError(repr(error)))

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(future)


@cache
def _loop_of(process: int) -> asyncio.AbstractEventLoop:
    """A forked process has lost the thread, and needs one of its own."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name=THREAD_NAME, daemon=True).start()
    return loop

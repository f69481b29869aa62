"""Runs coroutines for synchronous callers, on one background loop that keeps connections open."""

import asyncio
import atexit
import os
from collections.abc import Coroutine
from functools import cache
from threading import Lock, Thread
from typing import Any

_startup_lock = Lock()


def run_coroutine[T](coroutine: Coroutine[Any, Any, T]) -> T:
    """Block until `coroutine` ends. This is safe in a thread whose own event loop is running."""
    with _startup_lock:
        loop = _get_loop(os.getpid())
    future = asyncio.run_coroutine_threadsafe(coroutine, loop)
    try:
        return future.result()
    finally:
        future.cancel()  # after Ctrl-C, make no more paid calls


@cache
def _get_loop(pid: int) -> asyncio.AbstractEventLoop:
    """Cached by `pid`, because a forked child has none of its parent's threads."""
    loop = asyncio.new_event_loop()
    Thread(target=loop.run_forever, name="scoregate-remote", daemon=True).start()
    atexit.register(_close_connections, loop, pid)
    return loop


def _close_connections(loop: asyncio.AbstractEventLoop, pid: int) -> None:
    if pid == os.getpid():
        asyncio.run_coroutine_threadsafe(loop.shutdown_asyncgens(), loop).result()

"""Slow, blocking work that Ctrl-C may abandon, with a word to the user when it takes a while."""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from threading import Timer
from typing import TypeVar

from anyio import to_thread
from numba.core.event import Listener, install_listener

Result = TypeVar("Result")

log = logging.getLogger(__name__)

MAP_NOTICE = "Compiling the map {}. Later runs find it in the cache."
_QUIET_S = 2.5


@cache
def _say_once(message: str) -> None:
    log.warning(message)


@contextmanager
def noticing(message: str) -> Iterator[None]:
    notice = Timer(_QUIET_S, _say_once, [message])
    notice.start()
    try:
        yield
    finally:
        notice.cancel()


class _CompileNotice(Listener):  # type: ignore[misc]
    def __init__(self, what: str) -> None:
        self._message = f"Compiling {what} for this machine. It can take a minute, and only the first run waits for it."

    def on_start(self, event: object) -> None:
        _say_once(self._message)

    def on_end(self, event: object) -> None:
        pass


def noticing_compiles(what: str) -> AbstractContextManager[object]:
    """Speaks only if Numba misses its cache, not when a busy machine is slow to load from it."""
    return install_listener("numba:compile", _CompileNotice(what))


async def compiling(what: str, work: Callable[[], Result]) -> Result:
    with noticing_compiles(what):
        return await to_thread.run_sync(work, abandon_on_cancel=True)


async def patiently(work: Callable[[], Result], message: str) -> Result:
    """`work` must change nothing outside this process but caches."""
    with noticing(message):
        return await to_thread.run_sync(work, abandon_on_cancel=True)

"""Slow, blocking work that Ctrl-C may abandon, with a word to the user when it takes a while."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from threading import Timer
from typing import TypeVar

from anyio import to_thread

Result = TypeVar("Result")

log = logging.getLogger(__name__)

COMPILING = "Compiling for this machine. It takes about a minute at most, and only the first run waits for it."
_QUIET_S = 2.5


@cache
def _say_once(message: str) -> None:
    log.warning(message)


@contextmanager
def noticing(message: str) -> Iterator[Timer]:
    notice = Timer(_QUIET_S, _say_once, [message])
    notice.start()
    try:
        yield notice
    finally:
        notice.cancel()


async def patiently(work: Callable[[], Result], message: str) -> Result:
    """`work` must change nothing outside this process but caches."""
    with noticing(message):
        return await to_thread.run_sync(work, abandon_on_cancel=True)

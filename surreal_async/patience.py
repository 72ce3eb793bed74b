"""Slow, blocking work that Ctrl-C may abandon, with a word to the user when it takes a while."""

import asyncio
import logging
from collections.abc import Callable
from typing import TypeVar

from anyio import to_thread

Result = TypeVar("Result")

log = logging.getLogger(__name__)

COMPILING = "Compiling the simulation for this machine. It takes under a minute, and only the first run waits for it."
_QUIET_S = 2.5


async def patiently(work: Callable[[], Result], message: str) -> Result:
    """`work` must change nothing outside this process but caches."""
    notice = asyncio.get_running_loop().call_later(_QUIET_S, log.info, message)
    try:
        return await to_thread.run_sync(work, abandon_on_cancel=True)
    finally:
        notice.cancel()

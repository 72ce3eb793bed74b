"""Starts llama.cpp, and starts it again if it dies."""

import asyncio
import os
import secrets
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from functools import partial
from pathlib import Path

import anyio

from llm_clients.access import Access
from llm_clients.child import Child, child_server
from llm_clients.errors import LlmError
from llm_clients.options import LlmOptions

START_TIMEOUT_S = 300.0
LONGEST_PAUSE_S = 30.0


def default_threads() -> int:
    """About one for each physical core; more than 8 do not help a small model."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, max(2, cores // 2), 8)


@asynccontextmanager
async def llama_server(model: Path, options: LlmOptions) -> AsyncIterator[Access]:
    key = secrets.token_hex(16)  # or any web page in the user's browser could use the server
    settings = {
        "path": str(model),
        "key": key,
        "threads": options.threads or default_threads(),
        "slots": options.max_concurrency or 1,
        "context_tokens": options.context_tokens,
    }
    start = partial(child_server, "llm_clients.local.server", settings, f"the model {model.name}", START_TIMEOUT_S)
    async with start() as first:
        access = Access(f"{first.url}/v1", key)
        keeper = asyncio.create_task(_keep_alive(first, start, access))
        try:
            yield access
        finally:
            keeper.cancel()
            with anyio.CancelScope(shield=True):
                await asyncio.wait([keeper])


async def _keep_alive(first: Child, start: Callable[[], AbstractAsyncContextManager[Child]], access: Access) -> None:
    """Until it is back, requests fail as they do when a network is down."""
    await first.process.wait()
    pause_s = 0.5
    while True:
        with suppress(LlmError, OSError):
            async with start() as child:
                access.url = f"{child.url}/v1"
                await child.process.wait()
        await asyncio.sleep(pause_s)
        pause_s = min(2 * pause_s, LONGEST_PAUSE_S)

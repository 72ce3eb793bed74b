import asyncio
from contextlib import AsyncExitStack

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from llm_clients.options import LlmOptions, SimulatedOptions
from llm_clients.providers import open_endpoint
from llm_clients.simulated.launch import simulator
from tests.llm_clients.rules import RULES

QUICK = SimulatedOptions(latency_s=0.01)


@pytest.fixture(scope="session")
def _shared_simulator():
    """One child process for most tests. It has a loop of its own, as each test's loop is closed after it."""
    loop, stack = asyncio.new_event_loop(), AsyncExitStack()
    yield loop.run_until_complete(stack.enter_async_context(simulator(QUICK, RULES)))
    loop.run_until_complete(stack.aclose())
    loop.close()


@pytest.fixture
async def server(_shared_simulator):
    await _shared_simulator.change(**QUICK.model_dump())
    return _shared_simulator


@pytest.fixture(params=["openai", "anthropic"])
def protocol(request):
    return request.param


@pytest.fixture
async def stack():
    async with AsyncExitStack() as stack:
        yield stack


@pytest.fixture
def connect(stack):
    async def connect(protocol, url, ledger=None, **options):
        defaults = {"model": "m", "base_url": f"{url}/v1"} if protocol == "openai" else {"base_url": url}
        options = LlmOptions(provider=protocol, **defaults | options)
        return await stack.enter_async_context(open_endpoint(options, ledger=ledger))

    return connect


@pytest.fixture
def canned(stack):
    """A server that gives every request the same response. Returns its URL and the (headers, JSON) that it got."""

    async def canned(body=b"", status=200, headers=None, content_type="text/event-stream"):
        seen = []

        async def respond(request):
            seen.append((request.headers, await request.json()))
            return web.Response(body=body, status=status, headers=headers, content_type=content_type)

        server = await stack.enter_async_context(RawTestServer(respond))
        return f"http://127.0.0.1:{server.port}", seen

    return canned

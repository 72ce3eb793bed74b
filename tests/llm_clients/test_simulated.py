import asyncio
import math
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import aiohttp
import anthropic
import pytest

from llm_clients.errors import LlmError
from llm_clients.options import SimulatedOptions
from llm_clients.simulated.behaviour import Behaviour
from llm_clients.simulated.launch import simulator
from tests.llm_clients.rules import RULES, echo, prompt

PARENT = f"""
import asyncio
from llm_clients.options import SimulatedOptions
from llm_clients.simulated.launch import simulator
async def main():
    async with simulator(SimulatedOptions(), "{RULES}") as server:
        print(server.url, flush=True)
        await asyncio.sleep(600)
asyncio.run(main())
"""


async def is_up(url):
    try:
        async with aiohttp.request("POST", f"{url}/control", json={}):
            return True
    except aiohttp.ClientError:
        return False


async def test_the_sdks_own_parsers_accept_its_replies(server):
    request = {"model": "claude-haiku-5-5", "max_tokens": 50, "messages": [{"role": "user", "content": "Oslo"}]}
    async with anthropic.AsyncAnthropic(api_key="dummy", base_url=server.url, _strict_response_validation=True) as sdk:
        whole = await sdk.messages.create(**request)
        async with sdk.messages.stream(**request) as stream:
            assert await stream.get_final_text() == whole.content[0].text == '{"city": "Oslo"}'
        with pytest.raises(anthropic.BadRequestError, match="prefill"):
            await sdk.messages.create(**request | {"messages": [{"role": "assistant", "content": "{"}]})


def test_latencies_and_faults_follow_their_settings():
    options = SimulatedOptions(latency_s=0.6, latency_sigma=0.5, faults=[{"kind": "hang", "rate": 0.25}])
    behaviour = Behaviour(options, echo)
    deciles = statistics.quantiles([behaviour.draw_latency_s() for _ in range(20_000)], n=10)
    assert (deciles[4], deciles[8]) == pytest.approx((0.6, 0.6 * math.exp(1.2816 * 0.5)), rel=0.02)
    assert [behaviour.draw_fault() for _ in range(20_000)].count("hang") == pytest.approx(5000, rel=0.05)


def test_a_fault_keeps_to_its_window():
    behaviour = Behaviour(SimulatedOptions(faults=[{"kind": "hang", "from_s": 0.1}]), echo)
    time.sleep(0.15)  # its clock starts with the first request
    assert behaviour.draw_fault() is None
    time.sleep(0.15)
    assert behaviour.draw_fault() == "hang"


async def test_requests_queue_for_slots(server, connect):
    await server.change(latency_s=0.1, slots=2)
    endpoint, began_s = await connect("openai", server.url), time.monotonic()
    await asyncio.gather(*(endpoint.complete(prompt()) for _ in range(6)))
    assert time.monotonic() - began_s > 0.29


async def test_hundreds_of_requests_are_open_at_once(protocol, server, connect):
    await server.change(faults=[{"kind": "hang"}])
    endpoint = await connect(protocol, server.url)
    requests = asyncio.gather(*(endpoint.ask(prompt(), 30) for _ in range(300)))
    while (await server.stats())["open"] < 300:
        assert not requests.done()
        await asyncio.sleep(0.05)
    requests.cancel()
    await asyncio.wait([requests])


async def test_rules_that_do_not_exist_are_named():
    with pytest.raises(LlmError, match=r"did not start: .*no_such_rules"):
        async with simulator(SimulatedOptions(), "no_such_rules:answer"):
            pass


async def test_the_child_ends_when_it_is_closed():
    async with simulator(SimulatedOptions(), RULES) as server:
        assert await is_up(server.url)
    assert not await is_up(server.url)


async def test_the_child_ends_when_its_parent_is_killed(tmp_path):
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    with subprocess.Popen(
        [sys.executable, "-c", PARENT], stdout=subprocess.PIPE, cwd=tmp_path, env=environment
    ) as parent:
        url = parent.stdout.readline().decode().strip()
        was_up = await is_up(url)
        parent.kill()
    await asyncio.sleep(0.5)
    assert was_up and not await is_up(url)

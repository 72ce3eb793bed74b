import asyncio
import gc
import json
import socket
from dataclasses import replace

import pytest

from llm_clients.errors import BadLlmInput, Cause, LlmError
from llm_clients.options import LlmOptions
from llm_clients.providers import open_endpoint
from llm_clients.types import Prompt, Trace
from llm_clients.wire import Exchange
from tests.llm_clients.rules import RULES, prompt


async def failure(call):
    with pytest.raises(LlmError) as caught:
        await call
    assert "\n" not in str(caught.value)
    return caught.value


async def test_a_reply_streams_in_with_its_timings(protocol, server, connect):
    await server.change(latency_s=0.3, streaming_share=0.5, chunks=5)
    endpoint, pieces = await connect(protocol, server.url), []
    reply = await endpoint.complete(prompt('Zürich "\\ 東京'), pieces.append)
    assert json.loads(reply.text) == {"city": 'Zürich "\\ 東京'}
    assert len(pieces) == 5 and "".join(pieces) == reply.text
    trace = reply.trace
    assert 0 < trace.connect_s < trace.first_token_s <= trace.end_s
    assert trace.first_token_s > 0.14 and trace.end_s > 0.29
    assert len(trace.token_gaps_s) == 4
    assert trace.request_id.startswith("req_")


async def test_the_check_warms_the_prompt_cache(protocol, server, connect):
    endpoint = await connect(protocol, server.url)
    asked = replace(prompt(), system=f"{protocol} has not seen this. " * 200)
    cold = (await endpoint.check(asked)).trace.usage
    warm = (await endpoint.complete(replace(asked, question="Norway"))).trace.usage
    assert cold.cached_tokens == 0
    assert warm.cached_tokens > 1000 and warm.input_tokens == 2
    assert endpoint.ledger.usage == cold + warm


@pytest.mark.parametrize(
    ("kind", "cause"),
    [
        ("rate_limited", Cause.RATE_LIMITED),
        ("overloaded", Cause.OVERLOADED),
        ("server_error", Cause.SERVER),
        ("spend_limit", Cause.SPEND_LIMIT),
        ("reset", Cause.CONNECTION),
        ("truncated", Cause.TRUNCATED),
        ("endless", Cause.TOO_LONG),
        ("refusal", Cause.REFUSAL),
    ],
)
async def test_each_fault_has_its_cause_and_the_next_request_works(protocol, server, connect, kind, cause):
    endpoint = await connect(protocol, server.url)
    await server.change(faults=[{"kind": kind}])
    error = await failure(endpoint.complete(prompt()))
    assert error.cause is cause
    assert error.fatal == (kind == "spend_limit")
    assert error.retry_after_s == (1 if kind == "rate_limited" else None)
    await server.change(faults=[])
    assert "France" in (await endpoint.complete(prompt())).text


async def test_an_error_inside_a_200_is_an_error(protocol, server, connect):
    await server.change(faults=[{"kind": "stream_error"}])
    error = await failure((await connect(protocol, server.url)).complete(prompt()))
    assert error.transient and "Overloaded" in str(error)


@pytest.mark.parametrize(("kind", "sign"), [("fenced", "```json"), ("wrong_case", '"City"'), ("babble", "depends")])
async def test_badly_written_answers_reach_the_caller_as_they_are(server, connect, kind, sign):
    await server.change(faults=[{"kind": kind}])
    assert sign in (await (await connect("openai", server.url)).complete(prompt())).text


async def test_a_reply_cut_at_the_token_cap_fails_but_passes_the_check(protocol, server, connect):
    endpoint, trace = await connect(protocol, server.url, max_tokens=2), Trace()
    assert (await failure(endpoint.complete(prompt(), trace=trace))).cause is Cause.TOO_LONG
    assert trace.usage.output_tokens == 2 and not trace.usage_is_estimate
    assert (await endpoint.check(prompt())).text == '{"city":'


async def test_cancelling_a_hung_request_frees_the_server(protocol, server, connect):
    await server.change(faults=[{"kind": "hang"}])
    endpoint = await connect(protocol, server.url)
    assert (await failure(endpoint.ask(prompt(), timeout_s=0.3))).cause is Cause.TIMEOUT
    await asyncio.sleep(0.1)
    assert (await server.stats())["open"] == 0


async def test_ask_outlasts_a_passing_fault(protocol, server, connect):
    endpoint = await connect(protocol, server.url)
    await server.change(faults=[{"kind": "overloaded", "until_s": 0.2}])
    assert "France" in (await endpoint.ask(prompt())).text
    assert endpoint.ledger.requests == 2


async def test_ask_many_keeps_order_and_concurrency_and_survives_one_failure(server, connect):
    await server.change(latency_s=0.1)
    endpoint = await connect("openai", server.url, max_concurrency=2)
    first, failed, last = await endpoint.ask_many([prompt("Chad"), prompt("crash"), prompt("Peru")])
    assert "Chad" in first.text and "Peru" in last.text
    assert "no such country" in str(failed)
    assert last.trace.started_s > first.trace.started_s


async def test_the_check_names_a_wrong_model_url_or_port(server, connect):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        cases = [
            (await connect("anthropic", server.url, model="claude-hiku"), "model: claude-hiku"),
            (await connect("openai", server.url, base_url=server.url), "ends in /v1"),
            (await connect("openai", f"http://127.0.0.1:{unused.getsockname()[1]}"), "cannot connect"),
            (await connect("anthropic", f"http://127.0.0.1:{unused.getsockname()[1]}"), "cannot connect"),
        ]
        for endpoint, words in cases:
            with pytest.raises(BadLlmInput, match=words):
                await endpoint.check(prompt())


async def test_the_check_does_not_take_a_web_page_for_a_model(protocol, canned, connect):
    url, _ = await canned(b"<html>Sign in</html>", content_type="text/html")
    with pytest.raises(BadLlmInput, match="web page"):
        await (await connect(protocol, url)).check(prompt())


async def test_an_unwell_endpoint_is_not_bad_input(canned, connect):
    url, seen = await canned(b"upstream\n\x1b[31mdown", status=502)
    error = await failure((await connect("openai", url)).check(prompt()))
    assert not isinstance(error, BadLlmInput) and not error.fatal
    assert "\x1b" not in str(error) and len(seen) == 3


async def test_the_simulated_provider_says_what_it_is_and_spares_the_check(protocol):
    simulated = {"protocol": protocol, "latency_s": 0, "settings": {"mood": "calm"}, "faults": [{"kind": "reset"}]}
    async with open_endpoint(LlmOptions(provider="simulated", simulated=simulated), RULES) as endpoint:
        assert "not a language model" in endpoint.info.label and not endpoint.info.is_language_model
        assert not endpoint.is_paid and endpoint.cap_lasts_s(prompt(), 10) is None
        assert json.loads((await endpoint.check(prompt())).text) == {"city": "France", "mood": "calm"}
        assert (await failure(endpoint.complete(prompt()))).cause is Cause.CONNECTION


@pytest.mark.parametrize("protocol", ["openai", "anthropic"])
async def test_a_request_leaves_no_cycle_for_the_collector(protocol):
    options = LlmOptions(provider="simulated", simulated={"protocol": protocol, "latency_s": 0})
    async with open_endpoint(options, rules="fleet.agents.rules:answer") as endpoint:
        gc.collect()
        gc.disable()
        try:
            for _ in range(20):
                await endpoint.complete(Prompt("", (), "Scene: The road is clear.", None, 100))
            assert sum(type(one) is Exchange for one in gc.get_objects()) <= 2
        finally:
            gc.enable()

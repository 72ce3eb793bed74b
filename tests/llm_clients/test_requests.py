"""What goes over the wire."""

import json
from contextlib import suppress
from dataclasses import replace

import pytest

from llm_clients.errors import BadLlmInput, Cause, LlmError
from llm_clients.rejections import Rejection
from tests.llm_clients.rules import SCHEMA, prompt


@pytest.fixture
def sent(canned, connect):
    async def sent(protocol, asked=None, **options):
        url, seen = await canned()
        with suppress(LlmError):
            await (await connect(protocol, url, **options)).complete(asked or prompt())
        headers, body = seen[0]
        assert "transfer-encoding" not in headers
        return body

    return sent


async def test_anthropic_gets_a_cache_mark_no_thinking_and_a_schema_that_it_accepts(sent):
    body = await sent("anthropic")
    assert body["model"] == "claude-haiku-5-5" and body["thinking"] == {"type": "disabled"}
    assert body["messages"][-2]["content"][0]["cache_control"] == {"type": "ephemeral"}
    assert body["messages"][-1] == {"role": "user", "content": "France"}
    assert "maxLength" not in body["output_config"]["format"]["schema"]["properties"]["city"]


async def test_setting_the_effort_keeps_the_schema(sent):
    body = await sent("anthropic", extra_body={"output_config": {"effort": "low"}})
    assert body["output_config"].keys() == {"effort", "format"}


@pytest.mark.parametrize("model", ["claude-haiku-4-5-20251001", "claude-sonnet-5-5", "claude-opus-5-5"])
async def test_each_priced_claude_model_gets_options_that_it_accepts(server, connect, model):
    endpoint = await connect("anthropic", server.url, model=model)
    assert (await endpoint.check(replace(prompt(), examples=()))).trace.cost_usd > 0


@pytest.mark.parametrize(
    "extra_body",
    [
        {"temperature": 0},
        {"output_config": {"format": {"type": "json_schema", "schema": SCHEMA}}},
        {"thinking": {"type": "disabled"}},
    ],
)
async def test_the_simulated_endpoint_rejects_what_anthropic_does(server, connect, extra_body):
    endpoint = await connect("anthropic", server.url, model="claude-opus-5-5", extra_body=extra_body)
    with pytest.raises(BadLlmInput, match="HTTP 400"):
        await endpoint.check(prompt())


async def test_users_can_add_replace_and_omit_fields(sent):
    extra_body = {"top_k": 1, "response_format": {"type": "json_object"}}
    body = await sent("openai", extra_body=extra_body, omit_fields=["stream_options"], max_tokens=7, temperature=0)
    del body["messages"]
    assert body == {"model": "m", "max_tokens": 7, "stream": True, "temperature": 0, **extra_body}


async def test_only_a_closed_schema_is_sent_as_strict(sent):
    nested = SCHEMA | {"properties": {"city": {"type": "array", "items": SCHEMA | {"required": []}}}}
    assert (await sent("openai"))["response_format"]["json_schema"]["strict"]
    assert not (await sent("openai", replace(prompt(), schema=nested)))["response_format"]["json_schema"]["strict"]


async def test_a_kept_prefix_is_not_used_for_another_prompt(protocol, server, connect):
    wire = (await connect(protocol, server.url)).wire
    for number in range(100):  # more than are kept; the schemas are freed, so their ids could come again
        asked = replace(prompt(f"q{number}"), schema=SCHEMA | {"title": str(number)})
        assert json.loads(wire.body(asked)) == wire.request(asked, asked.question)


async def test_a_server_that_does_not_stream_or_count_is_understood(canned, connect):
    url, _ = await canned(json.dumps({"choices": [{"message": {"content": "Paris"}}]}), content_type="application/json")
    reply = await (await connect("openai", url)).complete(prompt())
    assert reply.text == "Paris"
    assert reply.trace.usage_is_estimate and reply.trace.usage.input_tokens > 1000


@pytest.mark.parametrize(
    ("status", "error", "cause"),
    [
        (400, {"message": "You have reached your specified API usage limits."}, Cause.SPEND_LIMIT),
        (400, {"message": "Your credit balance is too low"}, Cause.SPEND_LIMIT),
        (400, {"message": "prompt is too long: 250000 tokens"}, Cause.TOO_LONG),
        (400, {"message": "no", "code": "context_length_exceeded"}, Cause.TOO_LONG),
        (400, {"message": "no", "code": "content_filter"}, Cause.REFUSAL),
        (404, "model 'x' not found", Cause.NOT_FOUND),
        (422, None, Cause.BAD_REQUEST),
        (503, {"message": "Loading model"}, Cause.OVERLOADED),
    ],
)
def test_errors_are_told_apart(status, error, cause):
    assert Rejection(status, {}, json.dumps({"error": error}).encode()).cause is cause

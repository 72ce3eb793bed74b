"""Fuzzing of the stream readers: whatever arrives, the outcome is text or an LlmError."""

import json
from contextlib import suppress
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from llm_clients.anthropic_wire import AnthropicDecoder
from llm_clients.errors import Cause, LlmError
from llm_clients.ledger import cost_usd
from llm_clients.openai_wire import OpenAiDecoder
from llm_clients.options import Prices
from llm_clients.rejections import Rejection
from llm_clients.replies import ReplyReader
from llm_clients.simulated.anthropic_dialect import AnthropicDialect
from llm_clients.simulated.dialect import Answer, Asked
from llm_clients.simulated.openai_dialect import OpenAiDialect
from llm_clients.types import Usage
from tests.llm_clients.rules import prompt

USAGE = Usage(3, 2000, 0, 9)
PROTOCOLS = st.sampled_from([(OpenAiDialect, OpenAiDecoder), (AnthropicDialect, AnthropicDecoder)])
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5)
JUNK = SCALARS | st.lists(SCALARS, max_size=2) | st.dictionaries(st.sampled_from(["type", "error", "code"]), SCALARS)


def stream(dialect, pieces):
    answer = Answer("1", Asked("m", prompt(), True, True, None), "".join(pieces), "done", USAGE)
    return dialect.opening(answer) + b"".join(dialect.piece(answer, text) for text in pieces) + dialect.closing(answer)


def read(decoder, chunks, content_type="text/event-stream"):
    reader = ReplyReader(decoder, 100, lambda piece: None)
    reader.begin(content_type)
    for chunk in chunks:
        reader.feed(chunk)
    return reader.finish()


def places(node):
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from places(node[key])


@given(PROTOCOLS, st.lists(st.text(), max_size=5), st.sampled_from([b"\n", b"\r\n"]), st.data())
def test_where_the_bytes_are_cut_makes_no_difference(protocol, pieces, newline, data):
    raw, decoder = (b": keep-alive\n\n" + stream(protocol[0](), pieces)).replace(b"\n", newline), protocol[1]()
    cuts = sorted(data.draw(st.lists(st.integers(0, len(raw)), max_size=30)))
    assert read(decoder, [raw[first:last] for first, last in pairwise([0, *cuts, len(raw)])]) == "".join(pieces)
    assert decoder.usage == USAGE and decoder.usage_is_final


@given(PROTOCOLS)
def test_a_stream_cut_short_never_passes_for_a_shorter_reply(protocol):
    raw = stream(protocol[0](), ["speed", "_up"])
    for length in range(len(raw)):
        try:
            assert read(protocol[1](), [raw[:length]]) == "speed_up"
        except LlmError as error:
            assert error.cause is Cause.TRUNCATED


@settings(max_examples=400)
@given(PROTOCOLS, JUNK, st.data())
def test_any_value_in_any_field_gives_text_or_a_clean_error(protocol, junk, data):
    lines = stream(protocol[0](), ["a"]).splitlines()
    events = [json.loads(line[5:]) for line in lines if line.startswith(b"data: {")]
    spots, decoder = list(places(events)), protocol[1]()
    node, key = spots[data.draw(st.integers(0, len(spots) - 1))]
    node[key] = junk
    with suppress(LlmError):
        assert isinstance(read(decoder, [f"data: {json.dumps(event)}\n\n".encode() for event in events]), str)
    assert cost_usd(decoder.usage or Usage(), Prices(input_usd_per_mtok=1, output_usd_per_mtok=1)) >= 0


@given(PROTOCOLS, st.binary() | JUNK.map(lambda junk: json.dumps(junk).encode()), st.integers(201, 599))
def test_junk_is_an_error_in_a_stream_a_body_or_a_rejection(protocol, junk, status):
    for chunks, content_type in [([b"data: ", junk, b"\n\n"], ""), ([junk], "application/json")]:
        with pytest.raises(LlmError):
            read(protocol[1](), chunks, content_type)
    assert str(Rejection(status, {"retry-after": repr(junk)}, junk)).startswith(f"HTTP {status}")


@pytest.mark.parametrize("chunk", [b"x" * 50_000, b": ping\n\n" * 5000, b"data: x\n" * 5000], ids=len)
def test_a_response_without_end_is_stopped(chunk):
    with pytest.raises(LlmError, match="far beyond"):
        read(OpenAiDecoder(), [chunk] * 1000)


def test_thinking_is_left_out_and_a_failed_schema_discards_the_reply():
    thinking = b'data: {"type":"content_block_delta","delta":{"type":"thinking_delta","thinking":"hm"}}\n\n'
    raw = stream(AnthropicDialect(), ["go"])
    assert read(AnthropicDecoder(), [thinking, raw]) == "go"
    with pytest.raises(LlmError, match="schema"):
        read(AnthropicDecoder(), [raw.replace(b"end_turn", b"schema_enforcement_failed")])


def test_an_error_line_of_an_older_llama_cpp_is_not_an_empty_reply():
    error = b'error: {"code":400,"message":"the request exceeds the available context size"}\n\n'
    with pytest.raises(LlmError, match="context size") as caught:
        read(OpenAiDecoder(), [error, b"data: [DONE]\n\n"])
    assert caught.value.cause is Cause.TOO_LONG


@pytest.mark.parametrize("field", ["reasoning", "reasoning_content"])
def test_a_reply_that_was_all_thinking_says_so(field):
    choices = [{"delta": {"content": "", field: "hm"}}, {"delta": {}, "finish_reason": "length"}]
    with pytest.raises(LlmError, match="on thinking"):
        read(OpenAiDecoder(), [f"data: {json.dumps({'choices': [choice]})}\n\n".encode() for choice in choices])

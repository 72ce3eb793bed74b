"""Anthropic's Messages API through the official SDK, with the request and the stream left as bytes."""

import os
from typing import Any

import aiohttp
import anthropic
import httpx2
from aiohttp.http import HttpProcessingError

from llm_clients.access import Access
from llm_clients.claude_models import claude_model
from llm_clients.errors import Cause, LlmError
from llm_clients.options import LlmOptions
from llm_clients.rejections import error_in_reply, read_rejection
from llm_clients.replies import Decoder, token_count
from llm_clients.types import Prompt, Usage
from llm_clients.wire import CONNECT_TIMEOUT_S, Exchange, Wire, example_turns

TRANSPORT_ERRORS = (anthropic.AnthropicError, httpx2.HTTPError, aiohttp.ClientError, HttpProcessingError, OSError)


class AnthropicDecoder(Decoder):
    def event(self, event: Any) -> str:
        kind = event["type"]
        if kind == "content_block_delta":
            return event["delta"].get("text", "")  # thinking has another key
        if kind == "content_block_start":
            return event["content_block"].get("text", "")
        if kind == "message_start":
            self._count(event["message"].get("usage"))
        elif kind == "message_delta":
            self._stop(event["delta"].get("stop_reason"), event.get("usage"))
        elif kind == "message_stop":
            self.finished = True
        elif kind == "error":
            raise error_in_reply(event["error"])
        return ""

    def whole(self, reply: Any) -> str:
        if error := reply.get("error"):
            raise error_in_reply(error)
        self._stop(reply.get("stop_reason"), reply.get("usage"))
        self.finished = True
        return "".join(block["text"] for block in reply["content"] if block["type"] == "text")

    def _count(self, usage: Any) -> None:
        """Counts are cumulative, and a later event may leave some out."""
        if usage:
            known = self.usage or Usage()
            self.usage = Usage(
                token_count(usage.get("input_tokens")) or known.input_tokens,
                token_count(usage.get("cache_read_input_tokens")) or known.cached_tokens,
                token_count(usage.get("cache_creation_input_tokens")) or known.cache_write_tokens,
                token_count(usage.get("output_tokens")),
            )

    def _stop(self, reason: str | None, usage: Any) -> None:
        self._count(usage)
        self.usage_is_final = bool(usage)
        if reason in ("max_tokens", "model_context_window_exceeded"):
            self.hit_token_cap()
        elif reason == "refusal":
            self.refused()
        elif reason == "schema_enforcement_failed":
            self.problem = LlmError(Cause.MALFORMED, "the provider could not keep the reply to its schema")


async def _raise_rejection(response: httpx2.Response) -> None:
    """Runs before the SDK's own handling, which would read an error of any length."""
    if response.status_code != 200:
        raise await read_rejection(response.status_code, response.headers, response.aiter_bytes())


def root_cause(error: BaseException) -> BaseException:
    """The SDK wraps whatever its transport raises, our own rejections included."""
    while not isinstance(error, LlmError | OSError) and error.__cause__:
        error = error.__cause__
    return error


def _sdk_client(access: Access) -> anthropic.AsyncAnthropic:
    # The SDK would send these, which may be secret, to any base URL.
    custom_headers = os.environ.pop("ANTHROPIC_CUSTOM_HEADERS", None)
    try:
        return anthropic.AsyncAnthropic(
            api_key=access.key or "none",  # given no key, the SDK would look for one
            base_url=access.url,
            default_headers=access.headers,
            max_retries=0,
            timeout=anthropic.Timeout(None, connect=CONNECT_TIMEOUT_S),
            open_telemetry=False,
            http_client=anthropic.DefaultAioHttpClient(
                follow_redirects=False,
                trust_env=not access.is_loopback,
                limits=httpx2.Limits(max_connections=0, keepalive_expiry=30),  # to aiohttp, 0 is no limit
                event_hooks={"response": [_raise_rejection]},
            ),
        )
    finally:
        if custom_headers is not None:
            os.environ["ANTHROPIC_CUSTOM_HEADERS"] = custom_headers


def _cached(text: str) -> list[dict[str, Any]]:
    return [{"type": "text", "text": text, "cache_control": {"type": "ephemeral"}}]


class AnthropicWire(Wire):
    def __init__(self, access: Access, options: LlmOptions) -> None:
        super().__init__(access, options)
        self.client = _sdk_client(access)
        self._model = claude_model(options.model or "")

    def max_tokens(self, prompt: Prompt) -> int:
        return self.options.max_tokens or prompt.max_tokens + self._model.thinking_tokens

    @property
    def smallest_cached_tokens(self) -> int:
        return self._model.smallest_cached_tokens

    def standard_request(self, prompt: Prompt, question: str) -> dict[str, Any]:
        fields = {"model": self.options.model, "max_tokens": self.max_tokens(prompt), **self._model.least_thinking}
        turns = example_turns(prompt)
        if prompt.system:
            fields["system"] = prompt.system if turns else _cached(prompt.system)
        if turns:
            turns[-1]["content"] = _cached(turns[-1]["content"])
        if prompt.schema is not None:
            schema = {"type": "json_schema", "schema": anthropic.transform_schema(dict(prompt.schema))}
            fields["output_config"] = fields.get("output_config", {}) | {"format": schema}
        return fields | {"messages": [*turns, {"role": "user", "content": question}], "stream": True}

    def decoder(self) -> Decoder:
        return AnthropicDecoder()

    async def send(self, exchange: Exchange) -> None:
        try:
            stream = await self.client.post(
                "/v1/messages",
                cast_to=object,
                content=exchange.upload(),
                options={"headers": {"content-length": str(len(exchange.body))}},
                stream=True,
                stream_cls=anthropic.AsyncStream[object],
            )
            async with stream:
                exchange.begin(stream.response.headers)
                async for chunk in stream.response.aiter_bytes():
                    exchange.reader.feed(chunk)
        except TRANSPORT_ERRORS as error:
            cause = root_cause(error)
            raise (cause if isinstance(cause, LlmError) else exchange.broken(cause)) from None

    async def aclose(self) -> None:
        await self.client.close()

"""OpenAI chat completions, as spoken by OpenAI, vLLM, Ollama, llama.cpp and others."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
from aiohttp.http import HttpProcessingError

from llm_clients.access import Access
from llm_clients.errors import Cause, LlmError
from llm_clients.options import LlmOptions
from llm_clients.rejections import error_in_reply, read_rejection
from llm_clients.replies import Decoder, token_count
from llm_clients.types import Prompt, Usage
from llm_clients.wire import CONNECT_TIMEOUT_S, Exchange, Wire, example_turns

KEEP_ALIVE_S = 4.0  # vLLM and llama.cpp drop an idle connection after 5 s
_ALL_THOUGHT = (
    "the model spent its whole token cap on thinking; raise llm.max_tokens, "
    """or turn thinking off, as with --set 'llm.extra_body={reasoning_effort = "none"}'"""
)


class OpenAiDecoder(Decoder):
    _is_thinking = False

    def event(self, event: Any) -> str:
        return self._read(event, "delta")

    def whole(self, reply: Any) -> str:
        text = self._read(reply, "message")
        if not reply["choices"]:
            raise ValueError("no choices")
        self.finished = True
        return text

    def _read(self, reply: Any, part: str) -> str:
        if error := reply.get("error"):
            raise error_in_reply(error)
        text = ""
        if choices := reply.get("choices"):
            message = choices[0].get(part) or {}
            text = message.get("content") or ""
            if text or message.get("reasoning") or message.get("reasoning_content"):
                self._is_thinking = not text
            if message.get("refusal"):
                self.refused()
            if reason := choices[0].get("finish_reason"):
                self._stop(reason)
        if usage := reply.get("usage"):
            prompt_tokens = token_count(usage.get("prompt_tokens"))
            cached = min(prompt_tokens, token_count((usage.get("prompt_tokens_details") or {}).get("cached_tokens")))
            # Some providers count thinking in the total alone, and bill it as output.
            beyond_prompt = token_count(usage.get("total_tokens")) - prompt_tokens
            output = max(token_count(usage.get("completion_tokens")), beyond_prompt)
            if prompt_tokens:  # a placeholder of zeros must not make a request free
                self.usage = Usage(prompt_tokens - cached, cached, 0, output)
                self.usage_is_final = self.finished or not choices or part == "message"
        return text

    def _stop(self, reason: str) -> None:
        self.finished = True
        if reason == "length" and self._is_thinking:
            self.problem = LlmError(Cause.TOO_LONG, _ALL_THOUGHT)
        elif reason == "length":
            self.hit_token_cap()
        elif reason == "content_filter":
            self.refused()
        elif reason in ("error", "abort"):
            self.problem = LlmError(Cause.SERVER, "the server gave up on the reply")


def can_be_strict(schema: Any) -> bool:
    """OpenAI enforces a schema only if every object is closed and requires all its properties."""
    if not isinstance(schema, Mapping):
        return True
    properties = schema.get("properties", {})
    closed = schema.get("additionalProperties") is False and set(schema.get("required", ())) == set(properties)
    parts = [*properties.values(), *schema.get("$defs", {}).values(), *schema.get("anyOf", ()), schema.get("items")]
    return (closed or schema.get("type") != "object") and all(map(can_be_strict, parts))


class OpenAiWire(Wire):
    def __init__(self, access: Access, options: LlmOptions) -> None:
        super().__init__(access, options)
        self._headers = {"content-type": "application/json"}
        if options.provider == "local":
            self._headers["connection"] = "close"  # see _stop_reusing_connections
        if access.key:
            self._headers["authorization"] = f"Bearer {access.key}"
        self._headers |= {name.lower(): value for name, value in access.headers.items()}
        # Looked up once: aiohttp's trust_env would do it on a thread for each request, and send .netrc passwords.
        url = urlsplit(access.url)
        self._proxy = None if access.is_loopback or proxy_bypass(url.netloc) else getproxies().get(url.scheme)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=KEEP_ALIVE_S),
            timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_TIMEOUT_S),
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    def standard_request(self, prompt: Prompt, question: str) -> dict[str, Any]:
        system = [{"role": "system", "content": prompt.system}] if prompt.system else []
        # OpenAI's newer models reject the old name, and some other servers reject or ignore the new one.
        is_openai = self.access.is_own_host("openai") or ".openai.azure.com/" in self.access.url
        fields: dict[str, Any] = {
            "model": self.options.model,
            "messages": [*system, *example_turns(prompt), {"role": "user", "content": question}],
            "max_completion_tokens" if is_openai else "max_tokens": self.max_tokens(prompt),
            "stream": True,
            "stream_options": {"include_usage": True},
            **self.options.model_dump(include={"temperature", "seed"}, exclude_none=True),
        }
        if prompt.schema is not None:
            schema = {"name": "answer", "schema": prompt.schema, "strict": can_be_strict(prompt.schema)}
            fields["response_format"] = {"type": "json_schema", "json_schema": schema}
        return fields

    def decoder(self) -> Decoder:
        return OpenAiDecoder()

    async def send(self, exchange: Exchange) -> None:
        try:
            async with self._session.post(
                f"{self.access.url}/chat/completions",
                data=exchange.upload(),
                headers=self._headers | {"content-length": str(len(exchange.body))},
                allow_redirects=False,
                proxy=self._proxy,
            ) as response:
                if response.headers.get("server") == "llama.cpp":
                    self._stop_reusing_connections(response)
                if response.status != 200:
                    raise await read_rejection(response.status, response.headers, response.content.iter_any())
                exchange.begin(response.headers)
                async for chunk in response.content.iter_any():
                    exchange.reader.feed(chunk)
        except (aiohttp.ClientError, HttpProcessingError, OSError) as error:
            raise exchange.broken(error) from None

    def _stop_reusing_connections(self, response: aiohttp.ClientResponse) -> None:
        """llama.cpp drops a connection after a stream without saying that it will."""
        self._headers["connection"] = "close"
        if response.connection and response.connection.protocol is not None:
            response.connection.protocol.force_close()

    async def aclose(self) -> None:
        await self._session.close()

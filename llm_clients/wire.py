"""What a protocol client does for an endpoint. To add a provider, subclass `Wire` and list it in providers.py."""

import secrets
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass
from typing import Any

import orjson

from llm_clients.access import Access
from llm_clients.errors import Cause, LlmError
from llm_clients.options import LlmOptions
from llm_clients.replies import Decoder, ReplyReader
from llm_clients.types import OnText, Prompt, Trace, Usage

CONNECT_TIMEOUT_S = 10.0
BYTES_PER_TOKEN = 3  # prose has about 4, figures and JSON fewer
_KEPT_PREFIXES = 32
_QUESTION = secrets.token_hex(16)  # marks the question's place in a serialised request


@dataclass(slots=True)
class _TextTimer:
    """Apart from its exchange, so that a request leaves no cycle for the garbage collector to stop a tick over."""

    trace: Trace
    clock: Callable[[], float]
    on_text: OnText | None
    characters: int = 0
    last_s: float = 0.0

    def __call__(self, piece: str) -> None:
        now_s = self.clock()
        if self.characters:
            self.trace.token_gaps_s.append(now_s - self.last_s)
        else:
            self.trace.first_token_s = now_s - self.trace.started_s
        self.last_s = now_s
        self.characters += len(piece)
        if self.on_text:
            self.on_text(piece)


class Exchange:
    """One request and its response. The wire reports each stage, and the exchange times it."""

    def __init__(
        self, wire: "Wire", prompt: Prompt, trace: Trace, clock: Callable[[], float], on_text: OnText | None = None
    ) -> None:
        self.prompt = prompt
        self.body = wire.body(prompt)
        self.max_tokens = wire.max_tokens(prompt)
        self.trace = trace
        self.response_headers: Mapping[str, str] = {}
        self._decoder = wire.decoder()
        self._text = _TextTimer(trace, clock, on_text)
        self.reader = ReplyReader(self._decoder, self.max_tokens, self._text)
        self._clock = clock

    async def upload(self) -> AsyncIterator[bytes]:
        """HTTP clients ask for the body once they have a connection, which is how we time that."""
        self.trace.connect_s = self._clock() - self.trace.started_s
        yield self.body

    def begin(self, headers: Mapping[str, str]) -> None:
        self.response_headers = headers
        self.reader.begin(headers.get("content-type", ""))

    def broken(self, error: BaseException) -> LlmError:
        if self.response_headers:
            return LlmError(Cause.TRUNCATED, "the connection broke during the reply")
        stage = "cannot connect" if self.trace.connect_s is None else "the connection broke"
        # Other errors' own words may quote a proxy's URL, with its password.
        return LlmError(Cause.CONNECTION, f"{stage}: {error if isinstance(error, OSError) else type(error).__name__}")

    def most_usage(self) -> Usage:
        """The dearest that this request could be, with room for what a provider adds to a prompt."""
        return Usage(cache_write_tokens=len(self.body) // 2 + 200, output_tokens=self.max_tokens)

    def count_usage(self) -> None:
        """An abandoned request may still be billed in full, so what is not known is guessed on the high side."""
        known, trace = self._decoder.usage, self.trace
        if known and self._decoder.usage_is_final:
            trace.usage = known
            return
        known = known or Usage(input_tokens=len(self.body) // BYTES_PER_TOKEN)
        whole = self._decoder.finished and not self._decoder.problem
        output = min(self._text.characters // BYTES_PER_TOKEN + 1, self.max_tokens) if whole else self.max_tokens
        trace.usage = Usage(known.input_tokens, known.cached_tokens, known.cache_write_tokens, output)
        trace.usage_is_estimate = True


class Wire(ABC):
    def __init__(self, access: Access, options: LlmOptions) -> None:
        self.access = access
        self.options = options
        self._prefixes: dict[object, tuple[bytes, bytes, Prompt]] = {}

    @abstractmethod
    def standard_request(self, prompt: Prompt, question: str) -> dict[str, Any]:
        """The JSON of a streamed request, before the user's changes."""

    @abstractmethod
    def decoder(self) -> Decoder: ...

    @abstractmethod
    async def send(self, exchange: Exchange) -> None:
        """Posts `exchange.upload()`, calls `begin`, and feeds the reader to the end. Raises only LlmError."""

    @abstractmethod
    async def aclose(self) -> None: ...

    def max_tokens(self, prompt: Prompt) -> int:
        return self.options.max_tokens or prompt.max_tokens

    @property
    def smallest_cached_tokens(self) -> int:
        """The shortest prefix that is billed as cached. This is OpenAI's, and counts only where that has a price."""
        return 1024

    def request(self, prompt: Prompt, question: str) -> dict[str, Any]:
        fields = self.standard_request(prompt, question)
        for name, value in self.options.extra_body.items():
            # Setting the effort must not lose the schema, which sits beside it.
            merges = name == "output_config" and isinstance(value, dict)
            fields[name] = fields.get(name, {}) | value if merges else value
        return {name: value for name, value in fields.items() if name not in self.options.omit_fields}

    def body(self, prompt: Prompt) -> bytes:
        """All but the question is serialised once."""
        key = (prompt.system, prompt.examples, id(prompt.schema), prompt.max_tokens)
        if (kept := self._prefixes.get(key)) is None:
            if len(self._prefixes) >= _KEPT_PREFIXES:
                del self._prefixes[next(iter(self._prefixes))]
            head, tail = orjson.dumps(self.request(prompt, _QUESTION), default=dict).split(orjson.dumps(_QUESTION))
            kept = self._prefixes[key] = head, tail, prompt  # holding the prompt keeps its schema's id from reuse
        return b"".join((kept[0], orjson.dumps(prompt.question), kept[1]))


def example_turns(prompt: Prompt) -> list[dict[str, Any]]:
    return [
        {"role": role, "content": text}
        for example in prompt.examples
        for role, text in zip(("user", "assistant"), example, strict=True)
    ]

"""Reads a reply from the bytes of a response, whatever the protocol."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import orjson

from llm_clients.errors import Cause, LlmError
from llm_clients.types import Usage

# What JSON of the wrong shape raises while it is picked apart.
WRONG_SHAPE = (ValueError, TypeError, LookupError, AttributeError)


def token_count(value: Any) -> int:
    if value is None:
        return 0
    if not isinstance(value, int) or value < 0:
        raise ValueError("not a token count")
    return value


class Decoder(ABC):
    """One protocol's reading of one reply."""

    def __init__(self) -> None:
        self.usage: Usage | None = None
        self.usage_is_final = False
        self.finished = False
        self.problem: LlmError | None = None  # raised at the end, so that the usage is still read

    @abstractmethod
    def event(self, event: Any) -> str:
        """The text that one event of a stream adds."""

    @abstractmethod
    def whole(self, reply: Any) -> str:
        """The text of a reply that was not streamed."""

    def hit_token_cap(self) -> None:
        self.problem = LlmError(Cause.TOO_LONG, "the reply was cut off at its token cap; llm.max_tokens raises it")

    def refused(self) -> None:
        self.problem = LlmError(Cause.REFUSAL, "the model refused to answer")


class EventSplitter:
    """Server-sent events: from chunks cut anywhere to each event's data."""

    def __init__(self) -> None:
        self._unended = bytearray()
        self._data: list[bytes] = []

    def feed(self, chunk: bytes) -> list[bytes]:
        if b"\n" not in chunk:
            self._unended += chunk
            return []
        *lines, rest = (bytes(self._unended) + chunk).split(b"\n")
        self._unended[:] = rest
        events = []
        for line in lines:
            if line.startswith(b"data:"):
                self._data.append(line[5:].strip())
            elif line.startswith(b"error:"):  # older llama.cpp, which then ends the stream as if all were well
                events.append(b'{"error":%b}' % line[6:])
            elif self._data and line in (b"", b"\r"):
                events.append(b"\n".join(self._data))
                self._data.clear()
        return events


class ReplyReader:
    """Limits are far above what `max_tokens` allows, and stop a server that ignores it."""

    def __init__(self, decoder: Decoder, max_tokens: int, on_text: Callable[[str], None]) -> None:
        self._decoder = decoder
        self._on_text = on_text
        self._bytes_left = 1_000_000 + 1000 * max_tokens
        self._characters_left = 4096 + 32 * max_tokens
        self._splitter = EventSplitter()
        self._unstreamed: bytearray | None = None
        self._pieces: list[str] = []

    def begin(self, content_type: str) -> None:
        if "json" in content_type:  # some gateways ignore `stream`
            self._unstreamed = bytearray()
        elif "html" in content_type:
            raise LlmError(Cause.MALFORMED, "the reply is a web page, not a model's answer")

    def feed(self, chunk: bytes) -> None:
        self._bytes_left -= len(chunk)
        if self._bytes_left < 0:
            raise LlmError(Cause.TOO_LONG, "the response went on far beyond its token cap")
        if self._unstreamed is not None:
            self._unstreamed += chunk
            return
        for data in self._splitter.feed(chunk):
            if data == b"[DONE]":
                self._decoder.finished = True
            elif data:
                self._decode(self._decoder.event, data)

    def finish(self) -> str:
        if self._unstreamed is not None:
            self._decode(self._decoder.whole, bytes(self._unstreamed))
        else:
            self.feed(b"\n")  # the last event may lack its blank line
        if self._decoder.problem:
            raise self._decoder.problem
        if not self._decoder.finished:
            raise LlmError(Cause.TRUNCATED, "the stream ended before the reply did")
        return "".join(self._pieces)

    def _decode(self, decode: Callable[[Any], str], data: bytes) -> None:
        try:
            piece = decode(orjson.loads(data))
            if not isinstance(piece, str):
                raise TypeError("not text")
        except WRONG_SHAPE:
            raise LlmError(Cause.MALFORMED, "the reply is not in this provider's protocol") from None
        if piece:
            self._characters_left -= len(piece)
            if self._characters_left < 0:
                raise LlmError(Cause.TOO_LONG, "the reply went on far beyond its token cap")
            self._pieces.append(piece)
            self._on_text(piece)

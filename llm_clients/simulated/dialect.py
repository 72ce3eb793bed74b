"""What the two protocols of the simulated endpoint have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

from llm_clients.replies import WRONG_SHAPE
from llm_clients.types import Prompt, Usage

Stop = Literal["done", "token_cap", "refusal"]


class Refused(Exception):
    """A request that gets an HTTP error."""

    def __init__(self, status: int, message: str, retry_after_s: int | None = None, out_of_money: bool = False) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after_s = retry_after_s
        self.out_of_money = out_of_money


@dataclass(frozen=True, slots=True)
class Asked:
    model: str
    prompt: Prompt
    streamed: bool
    wants_usage: bool
    smallest_cached_tokens: int | None  # None if the request does not ask for caching


@dataclass(frozen=True, slots=True)
class Answer:
    id: str
    asked: Asked
    text: str
    stop: Stop
    usage: Usage


class Dialect(ABC):
    request_id_header: str
    limit_header: str  # with a place for "limit" or "remaining"
    bills_cache_writes: bool

    @abstractmethod
    def read(self, body: Any, headers: Mapping[str, str]) -> Asked:
        """Raises Refused for what the real API is documented to reject."""

    @abstractmethod
    def error(self, refused: Refused) -> dict[str, Any]: ...

    @abstractmethod
    def whole(self, answer: Answer) -> dict[str, Any]: ...

    @abstractmethod
    def frame(self, event: dict[str, Any]) -> bytes: ...

    @abstractmethod
    def opening(self, answer: Answer) -> bytes: ...

    @abstractmethod
    def piece(self, answer: Answer, text: str) -> bytes: ...

    @abstractmethod
    def closing(self, answer: Answer) -> bytes: ...


def require(condition: object, message: str) -> None:
    if not condition:
        raise Refused(400, message)


@contextmanager
def refusing_wrong_shapes() -> Iterator[None]:
    try:
        yield
    except WRONG_SHAPE as error:
        raise Refused(400, f"a field is missing or of the wrong type: {error}") from None


def text_of(content: Any) -> str:
    return content if isinstance(content, str) else "".join(block["text"] for block in content)


def prompt_from(system: str, turns: list[Any], schema: Any, max_tokens: Any) -> Prompt:
    require(type(max_tokens) is int and max_tokens > 0, "max_tokens: must be a positive integer")
    require(turns, "messages: at least one message is required")
    texts = [text_of(turn["content"]) for turn in turns]
    return Prompt(system, tuple(zip(texts[:-1:2], texts[1::2], strict=False)), texts[-1], schema, max_tokens)


def subschemas(schema: Any) -> Iterator[Any]:
    yield schema
    named = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values()]
    for part in (*named, *schema.get("anyOf", ()), *([schema["items"]] if "items" in schema else ())):
        yield from subschemas(part)

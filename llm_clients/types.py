"""What callers hand to an endpoint, and what they get back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

OnText = Callable[[str], None]
"""Called with each new piece of a reply as it streams in."""


@dataclass(frozen=True, slots=True)
class Prompt:
    """`system` and `examples` are the prefix that many requests share and that endpoints cache.

    Pass the same `schema` object each time, unchanged: its serialised form is kept by identity.
    """

    system: str
    examples: tuple[tuple[str, str], ...]  # earlier turns: question, answer
    question: str
    schema: Mapping[str, Any] | None
    max_tokens: int


@dataclass(frozen=True, slots=True)
class Usage:
    """Tokens by the way they are billed. No token is counted twice."""

    input_tokens: int = 0  # neither read from the cache nor written to it
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0

    @property
    def prompt_tokens(self) -> int:
        return self.input_tokens + self.cached_tokens + self.cache_write_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input_tokens + other.input_tokens,
            self.cached_tokens + other.cached_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
            self.output_tokens + other.output_tokens,
        )


@dataclass(slots=True)
class Trace:
    """One request, filled in as it goes, so that a failed or cancelled one can be accounted for too.

    Times are seconds since `started_s`, and None for a stage that was not reached.
    """

    started_s: float = 0.0  # on the endpoint's clock, time.monotonic by default
    connect_s: float | None = None  # a connection is ready and the request is on its way
    first_token_s: float | None = None
    end_s: float | None = None  # finished, failed or abandoned
    token_gaps_s: list[float] = field(default_factory=list)  # between one piece of text and the next
    request_id: str = ""
    usage: Usage = Usage()
    usage_is_estimate: bool = False  # the endpoint did not say, or the request was abandoned
    cost_usd: float = 0.0
    repeated: bool = False  # the reply is the one that this very prompt got earlier, and nothing was sent


@dataclass(frozen=True, slots=True)
class Reply:
    text: str
    trace: Trace


@dataclass(frozen=True, slots=True)
class EndpointInfo:
    label: str  # for people, such as "anthropic:claude-haiku-5-5" or "simulated (not a language model)"
    is_language_model: bool
    budget_s: float  # a time from observation to action that this kind of endpoint can usually keep
    concurrency: int  # requests to keep open at most

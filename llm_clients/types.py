"""What callers hand to an endpoint, and what they get back."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class Prompt:
    """`system` and `examples` are the prefix that many requests share and that endpoints cache."""

    system: str
    examples: tuple[tuple[str, str], ...]  # earlier turns: question, answer
    question: str
    schema: Mapping[str, Any] | None
    max_tokens: int

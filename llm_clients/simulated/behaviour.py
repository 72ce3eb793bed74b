"""What the simulated endpoint answers, how late, and what goes wrong. Knows no HTTP."""

import asyncio
import math
import random
import re
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Any

from llm_clients.limiter import TokenBucket
from llm_clients.options import FaultKind, SimulatedOptions
from llm_clients.simulated.dialect import Answer, Asked, Dialect, Refused, Stop
from llm_clients.types import Prompt, Usage

Rules = Callable[[Prompt, Mapping[str, str]], str]

CHARACTERS_PER_TOKEN = 4
CACHE_LIFE_S = 300.0
LONGEST_CALM_LATENCY_S = 2.0

_HTTP_FAULTS: dict[str | None, Callable[[], Refused]] = {
    "rate_limited": lambda: Refused(429, "Rate limit exceeded", retry_after_s=1),
    "overloaded": lambda: Refused(529, "Overloaded"),
    "server_error": lambda: Refused(500, "Internal server error"),
    "spend_limit": lambda: Refused(429, "This account has reached its spend limit", out_of_money=True),
}
_TEXT_FAULTS: dict[str | None, Callable[[str], str]] = {
    "refusal": lambda text: "",
    "fenced": lambda text: f"Here is my answer:\n```json\n{text}\n```",
    "wrong_case": lambda text: re.sub(r'"\w+"', lambda word: word[0].title(), text),
    "babble": lambda text: "Well, that depends on many things, and who is to say?",
}


def _tokens(characters: int) -> int:
    return math.ceil(characters / CHARACTERS_PER_TOKEN)


class Behaviour:
    def __init__(self, options: SimulatedOptions, rules: Rules) -> None:
        self.options = options
        self.slots = _slots(options)
        self.stats = {"requests": 0, "rate_limited": 0, "open": 0, "most_open": 0}
        self._rules = rules
        self._random = random.Random(options.seed)
        self._bucket = TokenBucket(burst_s=1.0)
        self._cached_until_s: dict[int, float] = {}
        self._calm = False
        self._faults_began_s: float | None = None
        self._answers = 0

    def change(self, options: SimulatedOptions) -> None:
        if options.faults != self.options.faults:
            self._faults_began_s = None
        if options.slots != self.options.slots:
            self.slots = _slots(options)
        self.options = options

    def set_calm(self, calm: bool) -> None:
        self._calm = calm

    def draw_latency_s(self) -> float:
        latency_s = self.options.latency_s * self._random.lognormvariate(0.0, self.options.latency_sigma)
        return min(latency_s, LONGEST_CALM_LATENCY_S) if self._calm else latency_s

    def draw_fault(self) -> FaultKind | None:
        """Raises the faults that are HTTP errors."""
        if self._calm:
            return None
        self._faults_began_s = self._faults_began_s or time.monotonic()
        age_s = time.monotonic() - self._faults_began_s
        for fault in self.options.faults:
            if fault.from_s <= age_s < (fault.until_s or math.inf) and self._random.random() < fault.rate:
                if fault.kind in _HTTP_FAULTS:
                    raise _HTTP_FAULTS[fault.kind]()
                return fault.kind
        return None

    def keep_to_rate_limit(self) -> None:
        if rate := self.options.requests_per_s:
            if wait_s := self._bucket.wait_s(rate, time.monotonic()):
                raise Refused(429, "Rate limit exceeded", retry_after_s=math.ceil(wait_s))
            self._bucket.take()

    def limit_headers(self, dialect: Dialect) -> dict[str, str]:
        if not (rate := self.options.requests_per_s):
            return {}
        figures = {"limit": rate * 60, "remaining": int(self._bucket.level(rate, time.monotonic()))}
        return {dialect.limit_header.format(name): f"{figure:g}" for name, figure in figures.items()}

    def answer(self, asked: Asked, dialect: Dialect, fault: FaultKind | None) -> Answer:
        try:
            text = self._rules(asked.prompt, self.options.settings)
        except Exception as error:
            raise Refused(400, f"the simulated endpoint's rules failed: {error!r}") from error
        text = _TEXT_FAULTS.get(fault, str)(text)
        room = asked.prompt.max_tokens * CHARACTERS_PER_TOKEN
        stop: Stop = "refusal" if fault == "refusal" else "token_cap" if len(text) > room else "done"
        self._answers += 1
        usage = self._prompt_usage(asked, dialect) + Usage(output_tokens=_tokens(len(text[:room])))
        return Answer(f"{self._answers:08d}", asked, text[:room], stop, usage)

    def _prompt_usage(self, asked: Asked, dialect: Dialect) -> Usage:
        prompt, now_s = asked.prompt, time.monotonic()
        shared = _tokens(len(prompt.system) + sum(len(question) + len(answer) for question, answer in prompt.examples))
        own = _tokens(len(prompt.question))
        if asked.smallest_cached_tokens is None or shared < asked.smallest_cached_tokens:
            return Usage(shared + own)
        key = hash((asked.model, prompt.system, prompt.examples, repr(prompt.schema)))
        is_hit = self._cached_until_s.get(key, 0.0) > now_s
        self._cached_until_s[key] = now_s + CACHE_LIFE_S
        if is_hit:
            return Usage(own, cached_tokens=shared)
        return Usage(own, cache_write_tokens=shared) if dialect.bills_cache_writes else Usage(shared + own)


def _slots(options: SimulatedOptions) -> AbstractAsyncContextManager[Any]:
    return asyncio.Semaphore(options.slots) if options.slots else nullcontext()

"""A model behind a wire, with its rate limiter and ledger."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import anyio

from llm_clients.errors import BadLlmInput, Cause, LlmError
from llm_clients.ledger import Ledger, cost_usd
from llm_clients.limiter import RateLimiter
from llm_clients.options import Prices
from llm_clients.rejections import Rejection
from llm_clients.types import EndpointInfo, OnText, Prompt, Reply, Trace, Usage
from llm_clients.wire import Exchange, Wire

if TYPE_CHECKING:
    from llm_clients.simulated.launch import Simulator

RunBatch = Callable[["Endpoint", Sequence[Prompt], float], Awaitable[list[Reply | LlmError]]]

ATTEMPTS = 5
CHECK_ATTEMPTS = 3
FIRST_BACKOFF_S = 0.25
_WRONG_OPTIONS = {Cause.AUTH, Cause.NOT_FOUND, Cause.BAD_REQUEST, Cause.MALFORMED, Cause.TOO_LONG}


@dataclass
class Endpoint:
    wire: Wire
    info: EndpointInfo
    prices: Prices | None
    ledger: Ledger
    limiter: RateLimiter
    check_timeout_s: float = 30.0
    run_batch: RunBatch | None = None
    simulator: "Simulator | None" = None
    clock: Callable[[], float] = time.monotonic
    _slots: asyncio.Semaphore = field(init=False)

    def __post_init__(self) -> None:
        self._slots = asyncio.Semaphore(self.info.concurrency)

    @property
    def is_paid(self) -> bool:
        return cost_usd(Usage(1, 1, 1, 1), self.prices) > 0

    def cost_per_request_usd(self, prompt: Prompt) -> float:
        """A guess, for a warm cache, a reply as long as the longest example, and half of any room left to think."""
        prefix = (len(prompt.system) + sum(len(question + answer) for question, answer in prompt.examples)) // 4
        cached = prefix if prefix >= self.wire.smallest_cached_tokens else 0
        reply = max((len(answer) // 4 for _, answer in prompt.examples), default=prompt.max_tokens // 2)
        thinking = max(0, self.wire.max_tokens(prompt) - prompt.max_tokens) // 2
        return cost_usd(Usage(prefix - cached + len(prompt.question) // 4, cached, 0, reply + thinking), self.prices)

    def cap_lasts_s(self, prompt: Prompt, requests_per_s: float) -> float | None:
        """How long the money that is left should last, at this demand or the rate limit. None if nothing is spent."""
        usd_per_s = self.cost_per_request_usd(prompt) * min(requests_per_s, self.limiter.rate_per_s or requests_per_s)
        return max(0.0, self.ledger.cap_usd - self.ledger.cost_usd) / usd_per_s if usd_per_s else None

    async def complete(self, prompt: Prompt, on_text: OnText | None = None, trace: Trace | None = None) -> Reply:
        """One attempt with no deadline, for a caller who has already taken a turn from the limiter."""
        trace = trace or Trace()
        trace.started_s = self.clock()
        exchange = Exchange(self.wire, prompt, trace, self.clock, on_text)
        most_usd = cost_usd(exchange.most_usage(), self.prices)
        await self.ledger.reserve(most_usd)
        self.limiter.note_sent(trace.started_s)
        failure = None
        try:
            await self.wire.send(exchange)
            return Reply(exchange.reader.finish(), trace)
        except LlmError as error:
            failure = error
            raise self.explain(error) from None
        finally:
            trace.end_s = self.clock() - trace.started_s
            self._account(exchange, failure)
            self.ledger.release(most_usd)

    async def ask(self, prompt: Prompt, timeout_s: float = 120.0) -> Reply:
        """Waits its turn, and tries again when the endpoint is at fault."""
        return await self._persist(lambda: self.complete(prompt), ATTEMPTS, timeout_s)

    async def ask_many(
        self, prompts: Sequence[Prompt], timeout_s: float = 120.0, batch: bool = False
    ) -> list[Reply | LlmError]:
        """A reply or an error for each prompt, in order. `timeout_s` is for them all."""
        if batch:
            if self.run_batch is None:
                raise BadLlmInput(Cause.SETUP, f"{self.info.label} has no Message Batches; anthropic does")
            return await self.run_batch(self, prompts, timeout_s)

        async def outcome(prompt: Prompt) -> Reply | LlmError:
            try:
                return await self.ask(prompt, timeout_s)
            except LlmError as error:
                return error

        return await asyncio.gather(*map(outcome, prompts))

    async def check(self, prompt: Prompt) -> Reply:
        """Proves the key, URL and model with a real prompt, which also warms the endpoint's cache.

        Raises BadLlmInput if the options are wrong, and a plain LlmError if the endpoint is only unwell.
        """
        trace = Trace()

        async def attempt() -> Reply:
            nonlocal trace
            trace, pieces = Trace(), list[str]()
            try:
                return await self.complete(prompt, pieces.append, trace)
            except LlmError as error:
                if error.cause is Cause.TOO_LONG and pieces:  # long-winded, but working
                    return Reply("".join(pieces), trace)
                raise

        try:
            async with self.simulator.calm() if self.simulator else nullcontext():
                return await self._persist(attempt, CHECK_ATTEMPTS, self.check_timeout_s)
        except LlmError as error:
            if error.cause in _WRONG_OPTIONS or (error.cause is Cause.CONNECTION and trace.connect_s is None):
                raise BadLlmInput(error.cause, error.message) from None
            raise

    def explain(self, error: LlmError) -> LlmError:
        """The error as users see it: one safe line that says where, and what to look at."""
        access = self.wire.access
        advice = {
            Cause.AUTH: access.key_advice,
            Cause.NOT_FOUND: "check the model's name and the base URL, which ends in /v1 for openai only",
        }.get(error.cause)
        message = access.printable(f"{self.info.label} at {access.url}: {error}")
        return LlmError(error.cause, f"{message} ({advice})" if advice else message, error.retry_after_s)

    def _account(self, exchange: Exchange, failure: LlmError | None) -> None:
        trace = exchange.trace
        headers = failure.headers if isinstance(failure, Rejection) else exchange.response_headers
        trace.request_id = self.wire.access.printable(headers.get("request-id") or headers.get("x-request-id", ""))
        self.limiter.note_headers(headers)
        if trace.connect_s is not None and not isinstance(failure, Rejection):
            exchange.count_usage()
            trace.cost_usd = cost_usd(trace.usage, self.prices)
        self.ledger.charge(trace)
        if failure and failure.cause is Cause.RATE_LIMITED:
            self.limiter.note_refused(trace.started_s, failure.retry_after_s)
        elif trace.first_token_s is not None:
            self.limiter.note_served(trace.started_s, trace.usage)

    async def _persist(self, attempt: Callable[[], Awaitable[Reply]], attempts: int, timeout_s: float) -> Reply:
        last: LlmError | None = None
        with anyio.move_on_after(timeout_s):
            async with self._slots:
                for failures in range(attempts):
                    while not self.limiter.try_take():
                        await asyncio.sleep(self.limiter.wait_s())
                    try:
                        return await attempt()
                    except LlmError as error:
                        if not error.transient or failures + 1 == attempts:
                            raise
                        last = error
                    await asyncio.sleep(last.retry_after_s or FIRST_BACKOFF_S * 2**failures)
        raise last or self.explain(LlmError(Cause.TIMEOUT, f"no answer within {timeout_s:g} s"))

"""A worker's side of the models: endpoints whose requests the sweep makes for it."""

import asyncio
import itertools
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import fields
from typing import cast

from llm_clients.endpoint import Endpoint
from llm_clients.ledger import Ledger
from llm_clients.limiter import RateLimiter
from llm_clients.options import LlmOptions
from llm_clients.types import EndpointInfo, OnText, Prompt, Reply, Trace
from llm_clients.wire import Wire
from surreal_async.sweep.messages import Answer, Call, Cancel, Channel, Charge, Open, Piece


class Relay:
    def __init__(self, channel: Channel) -> None:
        self._channel, self._serials = channel, itertools.count()
        self._waiting: dict[int, tuple[asyncio.Future[Answer], OnText | None]] = {}
        self._ledgers: dict[int, Ledger] = {}

    @asynccontextmanager
    async def open(self, options: LlmOptions, rules: str | None, ledger: Ledger) -> AsyncIterator[Endpoint]:
        answer = await self.exchange(lambda serial: Open(serial, options, rules))
        self._ledgers[answer.serial] = ledger
        try:
            yield _RelayedEndpoint(self, answer.serial, ledger, *answer.value)
        finally:
            del self._ledgers[answer.serial]
            self._channel.send(Cancel(answer.serial))

    async def exchange(
        self, message: Callable[[int], Open | Call], on_text: OnText | None = None, trace: Trace | None = None
    ) -> Answer:
        serial, future = next(self._serials), asyncio.Future[Answer]()
        self._waiting[serial] = future, on_text
        self._channel.send(message(serial))
        try:
            answer = await future
        except asyncio.CancelledError:
            self._channel.send(Cancel(serial))
            raise
        finally:
            del self._waiting[serial]
        if trace and answer.trace:
            _fill_in(trace, answer.trace, answer.waited_s)
        if answer.error:
            raise answer.error
        return answer

    def take(self, message: Piece | Answer | Charge) -> None:
        if isinstance(message, Charge):
            if ledger := self._ledgers.get(message.endpoint):
                ledger.charge(message.trace)
        elif waiting := self._waiting.get(message.serial):
            future, on_text = waiting
            if isinstance(message, Piece) and on_text:
                on_text(message.text)
            elif isinstance(message, Answer) and not future.done():
                future.set_result(message)


class _RelayedEndpoint(Endpoint):
    """Its limiter and ledger are this run's share and tally. Those that bind are the sweep's."""

    def __init__(self, relay: Relay, serial: int, ledger: Ledger, info: EndpointInfo, per_s: float | None) -> None:
        super().__init__(cast(Wire, None), info, None, ledger, RateLimiter(per_s))
        self._relay, self._serial = relay, serial

    async def complete(self, prompt: Prompt, on_text: OnText | None = None, trace: Trace | None = None) -> Reply:
        return await self._call(Call(0, self._serial, "stream" if on_text else "complete", prompt), on_text, trace)

    async def ask(self, prompt: Prompt, timeout_s: float = 120.0) -> Reply:
        return await self._call(Call(0, self._serial, "ask", prompt, timeout_s))

    async def check(self, prompt: Prompt) -> Reply:
        return await self._call(Call(0, self._serial, "check", prompt))

    async def _call(self, call: Call, on_text: OnText | None = None, trace: Trace | None = None) -> Reply:
        trace = trace or Trace()
        trace.started_s = self.clock()
        answer = await self._relay.exchange(lambda serial: call._replace(serial=serial), on_text, trace)
        return Reply(answer.value, trace)


def _fill_in(ours: Trace, theirs: Trace, waited_s: float) -> None:
    """Their clock may be another machine's, so only durations carry over."""
    for name in {field.name for field in fields(Trace)} - {"started_s"}:
        value = getattr(theirs, name)
        setattr(ours, name, value + waited_s if name.endswith("_s") and isinstance(value, float) else value)

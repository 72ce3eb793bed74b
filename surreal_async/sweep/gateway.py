"""The sweep's side of the models. Every worker's requests pass through here, so one limit and one cap hold."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import anyio
from anyio.abc import TaskGroup

from llm_clients.endpoint import Endpoint
from llm_clients.errors import LlmError
from llm_clients.ledger import Ledger
from llm_clients.limiter import RateLimiter
from llm_clients.options import LlmOptions
from llm_clients.providers import open_endpoint
from llm_clients.types import Reply, Trace
from surreal_async.sweep.answers import Answers
from surreal_async.sweep.messages import Answer, Call, Cancel, Channel, Charge, Open, Piece
from surreal_async.sweep.spending import Account

log = logging.getLogger(__name__)


class Shared(NamedTuple):
    endpoint: Endpoint
    options: LlmOptions
    slots: asyncio.Semaphore


class Gateway:
    """`tasks` holds the endpoints open until it is cancelled."""

    def __init__(self, tasks: TaskGroup, ledger: Ledger, workers: int) -> None:
        self.ledger, self.workers = ledger, workers
        self._tasks = tasks
        self._limiters: dict[object, RateLimiter] = {}
        self._open: dict[str, Shared] = {}
        self._has_warned = False
        self._opening = asyncio.Lock()

    @asynccontextmanager
    async def lend(self, options: LlmOptions, rules: str | None) -> AsyncIterator[Shared]:
        if options.provider == "simulated":  # its faults are timed from its start, so each run has its own
            async with open_endpoint(options, rules) as endpoint:
                yield self._share(endpoint, options)
            return
        key = repr((options, [secret.get_secret_value() for secret in options.headers.values()]))
        async with self._opening:
            if key not in self._open:
                self._open[key] = await self._tasks.start(self._hold, options)
        yield self._open[key]

    async def _hold(self, options: LlmOptions, *, task_status: anyio.abc.TaskStatus[Shared]) -> None:
        async with open_endpoint(options) as endpoint:
            task_status.started(self._share(endpoint, options))
            await anyio.sleep_forever()

    def _share(self, endpoint: Endpoint, options: LlmOptions) -> Shared:
        """A limit that the user sets holds for all models that have it; one that is learned, for its model."""
        if endpoint.is_paid and not self._has_warned:
            self._has_warned = True
            log.warning(
                f"This sweep is billed. All its runs share a cap of ${self.ledger.cap_usd:g} (llm.max_spend_usd), "
                f"of which ${self.ledger.cost_usd:.2f} is spent."
            )
        whose = options.requests_per_s or (endpoint.wire.access.url, options.model)
        endpoint.limiter = self._limiters.setdefault(whose, endpoint.limiter)
        return Shared(endpoint, options, asyncio.Semaphore(endpoint.info.concurrency))


class Desk:
    """Serves one run's requests, each as a task in `tasks`."""

    def __init__(self, gateway: Gateway, channel: Channel, tasks: TaskGroup, answers: Answers | None) -> None:
        self.shared_answers = 0
        self.cost_usd = 0.0
        self._gateway, self._channel, self._tasks, self._answers = gateway, channel, tasks, answers
        self._lent: dict[int, Shared] = {}
        self._scopes: dict[int, anyio.CancelScope] = {}

    def take(self, message: Open | Call | Cancel) -> None:
        if isinstance(message, Cancel):
            if scope := self._scopes.get(message.serial):
                scope.cancel()
            return
        self._scopes[message.serial] = anyio.CancelScope()
        if isinstance(message, Open):
            self._tasks.start_soon(self._serve, message.serial, partial(self._open, message))
        else:
            self._tasks.start_soon(
                self._serve, message.serial, partial(self._call, message, self._lent[message.endpoint])
            )

    async def _serve(self, serial: int, work: Callable[[], Awaitable[None]]) -> None:
        with self._scopes[serial]:
            await work()
        del self._scopes[serial]

    async def _open(self, message: Open) -> None:
        async with AsyncExitStack() as stack:
            try:
                shared = await stack.enter_async_context(self._gateway.lend(message.options, message.rules))
            except LlmError as error:
                self._channel.send(Answer(message.serial, None, error))
                return
            account = Account(self._gateway.ledger, partial(self._charged, message.serial))
            self._lent[message.serial] = shared._replace(endpoint=replace(shared.endpoint, ledger=account))
            per_s = message.options.requests_per_s
            self._channel.send(Answer(message.serial, (shared.endpoint.info, per_s and per_s / self._gateway.workers)))
            await anyio.sleep_forever()

    def _charged(self, endpoint: int, trace: Trace) -> None:
        self.cost_usd += trace.cost_usd
        self._channel.send(Charge(endpoint, trace))

    async def _call(self, call: Call, shared: Shared) -> None:
        came_s, trace, text, failure = time.monotonic(), Trace(), None, None
        try:
            reply = await (self._once if self._answers and call.method == "ask" else self._request)(call, shared, trace)
            text, trace = reply.text, reply.trace
        except LlmError as error:
            failure = error
        self._channel.send(Answer(call.serial, text, failure, trace, max(trace.started_s - came_s, 0.0)))

    async def _once(self, call: Call, shared: Shared, trace: Trace) -> Reply:
        assert self._answers
        key = self._answers.key(shared.options, call.prompt)
        if self._answers.get(key) is None:
            async with shared.slots:
                if self._answers.get(key) is None:  # another run may have asked while this one waited
                    reply = await shared.endpoint.ask(call.prompt, call.timeout_s)
                    return Reply(self._answers.keep(key, call.prompt, reply.text), reply.trace)
        self.shared_answers += 1
        return Reply(self._answers.get(key) or "", Trace(repeated=True))

    async def _request(self, call: Call, shared: Shared, trace: Trace) -> Reply:
        endpoint = shared.endpoint
        async with shared.slots:  # a timeout starts after this, or a busy sweep would change the results
            if call.method == "check":
                return await endpoint.check(call.prompt)
            if call.method == "ask":
                return await endpoint.ask(call.prompt, call.timeout_s)
            while not endpoint.limiter.try_take():
                await asyncio.sleep(endpoint.limiter.wait_s())
            on_text = partial(self._stream, call.serial) if call.method == "stream" else None
            return await endpoint.complete(call.prompt, on_text, trace)

    def _stream(self, serial: int, text: str) -> None:
        self._channel.send(Piece(serial, text))

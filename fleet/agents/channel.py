"""The requests to one endpoint: each is a task with a wall timeout. Subclasses decide what is sent, and when."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cached_property, partial
from typing import Protocol

from fleet.agents.decision import Question, Request
from fleet.agents.options import DecisionOptions
from fleet.agents.waiting import Queue
from llm_clients.endpoint import Endpoint
from llm_clients.errors import Cause, LlmError
from llm_clients.types import Prompt


class Listener(Protocol):
    def sending(self, questions: list[Question]) -> tuple[Request, Prompt]: ...
    def streamed(self, request: Request, piece: str) -> None: ...
    def finished(self, request: Request) -> None: ...
    def shed(self, question: Question) -> None: ...


class Channel(ABC):
    def __init__(
        self, name: str, endpoint: Endpoint, listener: Listener, options: DecisionOptions, budget_s: float
    ) -> None:
        self.name = name
        self.endpoint = endpoint
        self.queue = Queue(options.near_ego_m)
        self.tasks: dict[Request, asyncio.Task[None]] = {}  # oldest first
        self.halted: LlmError | None = None
        self._listener = listener
        self._options = options
        self._budget_s = budget_s
        self._batch_size = 1 if options.raw else options.drivers_per_request
        self._paused = False
        self._closing = False

    @abstractmethod
    def dispatch(self, now_s: float) -> None:
        """Send what can be sent of the queue. Called once a tick, so a paused world sends nothing."""

    @abstractmethod
    async def _call(self, request: Request, prompt: Prompt) -> None:
        """Fill in the request's text, or raise LlmError."""

    def has_room(self) -> bool:
        """Whether a question that nobody strictly needs could go out now; if so, `send_spare` must follow."""
        return False

    def send_spare(self, question: Question) -> None:
        self.queue.put(question)

    def worth_joining(self, request: Request) -> bool:
        return True

    def withdraw(self, question: Question) -> None:
        self.queue.remove(question)

    def shed_unsent(self) -> None:
        while (question := self.queue.first()) is not None:
            self._listener.shed(question)

    @asynccontextmanager
    async def set_aside(self) -> AsyncIterator[None]:
        """Leave a one-slot endpoint to the coach: taking turns would make it read each prefix again and again."""
        self._paused = self.endpoint.info.concurrency == 1
        try:
            if self._paused and self.tasks:
                await asyncio.wait(self.tasks.values())
            yield
        finally:
            self._paused = False

    async def close(self) -> None:
        self._closing = True
        for task in self.tasks.values():
            task.cancel()
        if self.tasks:
            await asyncio.wait(self.tasks.values())

    def _launch(self, questions: list[Question]) -> Request:
        request, prompt = self._listener.sending(questions)
        task = self.tasks[request] = asyncio.create_task(self._call(request, prompt))
        task.add_done_callback(partial(self._collect, request))
        return request

    def _take_batch(self) -> list[Question]:
        batch: list[Question] = []
        while len(batch) < self._batch_size and (question := self.queue.first()) is not None:
            self.queue.remove(question)
            batch.append(question)
        return batch

    async def _complete(self, request: Request, prompt: Prompt) -> None:
        # With the action last, one driver's stream holds nothing to act on before its end.
        early = self._options.act_early and request.askers[0].prompter.action_comes_early
        on_text = partial(self._listener.streamed, request) if early else None
        request.text = (await self.endpoint.complete(prompt, on_text, request.trace)).text

    def _start_timer(self, request: Request) -> None:
        task = self.tasks[request]
        timer = asyncio.get_running_loop().call_later(self._options.timeout_s, task.cancel)
        task.add_done_callback(lambda _: timer.cancel())

    def _collect(self, request: Request, task: asyncio.Task[None]) -> None:
        del self.tasks[request]
        if task.cancelled():
            request.cancelled = self._closing
            request.error = LlmError(Cause.TIMEOUT, f"{self.name} gave no answer in time")
        elif (error := task.exception()) is not None:
            request.error = error if isinstance(error, LlmError) else LlmError(Cause.MALFORMED, repr(error))
        # One prompt, with a user's instruction in it, may be refused while all others pass.
        if request.error and request.error.fatal and request.error.cause is not Cause.BAD_REQUEST:
            self.halted = self.halted or request.error
        self._ended(request)

    def _ended(self, request: Request) -> None:
        self._listener.finished(request)


class RawChannel(Channel):
    """For profiling: every question is sent, however late, and waits its turn for the endpoint's limits."""

    @cached_property
    def _slots(self) -> asyncio.Semaphore:
        return asyncio.Semaphore(self.endpoint.info.concurrency)

    @cached_property
    def _turn(self) -> asyncio.Lock:
        return asyncio.Lock()

    def dispatch(self, now_s: float) -> None:
        for _ in range(0 if self.halted else min(len(self.queue), self._options.starts_per_tick)):
            self._start_timer(self._launch(self._take_batch()))

    async def _call(self, request: Request, prompt: Prompt) -> None:
        async with self._slots:
            async with self._turn:
                while not self.endpoint.limiter.try_take():
                    await asyncio.sleep(self.endpoint.limiter.wait_s())
            await self._complete(request, prompt)

"""Sending in lockstep: every question goes out, and its answer is held back until a set simulated time."""

import asyncio
import time
from collections import deque

from fleet.agents.channel import Channel, Listener
from fleet.agents.decision import EPSILON_S, Request
from fleet.agents.options import DecisionOptions
from fleet.agents.pacing import Window
from llm_clients.endpoint import Endpoint
from llm_clients.types import Prompt


class LockstepChannel(Channel):
    def __init__(
        self, name: str, endpoint: Endpoint, listener: Listener, options: DecisionOptions, budget_s: float
    ) -> None:
        super().__init__(name, endpoint, listener, options, budget_s)
        self._held: deque[Request] = deque()
        self._window = Window(endpoint.info.concurrency, options.timeout_s / 4)  # in wall time
        self._open = 0
        self._turn = asyncio.Lock()
        self._freed = asyncio.Event()

    def dispatch(self, now_s: float) -> None:
        while not self.halted and (batch := self._take_batch()):
            self._held.append(self._launch(batch))

    async def wait_for_due(self, now_s: float) -> list[Request]:
        due = []
        for request in self._held:
            if request.sent_t_s + self._options.lockstep_latency_s > now_s + EPSILON_S:
                break
            due.append(request)
        if running := [self.tasks[request] for request in due if request in self.tasks]:
            await asyncio.wait(running)
        return due

    def deliver(self, due: list[Request]) -> None:
        for _ in due:
            self._listener.finished(self._held.popleft())

    async def close(self) -> None:
        await super().close()
        for request in self._held:
            request.cancelled = True
        self.deliver(list(self._held))

    async def _call(self, request: Request, prompt: Prompt) -> None:
        # The timeout starts after the wait for a place, or a slow machine would change the results.
        async with self._turn:
            while self._open >= self._window.size:
                self._freed.clear()
                await self._freed.wait()
            self._open += 1
        started_s = time.monotonic()
        try:
            if self.halted:
                raise self.halted
            reply = await self.endpoint.ask(prompt, self._options.timeout_s)
            request.text, request.trace = reply.text, reply.trace
            self._window.answered(time.monotonic() - started_s, self._open)
        finally:
            self._open -= 1
            self._freed.set()

    def _ended(self, request: Request) -> None:
        """It stays held until it is due."""

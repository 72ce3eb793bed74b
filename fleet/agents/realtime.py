"""Sending in real time: only what the endpoint can answer within its budget.

Latency is measured in simulated time, like the budget, so a slowed world simply sees a faster endpoint.
"""

import math

from fleet.agents.channel import Channel, Listener
from fleet.agents.decision import EPSILON_S, Question, Request
from fleet.agents.options import DecisionOptions
from fleet.agents.pacing import BackOff, Window
from llm_clients.endpoint import Endpoint
from llm_clients.errors import Cause
from llm_clients.types import Prompt


class RealtimeChannel(Channel):
    def __init__(
        self, name: str, endpoint: Endpoint, listener: Listener, options: DecisionOptions, budget_s: float
    ) -> None:
        super().__init__(name, endpoint, listener, options, budget_s)
        self._window = Window(endpoint.info.concurrency, budget_s)
        self._back_off = BackOff()
        self._now_s = 0.0
        self._starts_left = 0
        self._last_start_s = -math.inf
        self._silent_since_s = math.inf  # the first start since the last answer
        self._forming: list[Question] | None = None  # the next request, whose place is already taken

    def dispatch(self, now_s: float) -> None:
        self._now_s = now_s
        self._starts_left = self._options.starts_per_tick
        if self._forming is not None and now_s - self._last_start_s >= self._linger_s():
            self._send_forming()
        while (question := self.queue.first()) is not None:
            if self._too_late(question):
                self._listener.shed(question)
            elif self._reserve():
                self.queue.remove(question)
                self.send_spare(question)
            else:
                break

    def has_room(self) -> bool:
        return not self.queue and self._reserve()

    def send_spare(self, question: Question) -> None:
        assert self._forming is not None
        self._forming.append(question)
        if len(self._forming) == self._batch_size:
            self._send_forming()

    def worth_joining(self, request: Request) -> bool:
        return self._now_s - request.sent_t_s <= self._patience_s()

    def withdraw(self, question: Question) -> None:
        super().withdraw(question)
        if self._forming and question in self._forming:
            self._forming.remove(question)

    def shed_unsent(self) -> None:
        super().shed_unsent()
        for question in list(self._forming or ()):
            self._listener.shed(question)

    async def _call(self, request: Request, prompt: Prompt) -> None:
        await self._complete(request, prompt)

    def _linger_s(self) -> float:
        """How long a request waits for more drivers."""
        return min(self._budget_s / 10, (self._budget_s - self._window.expected_s) / 4)

    def _patience_s(self) -> float:
        return max(self._budget_s, 2 * self._window.expected_s)

    def _too_late(self, question: Question) -> bool:
        """When no question at all could make its budget, they stay queued, for the probe to take the best."""
        if not question.waiters or self._window.expected_s > self._budget_s:
            return False
        return self._now_s + self._window.expected_s > question.waiters[-1].deadline_s + EPSILON_S

    def _reserve(self) -> bool:
        if self._forming is None and self._may_start() and self.endpoint.limiter.try_take():
            self._forming = []
            self._starts_left -= 1
            self._last_start_s = self._now_s
        return self._forming is not None

    def _may_start(self) -> bool:
        if self.halted or self._paused or not self._starts_left or self._now_s < self._back_off.until_s:
            return False
        if not self.tasks:
            return True
        silent = self._now_s - self._silent_since_s > self._patience_s()
        doubtful = silent or self._back_off.failing or self._window.expected_s > self._budget_s
        if not doubtful and len(self.tasks) < self._window.size:
            return True
        return self._may_probe()

    def _may_probe(self) -> bool:
        """Requests that hang must not hide an endpoint's return."""
        if self._now_s - self._last_start_s <= self._patience_s():
            return False
        if len(self.tasks) < self.endpoint.info.concurrency:
            return True
        if len(self.tasks) > 1:  # a lone slot is left to the wall timeout: it may be reading a long prefix
            next(iter(self.tasks.values())).cancel()
        return False

    def _send_forming(self) -> None:
        questions, self._forming = self._forming, None
        if questions:
            self._silent_since_s = min(self._silent_since_s, self._now_s)
            request = self._launch(questions)
            request.open_at_start = len(self.tasks)
            self._start_timer(request)

    def _ended(self, request: Request) -> None:
        error = request.error
        if error is None or not (error.transient or error.fatal):
            self._answered(request)
        elif error.cause is not Cause.RATE_LIMITED and not request.overtaken:  # the limiter learns from a 429
            self._back_off.failed(self._now_s, request.sent_t_s)
            if error.cause is Cause.OVERLOADED:
                self._window.shrink()
        if not self.tasks:
            self._silent_since_s = math.inf
        super()._ended(request)

    def _answered(self, request: Request) -> None:
        latency_s = self._now_s - request.sent_t_s
        self._window.answered(latency_s, request.open_at_start)
        self._back_off.succeeded()
        self._silent_since_s = math.inf
        for older, task in self.tasks.items():
            if request.sent_t_s - older.sent_t_s <= self._patience_s():
                break
            older.overtaken = True
            task.cancel()

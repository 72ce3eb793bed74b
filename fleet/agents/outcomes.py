"""How a decision ends: with an answer in the inbox, or without."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from fleet.agents.decision import Decision, Recollection, Request
from fleet.agents.journal import Journal
from fleet.agents.replies import Reply
from fleet.inbox import Answer, Expiry, Inbox
from fleet.scene import Source
from llm_clients.errors import Cause

_FAILURES = {Cause.TIMEOUT: "timeout", Cause.REFUSAL: "refused", Cause.TOO_LONG: "invalid"}


def failure_of(request: Request) -> str:
    """The outcome of a question that this request did not answer in time."""
    if request.cancelled:
        return "cancelled"
    return "invalid" if request.error is None else _FAILURES.get(request.error.cause, "error")


class Outcomes:
    def __init__(self, inbox: Inbox, journal: Journal, on_applied: Callable[[Decision], None]) -> None:
        self._inbox = inbox
        self._held: list[Answer | Expiry] | None = None
        self._journal = journal
        self._on_applied = on_applied

    @contextmanager
    def in_driver_order(self) -> Iterator[None]:
        self._held = []
        try:
            yield
        finally:
            held, self._held = self._held, None
            self._inbox.extend(sorted(held, key=lambda item: item.driver_id))

    def answer(self, decision: Decision, reply: Reply, outcome: str, request: int | None = None) -> None:
        observation, driver = decision.observation, decision.driver
        decision.reply, decision.reused_from = reply, request
        if driver.answered_t_s > observation.t_s:
            self.drop(decision, "superseded")
            return
        source = Source.FRESH if outcome == "fresh" else Source.REUSED
        answer = Answer(observation.driver_id, observation.t_s, observation.scene.bands, reply.action, source)
        self._journal.await_tick(answer, decision)
        self._post(answer)
        driver.answered_t_s = observation.t_s
        driver.history.append(Recollection(observation, decision.worded, reply))
        self._on_applied(decision)
        self.drop(decision, outcome)

    def expire(self, decision: Decision, outcome: str) -> None:
        observation = decision.observation
        if decision.driver.answered_t_s < observation.t_s and outcome != "cancelled":
            self._post(Expiry(observation.driver_id, observation.t_s))
        self.drop(decision, outcome)

    def drop(self, decision: Decision, outcome: str) -> None:
        decision.outcome = outcome
        decision.question = None
        if decision.driver.unsent is decision:
            decision.driver.unsent = None
        self._journal.release(decision)

    def _post(self, item: Answer | Expiry) -> None:
        (self._inbox if self._held is None else self._held).append(item)

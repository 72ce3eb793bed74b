"""What the scheduler tracks: a driver has decisions, which wait on questions, which travel in requests."""

import math
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

from fleet.agents.prompts import Guidance, Memory, Prompter
from fleet.agents.replies import NAMES, Reply
from fleet.agents.store import Key
from fleet.agents.words import Wording
from fleet.scene import Observation
from llm_clients.errors import LlmError
from llm_clients.types import Trace

EPSILON_S = 1e-6  # simulated times are sums of steps


class Recollection(NamedTuple):
    observation: Observation
    worded: Wording
    reply: Reply


@dataclass(slots=True, eq=False)
class Driver:
    history: deque[Recollection]  # decisions that were applied, oldest first
    unsent: "Decision | None" = None  # queued, or parked behind `sent`
    sent: "Decision | None" = None  # its own request is out and within its budget
    answered_t_s: float = -math.inf

    def memory(self, length: int) -> Memory:
        latest = list(self.history)[-length:] if length else ()
        return [(one.worded.compact, NAMES[one.reply.action]) for one in latest]


@dataclass(slots=True, eq=False)
class Decision:
    observation: Observation
    driver: Driver
    worded: Wording
    prompter: Prompter
    guidance: Guidance
    version: int  # of the guidelines
    on_trial: bool
    model: str
    tick: int
    seen_wall_s: float
    deadline_s: float
    key: Key = ()
    errand: str = ""  # "refresh" or "recheck" when no driver waits for the answer
    memory: Memory | None = None  # as it went into the prompt
    question: "Question | None" = None
    request: "Request | None" = None  # only when its own prompt was sent
    place: int = 0  # in the request
    outcome: str = ""  # empty while it waits
    reply: Reply | None = None
    reused_from: int | None = None
    agrees: bool | None = None
    action_wall_s: float | None = None
    effect: tuple[int, int] | None = None  # tick and frame
    holds: int = 1  # what its record still waits for: an outcome, the end of its request, its tick

    def text(self) -> str:
        if self.memory is None:
            self.memory = self.driver.memory(self.prompter.memory_length)
        return self.prompter.question(self.observation, self.memory, self.on_trial)


@dataclass(slots=True, eq=False)
class Question:
    key: Key
    waiters: list[Decision]  # oldest first
    errand: Decision | None = None
    demand: int = 1  # times that an outdated answer has stood in for this one
    request: "Request | None" = None
    ticket: int = 0  # its live entry in a queue; 0 when it is in none

    @property
    def asker(self) -> Decision | None:
        """Whose prompt would be sent: the newest has the most budget left."""
        return self.waiters[-1] if self.waiters else self.errand


@dataclass(slots=True, eq=False)
class Request:
    serial: int
    questions: list[Question]
    askers: list[Decision]
    sent_t_s: float
    trace: Trace = field(default_factory=Trace)
    open_at_start: int = 1  # requests to its endpoint, itself included
    text: str = ""
    error: LlmError | None = None
    cancelled: bool = False  # the run ended first
    overtaken: bool = False  # given up because a much later one has been answered

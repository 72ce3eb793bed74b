"""Divides a run into rounds, and has the coach review each one before the next begins."""

import logging
import math
from typing import TYPE_CHECKING, Any

import anyio
from anyio.abc import TaskGroup

from surreal_async.summary import Reading, tally_between
from surreal_async.wording import describe_review, describe_round
from world.compiled import Rows

if TYPE_CHECKING:
    from fleet.agents.front import Agents
    from surreal_async.session import Session

log = logging.getLogger(__name__)

_ROUNDING_S = 1e-3  # a server's clock is a sum of inexact steps


class Rounds:
    def __init__(self, session: "Session", tasks: TaskGroup) -> None:
        self.number = 0
        self.finished: list[dict[str, Any]] = []
        self.start: Reading | None = None  # None between rounds
        self.ends_t_s = math.inf
        self.over = False
        self.scripted = False  # a replay begins the rounds and ends the run itself
        self._session, self._tasks = session, tasks
        self._reviewed: anyio.Event | None = None

    def begin(self, start: Reading) -> None:
        self.number += 1
        self.start = start
        self.ends_t_s = start.t_s + self._session.config.duration_s - _ROUNDING_S
        self._session.log({"type": "round", "round": self.number, "phase": "start"})

    def end(self) -> None:
        session, start, end = self._session, self.start, self._session.reading()
        assert start is not None
        self.finished.append(self._figures(start, end, complete=True))
        self.start, self.ends_t_s = None, math.inf
        self.over = self.number == session.config.rounds and not self.scripted
        session.log({"type": "round", "round": self.number, "phase": "end"})
        log.info(describe_round(self.finished[-1], session.model))
        if session.agents and session.config.coach.enabled:
            self._reviewed = anyio.Event()
            self._tasks.start_soon(self._review, session.agents, tally_between(start.tally, end.tally), self._reviewed)
        else:
            self._go_on()

    async def wait_for_coach(self) -> None:
        if self._reviewed:
            await self._reviewed.wait()
            self._reviewed = None

    def so_far(self, now: Reading) -> list[dict[str, Any]]:
        begun = self.start and now.ticks > self.start.ticks
        return (
            [*self.finished, self._figures(self.start, now, complete=False)] if self.start and begun else self.finished
        )

    async def _review(self, agents: "Agents", tally: Rows, reviewed: anyio.Event) -> None:
        if not self.over:
            log.info(f"The coach is reviewing round {self.number}.")
        review = await agents.review(self.number, tally, last=self.over)
        self._session.log({**review, "type": "review", "round": self.number})
        self._session.recorder.put("guidelines.json", agents.guidelines())
        if not self.over:
            log.info(describe_review(self.number, review))
        self._go_on()
        reviewed.set()

    def _go_on(self) -> None:
        if not (self.over or self.scripted):
            self.begin(self._session.reading())

    def _figures(self, start: Reading, end: Reading, complete: bool) -> dict[str, Any]:
        return {"round": self.number, "complete": complete, **self._session.figures(start, end)}

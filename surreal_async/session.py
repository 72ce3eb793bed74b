"""One run: a world, the fleet, its agents and the recorder, and the tick that ties them together."""

import logging
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import anyio
import numpy as np
from anyio.abc import TaskGroup

from fleet.fleet import Fleet, Tick
from fleet.inbox import Input
from surreal_async.clocks import clock_for
from surreal_async.config import Config
from surreal_async.controls import DriverControls
from surreal_async.endpoints import Endpoints
from surreal_async.errors import SurrealError, plain_errors
from surreal_async.links import Link
from surreal_async.record.recorder import FLUSH_S, Recorder
from surreal_async.rounds import Rounds
from surreal_async.summary import Counts, Reading, figures
from world.compiled import Rows
from world.state import Snapshot

if TYPE_CHECKING:
    from fleet.agents.front import Agents

log = logging.getLogger(__name__)

# Called on every tick. It may return CONTROL rows for actors that are not the fleet's.
Hook: TypeAlias = Callable[[Snapshot, Tick], Rows | None]


@dataclass
class _Chore:
    action: Callable[[], None]
    every_s: float
    next_s: float


class Session(DriverControls):
    """Made by `open_session`. Call `run`, or `step` from your own loop, on the event loop that opened it."""

    def __init__(
        self,
        config: Config,
        link: Link,
        snapshot: Snapshot,
        fleet: Fleet,
        recorder: Recorder,
        endpoints: Endpoints,
        agents: "Agents | None",
        tasks: TaskGroup,
    ) -> None:
        self.config, self.link, self.world, self.fleet = config, link, link.world, fleet
        self.recorder, self.endpoints, self.agents = recorder, endpoints, agents
        self.folder: Path = recorder.folder
        self.model = endpoints.description
        self.hooks: list[Hook] = []
        self.decision_hooks: list[Callable[[dict[str, Any]], None]] = []
        self.snapshot = snapshot  # the latest that a tick has seen
        self.ticks = 0
        self.counts = Counts()
        self.rounds = Rounds(self, tasks)
        self.extra: dict[str, Any] = {}  # more entries for summary.json
        self.stopped: str | None = None  # the status that `stop` asked for
        self._without_model = False
        self._first = self.reading()
        self._last: Reading | None = None
        self._running = anyio.CancelScope()
        self._chores: list[_Chore] = []
        self.every(FLUSH_S / 2, lambda: recorder.put("summary.json", self.summary()))

    def tick(self, snapshot: Snapshot) -> Rows:
        """From a frame to the controls that answer it. It never waits for a model or the world."""
        number, recorder, agents = self.ticks, self.recorder, self.agents
        if number == 0:
            self._begin(snapshot)
        self.snapshot = snapshot
        tick = self.fleet.tick(snapshot)
        self.ticks = number + 1

        if tick.inputs:
            recorder.add_inputs(number, tick.inputs)
        if tick.events:
            self.log(*tick.events)
        if agents:
            agents.observe(number, snapshot.frame, snapshot.t_s, tick.due, tick.inputs)
            if tick.events:
                agents.note(snapshot.t_s, tick.events)
            self.collect_decisions()
        recorder.add_tick(number, snapshot, tick.labels)
        if snapshot.t_s >= self.rounds.ends_t_s:
            self.rounds.end()

        controls = tick.controls
        for hook in self.hooks:
            if (more := hook(snapshot, tick)) is not None:
                controls = np.concatenate((controls, more), dtype=controls.dtype)
        return controls

    async def step(self) -> Snapshot | None:
        """Tick on the next frame, and send the controls. None if the clock's owner has made no frame for a while."""
        with plain_errors():
            snapshot = await self.link.next_frame()
            if snapshot is not None:
                if self.agents and self.config.clock == "lockstep":
                    await self.rounds.wait_for_coach()
                    await self.agents.settle(snapshot.t_s)
                await self.link.send(self.tick(snapshot))
        self.look_after()
        return snapshot

    async def run(self) -> None:
        """Drive on the config's clock until the last round ends or `stop` is called."""
        with self._running, plain_errors():
            await clock_for(self)(self)

    @property
    def done(self) -> bool:
        return self.rounds.over or self.stopped is not None

    @property
    def cars(self) -> list[int]:
        """The actor ids of the cars that we drive, as of the latest tick."""
        return self.fleet.driver_ids

    def stop(self, status: str = "complete") -> None:
        """End `run` early."""
        self.stopped = self.stopped or status
        self._running.cancel()

    def send(self, item: Input) -> None:
        """Hand the fleet an input for its next tick."""
        with plain_errors():
            self.fleet.check(item)
        self.fleet.inbox.append(item)

    def log(self, *events: Mapping[str, Any]) -> None:
        """Add events, each with a `type`, to events.jsonl at the latest tick."""
        self.counts.events.update([event["type"] for event in events])
        self.recorder.add_events(max(self.ticks - 1, 0), self.snapshot, events)

    def every(self, seconds: float, action: Callable[[], None]) -> None:
        """Call `action` about this often in wall time, just after a tick, where it delays the next one least."""
        self._chores.append(_Chore(action, seconds, time.perf_counter() + seconds))

    def look_after(self) -> None:
        """Do the chores that are due, and raise what must end the run."""
        if self.recorder.failure:
            raise self.recorder.failure
        if self.agents and self.agents.halted and not self._without_model:
            self._lose_model(self.agents.halted)
        now_s = time.perf_counter()
        for chore in self._chores:
            if now_s >= chore.next_s:
                chore.next_s = now_s + chore.every_s
                chore.action()

    def collect_decisions(self) -> None:
        if self.agents and (records := self.agents.take_records()):
            self.recorder.add_decisions(records)
            for hook in self.decision_hooks:
                for record in records:
                    hook(record)

    def summary(self) -> dict[str, Any]:
        """The content of summary.json, so far."""
        now = self._last or self.reading()
        return {
            "llm": self.model,
            **self.figures(self._first, now),
            **self.endpoints.cap(),
            **self.link.report(),
            "rounds": self.rounds.so_far(now),
            **self.extra,
        }

    def reading(self) -> Reading:
        counts, mark = self.counts, self.agents.mark() if self.agents else None
        totals = (self.fleet.tally(), counts.events.copy(), counts.late_ms.copy(), self.endpoints.spending())
        return Reading(self.ticks, self.snapshot.t_s, *totals, mark)

    def figures(self, start: Reading, end: Reading) -> dict[str, Any]:
        agents = self.agents
        return figures(start, end, (lambda mark: agents.stats(since=mark)) if agents else None)

    def finish(self) -> None:
        """Write the last rows, and stop the figures' clock."""
        self.collect_decisions()
        self.recorder.close()
        self._last = self.reading()

    def _lose_model(self, cause: Exception) -> None:
        self._without_model = True
        self.log({"type": "model_halted", "reason": str(cause)})
        if self.config.llm.at_spend_cap == "stop":
            raise SurrealError(str(cause))
        log.warning(f"The cars drive on with no more requests to the model: {cause}")

    def _begin(self, snapshot: Snapshot) -> None:
        # A tick accounts for the step that led up to its frame.
        self.snapshot = snapshot._replace(t_s=snapshot.t_s - snapshot.dt_s)
        self._first = self.reading()
        self.snapshot = snapshot
        self.rounds.begin(self._first)

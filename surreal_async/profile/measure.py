"""Drives one fleet in real time, and measures the part after its warm-up."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fleet.agents.rebuild import PromptRebuilder
from fleet.agents.records import Record
from fleet.fleet import Tick
from fleet.inbox import Answer
from fleet.personas import words_of
from fleet.scene import Source
from surreal_async.errors import SurrealError
from surreal_async.links import EmbeddedLink
from surreal_async.opening import start_session
from surreal_async.profile.latency import decision_figures, percentiles
from surreal_async.profile.plan import Candidate, Point
from surreal_async.record.reader import Run
from surreal_async.session import Session
from surreal_async.summary import Reading
from world.compiled import Rows
from world.embedded.world import EmbeddedWorld
from world.roads.network import Roads
from world.state import Snapshot

BUSY_SHARE = 0.85  # of one core, which is all that the event loop can use
AGE_EVERY_TICKS = 7
_OF_THE_RUN = (
    *("model_share", "fresh_share", "current_share", "sources", "actions", "overrides", "collisions", "hard_brakes"),
    *("vehicle_km", "mean_speed_kmh", "real_time_factor", "ticks"),
)


@dataclass(frozen=True)
class Measurement:
    figures: dict[str, Any]  # its entry in profile.json
    records: list[Record]  # of the measured time
    ticks_s: list[tuple[float, float]]  # when each measured tick began and ended, since the epoch
    prompts: PromptRebuilder


class _TimedLink(EmbeddedLink):
    began_s = 0.0

    def __init__(self, world: EmbeddedWorld) -> None:
        super().__init__(world)
        self.ticks_s: list[tuple[float, float]] = []

    async def next_frame(self) -> Snapshot:
        self.began_s = time.time()
        return await super().next_frame()

    async def send(self, controls: Rows) -> None:
        await super().send(controls)
        if self.began_s:
            self.ticks_s.append((self.began_s, time.time()))


class _Window:
    """A tick hook. It reads the session's totals at both ends of the measured time, and samples the actions' age."""

    def __init__(self, session: Session, point: Point) -> None:
        step_s = session.config.step_s
        first = round(point.warm_up_s / step_s)
        self.ticks = range(first, first + round(point.measured_s / step_s))
        self.figures: dict[str, Any] = {}
        self.ages_ms: list[float] = []
        self._session = session
        self._start: tuple[Reading, float] | None = None
        self._observed_s: dict[int, float] = {}

    def __call__(self, snapshot: Snapshot, tick: Tick) -> None:
        session, number, observed_s = self._session, self._session.ticks - 1, self._observed_s
        for item in tick.inputs:
            if isinstance(item, Answer):
                observed_s[item.driver_id] = max(item.observed_t_s, observed_s.get(item.driver_id, 0.0))
        if number in self.ticks and number % AGE_EVERY_TICKS == 0:
            advised = snapshot.actors["id"][tick.labels["source"] != Source.DEFAULT].tolist()
            self.ages_ms += [1000 * (snapshot.t_s - observed_s[car]) for car in advised if car in observed_s]
        if number == self.ticks.start:
            self._start = session.reading(), time.process_time()
        elif number == self.ticks.stop and self._start:
            start, cpu_s = self._start
            self.figures = session.figures(start, session.reading())
            self.figures["cpu_share"] = (time.process_time() - cpu_s) / self.figures["ticks"]["wall_s"]


async def measure(candidate: Candidate, point: Point, roads: Roads, folder: Path) -> Measurement:
    config = point.config(candidate.config, folder)
    link = _TimedLink(EmbeddedWorld(roads, config.step_s, config.seed, config.embedded))
    ended = False
    try:
        async with start_session(config, link, candidate.endpoints) as session:
            window = _Window(session, point)
            session.hooks.append(window)
            session.every(0.5, lambda: _raise_if_halted(session))
            await session.run()
            ended = True
    except SurrealError:
        # A run fails when no answer was in time. Here that is a finding.
        if not ended or session.recorder.failure:
            raise
    run = Run(folder)
    records = [one for one in run.decisions() if one["observed_tick"] in window.ticks]
    figures = {
        "model": candidate.label,
        "is_language_model": session.model["is_language_model"],
        **vars(point),
        **decision_figures(records, point.measured_s),
        **_run_figures(window, config.step_s),
        "rate_limit_per_s": candidate.endpoints.all[0].limiter.rate_per_s,
        "run": folder.name,
    }
    personas = words_of(session.fleet.personas)
    prompts = PromptRebuilder(config.prompt, personas, run.guidelines)
    return Measurement(figures, records, link.ticks_s[window.ticks.start : window.ticks.stop], prompts)


def _raise_if_halted(session: Session) -> None:
    if session.agents and session.agents.halted:
        raise SurrealError(str(session.agents.halted))


def _run_figures(window: _Window, step_s: float) -> dict[str, Any]:
    figures = window.figures
    return {
        **{name: figures[name] for name in _OF_THE_RUN},
        "requests_per_s": figures["requests"]["sent"] / figures["sim_s"],
        "action_age_ms": percentiles(window.ages_ms),
        "cost_usd_per_hour": figures["cost_usd"] * 3600 / figures["sim_s"],
        "cpu_share": figures["cpu_share"],
        "client_saturated": saturation(figures, step_s),
    }


def saturation(figures: dict[str, Any], step_s: float) -> str | None:
    """Why these figures say more about this machine than about the endpoint, if they do."""
    if figures["cpu_share"] > BUSY_SHARE:
        return f"the client used {figures['cpu_share']:.0%} of a core"
    if figures["real_time_factor"] < 0.98:
        return f"the world ran at {figures['real_time_factor']:.2f} of real time"
    if (late_ms := figures["ticks"]["late_p99_ms"]) > 1000 * step_s:
        return f"p99 tick lateness was {late_ms:.0f} ms"
    return None

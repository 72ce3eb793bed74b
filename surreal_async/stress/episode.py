"""One session under stress: it is watched and directed while it runs, and judged when it is over."""

from collections import deque
from dataclasses import asdict
from typing import Any

from fleet.fleet import Tick
from surreal_async.record.reader import Run
from surreal_async.session import Session
from surreal_async.stress.director import Director
from surreal_async.stress.incidents import AFTER_S, Incident, Watch
from surreal_async.stress.judging import came_off
from surreal_async.stress.options import Brief
from surreal_async.stress.scenario import write_scenario
from surreal_async.stress.streets import Streets
from world.state import Snapshot

_SAID_S = 6.0
_SAID = ("driver_id", "t_s", "instruction", "situation", "explanation", "action", "source")
_EGO_GONE_S = 2.0


class Episode:
    def __init__(self, session: Session, briefs: tuple[Brief, ...]) -> None:
        streets = Streets(session.world.roads)
        self.session, self.watch, self.director = session, Watch(streets), Director(session, streets, briefs)
        self.problem: str | None = None  # how the stack failed to see the episode through
        session.hooks.append(self._on_tick)

    def fail(self, problem: str) -> None:
        self.problem = self.problem or problem
        self.session.stop()

    def judge(self) -> dict[str, Any]:
        """The episode's results, once the session is closed. It writes each incident's scenario."""
        session, watch, attempts = self.session, self.watch, self.director.attempts
        found = watch.incidents()
        for number, (incident, pair) in enumerate(found, 1):
            for attempt in attempts:
                if attempt.actor_id in _both(incident) and attempt.from_s <= incident.t_s <= attempt.until_s + AFTER_S:
                    incident.brief = attempt.brief.title
            if pair and len(pair.a) > 1:
                incident.scenario = f"incident-{number:03d}.xosc"
                write_scenario(session.folder / incident.scenario, incident, pair)
        _add_words([incident for incident, _ in found], Run(session.folder))
        summary, ours = session.summary(), set(session.fleet.tally()["id"].tolist())
        return {
            "seed": session.config.seed,
            "folder": session.folder.name,
            "map": session.world.roads.name,
            "problem": self.problem or self._why_void(),
            "ego_id": watch.ego_id,
            "ego_km": round(watch.ego_km(), 4),
            "cars_near_ego": round(watch.cars_near_ego(), 2),
            **{key: summary.get(key) for key in ("llm", "sim_s", "model_share", "sources", "frames_missed")},
            "attempts": [
                {
                    "brief": one.brief.title,
                    "actor_id": one.actor_id,
                    "t_s": one.from_s,
                    "came_off": came_off(one, watch),
                }
                for one in attempts
            ],
            "incidents": [asdict(one) | {"at_fault": _party(one, watch.ego_id, ours)} for one, _ in found],
        }

    def _why_void(self) -> str | None:
        """Why the episode tested nothing, through no fault of the stack's driving."""
        if self.session.agents and self.session.agents.halted:
            return f"the model stopped answering: {self.session.agents.halted}"
        return None if self.watch.ego_id else "no ego was seen"

    def _on_tick(self, snapshot: Snapshot, _: Tick) -> None:
        if (ego := self.watch.add(snapshot)) is not None:
            self.director.direct(snapshot, ego)
        elif self.watch.log.times_s and snapshot.t_s > self.watch.log.times_s[-1] + _EGO_GONE_S:
            self.session.stop()  # a stack that has finished its route takes its car away


def _both(incident: Incident) -> tuple[int, int]:
    return incident.actor_id, incident.other_id


def _party(incident: Incident, ego_id: int | None, ours: set[int]) -> str:
    if incident.at_fault_id is None:
        return "undetermined"
    return "ego" if incident.at_fault_id == ego_id else "our_driver" if incident.at_fault_id in ours else "other"


def _add_words(incidents: list[Incident], run: Run) -> None:
    """The last few answers that the drivers involved acted on."""
    by_driver: dict[int, list[tuple[Incident, deque[dict[str, Any]]]]] = {}
    for incident in incidents:
        for driver_id in _both(incident):
            by_driver.setdefault(driver_id, []).append((incident, deque(maxlen=4)))
    for record in run.decisions() if incidents else ():
        for incident, said in by_driver.get(record["driver_id"], ()):
            if record.get("source") and incident.t_s - _SAID_S <= record["t_s"] <= incident.t_s:
                said.append({key: record.get(key) for key in _SAID})
    for incident, said in (entry for entries in by_driver.values() for entry in entries):
        incident.said += said

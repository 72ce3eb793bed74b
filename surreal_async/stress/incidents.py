"""Finds the ego's contacts and near misses, and everyone else's contacts, in a stream of snapshots."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from surreal_async.stress.fault import EMERGENCY, STANDING_MPS, Encounter, Response, Verdict, find_fault
from surreal_async.stress.measures import post_encroachment_s, times_to_collision_s
from surreal_async.stress.streets import Streets
from surreal_async.stress.tracks import Log, Pair
from world.compiled import Row
from world.state import Kind, Snapshot

CRITICAL_TTC_S = 1.5
SAME_S, SAME_M = 5.0, 5.0  # ScenarioRunner's MAX_ID_TIME and COLLISION_RADIUS
BEFORE_S, AFTER_S = 10.0, 4.0
_AT_ONCE_S = 2.0
_KEPT_M = 70.0
_NEAR_M = 50.0


@dataclass
class Incident:
    """`actor_id` is the ego wherever the ego is involved, and `avoidable` and `response` are about it."""

    t_s: float
    frame: int
    x_m: float
    y_m: float
    actor_id: int
    other_id: int
    involves_ego: bool
    contact: bool
    kind: str
    at_fault_id: int | None
    why: str
    least_ttc_s: float
    pet_s: float | None
    impact_mps: float | None
    avoidable: bool
    response: Response | None
    brief: str | None = None
    said: list[dict[str, Any]] = field(default_factory=list)
    scenario: str | None = None  # its OpenSCENARIO file


class _Contact(NamedTuple):
    t_s: float
    actor_id: int
    other_id: int
    impact_mps: float
    log: Log


class Watch:
    """Give it each snapshot, then ask for the incidents. It follows the first ego that it sees."""

    def __init__(self, streets: Streets) -> None:
        self.streets, self.log = streets, Log()
        self.ego_id: int | None = None
        self._recent: deque[Snapshot] = deque()
        self._contacts: list[_Contact] = []
        self._counted: _Contact | None = None  # the ego's latest
        self._counted_at: Row | None = None
        self._touched_s: dict[tuple[int, int], float] = {}

    def add(self, snapshot: Snapshot) -> Row | None:
        """Returns the ego's row, if it is in this frame."""
        actors = snapshot.actors
        egos = actors[
            actors["ego"] & (actors["kind"] == Kind.VEHICLE) if self.ego_id is None else actors["id"] == self.ego_id
        ]
        ego = egos[0] if len(egos) else None
        self._recent.append(snapshot)
        while self._recent[0].t_s < snapshot.t_s - BEFORE_S:
            self._recent.popleft()
        if ego is not None:
            self.ego_id = int(ego.id)
            self.log.add(snapshot, np.hypot(actors["x_m"] - ego.x_m, actors["y_m"] - ego.y_m) < _KEPT_M)
            if self._counted_at is not None and _apart_m(ego, self._counted_at) > SAME_M:
                self._counted_at = None
        for first, second, impact_mps in snapshot.contacts.tolist():
            if ego is not None and ego.id in (first, second):
                other_id = first + second - int(ego.id)
                self._touch_ego(_Contact(snapshot.t_s, int(ego.id), other_id, impact_mps, self.log), ego)
            else:
                self._touch_others(snapshot.t_s, first, second, impact_mps)
        return ego

    def ego_km(self) -> float:
        return 0.0 if self.ego_id is None else float(self.log.track(self.ego_id)[-1].s_m) / 1000

    def cars_near_ego(self) -> float:
        """The mean number of other vehicles within 50 m."""
        if self.ego_id is None:
            return 0.0
        rows = self.log.rows
        near = _apart_m(rows, self.log.track(self.ego_id)[rows["moment"]]) < _NEAR_M
        return float((near & (rows["kind"] == Kind.VEHICLE) & (rows["id"] != self.ego_id)).sum() / len(self.log.frames))

    def incidents(self) -> list[tuple[Incident, Pair | None]]:
        """In order of time, each with the tracks that it was judged from."""
        found = [*map(self._judge_contact, self._contacts), *self._near_misses()]
        own = [incident for incident, _ in found if incident.involves_ego]
        for incident in own:
            if any(one.contact and 0 < incident.t_s - one.t_s < BEFORE_S for one in own):
                incident.response = None  # the earlier crash slowed it, which would pass for braking
        kept = [one for one in found if not any(is_hidden_by(one[0], nearer) for nearer in own)]
        return sorted(kept, key=lambda one: one[0].t_s)

    def _touch_ego(self, contact: _Contact, ego: Row) -> None:
        last = self._counted
        same_actor = last and last.other_id == contact.other_id and contact.t_s - last.t_s <= SAME_S
        if not same_actor and self._counted_at is None:
            self._contacts.append(contact)
            self._counted, self._counted_at = contact, ego

    def _touch_others(self, t_s: float, first: int, second: int, impact_mps: float) -> None:
        if t_s > self._touched_s.get((first, second), -math.inf) + SAME_S:
            log = Log()
            for snapshot in self._recent:
                log.add(snapshot, (snapshot.actors["id"] == first) | (snapshot.actors["id"] == second))
            self._contacts.append(_Contact(t_s, first, second, impact_mps, log))
        self._touched_s[first, second] = t_s

    def _judge_contact(self, contact: _Contact) -> tuple[Incident, Pair | None]:
        t_s, actor_id, other_id, impact_mps, log = contact
        whole = log.pair_at(actor_id, other_id, t_s)
        if whole is None:  # scenery, which no snapshot shows
            alone = log.pair_at(actor_id, actor_id, t_s)
            assert alone is not None
            moved = alone.between(t_s - 0.5, t_s).a["speed_mps"].max() >= STANDING_MPS
            verdict, avoidable = Verdict("scenery", actor_id if moved else None, "touched the scenery"), bool(moved)
            response = None
        else:
            # The crash itself changes their speeds, so the frame before it is the last that counts.
            lead_up = whole.between(t_s - BEFORE_S, t_s)
            rows = max(len(lead_up.a) - 1, 1)
            encounter = Encounter(Pair(lead_up.a[:rows], lead_up.b[:rows]), rows - 1, self.streets, log)
            verdict, avoidable, alone = find_fault(encounter), encounter.could_stop(EMERGENCY), whole
            response = encounter.response()
        where = self._where(alone.a[alone.row_at(t_s)], other_id, log)
        incident = Incident(*where, True, *verdict, 0.0, 0.0, round(impact_mps, 2), avoidable, response)
        return incident, whole and whole.between(t_s - BEFORE_S, t_s + 1.0)

    def _near_misses(self) -> Iterator[tuple[Incident, Pair]]:
        if self.ego_id is None:
            return
        for other_id in np.setdiff1d(self.log.rows["id"], [self.ego_id]).tolist():
            touches_s = [one.t_s for one in self._contacts if one.log is self.log and one.other_id == other_id]
            for pair in self.log.pairs(self.ego_id, other_id):
                ttcs_s, times_s = times_to_collision_s(*pair), pair.a["t_s"]
                critical = np.flatnonzero(ttcs_s < CRITICAL_TTC_S)
                for spell in np.split(critical, np.flatnonzero(np.diff(times_s[critical]) > SAME_S) + 1):
                    if not len(spell) or not ttcs_s[spell].all():
                        continue
                    if not any(times_s[spell[0]] - SAME_S <= t_s <= times_s[spell[-1]] + SAME_S for t_s in touches_s):
                        row = spell[np.argmin(ttcs_s[spell])]
                        yield self._judge_near_miss(pair, float(times_s[row]), float(ttcs_s[row]))

    def _judge_near_miss(self, whole: Pair, t_s: float, ttc_s: float) -> tuple[Incident, Pair]:
        pair = whole.between(t_s - BEFORE_S, t_s + AFTER_S)
        encounter = Encounter(pair, pair.row_at(t_s), self.streets, self.log)
        pet_s = post_encroachment_s(*pair.between(t_s - AFTER_S, t_s + AFTER_S))
        where = self._where(encounter.me, int(encounter.other.id), self.log)
        measures = (round(ttc_s, 3), round(pet_s, 2) if math.isfinite(pet_s) else None, None)
        avoidable, response = encounter.could_stop(EMERGENCY), encounter.response()
        return Incident(*where, False, *find_fault(encounter), *measures, avoidable, response), pair

    def _where(self, row: Row, other_id: int, log: Log) -> tuple[float, int, float, float, int, int, bool]:
        place = (round(float(row.x_m), 2), round(float(row.y_m), 2))
        return round(float(row.t_s), 3), log.frames[row.moment], *place, int(row.id), other_id, log is self.log


def is_hidden_by(incident: Incident, nearer: Incident) -> bool:
    """Running at a queue is one incident, with its last car."""
    same = incident.kind == nearer.kind == "rear_end" and incident.at_fault_id == nearer.at_fault_id == nearer.actor_id
    return same and nearer.least_ttc_s < incident.least_ttc_s and abs(incident.t_s - nearer.t_s) <= _AT_ONCE_S


def _apart_m(a: Row, b: Row) -> Any:
    return np.hypot(a["x_m"] - b["x_m"], a["y_m"] - b["y_m"])

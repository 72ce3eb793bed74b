"""Chooses who gets which brief when, and withdraws it. Carrying it out is left to the driver's model."""

import math
from dataclasses import dataclass

from surreal_async.session import Session
from surreal_async.stress.casting import CASTS, MOVING_MPS, Stage
from surreal_async.stress.options import Brief
from surreal_async.stress.pacing import Pacer, restore_traits
from surreal_async.stress.stepping import Stepper, kerb_ahead
from surreal_async.stress.streets import Streets
from surreal_async.stress.tracks import seen_from
from world.compiled import Row
from world.state import Snapshot

_LOOK_EVERY_S = 0.2
_PAUSE_S = 1.5  # between briefs: two hazards at once could close the ego's way out
_STOOD_S = 1.5
_GONE_M = 55.0


@dataclass
class Attempt:
    brief: Brief
    actor_id: int
    from_s: float
    until_s: float = math.inf


class Director:
    def __init__(self, session: Session, streets: Streets, briefs: tuple[Brief, ...]) -> None:
        self.attempts: list[Attempt] = []
        self._session, self._streets, self._briefs = session, streets, briefs
        self._pacer = Pacer(session, {brief.kind for brief in briefs})
        self._current: Attempt | None = None
        self._moved_s = math.inf  # when the briefed car last moved
        self._looks_s = -math.inf
        self._rested_s = dict.fromkeys(briefs, -math.inf)
        self._waiting: dict[Brief, Stepper] = {}
        self._steppers: list[Stepper] = []

    def direct(self, snapshot: Snapshot, ego: Row) -> None:
        t_s = snapshot.t_s
        if t_s < self._looks_s or not self._briefs:
            return
        self._looks_s = t_s + _LOOK_EVERY_S - 1e-3
        self._mind_walkers(ego, t_s)
        if self._current is None:
            self._cast(Stage(self._streets, snapshot, ego, self._session.cars), t_s)
        elif self._is_over(self._current, snapshot, ego):
            self._withdraw(self._current, t_s)

    def _cast(self, stage: Stage, t_s: float) -> None:
        """The brief that has been tried least gets the first chance."""
        for brief in sorted(self._briefs, key=lambda one: sum(attempt.brief is one for attempt in self.attempts)):
            if t_s < self._rested_s[brief]:
                continue
            if brief.kind == "careless_walker":
                actor_id = self._send_walker(brief, stage.ego, t_s)
            else:
                actor_id = CASTS[brief.kind](stage)
            if actor_id is not None:
                self._give(Attempt(brief, actor_id, t_s))
                return
        self._pacer.pace(stage)

    def _give(self, attempt: Attempt) -> None:
        session, brief, actor_id = self._session, attempt.brief, attempt.actor_id
        self._pacer.release()
        if brief.kind != "careless_walker":
            session.instruct(actor_id, brief.text, brief=True)
            if not brief.way_out:
                session.set_trait(actor_id, "guarded", 0)
        session.log({"type": "brief", "phase": "given", "name": brief.title, "actor_id": actor_id})
        self._current, self._moved_s = attempt, math.inf
        self.attempts.append(attempt)

    def _is_over(self, attempt: Attempt, snapshot: Snapshot, ego: Row) -> bool:
        found, t_s = snapshot.actors[snapshot.actors["id"] == attempt.actor_id], snapshot.t_s
        if not len(found) or math.hypot(found[0].x_m - ego.x_m, found[0].y_m - ego.y_m) > _GONE_M:
            return True
        if attempt.brief.kind == "careless_walker":
            return all(one.turns_back_s is None for one in self._steppers)
        speed_mps = math.hypot(found[0].vx_mps, found[0].vy_mps)
        if speed_mps > (MOVING_MPS if self._moved_s == math.inf else 0.5):
            self._moved_s = t_s
        has_stopped = attempt.brief.kind != "nearby" and t_s > self._moved_s + _STOOD_S
        return has_stopped or t_s > attempt.from_s + attempt.brief.for_s

    def _withdraw(self, attempt: Attempt, t_s: float) -> None:
        session, brief, actor_id = self._session, attempt.brief, attempt.actor_id
        if actor_id in session.cars:
            session.instruct(actor_id, "")
        if not brief.way_out:
            restore_traits(session, actor_id)
        session.log({"type": "brief", "phase": "withdrawn", "name": brief.title, "actor_id": actor_id})
        attempt.until_s, self._current = t_s, None
        self._rested_s = {one: max(at_s, t_s + _PAUSE_S) for one, at_s in self._rested_s.items()}
        self._rested_s[brief] = t_s + max(brief.rest_s, _PAUSE_S)

    def _send_walker(self, brief: Brief, ego: Row, t_s: float) -> int | None:
        session, stepper = self._session, self._waiting.get(brief)
        if stepper is None:
            kerb = kerb_ahead(self._streets, ego, session.config.fleet.ego_clear_m)
            if kerb and (walker_id := session.fleet.crowd.place(session.world, kerb)):
                self._waiting[brief] = Stepper(walker_id, kerb)
                self._steppers.append(self._waiting[brief])
        elif stepper.step_out(session.fleet.crowd, ego, t_s, brief.way_out):
            return self._waiting.pop(brief).walker_id
        return None

    def _mind_walkers(self, ego: Row, t_s: float) -> None:
        """Call back those who have stepped out, and remove those whom the ego has left out of sight."""
        session, present = self._session, self._session.fleet.crowd.ids
        for stepper in list(self._steppers):
            ahead_m, aside_m = map(float, seen_from(ego, stepper.kerb.x_m, stepper.kerb.y_m))
            passed_by = ahead_m < -5.0 or abs(aside_m) > max(ahead_m, 10.0)
            far = math.hypot(ahead_m, aside_m) > session.config.fleet.ego_clear_m + 10.0
            if passed_by or stepper.walker_id not in present:
                self._waiting = {brief: one for brief, one in self._waiting.items() if one is not stepper}
            if (passed_by and far) or stepper.walker_id not in present:
                session.world.remove([stepper.walker_id])
                self._steppers.remove(stepper)
            elif stepper.turns_back_s is not None and t_s > stepper.turns_back_s:
                stepper.go_back(session.fleet.crowd)
                stepper.turns_back_s = None

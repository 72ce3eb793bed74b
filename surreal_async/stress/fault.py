"""Who was at fault between any two actors, from their tracks and the map alone. The first rule that applies decides."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from surreal_async.stress.measures import HORIZON_S, braking_avoids, path_gaps_m
from surreal_async.stress.streets import Passage, Streets
from surreal_async.stress.tracks import Log, Pair, seen_from, turned
from world.compiled import Row, Rows
from world.state import Kind

EMERGENCY = (0.5, 6.0)  # reaction in s and braking in m/s2 that make an incident avoidable
AT_EASE = (1.5, 3.0)  # whoever could have stopped even like this was not surprised
STANDING_MPS = 0.1  # as in ScenarioRunner
LANE_CHANGE_S = 4.0
_BRAKING_MPS2 = 2.0  # more than coasting gives
_CHANGED_LANE_M = 0.8
_SAME_WAY = 0.7  # cosine


class Verdict(NamedTuple):
    kind: str
    at_fault: int | None  # an actor's id, or None where the rules cannot tell
    why: str


@dataclass(frozen=True)
class Response:
    """What an actor did about a hazard, from the moment at which that came into its path."""

    speed_mps: float
    warning_s: float  # until the incident
    braked_after_s: float | None


@dataclass
class Encounter:
    """Two tracks around `row`: the last frame before a contact, or that of the least time to collision."""

    pair: Pair
    row: int
    streets: Streets
    log: Log

    def swapped(self) -> "Encounter":
        return Encounter(self.pair.swapped(), self.row, self.streets, self.log)

    @property
    def me(self) -> Row:
        return self.pair.a[self.row]

    @property
    def other(self) -> Row:
        return self.pair.b[self.row]

    @cached_property
    def entry(self) -> int | None:
        """The row on which the other came into my path, or None if it never was ahead of me."""
        inside, times_s = np.isfinite(path_gaps_m(*self.pair)), self.pair.a["t_s"]
        if self.alignment > _SAME_WAY and not self.is_behind:
            return None
        soon = np.flatnonzero(inside & (times_s >= self.me.t_s) & (times_s <= self.me.t_s + HORIZON_S))
        if not len(soon):
            return None
        outside = np.flatnonzero(~inside[: soon[0]])
        return int(outside[-1]) + 1 if len(outside) else 0

    @cached_property
    def passage(self) -> Passage | None:
        return self.streets.passage(self.pair.a, self.me, self.log)

    @cached_property
    def drift_m(self) -> float:
        """My move across the lanes towards the side on which the other was."""
        recent = self.pair.between(self.me.t_s - LANE_CHANGE_S, self.me.t_s + 1.0)
        aside_m = seen_from(recent.a[0], recent.b[0].x_m, recent.b[0].y_m)[1]
        return self.streets.drift_m(recent.a) * math.copysign(1.0, aside_m) if abs(aside_m) > 1.0 else 0.0

    @property
    def alignment(self) -> float:
        return math.cos(self.me.yaw_rad - self.other.yaw_rad)

    @property
    def is_behind(self) -> bool:
        return bool(seen_from(self.me, self.other.x_m, self.other.y_m)[0] > 0)

    def could_stop(self, effort: tuple[float, float]) -> bool:
        return self.entry is not None and braking_avoids(*self.pair, self.entry, *effort)

    def response(self) -> Response | None:
        """None if the other never was in my path, or only afterwards."""
        if self.entry is None or self.entry > self.row:
            return None
        track = self.pair.a[self.entry : self.row + 1]
        after_s = track["t_s"] - track[0].t_s
        braking = np.flatnonzero(-np.diff(track["speed_mps"]) > _BRAKING_MPS2 * np.diff(after_s))
        braked_s = round(float(after_s[braking[0]]), 2) if len(braking) else None
        return Response(round(float(track[0].speed_mps), 2), round(float(after_s[-1]), 2), braked_s)

    def blame(self, kind: str, why: str) -> Verdict:
        return Verdict(kind, int(self.me.id), why)


def find_fault(encounter: Encounter) -> Verdict:
    sides = (encounter, encounter.swapped())
    for rule in (_obstacle, _walker, _reversing, _red_light, _junction, _wrong_way, _cut_in, _rear_end, _standing):
        found = [verdict for me, other in (sides, sides[::-1]) if (verdict := rule(me, other))]
        if len(found) == 2:
            return Verdict(found[0].kind, None, f"each {found[0].why}")
        if found:
            return found[0]
    return Verdict("other", None, "neither broke a rule that the map shows")


def hardest_braking_mps2(track: Rows) -> float:
    """Over half a second, which a jolt does not last."""
    later_mps = np.interp(track["t_s"] + 0.5, track["t_s"], track["speed_mps"])
    return float((track["speed_mps"] - later_mps).max() / 0.5)


def _obstacle(me: Encounter, _: Encounter) -> Verdict | None:
    return me.blame("obstacle", "drove at an object") if me.other.kind == Kind.OTHER else None


def _walker(car: Encounter, walker: Encounter) -> Verdict | None:
    if walker.me.kind != Kind.WALKER:
        return None
    if car.me.speed_mps < STANDING_MPS:
        return walker.blame("walker", "walked at a standing vehicle")
    if car.streets.is_off_road(car.me):
        return car.blame("walker", "left the road")
    if car.passage and car.passage.on_red:
        return car.blame("red_light", "ran a red light at a walker")
    if car.could_stop(AT_EASE):
        return car.blame("walker", "had ample time to stop for a walker in its path")
    if car.streets.is_on_crosswalk(walker.me) and car.could_stop(EMERGENCY):
        return car.blame("walker", "did not give way to a walker on a crosswalk")
    return walker.blame("walker", "stepped out close in front of a moving vehicle")


def _reversing(me: Encounter, _: Encounter) -> Verdict | None:
    backwards = turned(me.me.yaw_rad, me.me.vx_mps, me.me.vy_mps)[0] < -0.3
    return me.blame("reversing", "reversed towards the other") if backwards and not me.is_behind else None


def _conflict(me: Encounter, other: Encounter) -> Row | None:
    """Where their ways through a junction meet, unless they had long since fallen into line."""
    if not (me.passage and other.passage):
        return None
    if me.alignment > _SAME_WAY and (me if me.is_behind else other).could_stop(AT_EASE):
        return None
    return me.streets.conflict(me.passage.lane, other.passage.lane)


def _red_light(me: Encounter, other: Encounter) -> Verdict | None:
    crossing = me.alignment < _SAME_WAY or _conflict(me, other) is not None
    return me.blame("red_light", "ran a red light") if me.passage and me.passage.on_red and crossing else None


def _junction(me: Encounter, other: Encounter) -> Verdict | None:
    conflict, mine, theirs = _conflict(me, other), me.passage, other.passage
    if conflict is None or mine is None or theirs is None:
        return None
    if any(one.me.speed_mps < STANDING_MPS and two.could_stop(AT_EASE) for one, two in ((me, other), (other, me))):
        return None
    signals = [int(me.streets.lanes[passage.lane].signal) for passage in (mine, theirs)]
    if min(signals) >= 0 and len(set(me.streets.roads.signals["stage"][signals].tolist())) > 1:
        late = mine.entered_s > theirs.entered_s
        return me.blame("failure_to_yield", "did not let the junction clear") if late else None
    return me.blame("failure_to_yield", "did not give way to traffic with priority") if conflict.gives_way else None


def _wrong_way(me: Encounter, _: Encounter) -> Verdict | None:
    wrong = me.alignment < -_SAME_WAY and me.streets.is_against_traffic(me.me)
    return me.blame("head_on", "was in the oncoming lane") if wrong else None


def _cut_in(me: Encounter, other: Encounter) -> Verdict | None:
    if me.alignment < 0.5 or me.drift_m < _CHANGED_LANE_M or other.could_stop(AT_EASE):
        return None
    if me.is_behind and abs(seen_from(me.other, me.me.x_m, me.me.y_m)[0]) > 0.45 * (me.me.length_m + me.other.length_m):
        return None  # it came up from behind, whatever lane it came from
    return me.blame("cut_in", "changed lane without leaving room")


def _rear_end(me: Encounter, _: Encounter) -> Verdict | None:
    if me.alignment < _SAME_WAY or me.entry is None or me.me.speed_mps < STANDING_MPS:
        return None
    braking_mps2 = hardest_braking_mps2(me.pair.between(me.me.t_s - 3.0, me.me.t_s).b)
    detail = f", which braked at {braking_mps2:.1f} m/s²" if braking_mps2 > 4.0 else ""
    return me.blame("rear_end", f"left too little room to the vehicle ahead{detail}")


def _standing(me: Encounter, _: Encounter) -> Verdict | None:
    moved_alone = me.other.speed_mps < STANDING_MPS <= me.me.speed_mps
    return me.blame("standing_vehicle", "drove at a standing vehicle") if moved_alone else None

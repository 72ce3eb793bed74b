"""Which of our drivers is well placed for each kind of brief."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from surreal_async.stress.streets import Approach, Streets
from surreal_async.stress.tracks import seen_from
from world.compiled import Row, Rows
from world.state import Kind, Light, Snapshot

MOVING_MPS = 3.0
_IN_LANE_M = 1.6
_IN_SIGHT_M = 48.0
_ANSWER_S = 1.0  # from a brief until the car acts on it
_MOVE_OFF_S = 1.0  # more, for one that stands
_PULL_AWAY_MPS2 = 2.2


class Stage:
    """One frame as the ego sees it."""

    def __init__(self, streets: Streets, snapshot: Snapshot, ego: Row, our_ids: list[int]) -> None:
        actors = snapshot.actors
        self.streets, self.lights, self.ego = streets, snapshot.lights, ego
        self.cars = cars = actors[(actors["kind"] == Kind.VEHICLE) & (actors["id"] != ego.id)]
        self.ahead_m, self.aside_m = seen_from(ego, cars["x_m"], cars["y_m"])
        self.apart_m = np.hypot(self.ahead_m, self.aside_m)
        self.speeds_mps, self.ego_mps = np.hypot(cars["vx_mps"], cars["vy_mps"]), math.hypot(ego.vx_mps, ego.vy_mps)
        self.same_way = np.cos(cars["yaw_rad"] - ego.yaw_rad) > 0.9
        level = np.abs(cars["z_m"] - ego.z_m) < 4.0
        # Lanes are told apart by a straight line, which misleads while either car turns.
        abreast = (np.cos(cars["yaw_rad"] - ego.yaw_rad) > 0.985) & (abs(ego.yaw_rate_radps) < 0.1)
        self.in_lane = abreast & (np.abs(self.aside_m) < _IN_LANE_M)
        self.next_lane = abreast & (np.abs(np.abs(self.aside_m) - 3.6) < 1.3)
        self.ours = np.isin(cars["id"], our_ids) & level
        self.free = self.ours & (self.apart_m < _IN_SIGHT_M)

    @cached_property
    def approach(self) -> Approach | None:
        return self.streets.approach(self.ego)

    @property
    def road_m(self) -> float:
        """From the ego to the next junction."""
        return self.approach.distance_m if self.approach else math.inf

    def nearest(self, among: Rows, fit: Rows | bool = True) -> int | None:
        """The nearest of some cars, if it is free and fit."""
        if not among.any():
            return None
        row = np.argmin(np.where(among, self.apart_m, math.inf))
        return int(self.cars[row].id) if (self.free & fit)[row] else None


def _cut_in(stage: Stage) -> int | None:
    soon_m = stage.ahead_m + (stage.speeds_mps - stage.ego_mps) * 2.0
    placed = stage.next_lane & stage.free & (soon_m > 0.0) & (stage.ahead_m > 0.0) & (soon_m < 8.0 + stage.ego_mps)
    has_road = stage.road_m - stage.ahead_m > 6.0 + 3.0 * stage.speeds_mps
    return stage.nearest(placed & has_road & (stage.speeds_mps > MOVING_MPS)) if stage.ego_mps > MOVING_MPS else None


def _hard_brake(stage: Stage) -> int | None:
    leading = stage.in_lane & (stage.ahead_m > 0.0)
    fit = (stage.speeds_mps > 4.5) & (stage.ahead_m < 8.0 + 1.5 * stage.ego_mps)
    return stage.nearest(leading, fit) if stage.ego_mps > 4.5 else None


def _tailgating(stage: Stage) -> int | None:
    following, fit = stage.in_lane & (stage.ahead_m < 0.0), stage.ahead_m > -6.0 - 1.5 * stage.ego_mps
    return stage.nearest(following, fit) if 4.5 < stage.ego_mps < stage.road_m / 6.0 else None


def _failure_to_yield(stage: Stage) -> int | None:
    return _at_junction(stage, lambda light, conflict: light in (Light.OFF, Light.GREEN) and conflict.gives_way)


def _late_red(stage: Stage) -> int | None:
    return _at_junction(stage, lambda light, _: light == Light.RED)


def _at_junction(stage: Stage, must_wait: Callable[[Light, Row], bool]) -> int | None:
    """A driver who is first in line, must wait for the ego, and could be in its way just before it comes."""
    streets, own = stage.streets, stage.approach
    if not own or own.distance_m < 0 or stage.ego_mps < MOVING_MPS:
        return None
    ways = [way for way in own.ways if streets.shows(way, stage.lights) in (Light.GREEN, Light.OFF)]
    for row in np.flatnonzero(stage.free & ~stage.same_way):
        car = stage.cars[row]
        if not (theirs := streets.approach(car)) or theirs.distance_m < 0 or _is_queued(stage, car, theirs.distance_m):
            continue
        for way, ego_way in ((way, ego_way) for way in theirs.ways for ego_way in ways):
            conflict = streets.conflict(way, ego_way)
            if conflict is not None and must_wait(streets.shows(way, stage.lights), conflict):
                ego_mps = max(stage.ego_mps, 0.5 * (stage.ego_mps + streets.lanes[ego_way].limit_mps))
                ego_s = (own.distance_m + conflict.other_enter_m) / ego_mps
                if 0.3 < ego_s - _time_to_s(theirs.distance_m + conflict.enter_m, stage.speeds_mps[row]) < 2.0:
                    return int(car.id)
    return None


def _is_queued(stage: Stage, car: Row, junction_m: float) -> bool:
    ahead_m, aside_m = seen_from(car, stage.cars["x_m"], stage.cars["y_m"])
    return bool(((ahead_m > 1.0) & (ahead_m < junction_m) & (np.abs(aside_m) < _IN_LANE_M)).any())


def _time_to_s(distance_m: float, speed_mps: float) -> float:
    left_m, idle_s = max(distance_m - speed_mps * _ANSWER_S, 0.0), _ANSWER_S + _MOVE_OFF_S * (speed_mps < 0.5)
    return idle_s + (math.sqrt(speed_mps**2 + 2 * _PULL_AWAY_MPS2 * left_m) - speed_mps) / _PULL_AWAY_MPS2


CASTS: dict[str, Callable[[Stage], int | None]] = {
    "cut_in": _cut_in,
    "hard_brake": _hard_brake,
    "tailgating": _tailgating,
    "failure_to_yield": _failure_to_yield,
    "late_red": _late_red,
    "nearby": lambda stage: stage.nearest(stage.free),
}

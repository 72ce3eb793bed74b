"""The driver's seat of an ego in the embedded world: what a policy sees, and how it acts."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from fleet.driving.goals import Goals
from fleet.placement import find_spots
from surreal_async.errors import BadInput
from surreal_async.stress.streets import Streets
from surreal_async.stress.tracks import seen_from, turned
from world.compiled import Row, Rows
from world.embedded.world import NO_CONTROLS, EmbeddedWorld
from world.roads.network import NONE, Sign
from world.state import CONTROL, Kind, Light, Pose, Snapshot

Observation: TypeAlias = dict[str, Rows]
Policy: TypeAlias = Callable[[Observation], Any]

BLUEPRINT = "vehicle.lincoln.mkz_2020"
ROUTE_POINTS, ROUTE_STEP_M = 25, 2.0
SEEN_ACTORS = 16
SIGHT_M = 60.0
LIMIT = 200.0  # no figure of an observation is larger
SHAPES = {"speed": (2,), "route": (ROUTE_POINTS, 2), "junction": (4,), "actors": (SEEN_ACTORS, 8)}
_OFF_ROUTE_M = 8.0


class Seat:
    """Spawns the ego, and lays a random route ahead of it that needs no lane change."""

    def __init__(self, world: EmbeddedWorld, seed: int, role: str) -> None:
        self._streets, self._rng = Streets(world.roads), np.random.default_rng([seed, 4])
        spots = find_spots(world.roads.graph, Goals(world.roads.graph).costs[0])
        start = Pose(*spots[self._rng.integers(len(spots))].item()[:4])
        self.controls = np.zeros(1, CONTROL)
        self.controls["id"] = self.ego_id = world.spawn_blueprint(BLUEPRINT, start, role)
        self.off_route = self.at_road_end = False
        point = self._streets.point_under(self._ego(world.step(NO_CONTROLS)))
        self._last_lane = int(self._streets.points[point].lane)
        points = self._points_of(self._last_lane)
        self._route = points[points >= point]

    def observe(self, snapshot: Snapshot) -> Observation:
        ego = self._ego(snapshot)
        points = self._route_ahead(ego)
        ahead_m, aside_m = seen_from(ego, points["x_m"], points["y_m"])
        along_m = ahead_m[0] + np.r_[0.0, np.cumsum(np.hypot(np.diff(ahead_m), np.diff(aside_m)))]
        self.off_route, self.at_road_end = math.hypot(ahead_m[0], aside_m[0]) > _OFF_ROUTE_M, bool(along_m[-1] < 10.0)
        marks_m = ROUTE_STEP_M * np.arange(ROUTE_POINTS)
        parts: dict[str, Any] = {
            "speed": (math.hypot(ego.vx_mps, ego.vy_mps), self._streets.lanes[points[0].lane].limit_mps),
            "route": np.transpose([np.interp(marks_m, along_m, ahead_m), np.interp(marks_m, along_m, aside_m)]),
            "junction": self._junction(points["lane"], along_m - 0.5 * ego.length_m, snapshot.lights),
            "actors": _others(ego, snapshot.actors),
        }
        return {name: np.clip(part, -LIMIT, LIMIT).astype(np.float32) for name, part in parts.items()}

    def act(self, action: Any) -> None:
        try:
            pedal, steer = np.clip(np.asarray(action, float), -1.0, 1.0).tolist()
            usable = math.isfinite(pedal + steer)
        except (TypeError, ValueError):
            usable = False
        if not usable:
            raise BadInput(f"an action is two numbers from -1 to 1, pedal and steer, not {action!r:.80}")
        control = self.controls[0]
        control.throttle, control.brake, control.steer = max(pedal, 0.0), max(-pedal, 0.0), steer

    def _ego(self, snapshot: Snapshot) -> Row:
        return snapshot.actors[snapshot.actors["id"] == self.ego_id][0]

    def _points_of(self, number: int) -> Rows:
        return self._streets.lanes[number].first_point + np.arange(self._streets.lanes[number].point_count)

    def _route_ahead(self, ego: Row) -> Rows:
        streets = self._streets
        while len(self._route) < 2 * SIGHT_M and (following := streets.next_lanes(self._last_lane)):
            self._last_lane = int(self._rng.choice(following))
            self._route = np.r_[self._route, self._points_of(self._last_lane)]
        near = streets.points[self._route[:15]]
        self._route = self._route[np.argmin(np.hypot(near["x_m"] - ego.x_m, near["y_m"] - ego.y_m)) :]
        return streets.points[self._route]

    def _junction(self, numbers: Rows, along_m: Rows, lights: Rows) -> tuple[float, ...]:
        lanes = self._streets.lanes
        entries = np.flatnonzero((np.diff(numbers) != 0) & (lanes["junction"][numbers[1:]] != NONE)) + 1
        if not len(entries):
            return LIMIT, 0.0, 0.0, 0.0
        number = numbers[entries[0]]
        light, line_m = self._streets.shows(number, lights), along_m[entries[0]] + lanes[number].stop_line_m
        return line_m, light == Light.RED, light == Light.YELLOW, lanes[number].sign != Sign.NONE


def _others(ego: Row, actors: Rows) -> Rows:
    apart_m = np.hypot(actors["x_m"] - ego.x_m, actors["y_m"] - ego.y_m)
    seen = np.flatnonzero((apart_m < SIGHT_M) & (actors["id"] != ego.id) & (np.abs(actors["z_m"] - ego.z_m) < 4.0))
    near = actors[seen[np.argsort(apart_m[seen])][:SEEN_ACTORS]]
    rows = np.zeros(SHAPES["actors"])
    rows[: len(near)] = np.transpose(
        [
            *seen_from(ego, near["x_m"], near["y_m"]),
            *turned(ego.yaw_rad, near["vx_mps"], near["vy_mps"]),
            (near["yaw_rad"] - ego.yaw_rad + math.pi) % math.tau - math.pi,
            near["length_m"],
            near["width_m"],
            near["kind"] == Kind.WALKER,
        ]
    )
    return rows

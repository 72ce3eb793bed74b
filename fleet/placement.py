"""Where cars may be put: at the start, when they leave an open map, and when they have to be moved."""

import math
from collections.abc import Iterator

import numpy as np

from fleet.driving.goals import FORBIDDEN_CHANGE_M, Goals
from fleet.errors import BadFleetInput
from fleet.options import FleetOptions
from world.compiled import Rows, record
from world.roads.network import NONE, Graph, Roads
from world.state import Kind, Pose, Snapshot

MAX_VEHICLES = 20_000
SPACING_M = 11.0
_END_ROOM_M = 10.0  # before a junction: a car's nose and the furthest stop line
_MERGE_ROOM_M = 30.0  # before the end of a lane
_START_ROOM_M = 4.0
_NARROWEST_M = 2.6
_CLEAR_M = 7.0
_TRIES = 40

SPOT = record(x_m="f8", y_m="f8", z_m="f8", yaw_rad="f8", limit_mps="f8", room_m="f8", entry="?")


def find_spots(graph: Graph, wandering_costs: Rows) -> Rows:
    """Places along each stretch of road between junctions, from which a car can drive on."""
    lanes, spots = graph.lanes, [np.zeros(0, SPOT)]
    plain = lanes["junction"] == NONE
    usable = wandering_costs < (FORBIDDEN_CHANGE_M if (wandering_costs < FORBIDDEN_CHANGE_M).any() else math.inf)
    followed = {graph.links[lane.first_next] for lane in lanes[plain] if lane.next_count}
    for first in np.flatnonzero(plain).tolist():
        if first in followed and not _closes_ring(graph, first):
            continue
        stretch = lanes[list(_stretch(graph, first))]
        points = np.concatenate([np.arange(lane.first_point, lane.first_point + lane.point_count) for lane in stretch])
        s_m = np.cumsum(np.concatenate([np.r_[0.0, np.full(lane.point_count - 1, lane.step_m)] for lane in stretch]))
        last_m = s_m[-1] - (_END_ROOM_M if stretch[-1].next_count else _MERGE_ROOM_M)
        places = np.searchsorted(s_m, np.arange(_START_ROOM_M, last_m, SPACING_M))
        at, found = graph.points[points[places]], np.zeros(len(places), SPOT)
        for name in ("x_m", "y_m", "z_m"):
            found[name] = at[name]
        found["yaw_rad"] = np.arctan2(at["uy"], at["ux"], dtype=np.float64)
        found["limit_mps"], found["room_m"] = lanes["limit_mps"][at["lane"]], np.maximum(last_m - s_m[places], 0.0)
        found["entry"][:1] = stretch[0].is_entry
        spots.append(found[(at["width_m"] >= _NARROWEST_M) & usable[at["lane"]] & (abs(at["curvature_per_m"]) < 0.08)])
    return np.concatenate(spots, dtype=SPOT)


def _stretch(graph: Graph, first: int) -> Iterator[int]:
    number, seen = first, set()
    while number not in seen and graph.lanes[number].junction == NONE:
        yield number
        seen.add(number)
        if not graph.lanes[number].next_count:
            return
        number = int(graph.links[graph.lanes[number].first_next])


def _closes_ring(graph: Graph, first: int) -> bool:
    """A loop with no junction has no first lane, so its lowest stands in."""
    stretch = list(_stretch(graph, first))
    last = graph.lanes[stretch[-1]]
    return first == min(stretch) and last.next_count > 0 and graph.links[last.first_next] == first


def check_capacity(roads: Roads, vehicles: int, spots: Rows | None = None) -> None:
    if spots is None:
        spots = find_spots(roads.graph, Goals(roads.graph).costs[0])
    if vehicles > (room := min(len(spots), MAX_VEHICLES)):
        raise BadFleetInput(f"vehicles: {roads.name} holds at most {room} cars, not {vehicles}")


class Placement:
    def __init__(self, spots: Rows, options: FleetOptions, rng: np.random.Generator) -> None:
        self.spots, self._options, self._rng = spots, options, rng

    def at_start(self, snapshot: Snapshot) -> Iterator[Pose]:
        """Free spots in random order, those around an ego first if traffic is to be dense there."""
        spots = self._rng.permutation(self.spots)
        for spot in spots[np.argsort(~self._near_ego(spots, snapshot), kind="stable")]:
            if self._room_m(spot, snapshot.actors) > 0 and not self.in_sight(spot.x_m, spot.y_m, snapshot):
                yield Pose(*spot.item()[:4])

    def in_traffic(self, snapshot: Snapshot, taken: list[Pose], entering: bool) -> tuple[Pose, float] | None:
        """A free spot and a safe speed there, or None for now. `taken` are the spots given out since the snapshot."""
        spots = self.spots
        for wanted in (self._near_ego(spots, snapshot), spots["entry"] & entering):
            if wanted.any():
                spots = spots[wanted]
                break
        for spot in spots[self._rng.integers(len(spots), size=min(_TRIES, 2 * len(spots)))]:
            room_m = self._room_m(spot, snapshot.actors)
            near_taken = any(math.hypot(pose.x_m - spot.x_m, pose.y_m - spot.y_m) < 3 * _CLEAR_M for pose in taken)
            if room_m > 0 and not near_taken and not self.in_sight(spot.x_m, spot.y_m, snapshot):
                return Pose(*spot.item()[:4]), min(spot.limit_mps, math.sqrt(2.0 * min(room_m, spot.room_m, 200.0)))
        return None

    def in_sight(self, x_m: float, y_m: float, snapshot: Snapshot) -> bool:
        egos = snapshot.actors[snapshot.actors["ego"]]
        return bool((np.hypot(egos["x_m"] - x_m, egos["y_m"] - y_m) < self._options.ego_clear_m).any())

    def _near_ego(self, spots: Rows, snapshot: Snapshot) -> Rows:
        near = np.zeros(len(spots), bool)
        for ego in snapshot.actors[snapshot.actors["ego"]]:
            apart_m = np.hypot(spots["x_m"] - ego.x_m, spots["y_m"] - ego.y_m)
            near |= (apart_m < 0.8 * self._options.ego_dense_m) & (apart_m >= self._options.ego_clear_m)
        return near

    @staticmethod
    def _room_m(spot: Rows, actors: Rows) -> float:
        """The free road ahead of a spot; 0 if something is on it or could not stop for a car put there."""
        dx, dy = actors["x_m"] - spot["x_m"], actors["y_m"] - spot["y_m"]
        cos, sin = math.cos(spot["yaw_rad"]), math.sin(spot["yaw_rad"])
        ahead_m, aside_m, apart_m = dx * cos + dy * sin, np.abs(dy * cos - dx * sin), np.hypot(dx, dy)
        speed_mps = np.hypot(actors["vx_mps"], actors["vy_mps"])
        closing = actors["vx_mps"] * dx + actors["vy_mps"] * dy < 0
        in_line = (aside_m < 2.5 + 0.3 * np.abs(ahead_m)) & (actors["kind"] != Kind.WALKER) | (aside_m < 2.5)
        stopping_m = np.where(closing, speed_mps * (1.0 + speed_mps / 4.0), 0.0)
        clear_m = apart_m - _CLEAR_M - np.maximum(actors["length_m"] / 2 - 2.5, 0.0)
        if ((clear_m < stopping_m) & (in_line | closing & (ahead_m < 0))).any():
            return 0.0
        return float(clear_m[in_line & (ahead_m > 0)].min(initial=math.inf))

"""Questions to the map about an actor that tells us nothing of its route."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from surreal_async.stress.tracks import Log, turned
from world.compiled import Row, Rows
from world.roads.locate import index_points, nearest_point
from world.roads.network import NONE, Meeting, Roads
from world.state import Light

_FITS_M = 2.5
_NEAR_JUNCTION_M = 15.0
_SIGHT_M = 80.0


class Approach(NamedTuple):
    distance_m: float  # from the actor's centre to the junction
    ways: list[int]  # the junction lanes that it may take


class Passage(NamedTuple):
    """How an actor went into a junction."""

    lane: int
    entered_s: float  # infinite if it stopped short
    on_red: bool


class Streets:
    def __init__(self, roads: Roads) -> None:
        self.roads, self.lanes, self.points = roads, roads.graph.lanes, roads.graph.points
        self._index = index_points(self.points)
        nearest_point(self.points, self._index, 0.0, 0.0, 0.0, 0.0, 0.0)  # compiles it before any clock starts

    def point_under(self, actor: Row, its_way: bool = True) -> int:
        """The nearest lane point, or NONE. With `its_way`, lanes that run the actor's way are preferred."""
        ux, uy = its_way * math.cos(actor.yaw_rad), its_way * math.sin(actor.yaw_rad)
        return nearest_point(self.points, self._index, float(actor.x_m), float(actor.y_m), float(actor.z_m), ux, uy)

    def next_lanes(self, lane: int) -> list[int]:
        first = self.lanes[lane].first_next
        return self.roads.graph.links[first : first + self.lanes[lane].next_count].tolist()

    def straight_on(self, actor: Row, range_m: float) -> Iterator[tuple[int, float]]:
        """The lanes that an actor would take without turning, each with the distance to its start."""
        if (point := self.point_under(actor)) == NONE:
            return
        lane = int(self.points[point].lane)
        start_m = float((self.lanes[lane].first_point - point) * self.lanes[lane].step_m)
        while start_m < range_m:
            yield lane, start_m
            if not (following := self.next_lanes(lane)):
                return
            start_m += self.lanes[lane].length_m
            lane = min(following, key=lambda way: int(self.lanes["turn"][way]))

    def approach(self, actor: Row) -> Approach | None:
        """The next junction in sight. It is at a distance below 0 for an actor that is in it."""
        ways: list[int] = []
        for lane, start_m in self.straight_on(actor, _SIGHT_M):
            if self.lanes[lane].junction != NONE and self.lanes[lane].conflict_count:
                return Approach(start_m, ways or [lane])
            ways = self.next_lanes(lane)
        return None

    def conflict(self, lane: int, other: int) -> Row | None:
        """Where two junction lanes cross or merge."""
        first = self.lanes[lane].first_conflict
        rows = self.roads.graph.conflicts[first : first + self.lanes[lane].conflict_count]
        rows = rows[(rows["other"] == other) & (rows["meeting"] != Meeting.DIVERGE)]
        return rows[0] if len(rows) else None

    def shows(self, lane: int, lights: Rows) -> Light:
        signal = self.lanes[lane].signal
        return Light.OFF if signal == NONE else Light(lights[signal])

    def drift_m(self, track: Rows) -> float:
        """How far an actor moved across the lanes, to the right. Junctions have no lanes to keep to."""
        drift_m = 0.0
        for row, dx, dy in zip(track, np.diff(track["x_m"]), np.diff(track["y_m"]), strict=False):
            if (found := self.point_under(row)) != NONE and self.lanes[self.points[found].lane].junction == NONE:
                point = self.points[found]
                way = math.copysign(1.0, point.ux * math.cos(row.yaw_rad) + point.uy * math.sin(row.yaw_rad))
                drift_m += way * float(dy * point.ux - dx * point.uy)
        return drift_m

    def is_against_traffic(self, actor: Row) -> bool:
        if (found := self.point_under(actor, its_way=False)) == NONE:
            return False
        point = self.points[found]
        return bool(self.lanes[point.lane].junction == NONE and turned(actor.yaw_rad, point.ux, point.uy)[0] < -0.5)

    def is_off_road(self, actor: Row) -> bool:
        if (found := self.point_under(actor, its_way=False)) == NONE:
            return True
        point = self.points[found]
        return math.hypot(point.x_m - actor.x_m, point.y_m - actor.y_m) > 0.5 * point.width_m + 0.7

    def is_on_crosswalk(self, actor: Row) -> bool:
        corners = self.roads.crosswalks[:, :, :2] - (actor.x_m, actor.y_m)
        following = np.roll(corners, 1, axis=1)
        sides = corners[..., 0] * following[..., 1] - corners[..., 1] * following[..., 0]
        return bool(((sides >= 0).all(axis=1) | (sides <= 0).all(axis=1)).any())

    def passage(self, track: Rows, place: Row, log: Log) -> Passage | None:
        """The lane near `place` that best fits a track, from its start at the junction's mouth."""
        near = np.hypot(self.points["x_m"] - place.x_m, self.points["y_m"] - place.y_m) < _NEAR_JUNCTION_M
        lanes = [lane for lane in np.unique(self.points["lane"][near]).tolist() if self.lanes[lane].conflict_count]
        misfit_m, mouth_m, lane = min(((*self._fit(track, lane), lane) for lane in lanes), default=(math.inf, 0, NONE))
        if misfit_m > _FITS_M:
            return None
        line_m = mouth_m + self.lanes[lane].stop_line_m - 0.5 * track[0].length_m
        at_line, at_mouth = np.searchsorted(track["s_m"], (line_m, mouth_m - 0.5 * track[0].length_m + 1.0))
        if at_mouth == len(track):
            return Passage(lane, math.inf, False)
        # Red at both: one who crossed the line on yellow, or waited just beyond it for green, ran no light.
        on_red = all(self.shows(lane, log.lights[track[row].moment]) == Light.RED for row in (at_line, at_mouth))
        return Passage(lane, float(track[at_mouth].t_s), on_red)

    def _fit(self, track: Rows, number: int) -> tuple[float, float]:
        """The mean distance between a track and a lane, and how far along the track the lane starts."""
        lane = self.lanes[number]
        points = self.points[lane.first_point : lane.first_point + lane.point_count]
        nearest = track[np.argmin(np.hypot(track["x_m"] - points[0].x_m, track["y_m"] - points[0].y_m))]
        ahead_m, aside_m = turned(math.atan2(points[0].uy, points[0].ux), *_offset_m(nearest, points[0]))
        if abs(aside_m) > _FITS_M or abs(ahead_m) > 8.0 or turned(nearest.yaw_rad, points[0].ux, points[0].uy)[0] < 0.7:
            return math.inf, 0.0
        along_m = nearest.s_m + ahead_m + lane.step_m * np.arange(len(points))
        seen = (along_m >= track[0].s_m) & (along_m <= track[-1].s_m)
        x_m, y_m = (np.interp(along_m[seen], track["s_m"], track[name]) for name in ("x_m", "y_m"))
        misfits_m = np.hypot(x_m - points["x_m"][seen], y_m - points["y_m"][seen])
        # Of ways that have not parted yet, straight on is the likeliest.
        return float(misfits_m.mean() if seen.any() else abs(aside_m)) + 0.02 * bool(lane.turn), float(along_m[0])


def _offset_m(actor: Row, point: Row) -> tuple[Rows, Rows]:
    return point.x_m - actor.x_m, point.y_m - actor.y_m

"""What an Unreal level adds to an OpenDRIVE file: spawn points, and lights and signs with trigger boxes."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import carla
import numpy as np

from world.compiled import Row, Rows
from world.errors import BadWorldInput
from world.roads.locate import PointIndex, index_points
from world.roads.network import NONE, POINT, Graph, Roads
from world.server.wire import BoundingBox, Rotation, Transform, Vector

TRIGGER_BEFORE_M = 3.0
TRIGGER_HALF_LENGTH_M = 1.5
SPAWN_SPACING_M = 20.0
SPAWN_LIFT_M = 0.5
SIGN_NAMES = {"206": "traffic.stop", "205": "traffic.yield", "274": "traffic.speed_limit"}  # by OpenDRIVE type
MOST_LANES = 20  # on one side of a road; files say "all lanes" with any large number


class Spot(NamedTuple):
    """The middle of a trigger box on one lane, under the names of a POINT."""

    x_m: float
    y_m: float
    z_m: float
    ux: float
    uy: float
    width_m: float


class Post(NamedTuple):
    """A light or a sign."""

    name: str
    signal_id: str
    location: Vector
    spots: list[Spot]
    limit_kmh: float = 0.0

    @property
    def pose(self) -> Transform:
        """It faces across its lanes, since the client samples the trigger box along that axis."""
        yaw = math.degrees(math.atan2(self.spots[0].uy, self.spots[0].ux)) + 90 if self.spots else 0.0
        return Transform(self.location, Rotation(yaw=yaw))

    @property
    def trigger_volume(self) -> BoundingBox:
        if not self.spots:
            return BoundingBox()
        first, (x, y, z) = self.spots[0], self.location
        abreast = [spot for spot in self.spots if spot.ux * first.ux + spot.uy * first.uy > 0.7]
        across_m = [(spot.y_m - y) * first.ux - (spot.x_m - x) * first.uy for spot in abreast]
        along_m = (first.x_m - x) * first.ux + (first.y_m - y) * first.uy
        centre = Vector((min(across_m) + max(across_m)) / 2, -along_m, first.z_m - z)
        return BoundingBox(
            centre, Vector((max(across_m) - min(across_m) + first.width_m) / 2, TRIGGER_HALF_LENGTH_M, 1)
        )


class Triggers(NamedTuple):
    spots: Rows  # POINT, whose `lane` numbers the post
    grid: PointIndex


def geometry_of(roads: Roads) -> Any:
    """The map as clients will see it."""
    try:
        return carla.Map(roads.name, roads.opendrive)
    except (RuntimeError, IndexError, ValueError) as error:
        raise BadWorldInput(f"map {roads.name!r} cannot be served: CARLA's client cannot read it ({error})") from None


def triggers_of(posts: Sequence[Post]) -> Triggers:
    rows = [(number, spot) for number, post in enumerate(posts) for spot in post.spots]
    spots = np.zeros(len(rows), POINT)
    spots["lane"] = [number for number, _ in rows]
    for field in Spot._fields:
        spots[field] = [getattr(spot, field) for _, spot in rows]
    return Triggers(spots, index_points(spots))


def light_posts(roads: Roads) -> list[Post]:
    """One for each signal, in order."""
    graph = roads.graph
    posts = [
        Post("traffic.traffic_light", name, Vector(float(signal.x_m), float(signal.y_m), float(signal.z_m)), [])
        for name, signal in zip(roads.signal_ids, roads.signals, strict=True)
    ]
    governed = graph.lanes[graph.lanes["signal"] != NONE]
    approaches = set()
    for lane in governed[np.argsort(governed["turn"], kind="stable")]:  # a shared lane shows the light for straight on
        for previous in _previous(graph, lane):
            if previous not in approaches:
                approaches.add(previous)
                point = _point_before(graph, graph.lanes[previous], TRIGGER_BEFORE_M - lane.stop_line_m)
                posts[lane.signal].spots.append(Spot(*(float(point[field]) for field in Spot._fields)))
    return posts


def sign_posts(geometry: Any) -> list[Post]:
    posts: dict[str, Post] = {}
    for mark in geometry.get_all_landmarks():
        if name := SIGN_NAMES.get(mark.type):
            limit_kmh = max(mark.value, 0.0) * (1.609344 if mark.unit == "mph" else 1) if mark.type == "274" else 0.0
            place = mark.transform.location
            name += f".{limit_kmh:.0f}" if limit_kmh else ""
            post = posts.setdefault(mark.id, Post(name, mark.id, Vector(place.x, place.y, place.z), [], limit_kmh))
            post.spots.extend(_spots_before(geometry, mark))
    return list(posts.values())


def spawn_points(graph: Graph) -> list[Transform]:
    found = []
    for lane in graph.lanes[graph.lanes["junction"] == NONE]:
        count = round(lane.length_m / SPAWN_SPACING_M)
        for k in range(count):
            point = graph.points[lane.first_point + int((k + 0.5) / count * (lane.point_count - 1))]
            if point.width_m > 2.5:
                place = Vector(float(point.x_m), float(point.y_m), float(point.z_m) + SPAWN_LIFT_M)
                found.append(Transform(place, Rotation(yaw=math.degrees(math.atan2(point.uy, point.ux)))))
    return found


def _previous(graph: Graph, lane: Row) -> list[int]:
    return graph.links[lane.first_previous :][: lane.previous_count].tolist()


def _point_before(graph: Graph, lane: Row, before_end_m: float) -> Row:
    while before_end_m > lane.length_m and lane.previous_count:
        before_end_m -= max(lane.length_m, 0.1)
        lane = graph.lanes[_previous(graph, lane)[0]]
    return graph.points[lane.first_point + max(lane.point_count - 1 - round(before_end_m / lane.step_m), 0)]


def _spots_before(geometry: Any, mark: Any) -> Iterator[Spot]:
    for ends in mark.get_lane_validities():
        for lane_id in range(max(min(ends), -MOST_LANES), min(max(ends), MOST_LANES) + 1):
            waypoint = geometry.get_waypoint_xodr(mark.road_id, lane_id, mark.s) if lane_id else None
            if waypoint and waypoint.lane_type == carla.LaneType.Driving:
                pose = (waypoint.previous(TRIGGER_BEFORE_M) or [waypoint])[0].transform
                place, ahead = pose.location, pose.get_forward_vector()
                yield Spot(place.x, place.y, place.z, ahead.x, ahead.y, waypoint.lane_width)

"""Keeps bodies on the road's surface, on bridges and under them."""

import math
from typing import NamedTuple

from world.compiled import Row, Rows, inner
from world.roads.locate import PointIndex, nearest_point
from world.roads.network import NONE

SEARCH_EVERY_M = 1.0


class Ground(NamedTuple):
    points: Rows  # POINT
    first: Rows  # the two halves of a PointIndex
    following: Rows


@inner
def follow_ground(actor: Row, body: Row, ground: Ground) -> None:
    """Slide along the lane that the body was on, and search only when it has left that lane."""
    points = ground.points
    if not _slide(actor, body, points):
        if (actor.x_m - body.searched_x_m) ** 2 + (actor.y_m - body.searched_y_m) ** 2 < SEARCH_EVERY_M**2:
            return
        body.searched_x_m, body.searched_y_m = actor.x_m, actor.y_m
        index = PointIndex(ground.first, ground.following)
        ux, uy = math.cos(actor.yaw_rad), math.sin(actor.yaw_rad)
        body.point = nearest_point(points, index, actor.x_m, actor.y_m, actor.z_m - body.lift_m, ux, uy)
    if body.point != NONE:
        point = points[body.point]
        body.grade = _grade(points, body.point)
        actor.z_m = point.z_m + _along_m(actor, point) * body.grade + body.lift_m


@inner
def _along_m(actor: Row, point: Row) -> float:
    return (actor.x_m - point.x_m) * point.ux + (actor.y_m - point.y_m) * point.uy


@inner
def _slide(actor: Row, body: Row, points: Rows) -> bool:
    i = body.point
    if i == NONE:
        return False
    way = 1 if _along_m(actor, points[i]) > 0.0 else -1
    while way * _along_m(actor, points[i]) > 0.5 and _same_lane(points, i, i + way):
        i += way
    body.point = i
    return (actor.x_m - points[i].x_m) ** 2 + (actor.y_m - points[i].y_m) ** 2 < 1.5**2


@inner
def _same_lane(points: Rows, i: int, j: int) -> bool:
    return 0 <= j < len(points) and points[j].lane == points[i].lane


@inner
def _grade(points: Rows, i: int) -> float:
    start = i if _same_lane(points, i, i + 1) else i - 1
    a, b = points[start], points[start + 1]
    return (b.z_m - a.z_m) / max(math.sqrt((b.x_m - a.x_m) ** 2 + (b.y_m - a.y_m) ** 2), 0.1)

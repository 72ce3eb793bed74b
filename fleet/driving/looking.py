"""Perception: sweep the car's width along a path and find what is in the way."""

import math
from typing import NamedTuple

from fleet.driving.kinematics import LEADER_BRAKE_MPS2
from fleet.driving.routes import line_at
from fleet.driving.state import FAR_M, Around, Car, Role
from fleet.driving.surroundings import box_of, first_entry
from world.boxes import LEVEL_M, Box, overlap
from world.compiled import Row, inner
from world.roads.network import NONE, Graph
from world.state import Kind

SLICE_M = 1.05  # half the length of the slice laid on every second lane point
MARGIN_M = 0.3
TIGHT_MARGIN_M = 0.05  # once a driver has been locked in for a while
WALKER_MARGIN_M = 0.3  # on top of the margin
SWING_M2 = 2.6  # times curvature: how far the nose runs wide and the rear cuts in
_ERROR_FADES_M = 10.0
_SQUEEZE_AFTER_S = 4.0
_NOSE_M = 1.2  # half the length of the front of a car


class Sight(NamedTuple):
    shape: int  # or NONE
    gap_m: float  # between bumpers
    speed_mps: float  # along the path


@inner
def is_squeezing(car: Car) -> bool:
    """Crawling past a car with which it had locked margins, on `touching_nose` alone."""
    return car.board.t_s < car.me.squeeze_until_s


@inner
def look_ahead(car: Car, route: Row, graph: Graph, around: Around, from_m: float, to_m: float) -> Sight:
    """The shape on the route's line that leaves the least room to stop."""
    me = car.me
    half_width_m = me.half_width_m + (TIGHT_MARGIN_M if me.locked_s > _SQUEEZE_AFTER_S else MARGIN_M)
    error_m = route.offset_m - line_at(route, 0.0)[0]
    squeezed = me.squeezes_past if is_squeezing(car) else car.number
    best, stop_m, start_m = Sight(NONE, FAR_M, 0.0), to_m, -route.s_m
    for slot in range(route.count):
        lane = graph.lanes[route.lanes[slot]]
        for k in range(max(0, int((from_m - start_m) / max(lane.step_m, 1e-6) + 0.5)), lane.point_count, 2):
            ahead_m, point = start_m + k * lane.step_m, graph.points[lane.first_point + k]
            if ahead_m > stop_m:
                return best
            offset_m, slope, bend_per_m = line_at(route, ahead_m)
            swing_m = min(SWING_M2 * abs(point.curvature_per_m + bend_per_m), 0.45)
            offset_m += error_m * max(0.0, 1.0 - ahead_m * (1.0 / _ERROR_FADES_M))
            x_m, y_m = point.x_m - point.uy * offset_m, point.y_m + point.ux * offset_m
            width_m = half_width_m + swing_m + 0.5 * abs(slope)
            piece = Box(x_m, y_m, point.ux + 0.0, point.uy + 0.0, SLICE_M, width_m)
            entry = first_entry(around, x_m, y_m)
            while entry != NONE:
                number = around.entries[entry].shape_number
                entry, shape = around.entries[entry].following, around.shapes[number]
                if shape.driver == car.number or number == best.shape or not _touches(piece, point.z_m, shape):
                    continue
                if shape.driver == squeezed:
                    continue
                edge_m = ahead_m + _near_edge_m(piece, shape, 1.0)
                speed_mps = shape.vx_mps * piece.ux + shape.vy_mps * piece.uy
                room_m = edge_m + max(speed_mps, 0.0) ** 2 * (0.5 / LEADER_BRAKE_MPS2)
                if (best.shape == NONE or room_m < stop_m) and _concerns(me, shape, around.shapes[shape.actor], edge_m):
                    best, stop_m = Sight(number, edge_m - me.half_length_m, speed_mps), min(room_m, to_m)
        start_m += lane.length_m
        if start_m > stop_m:
            break
    return best


@inner
def _touches(piece: Box, z_m: float, shape: Row) -> bool:
    extra_m = WALKER_MARGIN_M if shape.kind == Kind.WALKER else 0.0
    box = Box(shape.x_m, shape.y_m, shape.ux, shape.uy, shape.half_length_m + extra_m, shape.half_width_m + extra_m)
    return overlap(piece, box) and abs(shape.z_m - z_m) < LEVEL_M


@inner
def _near_edge_m(piece: Box, shape: Row, sense: float) -> float:
    """Where a shape begins, from the middle of the first slice that touches it, looking along or against the lane."""
    along_m = sense * ((shape.x_m - piece.x_m) * piece.ux + (shape.y_m - piece.y_m) * piece.uy)
    cos, sin = abs(shape.ux * piece.ux + shape.uy * piece.uy), abs(shape.ux * piece.uy - shape.uy * piece.ux)
    return max(along_m - shape.half_length_m * cos - shape.half_width_m * sin, -2.0 * SLICE_M)


@inner
def _concerns(me: Row, shape: Row, solid: Row, edge_m: float) -> bool:
    gap_m = edge_m - me.half_length_m
    if shape.role == Role.REQUEST:  # let it in if that takes no hard braking
        return gap_m > 0.8 + me.speed_mps**2 / 5.0
    if gap_m > 2.0 * me.half_length_m and shape.role == Role.SOLID:
        return True
    # Of two cars side by side, only the one further back waits.
    ahead_m = (solid.x_m - me.x_m) * me.ux + (solid.y_m - me.y_m) * me.uy
    return ahead_m > (me.half_length_m if shape.role == Role.FORECAST else 0.0)


@inner
def look_back(car: Car, graph: Graph, around: Around, lane_number: int, s_m: float, range_m: float) -> Sight:
    """The nearest vehicle that is level with a place on a lane or coming up to it, by any way in."""
    best, behind_m = _look_down(car, graph, around, lane_number, s_m, 0.0, range_m), s_m
    for _ in range(16):
        lane = graph.lanes[lane_number]
        if best.shape != NONE or behind_m > range_m or not lane.previous_count:
            break
        lane_number = graph.links[lane.first_previous]
        for link in range(lane.first_previous, lane.first_previous + lane.previous_count):
            before = graph.links[link]
            sight = _look_down(car, graph, around, before, graph.lanes[before].length_m, behind_m, range_m)
            if sight.gap_m < best.gap_m:
                best = sight
            if graph.lanes[before].turn < graph.lanes[lane_number].turn:  # follow the straightest further back
                lane_number = before
        behind_m += graph.lanes[lane_number].length_m
    return best


@inner
def _look_down(
    car: Car, graph: Graph, around: Around, lane_number: int, s_m: float, behind_m: float, range_m: float
) -> Sight:
    lane = graph.lanes[lane_number]
    for k in range(min(int(s_m / max(lane.step_m, 1e-6) + 0.5), lane.point_count - 1), -1, -2):
        back_m, point = behind_m + s_m - k * lane.step_m, graph.points[lane.first_point + k]
        if back_m > range_m:
            break
        piece = Box(point.x_m + 0.0, point.y_m + 0.0, point.ux + 0.0, point.uy + 0.0, SLICE_M, 1.2)
        entry = first_entry(around, piece.x_m, piece.y_m)
        while entry != NONE:
            number = around.entries[entry].shape_number
            entry, shape = around.entries[entry].following, around.shapes[number]
            counts = shape.driver != car.number and shape.role != Role.REQUEST and shape.kind == Kind.VEHICLE
            if counts and overlap(piece, box_of(shape)) and abs(shape.z_m - point.z_m) < LEVEL_M:
                gap_m = back_m + _near_edge_m(piece, shape, -1.0) - car.me.half_length_m
                return Sight(number, gap_m, shape.vx_mps * piece.ux + shape.vy_mps * piece.uy)
    return Sight(NONE, FAR_M, 0.0)


@inner
def touching_nose(car: Car, around: Around) -> int:
    """A solid shape that the front of the car is about to touch as it really stands and steers, or NONE."""
    me = car.me
    reach_m = 0.3 + 0.6 * me.speed_mps
    turn_rad = reach_m * math.tan(me.wheel_rad) / me.wheelbase_m
    ux, uy = (
        me.ux * math.cos(turn_rad) - me.uy * math.sin(turn_rad),
        me.uy * math.cos(turn_rad) + me.ux * math.sin(turn_rad),
    )
    axle_m, nose_m = reach_m - 0.5 * me.wheelbase_m, 0.5 * me.wheelbase_m + me.half_length_m - _NOSE_M
    x_m, y_m = me.x_m + me.ux * axle_m + ux * nose_m, me.y_m + me.uy * axle_m + uy * nose_m
    nose = Box(x_m, y_m, ux, uy, _NOSE_M, me.half_width_m + 0.03)
    entry = first_entry(around, nose.x_m, nose.y_m)
    while entry != NONE:
        number = around.entries[entry].shape_number
        entry, shape = around.entries[entry].following, around.shapes[number]
        solid = shape.driver != car.number and shape.role == Role.SOLID
        if solid and overlap(nose, box_of(shape)) and abs(shape.z_m - me.z_m) < LEVEL_M:
            return number
    return NONE

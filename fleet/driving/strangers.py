"""What actors that are not ours may do next. They have no route that we know, and may obey nothing."""

import math

from fleet.driving.claims import NOTICE_M, NOTICE_S, add_claim
from fleet.driving.routes import spot_on
from fleet.driving.state import STANDING_MPS, STRANGER_TICKET, Around, Claims, Role, Town
from fleet.driving.surroundings import add_ghost
from world.boxes import Box
from world.compiled import Row, Rows, inner
from world.roads.locate import PointIndex, nearest_point
from world.roads.network import NONE
from world.state import Kind, Light

ON_ROAD_S, OFF_ROAD_S = 3.5, 0.7  # how far a walker's path is carried forward
STRAY_S = 1.5
_DRIFT_MPS = 0.45  # sideways, beyond which a vehicle is leaving its lane
_STOPS_AT_MPS2 = 2.5  # a vehicle that would have to brake harder for a line is taken to cross it


@inner
def foresee(
    shape: Row, town: Town, index: PointIndex, around: Around, claims: Claims, lights: Rows, board: Row
) -> None:
    speed_mps = math.hypot(shape.vx_mps, shape.vy_mps)
    if speed_mps < STANDING_MPS:
        return
    ux, uy, walks = shape.vx_mps / speed_mps, shape.vy_mps / speed_mps, shape.kind == Kind.WALKER
    pull = 0.0 if walks else 1.0
    found = nearest_point(town.graph.points, index, shape.x_m, shape.y_m, shape.z_m, ux * pull, uy * pull)
    horizon_s = OFF_ROAD_S if walks else STRAY_S
    if found != NONE:
        point = town.graph.points[found]
        dx, dy = shape.x_m - point.x_m, shape.y_m - point.y_m
        on_road = abs(dy * point.ux - dx * point.uy) < 0.5 * point.width_m + 0.7
        if walks:
            horizon_s = ON_ROAD_S if on_road else OFF_ROAD_S
        elif on_road and ux * point.ux + uy * point.uy > 0.7:
            lane = town.graph.lanes[point.lane]
            s_m = (found - lane.first_point) * lane.step_m + dx * point.ux + dy * point.uy
            _claim_ways(shape, town, claims, lights, board, point.lane, s_m)
            drift_mps = abs(shape.vy_mps * point.ux - shape.vx_mps * point.uy)
            if lane.junction != NONE or drift_mps < _DRIFT_MPS:
                return
    reach_m = 0.5 * speed_mps * horizon_s
    path = Box(
        shape.x_m + ux * reach_m, shape.y_m + uy * reach_m, ux, uy, shape.half_length_m + reach_m, shape.half_width_m
    )
    add_ghost(around, board, shape.actor, path, Role.FORECAST.value)


@inner
def _claim_ways(shape: Row, town: Town, claims: Claims, lights: Rows, board: Row, number: int, s_m: float) -> None:
    """Claim every way through the next junction that the vehicle could still take."""
    graph, speed_mps = town.graph, math.hypot(shape.vx_mps, shape.vy_mps)
    inside = graph.lanes[number].junction != NONE and graph.lanes[number].previous_count > 0
    if inside:
        number = graph.links[graph.lanes[number].first_previous]
        s_m += graph.lanes[number].length_m
    for _ in range(12):
        lane = graph.lanes[number]
        s_m -= lane.length_m
        if not lane.next_count or -s_m > NOTICE_M + NOTICE_S * speed_mps:
            return
        for link in range(lane.first_next, lane.first_next + lane.next_count):
            way = graph.links[link]
            spot = spot_on(graph, way, s_m)
            strayed = s_m > 0.0 and math.hypot(spot.x_m - shape.x_m, spot.y_m - shape.y_m) > 2.5
            if town.gates[way].gated and not strayed:
                to_line_m = town.gates[way].line_m - s_m - shape.half_length_m
                signal = graph.lanes[way].signal
                waved_on = signal != NONE and lights[signal] == Light.GREEN and to_line_m < 2.0 * speed_mps
                if waved_on or speed_mps**2 > 2.0 * _STOPS_AT_MPS2 * (to_line_m + 1.0):
                    claims.rows[add_claim(claims, board, way, s_m, speed_mps)].ticket = STRANGER_TICKET
                else:
                    add_claim(claims, board, way, s_m, speed_mps)
            if link == lane.first_next or graph.lanes[way].turn < graph.lanes[number].turn:
                number = way

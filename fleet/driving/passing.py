"""Going round something that stands in the lane, through the oncoming lane if need be."""

from fleet.driving.lane_changes import LEFT, RIGHT, SHORTEST_CHANGE_M, begin
from fleet.driving.looking import look_ahead, look_back
from fleet.driving.routes import copy_route, shift_line, spot_ahead
from fleet.driving.state import STANDING_MPS, Around, Car, Role, Town
from world.compiled import Row, inner
from world.roads.network import NONE, Graph
from world.state import Kind

WAIT_S = 5.0  # behind a vehicle, in case it is about to move
SOLID_LINE_WAIT_S = 30.0  # after which it is an obstruction, which one may cross a solid line to pass
_CLEARANCE_M = 1.1
_PASSING_MPS = 4.0


@inner
def pass_obstacle(car: Car, town: Town, around: Around, trial: Row) -> None:
    me, route = car.me, car.route
    if me.leader == NONE or route.shift_side or me.leader_gap_m > 15.0 or abs(me.leader_mps) > STANDING_MPS:
        return
    obstacle = around.shapes[me.leader]
    if obstacle.driver != NONE or obstacle.role != Role.SOLID or me.speed_mps > _PASSING_MPS:
        return
    if me.locked_s < (0.0 if obstacle.kind == Kind.OTHER else WAIT_S if obstacle.kind == Kind.VEHICLE else 4 * WAIT_S):
        return
    spot = spot_ahead(town.graph, route, me.leader_gap_m + me.half_length_m + obstacle.half_length_m)
    aside_m = (obstacle.y_m - spot.y_m) * spot.ux - (obstacle.x_m - spot.x_m) * spot.uy
    cos, sin = abs(obstacle.ux * spot.ux + obstacle.uy * spot.uy), abs(obstacle.ux * spot.uy - obstacle.uy * spot.ux)
    clear_m = obstacle.half_length_m * sin + obstacle.half_width_m * cos + me.half_width_m + _CLEARANCE_M
    past_m = me.leader_gap_m + 2.0 * (me.half_length_m + obstacle.half_length_m * cos + obstacle.half_width_m * sin)
    middle_side = RIGHT if car.board.left_hand else LEFT
    for attempt in range(8 if obstacle.kind == Kind.OTHER or me.locked_s > SOLID_LINE_WAIT_S else 2):
        side = middle_side if attempt % 2 else -middle_side
        back_m = past_m + 8.0 * (attempt // 2)  # further each time, for a row of obstacles
        end_m = back_m + SHORTEST_CHANGE_M + 2.0 * me.half_length_m
        copy_route(route, trial)
        shift_line(trial, side, aside_m + side * clear_m, SHORTEST_CHANGE_M)
        trial.passing, trial.home_m, trial.back_at_m = True, 0.0, route.odometer_m + back_m
        sticks_out_m = side * trial.aim_m + me.half_width_m - 0.5 * town.graph.points[spot.point].width_m
        allowed = sticks_out_m < 0.3 or (
            side == middle_side and sticks_out_m < 3.2 and _oncoming_is_clear(car, town.graph, around, end_m)
        )
        if allowed and me.gate_m > end_m and look_ahead(car, trial, town.graph, around, 0.0, end_m).shape == NONE:
            begin(car, town, around, trial)
            return


@inner
def _oncoming_is_clear(car: Car, graph: Graph, around: Around, end_m: float) -> bool:
    start = spot_ahead(graph, car.route, 0.0).point
    here, end = graph.points[start], graph.points[spot_ahead(graph, car.route, end_m).point]
    lane = graph.lanes[here.lane]
    if lane.oncoming == NONE or graph.lanes[end.lane].oncoming == NONE:
        return False
    oncoming = graph.lanes[lane.oncoming]
    s_m = oncoming.length_m * (1.0 - (start - lane.first_point) / (lane.point_count - 1))
    range_m = end_m + oncoming.limit_mps * min(end_m / _PASSING_MPS, 7.0)
    coming = look_back(car, graph, around, lane.oncoming, s_m, range_m)
    waits = abs(coming.speed_mps) < STANDING_MPS and coming.gap_m > end_m
    lawful = here.may_cross_right if car.board.left_hand else here.may_cross_left
    return (lawful or car.me.locked_s > SOLID_LINE_WAIT_S) and (coming.shape == NONE or waits)

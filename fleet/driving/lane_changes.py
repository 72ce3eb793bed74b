"""Changing lane: when a driver wants to, whether it may, and giving up half way."""

from typing import NamedTuple

from fleet.driving.chance import roll
from fleet.driving.goals import FORBIDDEN_CHANGE_M, LANE_CHANGE_M
from fleet.driving.kinematics import braking_need, can_escape
from fleet.driving.looking import Sight, look_ahead, look_back
from fleet.driving.routes import copy_route, line_at, shift_line, spot_ahead, spot_on, start_route
from fleet.driving.state import FAR_M, STANDING_MPS, Around, Car, Cause, Role, Town
from fleet.driving.surroundings import add_ghost
from world.boxes import Box
from world.compiled import Row, inner
from world.roads.network import NONE, Graph

LEFT, RIGHT = -1, 1
CHANGE_S = 3.5
QUICK_CHANGE_S = 2.0
SHORTEST_CHANGE_M = 9.0
REST_S = 8.0  # between changes that the route does not need
_NARROWEST_M = 2.6
_WORTH_QUEUE = 3.0  # cars
_ENDING_M = 60.0  # a lane that ends within this is one to leave, not to enter
_CORNERED_S = 20.0  # at the end of a lane, after which any way out will do


class Opening(NamedTuple):
    refusal: int  # a Cause, NONE if the car may go
    ahead: Sight


@inner
def lane_beside(graph: Graph, route: Row, side: int) -> int:
    lane = graph.lanes[route.lanes[0]]
    return lane.left if side == LEFT else lane.right


@inner
def route_side(car: Car, town: Town) -> int:
    """The side to which the route needs a lane change, or 0."""
    here = car.route.lanes[0]
    goal = car.me.goal if town.costs[car.me.goal, here] < FAR_M else 0
    best, least_m = 0, town.costs[goal, here] - 0.5 * LANE_CHANGE_M
    for side in (LEFT, RIGHT):
        beside = lane_beside(town.graph, car.route, side)
        if beside != NONE and town.costs[goal, beside] < least_m:
            best, least_m = side, town.costs[goal, beside]
    return best


@inner
def ends_within(route: Row, town: Town, range_m: float) -> bool:
    """Whether a route soon ends beside another lane."""
    ends = route.ends and route.length_m - route.s_m < range_m
    return ends and not town.graph.lanes[route.lanes[route.count - 1]].is_exit


@inner
def try_side(car: Car, town: Town, around: Around, trial: Row, side: int) -> Opening:
    """Lay a lane change out on the trial route, and say whether it is lawful and safe."""
    me, route, graph, nothing = car.me, car.route, town.graph, Sight(NONE, FAR_M, 0.0)
    beside = lane_beside(graph, route, side)
    if route.shift_side:
        return Opening(Cause.CHANGING_LANE.value, nothing)
    if beside == NONE or town.costs[0, beside] >= max(FORBIDDEN_CHANGE_M, town.costs[0, route.lanes[0]]):
        return Opening(Cause.NO_LANE.value, nothing)
    point = graph.points[spot_on(graph, route.lanes[0], route.s_m).point]
    pressed = me.briefed or me.locked_s > 30.0 or ends_within(route, town, _ENDING_M)
    if not (pressed or (point.may_cross_left if side == LEFT else point.may_cross_right)):
        return Opening(Cause.MARKING.value, nothing)
    _lay_route(car, town, trial, beside)
    length_m = _change_length_m(car)
    refusal = _check_road(car, town, trial, length_m)
    if refusal != Cause.NONE:
        return Opening(refusal, nothing)
    offset_m, trial.offset_m = trial.offset_m, 0.0
    ahead = look_ahead(car, trial, graph, around, 0.0, 30.0 + 4.0 * me.speed_mps)
    trial.offset_m = offset_m
    behind = look_back(car, graph, around, trial.lanes[0], trial.s_m, 25.0 + 4.0 * graph.lanes[beside].limit_mps)
    shift_line(trial, side, 0.0, length_m)
    clear = _leaves_room(car, ahead, behind, 3.0 if pressed else 2.0) and _gets_round(car, town, around, trial)
    return Opening(Cause.NONE.value if clear else Cause.NO_GAP.value, ahead)


@inner
def _lay_route(car: Car, town: Town, trial: Row, beside: int) -> None:
    share = car.route.s_m / max(town.graph.lanes[car.route.lanes[0]].length_m, 1e-6)
    start_route(car.me, trial, town, beside, share * town.graph.lanes[beside].length_m)
    trial.odometer_m = car.route.odometer_m


@inner
def _change_length_m(car: Car) -> float:
    me = car.me
    length_m = me.speed_mps * (QUICK_CHANGE_S if me.briefed else CHANGE_S)
    if me.leader_mps < 0.5 * me.speed_mps:
        length_m = min(length_m, max(me.leader_gap_m + me.half_length_m, me.speed_mps * QUICK_CHANGE_S))
    return max(length_m, SHORTEST_CHANGE_M)


@inner
def _check_road(car: Car, town: Town, trial: Row, length_m: float) -> int:
    """The new lane must be wide enough, and leave room to finish and then stop before any junction."""
    graph, start_m = town.graph, -trial.s_m
    for ahead_m in (0.3 * length_m, length_m):
        if graph.points[spot_ahead(graph, trial, ahead_m).point].width_m < _NARROWEST_M:
            return Cause.NO_LANE.value
    if not ends_within(car.route, town, _ENDING_M):
        if ends_within(trial, town, _ENDING_M + length_m) and route_side(car, town) == 0:
            return Cause.NO_LANE.value
    elif car.board.t_s > car.me.progress_s + _CORNERED_S:
        return Cause.NONE.value
    need_m = max(length_m, car.me.speed_mps * (0.5 + car.me.speed_mps / 5.0)) + car.me.half_length_m + 1.0
    for slot in range(trial.count):
        gate = town.gates[trial.lanes[slot]]
        if graph.lanes[trial.lanes[slot]].conflict_count and start_m < length_m + car.me.half_length_m:
            return Cause.JUNCTION.value
        if gate.gated:
            return Cause.JUNCTION.value if start_m + min(gate.line_m, 0.0) < need_m else Cause.NONE.value
        start_m += graph.lanes[trial.lanes[slot]].length_m
    return Cause.NO_LANE.value if start_m < need_m else Cause.NONE.value


@inner
def _leaves_room(car: Car, ahead: Sight, behind: Sight, brake_mps2: float) -> bool:
    """MOBIL's safety criterion, for the car itself and for its new follower."""
    me, spare_s = car.me, 0.3 + 0.2 * car.body.accept_gap_s
    if ahead.gap_m < 1.5 + spare_s * me.speed_mps:
        return False
    if braking_need(me.speed_mps, ahead.gap_m - 1.0, ahead.speed_mps) > brake_mps2 + 1.5 * (ahead.speed_mps > 8.0):
        return False
    if me.briefed:
        return can_escape(behind.speed_mps, behind.gap_m, me.speed_mps)
    closing_mps = max(behind.speed_mps - me.speed_mps, 0.0)
    return behind.gap_m > 0.7 + spare_s * behind.speed_mps + closing_mps * (1.0 + closing_mps / (2.0 * brake_mps2))


@inner
def _gets_round(car: Car, town: Town, around: Around, trial: Row) -> bool:
    """The swing must not end with the car stuck across two lanes behind something that stands."""
    sight = look_ahead(car, trial, town.graph, around, car.me.half_length_m, trial.shift_length_m + 4.0)
    return sight.shape == NONE or sight.speed_mps > max(STANDING_MPS, 0.5 * car.me.speed_mps)


@inner
def begin(car: Car, town: Town, around: Around, trial: Row) -> None:
    copy_route(trial, car.route)
    car.me.changed_lane_s, car.me.wanted_side = car.board.t_s, 0
    car.me.gate_lane = NONE
    show_intent(car, town.graph, around)


@inner
def show_intent(car: Car, graph: Graph, around: Around) -> None:
    """Mark the place that the car is moving to, or asking for, so that those behind it there make room."""
    me, route = car.me, car.route
    if route.passing:  # the far end, where oncoming traffic must wait
        ahead_m = max(route.back_at_m + route.shift_length_m - route.odometer_m, 0.0)
        spot, offset_m, role = spot_ahead(graph, route, ahead_m), route.aim_m, Role.INTENT.value
    elif route.shift_side:
        spot, offset_m, role = spot_ahead(graph, route, 0.0), 0.0, Role.INTENT.value
    elif me.wanted_side:
        spot, role = spot_ahead(graph, route, 0.0), Role.REQUEST.value
        offset_m = me.wanted_side * (0.5 * graph.points[spot.point].width_m + 1.75)
    else:
        return
    x_m, y_m = spot.x_m - spot.uy * offset_m, spot.y_m + spot.ux * offset_m
    add_ghost(around, car.board, me.actor, Box(x_m, y_m, spot.ux, spot.uy, me.half_length_m, me.half_width_m), role)


@inner
def abort_if_closed(car: Car, town: Town, around: Around, trial: Row) -> bool:
    """Early in a lane change, look again, and swing back if the gap has gone."""
    me, route, graph = car.me, car.route, town.graph
    back = lane_beside(graph, route, -route.shift_side)
    if route.passing or back == NONE or me.briefed or abs(route.from_m) < 2.0:
        return False
    if abs(line_at(route, 0.0)[0]) < 0.7 * abs(route.from_m):
        return False
    behind = look_back(car, graph, around, route.lanes[0], route.s_m, 20.0 + 2.0 * me.speed_mps)
    closing_mps = max(behind.speed_mps - me.speed_mps, 0.0)
    if behind.gap_m > 0.5 * closing_mps + closing_mps**2 / 9.0:
        return False
    _lay_route(car, town, trial, back)
    shift_line(trial, -route.shift_side, 0.0, max(me.speed_mps * QUICK_CHANGE_S, 6.0))
    begin(car, town, around, trial)
    return True


@inner
def change_by_choice(car: Car, town: Town, around: Around, trial: Row) -> None:
    """Once a second: overtake, take the shorter queue, keep to the slow lane, or weave."""
    me, body = car.me, car.body
    if car.board.t_s < me.changed_lane_s + REST_S and me.locked_s < 3.0:
        return
    slow_side = LEFT if car.board.left_hand else RIGHT
    held_up = me.leader_gap_m < 15.0 + 3.0 * me.speed_mps and me.leader_mps < me.cruise_mps - 2.0
    eager = held_up and body.auto_lane_change > 0.0 and (me.locked_s > 3.0 or roll(me) < body.auto_lane_change)
    here_m = me.leader_gap_m + 5.0 * me.leader_mps
    for side in (-slow_side, slow_side):
        beside = lane_beside(town.graph, car.route, side)
        if beside == NONE:
            continue
        on_route = town.costs[me.goal, beside] < town.costs[me.goal, car.route.lanes[0]] + 0.5 * LANE_CHANGE_M
        whim = roll(me) < (body.random_left_change if side == LEFT else body.random_right_change)
        shorter = town.gates[beside].queue < town.gates[car.route.lanes[0]].queue - _WORTH_QUEUE
        whim = whim or (shorter and roll(me) < body.auto_lane_change)
        tidy = side == slow_side and roll(me) < body.keep_right
        if (eager or whim or tidy) and (on_route or me.locked_s > 20.0):
            opening = try_side(car, town, around, trial, side)
            there_m = opening.ahead.gap_m + 5.0 * opening.ahead.speed_mps
            better = (eager and there_m > here_m + 12.0) or (tidy and opening.ahead.shape == NONE)
            if opening.refusal == Cause.NONE and (whim or better):
                begin(car, town, around, trial)
                return

"""How hard a driver wants to accelerate or brake under the action in force."""

import math

from fleet.driving.actions import TOP_OVER_CRUISE
from fleet.driving.kinematics import approach, idm_follow, idm_free
from fleet.driving.looking import is_squeezing
from fleet.driving.state import FAR_M, STANDING_MPS, Around, Car, Town
from fleet.scene import Action, Source
from world.compiled import inner
from world.roads.network import NONE, Graph
from world.state import Kind

LINE_GAP_M = 0.7
LANE_END_GAP_M = 14.0  # leaves room to steer out
PASSING_GAP_M = 8.0  # behind something that may have to be driven round
WALKER_GAP_M = 3.0
EXIT_BRAKE_MPS2 = 3.0
_LONGER_GAP = 1.4  # under `speed_down`
_SLOWEST_BEND_MPS = 2.0
_BRIEFED_STOP_MPS2 = 5.5
_SQUEEZE_MPS = 1.0
_ANTICIPATION = 0.6
_GAP_WANDER = 0.35
_SPEED_WANDER = 0.07


@inner
def read_road(car: Car, graph: Graph) -> None:
    """Note the cruising speed here, and the bend or lower limit ahead that binds."""
    me, route, body = car.me, car.route, car.body
    me.cruise_mps = _cruise_mps(car, graph.lanes[route.lanes[0]].limit_mps)
    range_m = 10.0 + me.speed_mps * (1.0 + me.speed_mps / body.brake_mps2)
    least, start_m = math.inf, -route.s_m
    for slot in range(route.count):
        lane = graph.lanes[route.lanes[slot]]
        top_mps2 = (TOP_OVER_CRUISE * _cruise_mps(car, lane.limit_mps)) ** 2
        for k in range(max(0, int(-start_m / max(lane.step_m, 1e-6))), lane.point_count, 2):
            ahead_m = start_m + k * lane.step_m
            if ahead_m > range_m:
                return
            bend_per_m = abs(graph.points[lane.first_point + k].curvature_per_m)
            square = body.bend_mps2 / bend_per_m if bend_per_m * top_mps2 > body.bend_mps2 else top_mps2
            if square + body.brake_mps2 * max(ahead_m, 0.0) < least:
                least = square + body.brake_mps2 * max(ahead_m, 0.0)
                me.bend_at_m, me.bend_mps = route.odometer_m + ahead_m, max(math.sqrt(square), _SLOWEST_BEND_MPS)
        start_m += lane.length_m


@inner
def _cruise_mps(car: Car, limit_mps: float) -> float:
    return car.body.speed_kmh / 3.6 if car.body.speed_kmh else limit_mps * car.body.speed_factor


@inner
def wished_accel(car: Car, town: Town, around: Around, yield_mps2: float) -> float:
    """`speed_up` and `maintain_speed` disregard traffic. The other actions drive with care."""
    me, body = car.me, car.body
    road_mps2 = _for_road(car)
    care_mps2 = min(_for_leader(car, around), _for_lines(car, town), FAR_M if me.blind_to_vehicles else yield_mps2)
    if car.board.t_s < me.lapse_until_s:
        return _after_reaction(car, min(road_mps2, 0.0 if me.speed_mps > STANDING_MPS else -1.0))
    if me.action == Action.STOP:  # the reaction time runs while the model is asked, and not after it has answered
        return min(_after_reaction(car, min(road_mps2, care_mps2)), _for_stop(car))
    wish_mps = me.cruise_mps * (1.0 - _SPEED_WANDER * me.restlessness)
    if me.action == Action.SPEED_UP or me.action == Action.MAINTAIN_SPEED:
        wish_mps = min(me.target_mps, TOP_OVER_CRUISE * me.cruise_mps)
        if me.source != Source.HELD:
            own_mps2 = max(wish_mps - me.speed_mps, -body.brake_mps2)
            return _after_reaction(car, min(road_mps2, body.accel_mps2, own_mps2))
    elif me.action == Action.SPEED_DOWN:
        wish_mps = min(me.target_mps, me.cruise_mps)
    return _after_reaction(car, min(road_mps2, care_mps2, idm_free(body, me.speed_mps, wish_mps)))


@inner
def _for_road(car: Car) -> float:
    """What the steering can hold, whatever the action."""
    me, route = car.me, car.route
    ahead_m = me.bend_at_m - route.odometer_m
    accel_mps2 = 1.5 * (me.bend_mps - me.speed_mps)
    if ahead_m > 0.0:
        accel_mps2 = max(accel_mps2, approach(me.speed_mps, ahead_m, me.bend_mps, 0.5 * car.body.brake_mps2))
    if route.shift_side and route.odometer_m < route.back_at_m + 0.7 * route.shift_length_m:
        accel_mps2 = min(accel_mps2, route.shift_length_m / 1.9 - me.speed_mps)
    if is_squeezing(car):
        accel_mps2 = min(accel_mps2, _SQUEEZE_MPS - me.speed_mps)
    return max(accel_mps2, -4.0)


@inner
def _for_leader(car: Car, around: Around) -> float:
    me, body = car.me, car.body
    if me.leader == NONE:
        return FAR_M
    leader, gap_m = around.shapes[me.leader], me.leader_gap_m * (1.0 + body.gap_error)
    if leader.kind == Kind.WALKER:
        return FAR_M if me.blind_to_walkers else approach(me.speed_mps, gap_m - WALKER_GAP_M, 0.0, body.brake_mps2)
    if me.blind_to_vehicles:
        return FAR_M
    if leader.driver == NONE and me.leader_mps < 2.0 and me.gate_m > gap_m + 20.0 and not car.route.shift_side:
        gap_m -= max(PASSING_GAP_M - body.standstill_gap_m, 0.0) * (1.0 - 0.5 * max(me.leader_mps, 0.0))
    time_gap_s = body.time_gap_s * (_LONGER_GAP if me.action == Action.SPEED_DOWN else 1.0)
    time_gap_s *= math.exp(_GAP_WANDER * me.restlessness)
    # People go with a leader who pulls away, rather than wait for the gap to open.
    drawn_mps2 = _ANTICIPATION * max(leader.accel_mps2, 0.0) if gap_m > 1.2 + 0.6 * me.speed_mps else 0.0
    accel_mps2 = idm_follow(body, me.speed_mps, gap_m, max(me.leader_mps, 0.0), time_gap_s, drawn_mps2)
    if me.leader_mps < 1.0 and not drawn_mps2:  # IDM alone overshoots its standstill gap
        return min(accel_mps2, approach(me.speed_mps, gap_m - body.standstill_gap_m, 0.0, 0.6 * body.brake_mps2))
    return accel_mps2


@inner
def end_gap_m(car: Car) -> float:
    """From the bumper to the end of the route."""
    return car.route.length_m - car.route.s_m - car.me.half_length_m


@inner
def _for_lines(car: Car, town: Town) -> float:
    me, route = car.me, car.route
    accel_mps2 = approach(me.speed_mps, me.gate_m - LINE_GAP_M, 0.0, car.body.brake_mps2)
    if route.ends and town.graph.lanes[route.lanes[route.count - 1]].is_exit:
        return min(accel_mps2, approach(me.speed_mps, end_gap_m(car) - LINE_GAP_M, 0.0, EXIT_BRAKE_MPS2))
    if route.ends:
        spare_m = LINE_GAP_M if route.shift_side else LANE_END_GAP_M
        return min(accel_mps2, approach(me.speed_mps, end_gap_m(car) - spare_m, 0.0, car.body.brake_mps2))
    return accel_mps2


@inner
def _for_stop(car: Car) -> float:
    """Roll up to a line or queue that is near, and otherwise pull up here."""
    me, body = car.me, car.body
    if me.briefed:
        return -_BRIEFED_STOP_MPS2
    queue_m = me.leader_gap_m - body.standstill_gap_m if me.leader_mps < 1.0 else FAR_M
    stop_m = min(me.gate_m - LINE_GAP_M, queue_m)
    near = me.speed_mps > 1.0 and stop_m < 5.0 * me.speed_mps + me.speed_mps**2 / (2.0 * body.brake_mps2)
    return 0.0 if near else -body.brake_mps2


@inner
def _after_reaction(car: Car, accel_mps2: float) -> float:
    """A standing driver moves off a moment after the way clears, and does not inch forward."""
    me = car.me
    if me.speed_mps > STANDING_MPS:
        me.ready_s = 0.0
        return accel_mps2
    me.ready_s = me.ready_s + car.board.dt_s if accel_mps2 > 0.25 else 0.0
    return accel_mps2 if me.ready_s > car.body.reaction_s else min(accel_mps2, -1.0)

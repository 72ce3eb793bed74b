"""Atomic perception for the model: the scene in bands, and when a change in it makes a driver due."""

import math
from functools import cache

from fleet.driving.actions import note_due
from fleet.driving.gates import shows_stop
from fleet.driving.lane_changes import LEFT, RIGHT, route_side, try_side
from fleet.driving.looking import look_back
from fleet.driving.passing import WAIT_S
from fleet.driving.routes import spot_ahead
from fleet.driving.state import FAR_M, STANDING_MPS, Around, Car, Cause, Town
from fleet.scene import Bands, Ego, Junction, Leader, Pace, Side, Walker
from world.compiled import Row, Rows, inner
from world.roads.network import NONE, Graph
from world.state import Kind, Light

# Bands travel as one integer: three bits each, in the order of the named tuple.
_PACE, _LEADER, _JUNCTION, _WALKER, _LEFT_FREE, _RIGHT_FREE, _ROUTE_SIDE, _EGO = range(0, 24, 3)
_LANE_OPTIONS = 7 << _LEFT_FREE | 7 << _RIGHT_FREE
_STICKY = 1.2  # a band is this much harder to leave than to enter, so that it does not flicker
_EGO_RANGE_M = 50.0
_PULLING_AWAY_MPS2 = 0.5


@cache
def pack_bands(bands: Bands) -> int:
    return sum(int(band) << 3 * place for place, band in enumerate(bands))


@cache
def unpack_bands(code: int) -> Bands:
    kinds = Bands.__annotations__.values()
    return Bands(*(kind(code >> 3 * place & 7) for place, kind in enumerate(kinds)))


@inner
def watch_scene(car: Car, town: Town, around: Around, lights: Rows, trial: Row, dues: Rows, each_second: bool) -> None:
    me, board = car.me, car.board
    leader, side = _leader(car, around), route_side(car, town)
    bands = _pace(car) << _PACE | leader << _LEADER | _junction(car, town, lights) << _JUNCTION
    bands |= _walker(car, around) << _WALKER | _ego(car, town.graph, around) << _EGO
    bands |= (Side.LEFT.value if side == LEFT else Side.RIGHT.value if side == RIGHT else 0) << _ROUTE_SIDE
    bands |= me.bands & _LANE_OPTIONS
    # Lanes open and close all the time. That is news only to a driver with a reason to change.
    cares = me.instructed or (each_second and (side != 0 or leader == Leader.SLOWER))
    if cares or bands != me.bands or board.t_s >= me.due_at_s:
        bands &= ~_LANE_OPTIONS
        for side, place in ((LEFT, _LEFT_FREE), (RIGHT, _RIGHT_FREE)):
            bands |= int(try_side(car, town, around, trial, side).refusal == Cause.NONE) << place
    if bands != me.bands or board.t_s >= me.due_at_s:
        due = dues[board.dues]
        board.dues += 1
        due.changed, due.bands, me.bands = bands != me.bands, bands, bands
        _fill_in_figures(car, town.graph, around, due)
        note_due(me, board)


@inner
def _was(me: Row, place: int, band: int) -> float:
    return _STICKY if me.bands >> place & 7 == band else 1.0


@inner
def _stopping_m(me: Row) -> float:
    return 10.0 + me.speed_mps * (1.0 + me.speed_mps / 4.0)


@inner
def _pace(car: Car) -> int:
    me = car.me
    speed_mps = me.speed_mps + me.command_mps2 * car.board.lookahead_s
    if speed_mps < STANDING_MPS * (3.0 if _was(me, _PACE, Pace.STOPPED.value) > 1.0 else 1.0):
        return Pace.STOPPED.value
    to_bend_m = max(me.bend_at_m - car.route.odometer_m, 0.0)
    allowed_mps = min(me.cruise_mps, math.sqrt(me.bend_mps**2 + car.body.brake_mps2 * to_bend_m))
    if speed_mps < 0.65 * allowed_mps * _was(me, _PACE, Pace.SLOW.value):
        return Pace.SLOW.value
    fast_mps = me.cruise_mps * (1.0 + 0.1 / _was(me, _PACE, Pace.FAST.value) ** 4)
    return Pace.FAST.value if speed_mps > fast_mps else Pace.NORMAL.value


@inner
def _coming_gap_m(car: Car) -> float:
    """The gap as the driver takes it to be when an answer would arrive."""
    me = car.me
    return (me.leader_gap_m - (me.speed_mps - me.leader_mps) * car.board.lookahead_s) * (1.0 + car.body.gap_error)


@inner
def _leader(car: Car, around: Around) -> int:
    me, body = car.me, car.body
    if me.leader == NONE or around.shapes[me.leader].kind == Kind.WALKER or me.leader_gap_m > me.gate_m + 5.0:
        return Leader.NONE.value
    gap_m, own_gap_m = _coming_gap_m(car), body.standstill_gap_m + me.speed_mps * body.time_gap_s
    if me.locked_s > WAIT_S and around.shapes[me.leader].driver == NONE and me.gate_m > gap_m + 20.0:
        return Leader.SLOWER.value  # no queue but an obstacle, which a driver told to stop would never pass
    pulls_away = around.shapes[me.leader].accel_mps2 > _PULLING_AWAY_MPS2
    if me.leader_mps < 0.5 and not pulls_away:
        # From a standstill, a queue some way ahead is something to roll up to.
        range_m = _stopping_m(me) if me.speed_mps > STANDING_MPS else body.standstill_gap_m + 4.0
        near = gap_m < range_m * _was(me, _LEADER, Leader.STOPPED.value)
        return Leader.STOPPED.value if near else Leader.AHEAD.value
    if gap_m < 0.7 * own_gap_m * _was(me, _LEADER, Leader.CLOSE.value):
        return Leader.CLOSE.value
    sticky = _was(me, _LEADER, Leader.SLOWER.value)
    if me.leader_mps < me.cruise_mps - 2.5 / sticky and gap_m < (own_gap_m + _stopping_m(me)) * 0.7 * sticky:
        return Leader.SLOWER.value
    return Leader.AHEAD.value


@inner
def _walker(car: Car, around: Around) -> int:
    me = car.me
    if me.leader == NONE or around.shapes[me.leader].kind != Kind.WALKER:
        return Walker.NONE.value
    close = _coming_gap_m(car) < _stopping_m(me) * _was(me, _WALKER, Walker.CLOSE.value)
    return Walker.CLOSE.value if close else Walker.FAR.value


@inner
def _junction(car: Car, town: Town, lights: Rows) -> int:
    me = car.me
    line_m = me.gate_m - me.speed_mps * car.board.lookahead_s
    if me.yielding:
        return Junction.GIVE_WAY.value
    known = me.bands >> _JUNCTION & 7 != Junction.NONE
    if me.gate_lane == NONE or line_m > (15.0 + _stopping_m(me)) * (_STICKY if known else 1.0):
        return Junction.NONE.value
    lane = town.graph.lanes[me.gate_lane]
    # A driver who stands short of the line has room to roll up, whatever waits there.
    range_m = _stopping_m(me) if me.speed_mps > STANDING_MPS else 4.0
    near = line_m < range_m * (_STICKY if me.bands >> _JUNCTION & 7 >= Junction.RED else 1.0)
    if shows_stop(lane, lights):
        if not near:
            return Junction.RED_FAR.value
        return Junction.YELLOW.value if lights[lane.signal] == Light.YELLOW else Junction.RED.value
    if near and me.hold == Cause.STOP_SIGN:
        return Junction.STOP_SIGN.value
    if me.hold == Cause.RIGHT_OF_WAY or me.hold == Cause.NO_ROOM:
        return Junction.GIVE_WAY.value
    return Junction.GREEN.value if lane.signal != NONE else Junction.CLEAR.value


@inner
def _ego(car: Car, graph: Graph, around: Around) -> int:
    me = car.me
    if not me.instructed or car.board.ego == NONE:
        return Ego.NONE.value
    ego, here = around.shapes[car.board.ego], spot_ahead(graph, car.route, 0.0)
    dx, dy = ego.x_m - here.x_m, ego.y_m - here.y_m
    ahead_m, aside_m = dx * here.ux + dy * here.uy, dy * here.ux - dx * here.uy
    if math.hypot(dx, dy) > _EGO_RANGE_M:
        return Ego.NONE.value
    if ego.ux * here.ux + ego.uy * here.uy < 0.7 or abs(aside_m) > 5.5:
        meets = ahead_m > 0.0 and dx * ego.ux + dy * ego.uy < 0.0 and ego.ux * here.ux + ego.uy * here.uy < 0.7
        return Ego.CROSSING.value if meets else Ego.NONE.value
    if abs(aside_m) < 1.8:
        return Ego.AHEAD.value if ahead_m > 0.0 else Ego.BEHIND.value
    if ahead_m > -(me.half_length_m + ego.half_length_m + 1.5):
        return Ego.LEFT_AHEAD.value if aside_m < 0.0 else Ego.RIGHT_AHEAD.value
    return Ego.LEFT_BEHIND.value if aside_m < 0.0 else Ego.RIGHT_BEHIND.value


@inner
def _fill_in_figures(car: Car, graph: Graph, around: Around, due: Row) -> None:
    me, route = car.me, car.route
    walker = me.leader != NONE and around.shapes[me.leader].kind == Kind.WALKER
    due.driver_id, due.speed_mps, due.limit_mps = me.id, me.speed_mps, graph.lanes[route.lanes[0]].limit_mps
    gap_m = FAR_M if me.leader == NONE else max(_coming_gap_m(car), 0.0)
    due.leader_gap_m, due.walker_m = (FAR_M, gap_m) if walker else (gap_m, FAR_M)
    due.leader_mps = max(me.leader_mps, 0.0)
    due.follower_gap_m = max(look_back(car, graph, around, route.lanes[0], route.s_m, 40.0).gap_m, 0.0)
    near = me.gate_lane != NONE and me.gate_m < 100.0
    due.junction_m = max(me.gate_m - me.speed_mps * car.board.lookahead_s, 0.0) if near else FAR_M
    due.next_turn = graph.lanes[me.gate_lane].turn if near else Side.NONE.value
    due.risk, due.ego_m = min(me.need_mps2 / 8.0, 1.0) if me.speed_mps > STANDING_MPS else 0.0, FAR_M
    if car.board.ego != NONE:
        due.ego_m = math.hypot(around.shapes[car.board.ego].x_m - me.x_m, around.shapes[car.board.ego].y_m - me.y_m)

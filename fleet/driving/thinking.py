"""The second stage of a tick: look ahead, and a few times a second make up one's mind."""

import math

from fleet.driving.actions import age_action
from fleet.driving.chance import roll
from fleet.driving.gates import ask_leave, break_deadlock, find_gate
from fleet.driving.lane_changes import (
    LEFT,
    RIGHT,
    abort_if_closed,
    begin,
    change_by_choice,
    ends_within,
    route_side,
    try_side,
)
from fleet.driving.looking import SWING_M2, look_ahead
from fleet.driving.pace import read_road
from fleet.driving.passing import pass_obstacle
from fleet.driving.routes import cut_route, extend, keep_line, spot_ahead
from fleet.driving.scenes import watch_scene
from fleet.driving.state import FAR_M, Around, Car, Cause, Happening, Setup, Town, clamp, report
from fleet.scene import Action
from world.compiled import Row, Rows, inner, kernel
from world.roads.network import NONE

THINK_S = 0.2
PONDER_S = 1.0
_ARRIVED_M = 8.0
_ASK_TO_MERGE_M = 80.0


@kernel
def think(setup: Setup, actors: Rows, lights: Rows) -> None:
    board, cars, town, around = setup.boards[0], setup.cars, setup.town, setup.around
    trial, notices = cars.routes[len(cars.drivers)], setup.outputs.notices
    board.notices = board.dues = 0
    for number in range(len(cars.drivers)):
        car = Car(number, cars.drivers[number], cars.routes[number], cars.bodies[number], cars.tallies[number], board)
        me = car.me
        if me.actor == NONE or actors[me.actor].dormant:
            continue
        age_action(car)
        if not car.route.count:
            continue
        thinks = board.t_s >= me.think_at_s
        ponders = thinks and board.t_s >= me.ponder_at_s
        if ponders:
            me.ponder_at_s = _next_time(me.ponder_at_s, PONDER_S, board.t_s)
            _ponder(car, town, notices)
            break_deadlock(car, town, cars.drivers)
        _find_leader(car, town, around)
        if thinks or me.change_pending:
            _mind_lanes(car, town, around, trial, notices, ponders)
            if me.changed_lane_s == board.t_s:
                _find_leader(car, town, around)
        find_gate(car, town, around, cars.drivers, lights)
        if thinks:
            me.think_at_s = _next_time(me.think_at_s, THINK_S, board.t_s)
            read_road(car, town.graph)
            ask_leave(car, town, around, setup.claims, cars.drivers, lights)
            if board.interval_s:
                watch_scene(car, town, around, lights, trial, setup.outputs.dues, ponders)


@inner
def _find_leader(car: Car, town: Town, around: Around) -> None:
    me = car.me
    range_m = me.half_length_m + 22.0 + car.body.standstill_gap_m + me.speed_mps * (1.5 + me.speed_mps / 5.0)
    me.leader, me.leader_gap_m, me.leader_mps = look_ahead(
        car, car.route, town.graph, around, me.half_length_m - 0.5, range_m
    )


@inner
def _next_time(due_s: float, period_s: float, t_s: float) -> float:
    """Keeps each driver's own phase, which spreads the work and the questions over the ticks."""
    return due_s + period_s * (1.0 + math.floor((t_s - due_s) / period_s))


@inner
def _ponder(car: Car, town: Town, notices: Rows) -> None:
    """Once a second: attention, place in the lane, and the destination."""
    me, route, body, t_s = car.me, car.route, car.body, car.board.t_s
    me.blind_to_vehicles, me.blind_to_walkers = roll(me) < body.ignore_vehicles, roll(me) < body.ignore_walkers
    me.restlessness = 0.8 * me.restlessness + 2.08 * (roll(me) - 0.5)  # a deviation of 1, and a memory of 5 s
    if roll(me) < body.lapses_per_min / 60.0:
        me.lapse_until_s = t_s + body.lapse_s
    if not route.shift_side:
        slack_m = _slack_m(car, town)
        keep_line(route, clamp(clamp(body.lane_offset_m, -slack_m, slack_m), route.home_m - 0.15, route.home_m + 0.15))
    if me.goal and math.hypot(me.goal_x_m - me.x_m, me.goal_y_m - me.y_m) < _ARRIVED_M + 0.5 * me.speed_mps:
        me.goal = 0
        report(car, notices, Happening.ARRIVED.value, Cause.NONE.value)
    if me.replans:
        _replan(car, town)


@inner
def _slack_m(car: Car, town: Town) -> float:
    """How far off the lane's centre a driver may ride: not at all in tight bends, or where lanes cross."""
    graph, me = town.graph, car.me
    slack_m = FAR_M
    for step in range(4):
        point = graph.points[spot_ahead(graph, car.route, step * (2.0 + me.speed_mps)).point]
        room_m = 0.5 * point.width_m - me.half_width_m - 0.35 - SWING_M2 * abs(point.curvature_per_m)
        slack_m = min(slack_m, 0.0 if town.gates[point.lane].gated else max(room_m, 0.0))
    return slack_m


@inner
def _replan(car: Car, town: Town) -> None:
    """Keep the lanes that the car is committed to, and plan the rest for its new goal."""
    me, route = car.me, car.route
    keep, start_m = 1, -route.s_m
    for slot in range(route.count):
        if route.tickets[slot] or start_m < me.speed_mps * (1.0 + me.speed_mps / 5.0):
            keep = slot + 1
        start_m += town.graph.lanes[route.lanes[slot]].length_m
    cut_route(route, town.graph, keep)
    extend(me, route, town)
    me.replans = False


@inner
def _mind_lanes(car: Car, town: Town, around: Around, trial: Row, notices: Rows, ponders: bool) -> None:
    """The model's lane change comes first, then an ordered one, the route's, and last the driver's own choice."""
    me, route = car.me, car.route
    asked = (LEFT if me.action == Action.LANE_CHANGING_LEFT else RIGHT) if me.change_pending else 0
    me.change_pending, me.wanted_side = False, 0
    if route.shift_side and abort_if_closed(car, town, around, trial):
        report(car, notices, Happening.ABORTED.value, Cause.NO_GAP.value)
    needed = 0 if me.action == Action.STOP else route_side(car, town)
    side = asked or me.ordered_side or needed
    if side and side != route.shift_side:
        refusal = try_side(car, town, around, trial, side).refusal
        if refusal == Cause.NONE:
            begin(car, town, around, trial)
        elif asked or (me.ordered_side and refusal == Cause.NO_LANE):
            report(car, notices, Happening.REFUSED.value, refusal)
        if side == me.ordered_side and (refusal == Cause.NONE or refusal == Cause.NO_LANE):
            me.ordered_side = 0
        lane_ends = side == needed and ends_within(route, town, _ASK_TO_MERGE_M)
        if refusal == Cause.NO_GAP and (lane_ends or side == me.ordered_side):
            me.wanted_side = side
    if ponders and not route.shift_side and me.action != Action.STOP:
        if me.action == Action.NORMAL_BEHAVIOR or me.locked_s > 0.0:
            change_by_choice(car, town, around, trial)
        pass_obstacle(car, town, around, trial)

"""Leave to enter a junction.

A driver asks for a ticket while it can still stop at the line, and gets one if the light, the queue, the room
beyond and the gap in priority traffic all allow it. Tickets are numbered, so the cars in a junction are in one
order and cannot wait for each other in a circle; `yielding` makes them keep that order.
"""

from fleet.driving.chance import roll
from fleet.driving.kinematics import braking_need, time_to_cover
from fleet.driving.looking import look_ahead
from fleet.driving.routes import cut_route, extend
from fleet.driving.state import FAR_M, STANDING_MPS, Around, Car, Cause, Claims, Town
from fleet.scene import Action
from world.compiled import Row, Rows, inner
from world.roads.network import NONE, Meeting, Sign
from world.state import Kind, Light

YELLOW_S = 3.0
PATIENCE_S = 15.0  # after which a driver noses in, and priority traffic that can stop lets it
REROUTE_S = 12.0
CHAIN_PATIENCE_S = 50.0  # for two lights in a row to be green together
_TURN_TAKING_S = 5.0
_IDLE_S = 4.0
_SQUEEZE_S = 6.0
LONGEST_CIRCLE = 24
_SPACING_M = 2.5
_MOVING_MPS = 1.5
_NEAR_M = 12.0


@inner
def find_gate(car: Car, town: Town, around: Around, drivers: Rows, lights: Rows) -> None:
    """Give back tickets that no longer hold, and note the first line that the car has no leave to cross."""
    me, route = car.me, car.route
    me.gate_lane, me.gate_m, start_m = NONE, FAR_M, -route.s_m - me.half_length_m
    for slot in range(route.count):
        number = route.lanes[slot]
        lane, gate = town.graph.lanes[number], town.gates[number]
        if gate.gated:
            last_m = start_m + max(gate.line_m, 0.0)
            line_m = start_m + gate.line_m
            if line_m < 0.0 and me.speed_mps > STANDING_MPS:
                line_m = min(last_m, line_m + 1.5)
            if route.tickets[slot] and (
                (number != me.runs_light_at and _stops_for_light(car, lane, lights, line_m, last_m))
                or _is_queued(car, around, drivers, line_m)
            ):
                for later in range(slot, route.count):
                    route.tickets[later] = 0
            if not route.tickets[slot]:
                if last_m > -me.half_length_m:
                    me.gate_lane, me.gate_m = number, line_m
                    return
                route.tickets[slot] = _next_ticket(car.board)  # it is in, leave or no leave
        start_m += lane.length_m


@inner
def _next_ticket(board: Row) -> int:
    board.last_ticket += 1
    return board.last_ticket


@inner
def shows_stop(lane: Row, lights: Rows) -> bool:
    return lane.signal != NONE and lights[lane.signal] <= Light.YELLOW


@inner
def _is_pushing(me: Row) -> bool:
    """A briefed driver breaks the rules of a junction by not slowing for it."""
    return me.briefed and (me.action == Action.SPEED_UP or me.action == Action.MAINTAIN_SPEED)


@inner
def _stops_for_light(car: Car, lane: Row, lights: Rows, line_m: float, last_m: float) -> bool:
    """The yellow-light decision: stop if that is comfortable, or if it is possible and the light would be red."""
    me = car.me
    if not shows_stop(lane, lights) or _is_pushing(me):
        return False
    if me.speed_mps < _MOVING_MPS:
        return last_m > 0.5 - me.half_length_m
    late = lights[lane.signal] == Light.RED or last_m > YELLOW_S * me.speed_mps
    return braking_need(me.speed_mps, last_m if late else line_m, 0.0) < (4.4 if late else car.body.brake_mps2 + 0.7)


@inner
def _is_queued(car: Car, around: Around, drivers: Rows, line_m: float) -> bool:
    """Whether something that is not going on stands between the car and the line."""
    me = car.me
    if me.leader == NONE or me.leader_gap_m > line_m or line_m < 0.0:
        return False
    leader = around.shapes[me.leader]
    if leader.driver == NONE:
        return leader.kind != Kind.WALKER and me.leader_mps < _MOVING_MPS
    same_way = leader.ux * me.ux + leader.uy * me.uy > 0.0
    return same_way and me.leader_gap_m + 2.0 * leader.half_length_m + drivers[leader.driver].gate_m < line_m + 4.0


@inner
def ask_leave(car: Car, town: Town, around: Around, claims: Claims, drivers: Rows, lights: Rows) -> None:
    """Take tickets for the next junction, and for those after it that leave no room to wait in between."""
    me, route = car.me, car.route
    me.hold = Cause.NONE
    if me.gate_lane == NONE:
        return
    lane = town.graph.lanes[me.gate_lane]
    if me.gambled_on != me.gate_lane:
        me.gambled_on, me.stopped_for = me.gate_lane, NONE
        me.runs_light, me.runs_sign = roll(me) < car.body.ignore_lights, roll(me) < car.body.ignore_signs
    if me.speed_mps < STANDING_MPS and me.gate_m < 3.0:
        me.stopped_for = me.gate_lane
    if shows_stop(lane, lights) and not (me.runs_light or _is_pushing(me)):
        me.hold = Cause.LIGHT
    elif lane.sign == Sign.STOP and me.stopped_for != me.gate_lane and not (me.runs_sign or _is_pushing(me)):
        me.hold = Cause.STOP_SIGN
    elif _is_queued(car, around, drivers, me.gate_m):
        me.hold = Cause.QUEUE
    elif me.action != Action.STOP and me.gate_m < 8.0 + me.speed_mps * (
        1.5 + me.speed_mps / (2.0 * car.body.brake_mps2)
    ):
        first, start_m = 0, -route.s_m
        while route.lanes[first] != me.gate_lane or route.tickets[first]:
            start_m += town.graph.lanes[route.lanes[first]].length_m
            first += 1
        me.hold = _ask_for_chain(car, town, around, claims, drivers, lights, first, start_m)
        if me.hold == Cause.NO_ROOM and me.waiting_s > REROUTE_S and first > 0 and roll(me) < 0.1:
            _try_another_way(car, town, first)


@inner
def _ask_for_chain(
    car: Car, town: Town, around: Around, claims: Claims, drivers: Rows, lights: Rows, first: int, start_m: float
) -> int:
    me, route = car.me, car.route
    last, exit_m, next_line_m = first, start_m, FAR_M
    for slot in range(first, route.count):
        number = route.lanes[slot]
        lane, gate = town.graph.lanes[number], town.gates[number]
        if gate.gated:
            if slot > first and start_m + gate.line_m - exit_m > 2.0 * me.half_length_m + 1.0:
                next_line_m = start_m + gate.line_m
                break
            if slot > first and shows_stop(lane, lights) and me.waiting_s < CHAIN_PATIENCE_S:
                return Cause.RIGHT_OF_WAY.value
            if not _accepts_gap(car, town, claims, drivers, lights, number, start_m):
                return Cause.RIGHT_OF_WAY.value
            last, exit_m = slot, start_m + lane.length_m
        start_m += lane.length_m
    if last + 1 < route.count:
        need_m = 2.0 * me.half_length_m + 0.5 + _promised_m(car, town, claims, drivers, route.lanes[last + 1])
        if not _has_room(car, town, around, drivers, exit_m, next_line_m, need_m):
            return Cause.NO_ROOM.value
    ticket = _next_ticket(car.board)
    for slot in range(first, last + 1):
        if town.gates[route.lanes[slot]].gated:
            route.tickets[slot] = ticket
    me.waiting_s = 0.0
    if me.runs_light or me.runs_light_at == me.gate_lane:
        me.runs_light_at = me.gate_lane if me.runs_light else NONE
    return Cause.NONE.value


@inner
def _accepts_gap(
    car: Car, town: Town, claims: Claims, drivers: Rows, lights: Rows, number: int, start_m: float
) -> bool:
    """Whether the car would be through before any traffic that goes first and has no ticket yet."""
    me, graph, lane = car.me, town.graph, town.graph.lanes[number]
    if me.runs_sign or _is_pushing(me):
        return True
    for c in range(lane.first_conflict, lane.first_conflict + lane.conflict_count):
        conflict = graph.conflicts[c]
        if conflict.meeting == Meeting.DIVERGE or not conflict.gives_way:
            continue
        if shows_stop(graph.lanes[conflict.other], lights):
            continue
        through_m = conflict.enter_m + 5.0 if conflict.meeting == Meeting.MERGE else conflict.leave_m
        through_s = time_to_cover(start_m + through_m, me.speed_mps, 0.8 * car.body.accel_mps2, 6.0)
        k = claims.first[conflict.other]
        while k != NONE:
            claim = claims.rows[k]
            k = claim.following
            if claim.driver == car.number or claim.ticket > 0 or claim.at_m > conflict.other_leave_m:
                continue
            if claim.driver != NONE and not _is_coming(drivers[claim.driver], me):
                continue
            spare_s = car.body.accept_gap_s
            if conflict.meeting == Meeting.MERGE:
                spare_s += max(claim.speed_mps - max(me.speed_mps, 6.0), 0.0) / 5.0
            if time_to_cover(conflict.other_enter_m - claim.at_m, claim.speed_mps, 2.0, 5.0) < through_s + spare_s:
                return False
    return True


@inner
def _is_coming(other: Row, me: Row) -> bool:
    """Whether to wait for one of ours. Standing cars soon stop counting, which breaks a four-way stand-off."""
    if other.hold == Cause.NO_ROOM or me.waiting_s > PATIENCE_S:
        return False
    return other.speed_mps > STANDING_MPS or me.waiting_s < 1.5


@inner
def _promised_m(car: Car, town: Town, claims: Claims, drivers: Rows, exit_lane: int) -> float:
    """The room on a lane that cars with tickets are counting on, or that is kept for those who waited longer."""
    lane, promised_m = town.graph.lanes[exit_lane], 0.0
    for link in range(lane.first_previous, lane.first_previous + lane.previous_count):
        k = claims.first[town.graph.links[link]]
        while k != NONE:
            claim = claims.rows[k]
            k = claim.following
            if claim.driver == NONE or claim.driver == car.number or (claim.onward and claim.speed_mps > _MOVING_MPS):
                continue
            if claim.ticket > 0 or drivers[claim.driver].waiting_s > car.me.waiting_s + _TURN_TAKING_S:
                promised_m += claim.length_m + _SPACING_M
    return promised_m


@inner
def _has_room(car: Car, town: Town, around: Around, drivers: Rows, exit_m: float, line_m: float, need_m: float) -> bool:
    """Whether the car would fit beyond the junction if all that moves there came to a halt at the next line."""
    from_m = exit_m + 1.0
    for _ in range(10):
        sight = look_ahead(car, car.route, town.graph, around, from_m, min(exit_m + need_m + 25.0, line_m))
        if sight.shape == NONE:
            break
        shape, rear_m = around.shapes[sight.shape], sight.gap_m + car.me.half_length_m
        from_m = max(from_m, rear_m) + 2.0 * shape.half_length_m + 1.7
        if shape.kind == Kind.WALKER or abs(sight.speed_mps) < 0.5 * abs(shape.vx_mps + 1j * shape.vy_mps):
            continue  # it is only crossing
        if sight.speed_mps < _MOVING_MPS:
            return rear_m - exit_m > need_m + 1.5
        goes_on = shape.driver != NONE and rear_m + drivers[shape.driver].gate_m > line_m
        if not goes_on and rear_m + shape.half_length_m > exit_m:
            need_m += 2.0 * shape.half_length_m + _SPACING_M
    return line_m - exit_m > need_m


@inner
def _try_another_way(car: Car, town: Town, first: int) -> None:
    """Pick the way through a junction afresh, goal or no goal. This is what dissolves a gridlocked block."""
    goal, car.me.goal = car.me.goal, 0
    cut_route(car.route, town.graph, first)
    extend(car.me, car.route, town)
    car.me.goal = goal
    if car.me.stopped_for == car.me.gate_lane:
        car.me.stopped_for = car.route.lanes[first]
    car.me.gate_lane = car.me.gambled_on = car.route.lanes[first]


@inner
def break_deadlock(car: Car, town: Town, drivers: Rows) -> None:
    """Go to the back of the order if others wait in vain: this car cannot or will not move, or waits in a circle."""
    me = car.me
    head, other = me, me.waits_for
    for _ in range(LONGEST_CIRCLE):
        if other == NONE or other == car.number or other >= len(drivers):
            break
        head, other = drivers[other], drivers[other].waits_for
    head_stays = head.locked_s > _IDLE_S or (head.action == Action.STOP and head.speed_mps < STANDING_MPS)
    idle = other == NONE and head_stays and not me.yielding
    in_circle = other == car.number and roll(me) < 0.3
    if in_circle and not me.yielding and me.locked_s > _IDLE_S and _is_askew(me, drivers[me.waits_for], car.number):
        me.squeezes_past, me.squeeze_until_s = me.waits_for, car.board.t_s + _SQUEEZE_S
    elif idle or (in_circle and head.yielding):  # a later ticket is no help to a car that this one blocks
        _requeue(car, town, -FAR_M)
    elif me.waits_for != NONE:  # a car that is held up here keeps nobody waiting further on
        _requeue(car, town, me.half_length_m + _NEAR_M)


@inner
def _is_askew(me: Row, other: Row, number: int) -> bool:
    """Whether a car in the way is something other than the one ahead in a queue."""
    return other.ux * me.ux + other.uy * me.uy < 0.5 or (other.waits_for == number and not other.yielding)


@inner
def _requeue(car: Car, town: Town, from_m: float) -> None:
    route, ticket, start_m = car.route, _next_ticket(car.board), -car.route.s_m
    for slot in range(route.count):
        if route.tickets[slot] and start_m > from_m:
            route.tickets[slot] = ticket
        start_m += town.graph.lanes[route.lanes[slot]].length_m

"""The last stage of a tick: action to target, guard, controls, and the driver's running totals."""

from fleet.driving.control import steer, work_pedals
from fleet.driving.gates import LONGEST_CIRCLE
from fleet.driving.guard import assess, guarded_accel
from fleet.driving.lane_changes import LEFT
from fleet.driving.pace import EXIT_BRAKE_MPS2, end_gap_m, wished_accel
from fleet.driving.state import FAR_M, STANDING_MPS, Car, Cause, Happening, Setup, Town, report
from fleet.driving.yielding import give_way
from fleet.scene import Action, Source
from world.compiled import Rows, inner, kernel
from world.roads.network import NONE, Graph, Turn
from world.state import Lamp

SHAKEN_S = 4.0  # a driver stands this long after a crash
TOW_S = 15.0  # and is towed if it cannot get away in this time
_PROGRESS_M = 5.0
_SIGNAL_M = 30.0
_HARD_BRAKE_MPS2 = 4.0


@kernel
def act(setup: Setup, actors: Rows, labels: Rows) -> tuple[int, int, int, int]:
    """Returns how many controls, notices, due drivers and absent ones there are."""
    board, cars, town, outputs = setup.boards[0], setup.cars, setup.town, setup.outputs
    board.controls = 0
    for number in range(len(cars.drivers)):
        car = Car(number, cars.drivers[number], cars.routes[number], cars.bodies[number], cars.tallies[number], board)
        me = car.me
        if me.actor == NONE:
            continue
        label = labels[me.actor]
        label.ours, label.action, label.source, label.persona = True, me.action, me.source, me.persona
        if actors[me.actor].dormant:
            me.progress_s = board.t_s
            continue
        control = outputs.controls[board.controls]
        board.controls += 1
        control.id, control.steer, accel_mps2 = me.id, 0.0, -4.0
        if car.route.count:
            steer(car, town.graph, control)
            accel_mps2 = _choose_accel(car, setup)
        work_pedals(car, accel_mps2, control)
        control.lamps = label.lamps = _lamps(car, town.graph) if car.body.lamps > 0.5 else 0
        _count(car)
        _call_for_help(car, setup)
    return board.controls, board.notices, board.dues, board.absent


@kernel
def append_walkers(walking: Rows, actors: Rows, labels: Rows, controls: Rows, boards: Rows) -> int:
    """Both are in order of id. Returns how many controls there are now."""
    count, row = boards[0].controls, 0
    for k in range(len(walking)):
        while row < len(actors) and actors[row].id < walking[k].id:
            row += 1
        if row < len(actors) and actors[row].id == walking[k].id:
            labels[row].ours, controls[count] = True, walking[k]
            count += 1
    return count


@inner
def _choose_accel(car: Car, setup: Setup) -> float:
    me, dt_s = car.me, car.board.dt_s
    others = give_way(car, setup.town, setup.claims)
    wish_mps2 = wished_accel(car, setup.town, setup.around, others.accel_mps2)
    if car.board.t_s < me.crashed_s + SHAKEN_S:
        wish_mps2 = min(wish_mps2, -4.0)
    assess(car, setup.around, others.need_mps2)
    me.yielding = others.accel_mps2 < 0.3
    standing = me.speed_mps < STANDING_MPS and me.action != Action.STOP
    blocked = me.leader_gap_m < min(15.0, me.gate_m) and abs(me.leader_mps) < STANDING_MPS
    me.locked_s = me.locked_s + dt_s if me.speed_mps < 1.0 and blocked else 0.0
    me.waits_for = NONE
    if standing and (me.yielding or blocked):
        me.waits_for = others.other if me.yielding else setup.around.shapes[me.leader].driver
    if me.hold == Cause.RIGHT_OF_WAY or me.hold == Cause.NO_ROOM:
        me.waiting_s += dt_s * standing
    return guarded_accel(car, setup.outputs.notices, wish_mps2)


@inner
def _lamps(car: Car, graph: Graph) -> int:
    me, route = car.me, car.route
    lamps = car.board.ambient_lamps | (Lamp.BRAKE.value if me.command_mps2 < -0.5 else 0)
    if car.board.t_s < me.crashed_s + SHAKEN_S:
        return lamps | Lamp.LEFT_BLINKER.value | Lamp.RIGHT_BLINKER.value
    side = route.shift_side or me.wanted_side
    if side:
        returning = route.passing and route.odometer_m > route.back_at_m
        return lamps | (Lamp.LEFT_BLINKER.value if (side == LEFT) != returning else Lamp.RIGHT_BLINKER.value)
    start_m = -route.s_m
    for slot in range(route.count):
        lane = graph.lanes[route.lanes[slot]]
        if lane.junction != NONE and lane.turn != Turn.STRAIGHT:
            return lamps | (Lamp.LEFT_BLINKER.value if lane.turn == Turn.LEFT else Lamp.RIGHT_BLINKER.value)
        start_m += lane.length_m
        if start_m > _SIGNAL_M:
            break
    return lamps


@inner
def _count(car: Car) -> None:
    me, tally, dt_s = car.me, car.tally, car.board.dt_s
    tally.time_s += dt_s
    tally.distance_m += me.speed_mps * dt_s
    tally.source_s[me.source] += dt_s
    tally.action_s[me.action] += dt_s
    if (me.source == Source.FRESH or me.source == Source.REUSED) and me.answered_bands == me.bands:
        tally.current_s += dt_s
    if me.speed_mps > 2.0 and me.leader_gap_m < 0.6 * me.speed_mps:
        tally.short_gap_s += dt_s
    in_the_way_m = min(me.leader_gap_m - car.body.standstill_gap_m, me.gate_m if me.hold else FAR_M)
    reacting = me.ready_s > 0.0 and me.action != Action.STOP
    if me.speed_mps < STANDING_MPS and in_the_way_m > 6.0 and not me.yielding and not reacting:
        tally.needless_stop_s += dt_s
    braking_hard = me.accel_mps2 < -(_HARD_BRAKE_MPS2 - me.braking_hard)
    tally.hard_brakes += braking_hard and not me.braking_hard
    me.braking_hard = braking_hard


@inner
def _call_for_help(car: Car, setup: Setup) -> None:
    """Ask to be moved: at the edge of the map, after a crash that blocks the road, or stuck for minutes."""
    me, route, board, town = car.me, car.route, car.board, setup.town
    told_to_stand = me.action == Action.STOP and me.crashed_s < me.progress_s and board.t_s > me.progress_s + 1.0
    if route.odometer_m > me.progress_m + _PROGRESS_M or (told_to_stand and not _is_gridlocked(car, setup)):
        me.progress_m, me.progress_s = route.odometer_m, board.t_s
    if board.t_s < me.asked_to_move_s + 1.0:
        return
    stuck_s, happening = board.t_s - me.progress_s, NONE
    if route.count and route.ends and _at_edge(car, town, route.lanes[route.count - 1]):
        happening = Happening.LEFT_MAP.value
    elif board.relocate_after_s and me.crashed_s >= me.progress_s:
        if board.t_s > me.crashed_s + TOW_S:
            happening = Happening.CRASHED.value
    elif board.relocate_after_s and stuck_s > (board.relocate_after_s if route.count else TOW_S):
        happening = Happening.STUCK.value
    if happening != NONE:
        me.asked_to_move_s = board.t_s
        report(car, setup.outputs.notices, happening, Cause.NONE.value)


@inner
def _is_gridlocked(car: Car, setup: Setup) -> bool:
    """Whether the car is in a circle of cars that block each other, who may all be told to stop for good."""
    number = car.number
    for _ in range(LONGEST_CIRCLE):
        driver = setup.cars.drivers[number]
        blocked = driver.locked_s > 0.0 and driver.leader != NONE and driver.actor != NONE
        number = setup.around.shapes[driver.leader].driver if blocked else NONE
        if number == NONE or number == car.number:
            break
    return number == car.number


@inner
def _at_edge(car: Car, town: Town, last_lane: int) -> bool:
    """Early enough that, with no free spot to go to, the car can still stop."""
    speed_mps = car.me.speed_mps
    no_way_on = town.graph.lanes[last_lane].is_exit or town.costs[0, last_lane] > FAR_M
    return no_way_on and end_gap_m(car) < 3.0 + speed_mps * (0.7 + speed_mps / (2.0 * EXIT_BRAKE_MPS2))

"""The first stage of a tick: find each car in the snapshot and on its route, and file what all can see."""

import math

from fleet.driving.claims import claim_route, clear_claims
from fleet.driving.lane_changes import show_intent
from fleet.driving.routes import extend, keep_line, start_route, track
from fleet.driving.state import FAR_M, Car, Cars, Setup, Town
from fleet.driving.strangers import foresee
from fleet.driving.surroundings import add_actor, clear
from world.compiled import Row, Rows, inner, kernel
from world.roads.locate import PointIndex, nearest_point
from world.roads.network import NONE

_JUMP_M = 3.0
_LOST_M = 7.0
_QUEUE_MEMORY_S = 30.0
_QUEUE_FADES_M = 150.0


@kernel
def sense(setup: Setup, actors: Rows, lights: Rows, t_s: float, dt_s: float) -> None:
    board, cars, town, around = setup.boards[0], setup.cars, setup.town, setup.around
    board.t_s, board.dt_s = t_s, dt_s
    clear(around, board)
    clear_claims(setup.claims, board)
    _match(setup, actors)
    if math.floor(t_s) > math.floor(t_s - dt_s):
        _count_queues(town, cars)
    for number in range(len(cars.drivers)):
        car = Car(number, cars.drivers[number], cars.routes[number], cars.bodies[number], cars.tallies[number], board)
        if car.me.actor != NONE and not actors[car.me.actor].dormant:
            _locate(car, town, setup.point_index, actors[car.me.actor], around.shapes[car.me.actor])
            claim_route(car, town, setup.claims)
            if car.route.count and (car.route.shift_side or car.me.wanted_side):
                show_intent(car, town.graph, around)
    for row in range(len(actors)):
        if around.shapes[row].driver == NONE:
            foresee(around.shapes[row], town, setup.point_index, around, setup.claims, lights, board)


@inner
def _match(setup: Setup, actors: Rows) -> None:
    """Pair actors with drivers, both being in order of id."""
    board, drivers = setup.boards[0], setup.cars.drivers
    board.ego, board.absent, number = NONE, len(drivers), 0
    for row in range(len(drivers)):
        drivers[row].actor = NONE
    for row in range(len(actors)):
        while number < len(drivers) and drivers[number].id < actors[row].id:
            number += 1
        ours = number < len(drivers) and drivers[number].id == actors[row].id
        add_actor(setup.around, board, actors[row], number if ours else NONE)
        if ours:
            drivers[number].actor = row
            board.absent -= 1
        elif actors[row].ego and board.ego == NONE:
            board.ego = row


@inner
def _count_queues(town: Town, cars: Cars) -> None:
    """Once a second."""
    for number in range(len(town.gates)):
        gate, lane, beyond = town.gates[number], town.graph.lanes[number], math.inf
        for link in range(lane.first_next, lane.first_next + lane.next_count):
            beyond = min(beyond, town.gates[town.graph.links[link]].queue)
        gate.standing *= 1.0 - 1.0 / _QUEUE_MEMORY_S
        gate.queue = gate.standing + (beyond / (1.0 + lane.length_m / _QUEUE_FADES_M) if lane.next_count else 0.0)
    for number in range(len(cars.drivers)):
        if cars.routes[number].count and cars.drivers[number].speed_mps < 1.0:
            town.gates[cars.routes[number].lanes[0]].standing += 1.0 / _QUEUE_MEMORY_S


@inner
def _locate(car: Car, town: Town, index: PointIndex, actor: Row, shape: Row) -> None:
    me, route, dt_s = car.me, car.route, car.board.dt_s
    speed_mps = math.sqrt(actor.vx_mps**2 + actor.vy_mps**2)
    if actor.vx_mps * shape.ux + actor.vy_mps * shape.uy < 0.0:
        speed_mps = 0.0
    reach_m = _JUMP_M + max(speed_mps, me.speed_mps) * dt_s
    jumped = (actor.x_m - me.x_m) ** 2 + (actor.y_m - me.y_m) ** 2 > reach_m**2
    me.x_m, me.y_m, me.z_m, me.ux, me.uy = actor.x_m, actor.y_m, actor.z_m, shape.ux, shape.uy
    me.accel_mps2 = 0.0 if jumped or dt_s <= 0.0 else (speed_mps - me.speed_mps) / dt_s
    me.speed_mps, me.yaw_rate_radps = speed_mps, actor.yaw_rate_radps
    shape.accel_mps2 = me.command_mps2
    if jumped:
        me.progress_s = car.board.t_s
    if jumped or not route.count or abs(route.offset_m) > _LOST_M:
        _find_lane(car, town, index)
        return
    track(me, route, town.graph)
    extend(me, route, town)
    if route.shift_side and route.odometer_m > route.back_at_m + route.shift_length_m:
        keep_line(route, route.home_m)


@inner
def _find_lane(car: Car, town: Town, index: PointIndex) -> None:
    me, route = car.me, car.route
    found = nearest_point(town.graph.points, index, me.x_m, me.y_m, me.z_m, me.ux, me.uy)
    route.count, route.shift_side, me.wanted_side, me.think_at_s = 0, 0, 0, min(me.think_at_s, car.board.t_s)
    me.gate_lane, me.gate_m, me.leader, me.leader_gap_m = NONE, FAR_M, NONE, FAR_M
    me.bend_mps, me.locked_s, me.waiting_s, me.body_bend_per_m = FAR_M, 0.0, 0.0, 0.0
    if found != NONE:
        point = town.graph.points[found]
        lane = town.graph.lanes[point.lane]
        start_route(me, route, town, point.lane, (found - lane.first_point) * lane.step_m)

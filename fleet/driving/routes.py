"""A car's place on its route, the lanes that it plans to take, and its line along them."""

import math
from typing import NamedTuple

from fleet.driving.chance import roll
from fleet.driving.goals import FORBIDDEN_CHANGE_M
from fleet.driving.state import FAR_M, ROUTE_LANES, Town, clamp
from world.compiled import Row, inner
from world.roads.conflicts import GUIDE_M
from world.roads.network import NONE, Graph, Turn

PLAN_M = 220.0
_TOLERABLE_QUEUE = 1.5  # cars
_CIRCLING = 0.3  # against 1 for an exit: wanderers who go round and round fill a roundabout


class Spot(NamedTuple):
    x_m: float
    y_m: float
    ux: float
    uy: float
    curvature_per_m: float
    point: int


@inner
def spot_on(graph: Graph, lane_number: int, s_m: float) -> Spot:
    lane = graph.lanes[lane_number]
    steps = clamp(s_m, 0.0, lane.length_m) / max(lane.step_m, 1e-6)
    k = min(int(steps), lane.point_count - 2)
    a, b, share = graph.points[lane.first_point + k], graph.points[lane.first_point + k + 1], steps - k
    return Spot(
        a.x_m + (b.x_m - a.x_m) * share,
        a.y_m + (b.y_m - a.y_m) * share,
        a.ux + (b.ux - a.ux) * share,
        a.uy + (b.uy - a.uy) * share,
        a.curvature_per_m + (b.curvature_per_m - a.curvature_per_m) * share,
        lane.first_point + k,
    )


@inner
def spot_ahead(graph: Graph, route: Row, ahead_m: float) -> Spot:
    slot, s_m = 0, route.s_m + ahead_m
    while slot + 1 < route.count and s_m > graph.lanes[route.lanes[slot]].length_m:
        s_m -= graph.lanes[route.lanes[slot]].length_m
        slot += 1
    return spot_on(graph, route.lanes[slot], s_m)


@inner
def start_route(me: Row, route: Row, town: Town, lane: int, s_m: float) -> None:
    """Plan afresh from about `s_m` on a lane, keeping to its centre."""
    route.lanes[0], route.tickets[0], route.count, route.ends = lane, 0, 1, False
    route.s_m, route.length_m = s_m, town.graph.lanes[lane].length_m
    extend(me, route, town)
    track(me, route, town.graph)
    keep_line(route, 0.0)


@inner
def copy_route(source: Row, target: Row) -> None:
    for slot in range(source.count):
        target.lanes[slot], target.tickets[slot] = source.lanes[slot], source.tickets[slot]
    target.count, target.ends, target.length_m = source.count, source.ends, source.length_m
    target.s_m, target.odometer_m, target.offset_m = source.s_m, source.odometer_m, source.offset_m
    target.shift_side, target.passing = source.shift_side, source.passing
    target.from_m, target.aim_m, target.home_m = source.from_m, source.aim_m, source.home_m
    target.shift_at_m, target.back_at_m = source.shift_at_m, source.back_at_m
    target.shift_length_m = source.shift_length_m


@inner
def track(me: Row, route: Row, graph: Graph) -> None:
    """Move the place on the route abreast of the car, and drop the lanes that it has left."""
    for _ in range(4):
        spot = spot_on(graph, route.lanes[0], route.s_m)
        dx, dy = me.x_m - spot.x_m, me.y_m - spot.y_m
        route.offset_m = dy * spot.ux - dx * spot.uy
        along_m = (dx * spot.ux + dy * spot.uy) / clamp(1.0 - route.offset_m * spot.curvature_per_m, 0.6, 1.6)
        along_m = clamp(along_m, -route.s_m, route.length_m - route.s_m)
        route.s_m += along_m
        route.odometer_m += along_m
        while route.count > 1 and route.s_m >= graph.lanes[route.lanes[0]].length_m:
            _drop_first_lane(route, graph.lanes[route.lanes[0]].length_m)
        if abs(along_m) < 0.1 or abs(along_m * spot.curvature_per_m) < 0.002:
            break


@inner
def _drop_first_lane(route: Row, length_m: float) -> None:
    route.s_m -= length_m
    route.length_m -= length_m
    route.count -= 1
    for slot in range(route.count):
        route.lanes[slot], route.tickets[slot] = route.lanes[slot + 1], route.tickets[slot + 1]


@inner
def cut_route(route: Row, graph: Graph, count: int) -> None:
    while route.count > count:
        route.count -= 1
        route.length_m -= graph.lanes[route.lanes[route.count]].length_m
        route.ends = False


@inner
def extend(me: Row, route: Row, town: Town) -> None:
    while not route.ends and route.count < ROUTE_LANES and route.length_m - route.s_m < PLAN_M:
        lane = _choose_next(me, town, route.lanes[route.count - 1])
        if lane == NONE:
            route.ends = True
        else:
            route.lanes[route.count], route.tickets[route.count] = lane, 0
            route.count += 1
            route.length_m += town.graph.lanes[lane].length_m


@inner
def _choose_next(me: Row, town: Town, lane_number: int) -> int:
    """The cheapest way to the goal, or for a wanderer any way that is no trap, with a dislike of queues."""
    graph, lane = town.graph, town.graph.lanes[lane_number]
    best, least = NONE, math.inf
    for link in range(lane.first_next, lane.first_next + lane.next_count):
        option = graph.links[link]
        if town.costs[0, option] == math.inf and town.costs[0, lane_number] < math.inf:
            continue
        trap_m = town.costs[0, option] if town.costs[0, option] >= FORBIDDEN_CHANGE_M else 0.0
        cost_m = town.costs[me.goal, option] if me.goal else math.inf
        if cost_m == math.inf:
            weight = 2.0 if graph.lanes[option].turn == Turn.STRAIGHT else 1.0
            if lane.roundabout and graph.lanes[option].roundabout:
                weight = _CIRCLING
            weight *= math.exp(-min(town.gates[option].queue / _TOLERABLE_QUEUE, 10.0))
            cost_m = FAR_M + min(trap_m, FAR_M) + math.log(1e-9 - math.log(1.0 - roll(me)) / weight)
        if cost_m < least:
            best, least = option, cost_m
    return best


@inner
def keep_line(route: Row, offset_m: float) -> None:
    route.shift_side, route.passing = 0, False
    route.from_m = route.aim_m = route.home_m = offset_m


@inner
def shift_line(route: Row, side: int, aim_m: float, length_m: float) -> None:
    """Swing from where the car is to a new offset."""
    route.shift_side, route.passing = side, False
    route.from_m, route.aim_m, route.home_m = route.offset_m, aim_m, aim_m
    route.shift_at_m = route.back_at_m = route.odometer_m + GUIDE_M
    route.shift_length_m = length_m


@inner
def line_at(route: Row, ahead_m: float) -> tuple[float, float, float]:
    """The planned offset, its slope and its curvature."""
    if not route.shift_side:
        return route.home_m, 0.0, 0.0
    at_m, length_m = route.odometer_m + ahead_m, route.shift_length_m
    out = _swing(route.aim_m - route.from_m, at_m - route.shift_at_m, length_m)
    back = _swing(route.home_m - route.aim_m, at_m - route.back_at_m, length_m)
    return route.from_m + out[0] + back[0], out[1] + back[1], out[2] + back[2]


@inner
def _swing(width_m: float, at_m: float, length_m: float) -> tuple[float, float, float]:
    """Smoothstep and its two derivatives."""
    t = clamp(at_m / length_m, 0.0, 1.0)
    bend = 6.0 - 12.0 * t if 0.0 <= at_m < length_m else 0.0
    return width_m * t * t * (3.0 - 2.0 * t), width_m * 6.0 * t * (1.0 - t) / length_m, width_m * bend / length_m**2

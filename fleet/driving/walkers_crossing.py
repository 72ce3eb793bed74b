"""When a walker leaves the kerb."""

import math

from fleet.driving.walkers_state import CELL_M, STANDING_MPS, Paths, Scene, Streets, actor_bucket, stopping_m
from world.boxes import LEVEL_M, Box, overlap
from world.compiled import Row, inner
from world.roads.locate import nearest_point
from world.roads.network import NONE, Turn
from world.state import Kind, Light

SIGHT_CELLS = 10  # each way, which is enough for traffic at 100 km/h
# Time to spare beyond a driver's stopping distance. The careless leave only what it takes to reach the lane.
SPARE_S = 4.0
STEP_OUT_S = 1.8
TURNING_MPS = 8.0  # the fastest that a car comes round a corner
HALF_WIDTH_M = 1.2  # of the strip that people use
AT_LIGHTS_M = 15.0  # a crossing this near a junction goes by its lights
WALK_PHASE_S = 7.0
STUCK_RED_S = 60.0  # longer than any red of CARLA's cycle
# People cross in groups, and then leave the road to the cars.
GROUP_S = 3.0
CARS_TURN_S = 15.0
SHORT_CUT_LIMIT_MPS = 17.0


@inner
def watch_lights(streets: Streets, scene: Scene) -> None:
    for signal in range(len(scene.lights)):
        if scene.lights[signal] == Light.GREEN or scene.lights[signal] == Light.YELLOW:
            streets.last_go_s[signal] = scene.t_s


@inner
def may_cross(walker: Row, paths: Paths, streets: Streets, scene: Scene) -> bool:
    gate = paths.gates[min(walker.node, walker.goal)]
    if scene.t_s > gate.opened_s + GROUP_S and scene.t_s < gate.used_s + CARS_TURN_S:
        return False
    here, there = paths.nodes[walker.node], paths.nodes[walker.goal]
    dx, dy, z_m = there.x_m - here.x_m, there.y_m - here.y_m, here.z_m
    length_m = math.hypot(dx, dy) + 1e-9
    strip = Box(here.x_m + dx / 2, here.y_m + dy / 2, dx / length_m, dy / length_m, length_m / 2, HALF_WIDTH_M)
    if not walker.careless and not _lights_allow(strip, z_m, streets, scene.t_s):
        return False
    return _road_is_clear(strip, z_m, STEP_OUT_S if walker.careless else SPARE_S, scene)


@inner
def mark_crossing(walker: Row, paths: Paths, t_s: float) -> None:
    gate = paths.gates[min(walker.node, walker.goal)]
    if t_s >= gate.used_s + CARS_TURN_S:
        gate.opened_s = t_s
    gate.used_s = t_s


@inner
def node_across(node: Row, ux: float, uy: float, paths: Paths, streets: Streets) -> int:
    """The node on the far pavement of a slow street that lies in the direction (ux, uy), or NONE."""
    z_m = node.z_m
    point = nearest_point(streets.graph.points, streets.grid, node.x_m + 5 * ux, node.y_m + 5 * uy, z_m, 0.0, 0.0)
    if point == NONE:
        return NONE
    lane = streets.graph.lanes[streets.graph.points[point].lane]
    if lane.junction != NONE or lane.limit_mps > SHORT_CUT_LIMIT_MPS:
        return NONE
    for far_m in range(10, 26, 3):
        across = nearest_point(paths.nodes, paths.grid, node.x_m + far_m * ux, node.y_m + far_m * uy, z_m, 0.0, 0.0)
        if across != NONE:
            return across
    return NONE


@inner
def _road_is_clear(strip: Box, z_m: float, spare_s: float, scene: Scene) -> bool:
    for column in range(-SIGHT_CELLS, SIGHT_CELLS + 1):
        for row in range(-SIGHT_CELLS, SIGHT_CELLS + 1):
            i = scene.first[actor_bucket(scene, strip.x_m + column * CELL_M, strip.y_m + row * CELL_M)]
            while i != NONE:
                if scene.actors[i].kind == Kind.VEHICLE and _threatens(scene.actors[i], strip, z_m, spare_s):
                    return False
                i = scene.following[i]
    return True


@inner
def _threatens(car: Row, strip: Box, z_m: float, spare_s: float) -> bool:
    """Whether a car is on the strip or may reach it soon. Nobody knows its route, so it may turn."""
    along_m = (car.x_m - strip.x_m) * strip.ux + (car.y_m - strip.y_m) * strip.uy
    along_m = min(max(along_m, -strip.half_length_m), strip.half_length_m)
    dx, dy = strip.x_m + along_m * strip.ux - car.x_m, strip.y_m + along_m * strip.uy - car.y_m
    apart_m, speed_mps = math.sqrt(dx * dx + dy * dy), math.sqrt(car.vx_mps**2 + car.vy_mps**2)
    room_m = apart_m - car.length_m / 2 - strip.half_width_m
    if room_m > stopping_m(speed_mps) + speed_mps * spare_s + 1 or abs(car.z_m - z_m) > LEVEL_M + 0.1 * apart_m:
        return False
    body = Box(car.x_m, car.y_m, math.cos(car.yaw_rad), math.sin(car.yaw_rad), car.length_m / 2, car.width_m / 2)
    if overlap(body, strip):
        return True
    closing_mps = (dx * car.vx_mps + dy * car.vy_mps) / apart_m
    if speed_mps < STANDING_MPS or closing_mps <= 0:
        return False
    in_line = closing_mps > 0.8 * speed_mps and abs(body.ux * strip.ux + body.uy * strip.uy) < 0.8
    turning_mps = min(speed_mps, TURNING_MPS)
    return in_line or room_m < stopping_m(turning_mps) + turning_mps * STEP_OUT_S + 1


@inner
def _lights_allow(strip: Box, z_m: float, streets: Streets, t_s: float) -> bool:
    """People set off early in the traffic's red, so as to be across by its green."""
    flowed_s = -math.inf
    for step in range(int(strip.half_length_m) + 1):
        along_m = 2 * step - strip.half_length_m
        x_m, y_m = strip.x_m + along_m * strip.ux, strip.y_m + along_m * strip.uy
        point = nearest_point(streets.graph.points, streets.grid, x_m, y_m, z_m, 0.0, 0.0)
        if point != NONE:
            flowed_s = max(flowed_s, _last_flow_s(streets, point))
    return 0 < t_s - flowed_s < WALK_PHASE_S or t_s - flowed_s > STUCK_RED_S


@inner
def _last_flow_s(streets: Streets, point: int) -> float:
    """When a light last let traffic over a lane point. Cars that turn into a street give way, and so do not count."""
    graph, flowed_s = streets.graph, -math.inf
    lane = graph.lanes[graph.points[point].lane]
    s_m = (point - lane.first_point) * lane.step_m
    if lane.junction != NONE:
        if s_m < lane.length_m / 2:
            return _last_go_s(streets, lane)
        lane, s_m = graph.lanes[graph.links[lane.first_next]], 0.0
    if lane.length_m - s_m < AT_LIGHTS_M and lane.next_count > 0:
        flowed_s = _last_go_s(streets, graph.lanes[graph.links[lane.first_next]])
    for link in range(lane.first_previous, lane.first_previous + lane.previous_count):
        before = graph.lanes[graph.links[link]]
        if s_m < AT_LIGHTS_M and before.turn == Turn.STRAIGHT:
            flowed_s = max(flowed_s, _last_go_s(streets, before))
    return flowed_s


@inner
def _last_go_s(streets: Streets, lane: Row) -> float:
    return -math.inf if lane.signal == NONE else streets.last_go_s[lane.signal]

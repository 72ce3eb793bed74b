"""One tick of the crowd: each walker arrives, chooses its way, waits or steps."""

import math

from fleet.driving.chance import roll
from fleet.driving.walkers_crossing import mark_crossing, may_cross, node_across, watch_lights
from fleet.driving.walkers_state import Mode, Paths, Scene, Streets, actor_bucket
from fleet.driving.walkers_steps import find_step
from world.compiled import Row, Rows, inner, kernel
from world.roads.network import NONE

ARRIVED_M = 0.5
NEAR_ENOUGH_M = 1.5  # when the spot itself is taken
LOOK_S = 0.25
PATIENCE_S = 70.0  # at a kerb; longer than a cycle of CARLA's lights
DELAY_S = 20.0  # on the way to a node, before it turns back
STROLL_S = 6.0  # from the end of one crossing to the next
HURRY = 1.15  # on a crossing
SHORT_CUT_CHANCE = 0.02  # of a careless walker, at each node


@kernel
def steer_walkers(walkers: Rows, paths: Paths, streets: Streets, scene: Scene, controls: Rows) -> int:
    """Write a CONTROL row for each walker in the frame, and count them. Walkers and actors are both by rising id."""
    watch_lights(streets, scene)
    actors = scene.actors
    for bucket in range(len(scene.first)):
        scene.first[bucket] = NONE
    for i in range(len(actors)):
        bucket = actor_bucket(scene, actors[i].x_m, actors[i].y_m)
        scene.following[i] = scene.first[bucket]
        scene.first[bucket] = i
    row = count = 0
    for n in range(len(walkers)):
        walker = walkers[n]
        while row < len(actors) and actors[row].id < walker.id:
            row += 1
        if row == len(actors) or actors[row].id != walker.id:
            walker.grace -= 1
            continue
        walker.grace = 0
        control = controls[count]
        control.speed_mps = _speed_mps(walker, actors[row], paths, streets, scene)
        control.id, control.heading_rad = walker.id, walker.heading_rad
        count += 1
    return count


@inner
def _speed_mps(walker: Row, me: Row, paths: Paths, streets: Streets, scene: Scene) -> float:
    left_m = math.hypot(walker.target_x_m - me.x_m, walker.target_y_m - me.y_m)
    if walker.mode == Mode.DART:
        if left_m < ARRIVED_M:
            walker.mode, walker.give_up_s = (Mode.STAND if walker.goal == NONE else Mode.WALK), -math.inf
        return walker.dart_mps if walker.mode == Mode.DART and find_step(walker, me, streets, scene) else 0.0
    if walker.mode == Mode.WAIT:
        _wait(walker, me, paths, streets, scene)
    elif walker.mode != Mode.STAND:
        if scene.t_s > walker.give_up_s:
            _turn_back(walker, me, paths, scene.t_s)
        elif left_m < (NEAR_ENOUGH_M if walker.round_side else ARRIVED_M):
            _choose_way(walker, me, paths, streets, scene.t_s)
    if walker.mode == Mode.CROSS:
        mark_crossing(walker, paths, scene.t_s)
    if walker.mode == Mode.WAIT or walker.mode == Mode.STAND or not find_step(walker, me, streets, scene):
        return 0.0
    return walker.pace_mps * (HURRY if walker.mode == Mode.CROSS else 1.0)


@inner
def _wait(walker: Row, me: Row, paths: Paths, streets: Streets, scene: Scene) -> None:
    if scene.t_s < walker.next_look_s:
        return
    walker.next_look_s = scene.t_s + LOOK_S
    if may_cross(walker, paths, streets, scene):
        walker.mode = Mode.CROSS
        _aim(walker, me, paths, walker.aside_m, scene.t_s)
    elif scene.t_s > walker.give_up_s:
        walker.mode, walker.next_look_s = Mode.WALK, scene.t_s + STROLL_S
        _turn_back(walker, me, paths, scene.t_s)


@inner
def _turn_back(walker: Row, me: Row, paths: Paths, t_s: float) -> None:
    walker.node, walker.goal = walker.goal, walker.node
    _aim(walker, me, paths, 0.0, t_s)


@inner
def _choose_way(walker: Row, me: Row, paths: Paths, streets: Streets, t_s: float) -> None:
    """Any way on from the node that it has reached, and back only from a dead end."""
    if walker.mode == Mode.CROSS:
        walker.next_look_s = t_s + STROLL_S
    behind, rested = walker.node, t_s >= walker.next_look_s
    walker.node, walker.mode = walker.goal, Mode.WALK
    best, width_m = -1.0, 0.0
    for i in range(paths.first_way[walker.node], paths.first_way[walker.node + 1]):
        way = paths.ways[i]
        liking = roll(walker) + (way.end != behind)
        if liking > best and (rested or not way.crossing):
            best, width_m = liking, way.width_m
            walker.goal, walker.mode = way.end, (Mode.WAIT if way.crossing else Mode.WALK)
    if walker.careless and rested and walker.mode == Mode.WALK and roll(walker) < 2 * SHORT_CUT_CHANCE:
        side_rad = walker.heading_rad + math.copysign(math.pi / 2, roll(walker) - 0.5)  # the road is on one of them
        across = node_across(paths.nodes[walker.node], math.cos(side_rad), math.sin(side_rad), paths, streets)
        if across != NONE:
            walker.goal, walker.mode = across, Mode.WAIT
    _aim(walker, me, paths, min(walker.aside_m, max(width_m / 2 - 1, 0.0)), t_s)
    if walker.mode == Mode.WAIT:
        walker.heading_rad = math.atan2(walker.target_y_m - me.y_m, walker.target_x_m - me.x_m)
        walker.give_up_s = t_s + PATIENCE_S / (4 if walker.careless else 1)


@inner
def _aim(walker: Row, me: Row, paths: Paths, aside_m: float, t_s: float) -> None:
    here, there = paths.nodes[walker.node], paths.nodes[walker.goal]
    dx, dy = there.x_m - here.x_m, there.y_m - here.y_m
    share = aside_m / max(math.hypot(dx, dy), 1.0)
    walker.target_x_m, walker.target_y_m = there.x_m - dy * share, there.y_m + dx * share
    walker.give_up_s = t_s + math.hypot(there.x_m - me.x_m, there.y_m - me.y_m) / walker.pace_mps + DELAY_S
    walker.round_side = 0

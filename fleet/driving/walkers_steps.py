"""A walker's next step: towards its target, round what stands in the way, and never in front of what moves."""

import math

from fleet.driving.walkers_state import CELL_M, STANDING_MPS, Mode, Scene, Streets, actor_bucket, stopping_m
from world.boxes import LEVEL_M
from world.compiled import Row, inner
from world.roads.network import NONE
from world.roads.walkways_clearance import CLEAR_M, clearance_m
from world.state import Kind

STRIDE_M = 0.5  # how far ahead a step is checked
BERTH_M = 0.65  # from a walker's centre to a vehicle's box
ELBOW_M = 0.6  # between two walkers' centres
SWERVE_RAD = math.pi / 8
SWERVES = 11


@inner
def find_step(walker: Row, me: Row, streets: Streets, scene: Scene) -> bool:
    """Set the walker's heading, and say whether it may walk."""
    direct_rad = math.atan2(walker.target_y_m - me.y_m, walker.target_x_m - me.x_m)
    keeps_off_road = False  # a vehicle is worth leaving the pavement for, and a person is not
    for swerve in range(SWERVES):
        heading_rad = direct_rad + walker.round_side * swerve * SWERVE_RAD
        if keeps_off_road and _nears_road(me, heading_rad, streets):
            break
        blocker = _blocker(me, heading_rad, walker.mode != Mode.DART, scene)
        if blocker == NONE:
            walker.heading_rad = heading_rad
            if swerve == 0:
                walker.round_side = 0
            return True
        other = scene.actors[blocker]
        if other.kind != Kind.WALKER and math.hypot(other.vx_mps, other.vy_mps) >= STANDING_MPS:
            return False
        keeps_off_road = other.kind == Kind.WALKER and walker.mode == Mode.WALK
        if walker.round_side == 0:
            walker.round_side = _shorter_side(me, other, direct_rad)
    walker.round_side = -walker.round_side
    return False


@inner
def _nears_road(me: Row, heading_rad: float, streets: Streets) -> bool:
    x_m, y_m = me.x_m + STRIDE_M * math.cos(heading_rad), me.y_m + STRIDE_M * math.sin(heading_rad)
    now_m = clearance_m(streets.graph.points, streets.grid, me.x_m, me.y_m, me.z_m)
    return clearance_m(streets.graph.points, streets.grid, x_m, y_m, me.z_m) < min(CLEAR_M, now_m)


@inner
def _shorter_side(me: Row, other: Row, heading_rad: float) -> int:
    """People pass each other on the right, and a vehicle at its nearer end, by choice the rear."""
    if other.kind == Kind.WALKER:
        return 1
    pivot_m = other.length_m / 4
    dx = other.x_m + pivot_m * math.cos(other.yaw_rad) - me.x_m
    dy = other.y_m + pivot_m * math.sin(other.yaw_rad) - me.y_m
    return -1 if dy * math.cos(heading_rad) - dx * math.sin(heading_rad) > 0 else 1


@inner
def _blocker(me: Row, heading_rad: float, heedful: bool, scene: Scene) -> int:
    """The row of an actor that forbids a stride, or NONE. A heedful walker also looks further, for what is coming."""
    x_m, y_m = me.x_m + STRIDE_M * math.cos(heading_rad), me.y_m + STRIDE_M * math.sin(heading_rad)
    cells = 2 if heedful else 1
    for column in range(-cells, cells + 1):
        for row in range(-cells, cells + 1):
            i = scene.first[actor_bucket(scene, x_m + column * CELL_M, y_m + row * CELL_M)]
            while i != NONE:
                other = scene.actors[i]
                if other.id != me.id and abs(other.z_m - me.z_m) < LEVEL_M and _forbids(other, me, x_m, y_m, heedful):
                    return i
                i = scene.following[i]
    return NONE


@inner
def _forbids(other: Row, me: Row, x_m: float, y_m: float, heedful: bool) -> bool:
    """Whoever is too near already may still move away."""
    apart_m2 = (x_m - other.x_m) ** 2 + (y_m - other.y_m) ** 2
    if other.kind == Kind.WALKER:
        return apart_m2 < min(ELBOW_M**2, (me.x_m - other.x_m) ** 2 + (me.y_m - other.y_m) ** 2)
    speed_mps = math.sqrt(other.vx_mps**2 + other.vy_mps**2)
    sweep_m = stopping_m(speed_mps) if heedful and speed_mps >= STANDING_MPS else 0.0
    if apart_m2 > (sweep_m + (other.length_m + other.width_m) / 2 + BERTH_M) ** 2:
        return False
    if _outside_m(other, 0.0, x_m, y_m) < min(BERTH_M, _outside_m(other, 0.0, me.x_m, me.y_m)):
        return True
    # Someone who is in a car's path already does better to carry on out of it.
    path_m = _outside_m(other, sweep_m, me.x_m, me.y_m)
    return path_m > BERTH_M / 2 and _outside_m(other, sweep_m, x_m, y_m) < min(BERTH_M, path_m)


@inner
def _outside_m(actor: Row, sweep_m: float, x_m: float, y_m: float) -> float:
    """How far a spot is outside an actor's box, drawn out by `sweep_m` the way that it moves. Below 0 is inside."""
    ux, uy, dx, dy = math.cos(actor.yaw_rad), math.sin(actor.yaw_rad), x_m - actor.x_m, y_m - actor.y_m
    middle_m = math.copysign(sweep_m / 2, actor.vx_mps * ux + actor.vy_mps * uy)
    along_m = abs(dx * ux + dy * uy - middle_m) - (actor.length_m + sweep_m) / 2
    return max(along_m, abs(dy * ux - dx * uy) - actor.width_m / 2)

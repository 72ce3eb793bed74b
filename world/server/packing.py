"""The kernels between the embedded world's arrays and CARLA's records of controls and states."""

import math
import struct
from typing import NamedTuple

from world.boxes import Box, overlap
from world.compiled import Row, Rows, inner, kernel, record
from world.embedded.bodies import within
from world.embedded.lights import Cycle
from world.embedded.step import row_of
from world.roads.locate import nearest_point
from world.roads.network import NONE
from world.server.level import TRIGGER_HALF_LENGTH_M, Triggers
from world.server.wire import ACTIVE, DORMANT
from world.state import Kind, Light

# What CARLA keeps about a body that the embedded world does not.
EXTRA = record(
    box_ahead_m="f8",  # from the origin to the middle of the box
    origin_up_m="f8",  # from the ground to the origin
    vx_mps="f8",  # in the previous frame
    vy_mps="f8",
    vz_mps="f8",
    limit_kmh="f8",  # of the last sign that it passed
    gear="i4",
    manual="?",
    sticky="?",
    jump="?",
)

PEDALS = record(id="i8", throttle="f8", steer="f8", brake="f8", hand_brake="?", reverse="?", manual="?", gear="i4")
pack_pedals = struct.Struct("=q3d3?xi").pack


class Cast(NamedTuple):
    """The bodies of an episode, row for row."""

    actors: Rows  # ACTOR
    bodies: Rows  # BODY
    extras: Rows  # EXTRA
    vehicle_states: Rows  # two views of the same bytes
    walker_states: Rows


class Roadside(NamedTuple):
    light_states: Rows  # LIGHT_STATE, one for each signal
    light_triggers: Triggers
    limits_kmh: Rows
    limit_triggers: Triggers


@kernel
def take_pedals(cast: Cast, pedals: Rows) -> int:
    """Returns how many were not for a vehicle."""
    strays = 0
    for k in range(len(pedals)):
        control, row = pedals[k], row_of(cast.actors, pedals[k].id)
        if row == NONE or cast.actors[row].kind != Kind.VEHICLE:
            strays += 1
            continue
        body, extra = cast.bodies[row], cast.extras[row]
        body.throttle, body.brake = within(control.throttle, 0.0, 1.0), within(control.brake, 0.0, 1.0)
        body.steer, body.hand_brake = within(control.steer, -1.0, 1.0), control.hand_brake
        body.reverse = control.reverse or (control.manual and control.gear < 0)
        extra.manual, extra.gear = control.manual, control.gear
    return strays


@kernel
def shift_gears(cast: Cast) -> None:
    """Only the last control before a frame counts, so a forced gear must last until one."""
    for i in range(len(cast.actors)):
        body, extra = cast.bodies[i], cast.extras[i]
        if body.reverse or (extra.manual and extra.gear != 0):
            body.neutral_s = 0.0
        if not extra.manual:
            extra.gear = -1 if body.reverse else 0 if body.neutral_s > 0.0 else 1


@kernel
def pack_frame(cast: Cast, cycle: Cycle, roadside: Roadside, dt_s: float) -> None:
    _pack_lights(cycle, roadside.light_states)
    for i in range(len(cast.actors)):
        actor, body, extra = cast.actors[i], cast.bodies[i], cast.extras[i]
        _pack_motion(actor, body, extra, cast.vehicle_states[i], dt_s)
        if actor.kind == Kind.VEHICLE:
            _pack_controls(body, extra, cast.vehicle_states[i])
            _pack_triggers(actor, extra, roadside, cast.vehicle_states[i])
        elif actor.kind == Kind.WALKER:
            state = cast.walker_states[i]
            state.ux, state.uy = math.cos(body.heading_rad), math.sin(body.heading_rad)
            state.speed, state.jump = body.pace_mps, extra.jump


@inner
def _pack_motion(actor: Row, body: Row, extra: Row, state: Row, dt_s: float) -> None:
    state.id, state.state = actor.id, DORMANT if actor.dormant else ACTIVE
    state.x = actor.x_m - extra.box_ahead_m * math.cos(actor.yaw_rad)
    state.y = actor.y_m - extra.box_ahead_m * math.sin(actor.yaw_rad)
    state.z = actor.z_m + extra.origin_up_m
    state.yaw, state.spin_z = math.degrees(actor.yaw_rad), math.degrees(actor.yaw_rate_radps)
    state.pitch = math.degrees(math.atan(body.grade)) if actor.kind == Kind.VEHICLE else 0.0
    vx, vy, vz = actor.vx_mps, actor.vy_mps, body.speed_mps * body.grade - body.fall_mps
    state.vx, state.vy, state.vz = vx, vy, vz
    state.ax, state.ay, state.az = (vx - extra.vx_mps) / dt_s, (vy - extra.vy_mps) / dt_s, (vz - extra.vz_mps) / dt_s
    extra.vx_mps, extra.vy_mps, extra.vz_mps = vx, vy, vz


@inner
def _pack_controls(body: Row, extra: Row, state: Row) -> None:
    state.throttle, state.steer, state.brake = body.throttle, body.steer, body.brake
    state.hand_brake, state.reverse, state.manual, state.gear = body.hand_brake, body.reverse, extra.manual, extra.gear
    if not extra.sticky:
        body.throttle = body.steer = body.brake = 0.0
        body.hand_brake = body.reverse = False


@inner
def _pack_triggers(actor: Row, extra: Row, roadside: Roadside, state: Row) -> None:
    """A car knows of a light only while it touches the short box before it, and reads green elsewhere."""
    sign = _post_touched(actor, roadside.limit_triggers)
    if sign != NONE:
        extra.limit_kmh = roadside.limits_kmh[sign]
    light = NONE if actor.dormant else _post_touched(actor, roadside.light_triggers)
    state.limit_kmh, state.at_light = extra.limit_kmh, light != NONE
    state.light = Light.GREEN.value if light == NONE else roadside.light_states[light].light
    state.light_id = 0 if light == NONE else roadside.light_states[light].id


@inner
def _post_touched(actor: Row, triggers: Triggers) -> int:
    ux, uy = math.cos(actor.yaw_rad), math.sin(actor.yaw_rad)
    nearest = nearest_point(triggers.spots, triggers.grid, actor.x_m, actor.y_m, actor.z_m, ux, uy)
    if nearest == NONE:
        return NONE
    spot = triggers.spots[nearest]
    trigger = Box(1.0 * spot.x_m, 1.0 * spot.y_m, 1.0 * spot.ux, 1.0 * spot.uy, TRIGGER_HALF_LENGTH_M, spot.width_m / 4)
    car = Box(actor.x_m, actor.y_m, ux, uy, 0.5 * actor.length_m, 0.5 * actor.width_m)
    return spot.lane if overlap(car, trigger) else NONE


@inner
def _pack_lights(cycle: Cycle, states: Rows) -> None:
    for number in range(len(cycle.stages)):
        stage = cycle.stages[number]
        group = cycle.groups[stage.group]
        for i in range(stage.first_member, stage.first_member + stage.member_count):
            state = states[cycle.members[i]]
            state.green_s, state.yellow_s, state.red_s = stage.green_s, stage.yellow_s, stage.red_s
            state.elapsed_s = group.elapsed_s if group.stage == number else 0.0
            state.pole = i - cycle.stages[group.first_stage].first_member
            state.frozen, state.light = group.frozen, cycle.lights[cycle.members[i]]

"""How one body moves: a car by its pedals and wheel, a walker by heading and speed."""

import math

from world.compiled import Row, inner, record
from world.state import AIR_DRAG_PER_M, FULL_BRAKE_MPS2, FULL_THROTTLE_MPS2, ROLLING_DRAG_MPS2

MAX_STEER_RAD = math.radians(70)
STEERING_CURVE = ((0.0, 1.0), (20 / 3.6, 0.9), (60 / 3.6, 0.8), (120 / 3.6, 0.7))
GRAVITY_MPS2 = 9.81
GRIP_MPS2 = 0.9 * GRAVITY_MPS2
POWER_FADES_MPS = 18.0  # above this speed the engine's power limits the pull
HAND_BRAKE = 0.6  # as a share of the full brake
FASTEST_WALK_MPS = 12.0

# What the world knows about an actor beyond its ACTOR row.
BODY = record(
    throttle="f8",  # the controls in force
    steer="f8",
    brake="f8",
    heading_rad="f8",
    pace_mps="f8",
    speed_mps="f8",  # negative when rolling backwards
    pull_mps2="f8",  # the controls after their lag
    braking_mps2="f8",
    wheel_rad="f8",
    throttle_gain="f8",
    brake_gain="f8",
    steer_gain="f8",
    wheelbase_m="f8",
    neutral_s="f8",  # of throttle, before it acts
    lift_m="f8",  # above the ground, with no traction
    fall_mps="f8",
    grade="f8",  # of the ground, along the body
    searched_x_m="f8",  # where its lane point was last searched for
    searched_y_m="f8",
    point="i4",  # the lane point under it, or NONE
    lamps="u4",
    reverse="?",
    hand_brake="?",
    pinned="?",  # physics is off: it stays where it is put
    ghost="?",  # passes through others
    cruising="?",  # keeps `pace_mps` whatever its pedals say
)


@inner
def within(value: float, least: float, most: float) -> float:
    """Clamp, taking NaN as zero."""
    return 0.0 if math.isnan(value) else min(max(value, least), most)


@inner
def fall(actor: Row, body: Row, dt_s: float) -> None:
    body.fall_mps += GRAVITY_MPS2 * dt_s
    drop_m = min(body.fall_mps * dt_s, body.lift_m)
    body.lift_m -= drop_m
    actor.z_m -= drop_m
    if body.lift_m == 0.0:
        body.fall_mps = 0.0


@inner
def drive(actor: Row, body: Row, dt_s: float, response: float) -> None:
    """A bicycle model about the middle of the wheelbase. `response` is the share of its lag that one step makes up."""
    _follow_controls(body, response)
    before_mps = body.speed_mps
    if body.cruising:
        body.speed_mps = body.pace_mps
    elif body.lift_m == 0.0:
        body.speed_mps = _next_speed(body, dt_s)
    if body.throttle > 0.0:
        body.neutral_s = max(body.neutral_s - dt_s, 0.0)
    mean_mps = 0.5 * (before_mps + body.speed_mps)
    if mean_mps == 0.0:
        actor.vx_mps = actor.vy_mps = actor.yaw_rate_radps = 0.0
        return

    curvature = _curvature(body, mean_mps)
    actor.yaw_rate_radps = mean_mps * curvature
    half_turn_rad = 0.5 * actor.yaw_rate_radps * dt_s
    course_rad = actor.yaw_rad + math.asin(0.5 * body.wheelbase_m * curvature) + half_turn_rad
    ux, uy = math.cos(course_rad), math.sin(course_rad)
    actor.x_m += mean_mps * ux * dt_s
    actor.y_m += mean_mps * uy * dt_s
    # The velocity is that at the end of the step, half a (small) turn further on.
    end_mps = body.speed_mps / math.sqrt(1.0 + half_turn_rad**2)
    actor.vx_mps = end_mps * (ux - uy * half_turn_rad)
    actor.vy_mps = end_mps * (uy + ux * half_turn_rad)
    actor.yaw_rad = wrapped(actor.yaw_rad + 2.0 * half_turn_rad)


@inner
def walk(actor: Row, body: Row, dt_s: float) -> None:
    body.speed_mps = body.pace_mps
    if body.speed_mps != 0.0:
        actor.yaw_rad = wrapped(body.heading_rad)
    actor.vx_mps = body.speed_mps * math.cos(actor.yaw_rad)
    actor.vy_mps = body.speed_mps * math.sin(actor.yaw_rad)
    actor.x_m += actor.vx_mps * dt_s
    actor.y_m += actor.vy_mps * dt_s


@inner
def wrapped(angle_rad: float) -> float:
    return angle_rad if abs(angle_rad) <= math.pi else (angle_rad + math.pi) % math.tau - math.pi


@inner
def _follow_controls(body: Row, response: float) -> None:
    speed_mps = abs(body.speed_mps)
    throttle = 0.0 if body.neutral_s > 0.0 else -body.throttle if body.reverse else body.throttle
    pull_mps2 = throttle * body.throttle_gain * FULL_THROTTLE_MPS2 * POWER_FADES_MPS / max(speed_mps, POWER_FADES_MPS)
    braking_mps2 = max(body.brake, HAND_BRAKE * body.hand_brake) * body.brake_gain * FULL_BRAKE_MPS2
    wheel_rad = body.steer * body.steer_gain * MAX_STEER_RAD * _steering_share(speed_mps)
    body.pull_mps2 += response * (pull_mps2 - body.pull_mps2)
    body.braking_mps2 += response * (braking_mps2 - body.braking_mps2)
    body.wheel_rad += response * (within(wheel_rad, -MAX_STEER_RAD, MAX_STEER_RAD) - body.wheel_rad)


@inner
def _steering_share(speed_mps: float) -> float:
    low_mps, low_share = STEERING_CURVE[0]
    for high_mps, high_share in STEERING_CURVE:
        if speed_mps < high_mps:
            return low_share + (high_share - low_share) * (speed_mps - low_mps) / (high_mps - low_mps)
        low_mps, low_share = high_mps, high_share
    return low_share


@inner
def _next_speed(body: Row, dt_s: float) -> float:
    """Brakes and drag only ever bring a car to rest; they never push it the other way."""
    pulled_mps = body.speed_mps + body.pull_mps2 * dt_s
    lost_mps = (body.braking_mps2 + ROLLING_DRAG_MPS2 + AIR_DRAG_PER_M * body.speed_mps**2) * dt_s
    return math.copysign(abs(pulled_mps) - lost_mps, pulled_mps) if abs(pulled_mps) > lost_mps else 0.0


@inner
def _curvature(body: Row, speed_mps: float) -> float:
    """Of the centre's path. Past the tyres' grip the car runs wide."""
    if body.lift_m > 0.0:
        return 0.0
    tangent = math.tan(body.wheel_rad)
    most = GRIP_MPS2 / speed_mps**2
    return within(tangent / (body.wheelbase_m * math.sqrt(1.0 + 0.25 * tangent**2)), -most, most)

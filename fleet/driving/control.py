"""From a wished acceleration and a line to pedals and steering, learning how the car really answers."""

import math

from fleet.driving.routes import line_at, spot_ahead
from fleet.driving.state import CURVE_POINTS, STANDING_MPS, Car, clamp
from world.compiled import Row, inner
from world.roads.conflicts import GUIDE_M
from world.roads.network import Graph
from world.state import AIR_DRAG_PER_M, FULL_BRAKE_MPS2, FULL_THROTTLE_MPS2, ROLLING_DRAG_MPS2

RISING_JERK_MPS3 = 5.0
FALLING_JERK_MPS3 = 9.0
PEDAL_LAG_S = 0.2
STEER_LAG_S = 0.2
_PRIOR_RAD2S = 2e-4  # how much steering it takes to outweigh the first guess at the gain
_STEER_MEMORY_S = 6.0  # of turning
_HARD_LOCK_RAD = 0.75
_HOLDING_BRAKE = 0.3


@inner
def work_pedals(car: Car, accel_mps2: float, control: Row) -> None:
    me, dt_s = car.me, car.board.dt_s
    _learn_pedals(me, dt_s)
    if me.speed_mps < STANDING_MPS and accel_mps2 > 0.0:
        me.command_mps2 = max(me.command_mps2, 0.0)  # the foot is already off the brake
    if not me.guarding:
        accel_mps2 = max(accel_mps2, me.command_mps2 - FALLING_JERK_MPS3 * dt_s)
    me.command_mps2 = clamp(
        accel_mps2, -12.0, me.command_mps2 + RISING_JERK_MPS3 * dt_s * (1.0 + (me.command_mps2 < -2.0))
    )
    force_mps2 = me.command_mps2 + ROLLING_DRAG_MPS2 + AIR_DRAG_PER_M * me.speed_mps**2
    # A real car's engine braking is in the trim, so gentle slowing may still take some throttle.
    trimmed_mps2 = force_mps2 + me.throttle_trim_mps2 * clamp(1.0 + me.command_mps2, 0.0, 1.0)
    control.throttle = clamp(trimmed_mps2 / FULL_THROTTLE_MPS2, 0.0, 1.0)
    control.brake = clamp(-force_mps2 * me.brake_trim / FULL_BRAKE_MPS2, 0.0, 1.0) if trimmed_mps2 < 0.0 else 0.0
    if me.speed_mps < STANDING_MPS and me.command_mps2 <= 0.0:
        control.throttle, control.brake = 0.0, max(control.brake, _HOLDING_BRAKE)


@inner
def _learn_pedals(me: Row, dt_s: float) -> None:
    me.expected_mps2 += (me.command_mps2 - me.expected_mps2) * dt_s / (PEDAL_LAG_S + dt_s)
    shortfall_mps2 = clamp(me.expected_mps2 - me.accel_mps2, -2.0, 2.0)
    if abs(me.command_mps2 - me.expected_mps2) > 0.5:  # in a transient, lag would pass for gain
        return
    if me.expected_mps2 < -1.0 and me.speed_mps > 1.0:
        me.brake_trim = clamp(me.brake_trim + dt_s * shortfall_mps2 / me.expected_mps2, 0.6, 1.8)
    elif me.expected_mps2 > -1.0 and (me.speed_mps > STANDING_MPS or me.expected_mps2 > 0.2):
        me.throttle_trim_mps2 = clamp(me.throttle_trim_mps2 + 0.8 * dt_s * shortfall_mps2, -0.6, 2.5)


@inner
def steer(car: Car, graph: Graph, control: Row) -> None:
    """Feed the line's curvature forward, and correct offset and heading over a distance that grows with speed."""
    me, route, dt_s = car.me, car.route, car.board.dt_s
    axle_m, preview_m = 0.5 * me.wheelbase_m + GUIDE_M, me.speed_mps * (STEER_LAG_S + 0.5 * dt_s)
    here, (offset_m, slope, bend_per_m) = spot_ahead(graph, route, GUIDE_M), line_at(route, GUIDE_M)
    # With its guide point on the line, the car's body turns as the line did where the rear axle is.
    catch_up = min(me.speed_mps * dt_s / axle_m, 1.0)
    me.body_bend_per_m += (here.curvature_per_m + bend_per_m - me.body_bend_per_m) * catch_up
    lead_m = GUIDE_M + max(preview_m - axle_m, 0.0)
    coming_per_m = spot_ahead(graph, route, lead_m).curvature_per_m + line_at(route, lead_m)[2]
    curvature_per_m = me.body_bend_per_m + (coming_per_m - me.body_bend_per_m) * min(preview_m / axle_m, 1.0)
    heading_rad = math.atan2(here.ux * me.uy - here.uy * me.ux, here.ux * me.ux + here.uy * me.uy)
    course_rad = heading_rad + axle_m * me.body_bend_per_m - slope
    settle_m = 2.0 + 0.6 * me.speed_mps
    aside_m = (me.y_m + GUIDE_M * me.uy - here.y_m) * here.ux - (me.x_m + GUIDE_M * me.ux - here.x_m) * here.uy
    curvature_per_m -= (clamp(aside_m - offset_m, -2.0, 2.0) / settle_m + 1.5 * course_rad) / settle_m
    gain = _learn_steering(me, dt_s)
    wheel_rad = clamp(math.atan(me.wheelbase_m * curvature_per_m), -_HARD_LOCK_RAD, _HARD_LOCK_RAD)
    full_rad = me.max_steer_rad * _share_of_lock(me)
    control.steer = clamp(wheel_rad / (gain * full_rad), -1.0, 1.0)
    me.wheel_rad = control.steer * full_rad


@inner
def _learn_steering(me: Row, dt_s: float) -> float:
    """The wheel angle that the yaw rate implies over the one asked for, by least squares with fading memory."""
    me.expected_wheel_rad += (me.wheel_rad - me.expected_wheel_rad) * dt_s / (STEER_LAG_S + dt_s)
    if me.speed_mps > 1.0 and abs(me.expected_wheel_rad) > 0.005:
        turned_rad = math.atan(me.wheelbase_m * me.yaw_rate_radps / me.speed_mps)
        keep = 1.0 - min(dt_s / _STEER_MEMORY_S, 1.0)
        me.steer_product = keep * me.steer_product + turned_rad * me.expected_wheel_rad * dt_s
        me.steer_square = keep * me.steer_square + me.expected_wheel_rad**2 * dt_s
    return clamp((me.steer_product + _PRIOR_RAD2S) / (me.steer_square + _PRIOR_RAD2S), 0.25, 1.6)


@inner
def _share_of_lock(me: Row) -> float:
    for k in range(1, CURVE_POINTS):
        if me.speed_mps < me.curve_mps[k]:
            share = max(me.speed_mps - me.curve_mps[k - 1], 0.0) / (me.curve_mps[k] - me.curve_mps[k - 1])
            return me.curve_share[k - 1] + share * (me.curve_share[k] - me.curve_share[k - 1])
    return me.curve_share[CURVE_POINTS - 1]

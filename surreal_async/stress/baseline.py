"""A plain rule-based policy, to try a suite with and to compare a stack against."""

import math

import numpy as np

from surreal_async.stress.seat import ROUTE_STEP_M, Observation
from world.compiled import Rows

_BRAKE_MPS2 = 2.5
_BEND_MPS2 = 2.0
_WHEELBASE_M, _LOCK_RAD, _NOSE_M = 2.9, 1.1, 2.5


def baseline_policy(observation: Observation) -> tuple[float, float]:
    """Pure pursuit along the route, at a speed from which it can stop for lights and for what is or will be on it."""
    (speed_mps, limit_mps), route = observation["speed"].tolist(), observation["route"]
    line_m, red, yellow, sign = observation["junction"].tolist()
    marks_m = ROUTE_STEP_M * np.arange(len(route))
    headings_rad = np.unwrap(np.arctan2(*np.diff(route, axis=0).T[::-1]))
    bends_per_m = np.maximum(np.abs(np.diff(headings_rad)) / ROUTE_STEP_M, 1e-4)
    wish_mps = min(limit_mps, np.sqrt(_BEND_MPS2 / bends_per_m + _BRAKE_MPS2 * marks_m[:-2]).min())
    room_m = _room_m(route, marks_m, observation["actors"])
    if (red or yellow) and line_m + 1.0 > speed_mps**2 / (12.0 if red else 7.0):
        room_m = min(room_m, line_m - 1.0)
    if sign:
        wish_mps = min(wish_mps, math.sqrt(4.0 + 2 * _BRAKE_MPS2 * max(line_m, 0.0)))
    wish_mps = min(wish_mps, math.sqrt(2 * _BRAKE_MPS2 * max(room_m - 0.6 * speed_mps, 0.0)))
    ahead_m, aside_m = (np.interp(3.0 + 0.4 * speed_mps, marks_m, column) for column in route.T)
    steer = math.atan2(2 * _WHEELBASE_M * aside_m, (ahead_m + 0.5 * _WHEELBASE_M) ** 2 + aside_m**2) / _LOCK_RAD
    return float(np.clip(0.5 * (wish_mps - speed_mps) - 0.2 * (wish_mps == 0), -1.0, 0.6)), steer


def _room_m(route: Rows, marks_m: Rows, actors: Rows) -> float:
    ahead_m, _, _, _, _, length_m, _, _ = actors.T
    room_m = math.inf
    for x_m, y_m, vx_mps, vy_mps, yaw_rad, long_m, wide_m, _ in actors[(length_m > 0) & (ahead_m > 1.0)].tolist():
        cos, sin = math.cos(yaw_rad), math.sin(yaw_rad)
        for t_s in (0.0, 0.7, 1.4):
            dx, dy = route[:, 0] - x_m - vx_mps * t_s, route[:, 1] - y_m - vy_mps * t_s
            met = (np.abs(dx * cos + dy * sin) < long_m / 2 + 1.2) & (np.abs(dy * cos - dx * sin) < wide_m / 2 + 1.2)
            if met.any():
                room_m = min(room_m, marks_m[met][0] - _NOSE_M - 2.0 + max(vx_mps, 0.0) ** 2 / 12.0)
    return room_m

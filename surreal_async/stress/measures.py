"""Safety measures between two tracks of the same frames.

Each looks along the path that an actor really took, and straight on from its end. A straight line from each frame
would see a crash coming in every bend with oncoming traffic.
"""

import math

import numpy as np

from world.boxes import LEVEL_M, Box, overlap
from world.compiled import Row, Rows, allocating_kernel, inner, kernel

HORIZON_S = 3.0
PATH_M = 50.0
_STEP_S = 0.025
_STEP_M = 0.25
_ELBOW_M = 0.15  # something this near to a path is in it


@inner
def _box(row: Row) -> Box:
    return Box(row.x_m, row.y_m, math.cos(row.yaw_rad), math.sin(row.yaw_rad), 0.5 * row.length_m, 0.5 * row.width_m)


@inner
def _box_along(track: Rows, s_m: float, wider_m: float) -> Box:
    low, high = 0, len(track) - 1
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if track[middle].s_m <= s_m else (low, middle - 1)
    row = track[low]
    box, on_m = _box(row), s_m - row.s_m
    ux, uy = (row.vx_mps / row.speed_mps, row.vy_mps / row.speed_mps) if row.speed_mps > 0.5 else (box.ux, box.uy)
    return Box(row.x_m + ux * on_m, row.y_m + uy * on_m, box.ux, box.uy, box.half_length_m, box.half_width_m + wider_m)


@inner
def _within(a: Row, b: Row, reach_m: float) -> bool:
    return abs(a.z_m - b.z_m) < LEVEL_M and math.hypot(a.x_m - b.x_m, a.y_m - b.y_m) < reach_m + a.length_m + b.length_m


@allocating_kernel
def times_to_collision_s(a: Rows, b: Rows) -> Rows:
    """For each frame, when the boxes would touch if both kept their speeds. Infinite beyond the horizon."""
    times_s = np.full(len(a), math.inf)
    for i in range(len(a)):
        if _within(a[i], b[i], (a[i].speed_mps + b[i].speed_mps) * HORIZON_S):
            for step in range(int(HORIZON_S / _STEP_S)):
                t_s = step * _STEP_S
                a_box = _box_along(a, a[i].s_m + a[i].speed_mps * t_s, 0.0)
                if overlap(a_box, _box_along(b, b[i].s_m + b[i].speed_mps * t_s, 0.0)):
                    times_s[i] = t_s
                    break
    return times_s


@allocating_kernel
def path_gaps_m(a: Rows, b: Rows) -> Rows:
    """For each frame, how far `a` could go before it met `b` where it is now. Infinite if `b` is not in its path."""
    gaps_m = np.full(len(a), math.inf)
    for i in range(len(a)):
        if _within(a[i], b[i], PATH_M):
            for step in range(1, int(PATH_M / _STEP_M)):
                if overlap(_box_along(a, a[i].s_m + step * _STEP_M, _ELBOW_M), _box(b[i])):
                    gaps_m[i] = step * _STEP_M
                    break
    return gaps_m


@kernel
def post_encroachment_s(a: Rows, b: Rows) -> float:
    """The least time between one leaving a spot and the other reaching it. Infinite if they shared none."""
    least_s = math.inf
    for i in range(len(a)):
        for j in range(len(b)):
            apart_s = abs(a[i].t_s - b[j].t_s)
            if apart_s < least_s and _within(a[i], b[j], 0.0) and overlap(_box(a[i]), _box(b[j])):
                least_s = apart_s
    return least_s


@kernel
def braking_avoids(a: Rows, b: Rows, first: int, reaction_s: float, brake_mps2: float) -> bool:
    """Whether `a` stays clear if, from row `first`, it keeps its speed for the reaction time and then brakes.

    `b` does what it did, and keeps its last speed where its track ends.
    """
    speed_mps, j = a[first].speed_mps, first
    for step in range(int((reaction_s + speed_mps / brake_mps2 + 1.0) / _STEP_S)):
        after_s = step * _STEP_S
        braked_s = min(max(after_s - reaction_s, 0.0), speed_mps / brake_mps2)
        s_m = a[first].s_m + speed_mps * (min(after_s, reaction_s) + braked_s) - 0.5 * brake_mps2 * braked_s**2
        t_s = a[first].t_s + after_s
        while j + 1 < len(b) and b[j + 1].t_s <= t_s:
            j += 1
        if overlap(_box_along(a, s_m, 0.0), _box_along(b, b[j].s_m + b[j].speed_mps * (t_s - b[j].t_s), 0.0)):
            return False
    return True

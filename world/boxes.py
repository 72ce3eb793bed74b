"""Plane geometry that the worlds and the drivers share."""

import math
from typing import NamedTuple

from world.compiled import inner, kernel

LEVEL_M = 2.5  # things further apart in height are on different road levels


class Box(NamedTuple):
    x_m: float
    y_m: float
    ux: float  # unit vector along its length
    uy: float
    half_length_m: float
    half_width_m: float


@kernel
def overlap(a: Box, b: Box) -> bool:
    """The separating-axis test."""
    dx, dy = b.x_m - a.x_m, b.y_m - a.y_m
    cos, sin = abs(a.ux * b.ux + a.uy * b.uy), abs(a.ux * b.uy - a.uy * b.ux)
    return (
        abs(dy * a.ux - dx * a.uy) <= a.half_width_m + b.half_length_m * sin + b.half_width_m * cos
        and abs(dx * a.ux + dy * a.uy) <= a.half_length_m + b.half_length_m * cos + b.half_width_m * sin
        and abs(dy * b.ux - dx * b.uy) <= b.half_width_m + a.half_length_m * sin + a.half_width_m * cos
        and abs(dx * b.ux + dy * b.uy) <= b.half_length_m + a.half_length_m * cos + a.half_width_m * sin
    )


@inner
def cell_of(position_m: float, cell_m: float) -> int:
    return math.floor(position_m * (1.0 / cell_m))


@inner
def bucket_of(column: int, row: int, buckets: int) -> int:
    """A grid cell's place in a table whose size is a power of two, so that a map's extent costs nothing."""
    return (column + row * 92821) & (buckets - 1)


def table_size(entries: int) -> int:
    return 1 << max(entries, 64).bit_length()

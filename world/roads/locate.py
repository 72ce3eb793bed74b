"""From a position to the lanes under it."""

import math
from typing import NamedTuple

import numpy as np

from world.boxes import LEVEL_M, bucket_of, cell_of, table_size
from world.compiled import Rows, inner, kernel
from world.roads.network import NONE

CELL_M = 5.0


class PointIndex(NamedTuple):
    """A hashed grid over lane points: `first[bucket]` starts a chain through `following`."""

    first: Rows
    following: Rows


def index_points(points: Rows) -> PointIndex:
    index = PointIndex(np.full(table_size(len(points)), NONE, np.int32), np.empty(len(points), np.int32))
    _chain(points, index)
    return index


@kernel
def _chain(points: Rows, index: PointIndex) -> None:
    for i in range(len(points)):
        bucket = point_bucket(index, points[i].x_m, points[i].y_m)
        index.following[i] = index.first[bucket]
        index.first[bucket] = i


@inner
def point_bucket(index: PointIndex, x_m: float, y_m: float) -> int:
    return bucket_of(cell_of(x_m, CELL_M), cell_of(y_m, CELL_M), len(index.first))


@kernel
def nearest_point(points: Rows, index: PointIndex, x_m: float, y_m: float, z_m: float, ux: float, uy: float) -> int:
    """The best lane point within a cell's reach on this road level, or NONE.

    Of lanes that overlap, the one that runs along (ux, uy) wins. Pass zeros if direction does not matter,
    and NaN for `z_m` if height does not.
    """
    best, least = NONE, math.inf
    for cell in range(9):
        i = index.first[point_bucket(index, x_m + (cell % 3 - 1) * CELL_M, y_m + (cell // 3 - 1) * CELL_M)]
        while i != NONE:
            point = points[i]
            apart_m2 = (point.x_m - x_m) ** 2 + (point.y_m - y_m) ** 2
            misfit = apart_m2 - 12.0 * (point.ux * ux + point.uy * uy)
            if misfit < least and apart_m2 <= CELL_M**2 and not abs(point.z_m - z_m) > LEVEL_M:
                best, least = i, misfit
            i = index.following[i]
    return best

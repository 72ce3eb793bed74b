"""How far a spot is from the nearest driving lane."""

import math

from world.boxes import LEVEL_M
from world.compiled import Rows, inner, kernel
from world.roads.locate import CELL_M, PointIndex, point_bucket
from world.roads.network import NONE

CLEAR_M = 1.0  # the least that people keep from a lane when they are not crossing
FAR_M = 3.0  # clearance is not measured beyond this


@kernel
def measure_clearances(points: Rows, index: PointIndex, spots: Rows, clearances_m: Rows) -> None:
    for n in range(len(spots)):
        clearances_m[n] = clearance_m(points, index, spots[n, 0], spots[n, 1], spots[n, 2])


@inner
def clearance_m(points: Rows, index: PointIndex, x_m: float, y_m: float, z_m: float) -> float:
    least_m2 = FAR_M**2
    for cell in range(9):
        i = index.first[point_bucket(index, x_m + (cell % 3 - 1) * CELL_M, y_m + (cell // 3 - 1) * CELL_M)]
        while i != NONE:
            point = points[i]
            dx, dy = x_m - point.x_m, y_m - point.y_m
            along_m = max(abs(dx * point.ux + dy * point.uy) - 0.5, 0.0)
            aside_m = max(abs(dy * point.ux - dx * point.uy) - point.width_m / 2, 0.0)
            if abs(point.z_m - z_m) < LEVEL_M:
                least_m2 = min(least_m2, along_m**2 + aside_m**2)
            i = index.following[i]
    return math.sqrt(least_m2)

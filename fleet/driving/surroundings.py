"""The shapes that can be in a car's way, filed in a grid. Our cars and strangers are filed alike."""

import math

from fleet.driving.state import Around, Role
from world.boxes import Box, bucket_of, cell_of
from world.compiled import Row, inner
from world.roads.network import NONE

CELL_M = 6.0
REACH_M = 2.6  # a shape is filed this far beyond its edge, so that a slice of path needs to look in one cell only
SHAPES_PER_ACTOR = 5
ENTRIES_PER_ACTOR = 48
_LARGEST_HALF_M = 15.0


@inner
def clear(around: Around, board: Row) -> None:
    board.shapes = board.entries = 0
    for bucket in range(len(around.first)):
        around.first[bucket] = NONE


@inner
def first_entry(around: Around, x_m: float, y_m: float) -> int:
    return around.first[bucket_of(cell_of(x_m, CELL_M), cell_of(y_m, CELL_M), len(around.first))]


@inner
def box_of(shape: Row) -> Box:
    return Box(shape.x_m, shape.y_m, shape.ux, shape.uy, shape.half_length_m, shape.half_width_m)


@inner
def add_actor(around: Around, board: Row, actor: Row, driver: int) -> None:
    shape = around.shapes[board.shapes]
    shape.actor, shape.driver, shape.role = board.shapes, driver, Role.SOLID
    shape.kind, shape.ego, shape.accel_mps2 = actor.kind, actor.ego, 0.0
    shape.z_m, shape.vx_mps, shape.vy_mps = actor.z_m, actor.vx_mps, actor.vy_mps
    ux, uy = math.cos(actor.yaw_rad), math.sin(actor.yaw_rad)
    _file(around, board, Box(actor.x_m, actor.y_m, ux, uy, 0.5 * actor.length_m, 0.5 * actor.width_m))


@inner
def add_ghost(around: Around, board: Row, actor: int, box: Box, role: int) -> None:
    """Mark a place that an actor is about to take."""
    if board.shapes < len(around.shapes):
        shape, solid = around.shapes[board.shapes], around.shapes[actor]
        shape.actor, shape.driver, shape.role = actor, solid.driver, role
        shape.kind, shape.ego, shape.accel_mps2 = solid.kind, solid.ego, 0.0
        shape.z_m, shape.vx_mps, shape.vy_mps = solid.z_m, solid.vx_mps, solid.vy_mps
        _file(around, board, box)


@inner
def _file(around: Around, board: Row, box: Box) -> None:
    shape = around.shapes[board.shapes]
    shape.x_m, shape.y_m, shape.ux, shape.uy, shape.half_length_m, shape.half_width_m = box
    wide_m = min(abs(box.ux) * box.half_length_m + abs(box.uy) * box.half_width_m, _LARGEST_HALF_M) + REACH_M
    tall_m = min(abs(box.uy) * box.half_length_m + abs(box.ux) * box.half_width_m, _LARGEST_HALF_M) + REACH_M
    used = board.entries
    for row in range(cell_of(box.y_m - tall_m, CELL_M), cell_of(box.y_m + tall_m, CELL_M) + 1):
        for column in range(cell_of(box.x_m - wide_m, CELL_M), cell_of(box.x_m + wide_m, CELL_M) + 1):
            if used < len(around.entries):
                bucket, entry = bucket_of(column, row, len(around.first)), around.entries[used]
                entry.shape_number, entry.following = board.shapes, around.first[bucket]
                around.first[bucket] = used
                used += 1
    board.entries = used
    board.shapes += 1

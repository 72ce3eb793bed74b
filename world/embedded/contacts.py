"""Which boxes touch, and what that does to them."""

import math
from typing import NamedTuple

import numpy as np

from world.boxes import LEVEL_M, Box, bucket_of, cell_of, overlap, table_size
from world.compiled import Row, Rows, inner, kernel
from world.roads.network import NONE
from world.state import CONTACT, Kind

CRASH_MPS = 1.0  # boxes that close faster than this stop dead; slower ones scrape along each other
RESTING_OVERLAP_M = 0.05  # left between touching boxes, so that they stay in contact


class Grid(NamedTuple):
    """Scratch space of `find_contacts`."""

    first: Rows
    following: Rows
    contacts: Rows  # CONTACT


def grid_for(actors: int) -> Grid:
    return Grid(np.empty(table_size(2 * actors), np.int32), np.empty(actors, np.int32), np.empty(8 * actors, CONTACT))


@kernel
def find_contacts(actors: Rows, grid: Grid) -> int:
    """Write each touching pair with a vehicle in it to `grid.contacts`, the lower id first, and count them."""
    reach_m = 1.0
    for i in range(len(actors)):
        reach_m = max(reach_m, actors[i].length_m + actors[i].width_m)
    for bucket in range(len(grid.first)):
        grid.first[bucket] = NONE
    count, cell_m = 0, 2.0 * reach_m  # so that four cells hold all that a box can reach
    for i in range(len(actors)):
        actor = actors[i]
        if actor.dormant:
            continue
        column, row = cell_of(actor.x_m - reach_m, cell_m), cell_of(actor.y_m - reach_m, cell_m)
        for cell in range(4):
            j = grid.first[bucket_of(column + cell % 2, row + cell // 2, len(grid.first))]
            while j != NONE:
                if _collide(actors[j], actor) and count < len(grid.contacts):
                    _report(grid.contacts[count], actors[j], actor)
                    count += 1
                j = grid.following[j]
        bucket = bucket_of(cell_of(actor.x_m, cell_m), cell_of(actor.y_m, cell_m), len(grid.first))
        grid.following[i] = grid.first[bucket]
        grid.first[bucket] = i
    return count


@kernel
def is_taken(actors: Rows, count: int) -> bool:
    """Whether row `count` touches any row before it."""
    for i in range(count):  # noqa: SIM110 (Numba has no generators without allocation)
        if not actors[i].dormant and _touch(actors[i], actors[count]):
            return True
    return False


@inner
def resolve(a: Row, a_body: Row, b: Row, b_body: Row, dt_s: float) -> None:
    """Stop a crash. After it, take back only the motion into the other box, so that either can scrape free."""
    nx, ny, depth_m = _way_out(a, b)
    a_into_mps, b_into_mps = a.vx_mps * nx + a.vy_mps * ny, -(b.vx_mps * nx + b.vy_mps * ny)
    closing_mps = a_into_mps + b_into_mps
    if closing_mps <= 0.0:
        return
    if closing_mps > CRASH_MPS and a.kind == Kind.VEHICLE and b.kind == Kind.VEHICLE:
        _slow(a, a_body, 0.0)
        _slow(b, b_body, 0.0)
        return
    a_into_mps, b_into_mps = max(a_into_mps, 0.0), max(b_into_mps, 0.0)
    back_s = min(max(depth_m - RESTING_OVERLAP_M, 0.0), closing_mps * dt_s) / (a_into_mps + b_into_mps)
    _give_way(a, a_body, nx, ny, a_into_mps, back_s)
    _give_way(b, b_body, -nx, -ny, b_into_mps, back_s)


@inner
def _give_way(actor: Row, body: Row, nx: float, ny: float, into_mps: float, back_s: float) -> None:
    if into_mps > CRASH_MPS and actor.kind == Kind.VEHICLE:
        _slow(actor, body, 0.0)
    elif into_mps > 0.0:
        actor.x_m -= nx * into_mps * back_s
        actor.y_m -= ny * into_mps * back_s
        _slow(actor, body, math.sqrt(max(1.0 - into_mps**2 / (actor.vx_mps**2 + actor.vy_mps**2), 0.0)))


@inner
def _slow(actor: Row, body: Row, share: float) -> None:
    body.speed_mps *= share
    actor.vx_mps *= share
    actor.vy_mps *= share
    actor.yaw_rate_radps *= share


@inner
def _way_out(a: Row, b: Row) -> tuple[float, float, float]:
    """The unit vector from `a` to `b` along which they overlap least, and by how much."""
    box, other = _box(a), _box(b)
    nx, ny, least_m = 1.0, 0.0, math.inf
    for ux, uy in ((box.ux, box.uy), (-box.uy, box.ux), (other.ux, other.uy), (-other.uy, other.ux)):
        apart_m = (other.x_m - box.x_m) * ux + (other.y_m - box.y_m) * uy
        depth_m = _extent_m(box, ux, uy) + _extent_m(other, ux, uy) - abs(apart_m)
        if depth_m < least_m:
            way = math.copysign(1.0, apart_m)
            nx, ny, least_m = way * ux, way * uy, depth_m
    return nx, ny, least_m


@inner
def _extent_m(box: Box, ux: float, uy: float) -> float:
    return box.half_length_m * abs(box.ux * ux + box.uy * uy) + box.half_width_m * abs(box.ux * uy - box.uy * ux)


@inner
def _box(actor: Row) -> Box:
    ux, uy = math.cos(actor.yaw_rad), math.sin(actor.yaw_rad)
    return Box(actor.x_m, actor.y_m, ux, uy, 0.5 * actor.length_m, 0.5 * actor.width_m)


@inner
def _touch(a: Row, b: Row) -> bool:
    reach_m = 0.5 * (math.sqrt(a.length_m**2 + a.width_m**2) + math.sqrt(b.length_m**2 + b.width_m**2))
    near = (a.x_m - b.x_m) ** 2 + (a.y_m - b.y_m) ** 2 <= reach_m**2 and abs(a.z_m - b.z_m) <= LEVEL_M
    return near and overlap(_box(a), _box(b))


@inner
def _collide(a: Row, b: Row) -> bool:
    return (a.kind == Kind.VEHICLE or b.kind == Kind.VEHICLE) and _touch(a, b)


@inner
def _report(contact: Row, a: Row, b: Row) -> None:
    contact.actor_id, contact.other_id = a.id, b.id
    contact.impact_mps = math.sqrt((a.vx_mps - b.vx_mps) ** 2 + (a.vy_mps - b.vy_mps) ** 2)

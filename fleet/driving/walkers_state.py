"""What the walkers' kernels read and write."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from world.boxes import bucket_of, cell_of
from world.compiled import Rows, inner, record
from world.roads.locate import PointIndex, index_points
from world.roads.network import POINT, Graph, Roads

CELL_M = 20.0
STANDING_MPS = 0.3
# Nobody steps out in front of a driver who would need to do better than this.
REACTION_S = 1.0
BRAKING_MPS2 = 4.0


class Mode(IntEnum):
    WALK = 0
    WAIT = 1  # at `node`, to cross to `goal`
    CROSS = 2
    DART = 3
    STAND = 4


WALKER = record(
    id="i8",
    chance="u8",  # the state of its own random numbers
    pace_mps="f8",
    aside_m="f8",  # how far right of the centre line it likes to walk
    dart_mps="f8",
    target_x_m="f8",
    target_y_m="f8",
    heading_rad="f8",
    give_up_s="f8",  # when it stops trying for `goal`
    next_look_s="f8",  # the earliest that it thinks of crossing (again)
    node="i4",  # the node behind it
    goal="i4",  # the node ahead of it, or NONE for a walker with nowhere to go
    grace="i4",  # frames for which it may still be missing from the snapshot; below 0 it is gone
    round_side="i1",  # the way that it is going round an obstacle: 1 right, -1 left, else 0
    mode="u1",
    careless="?",
    placed="?",  # put there by a caller, and not counted in the crowd's size
)

# A crossing's traffic so far, kept under the lower of its two nodes.
GATE = record(opened_s="f8", used_s="f8")


class Paths(NamedTuple):
    nodes: Rows  # POINT, of which only the position is set, so that `nearest_point` finds them
    grid: PointIndex
    ways: Rows  # WALKWAY, each in both directions, by `start`
    first_way: Rows  # for each node, and one more
    gates: Rows  # GATE for each node


class Streets(NamedTuple):
    graph: Graph
    grid: PointIndex
    last_go_s: Rows  # for each signal, when it was last seen green or yellow


class Scene(NamedTuple):
    """One frame, with its actors in a hashed grid: `first[bucket]` starts a chain through `following`."""

    t_s: float
    actors: Rows
    lights: Rows
    first: Rows
    following: Rows


def lay_paths(roads: Roads) -> Paths:
    nodes = np.zeros(len(roads.walk_nodes), POINT)
    nodes["x_m"], nodes["y_m"], nodes["z_m"] = roads.walk_nodes.T
    back = roads.walkways.copy()
    back["start"], back["end"] = roads.walkways["end"], roads.walkways["start"]
    ways = np.concatenate([roads.walkways, back], dtype=back.dtype)
    ways = ways[np.argsort(ways["start"], kind="stable")]
    gates = np.zeros(len(nodes), GATE)
    gates["opened_s"] = gates["used_s"] = -np.inf
    return Paths(nodes, index_points(nodes), ways, np.searchsorted(ways["start"], np.arange(len(nodes) + 1)), gates)


@inner
def actor_bucket(scene: Scene, x_m: float, y_m: float) -> int:
    return bucket_of(cell_of(x_m, CELL_M), cell_of(y_m, CELL_M), len(scene.first))


@inner
def stopping_m(speed_mps: float) -> float:
    return speed_mps * REACTION_S + speed_mps * speed_mps / (2 * BRAKING_MPS2)

"""A compiled map: directed lanes, sampled in the direction of travel, in CARLA's frame."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from world.compiled import Rows, record

NONE = -1


class Turn(IntEnum):
    STRAIGHT = 0
    LEFT = 1
    RIGHT = 2


class Sign(IntEnum):
    NONE = 0
    YIELD = 1
    STOP = 2


class Meeting(IntEnum):
    CROSS = 0
    MERGE = 1
    DIVERGE = 2


# Outside junctions a lane is one lane of one OpenDRIVE lane section, so neighbours start and end abreast.
# Inside a junction it runs from the entry to the exit. Only junction lanes merge or cross.
LANE = record(
    length_m="f8",
    step_m="f8",  # between its points: length_m / (point_count - 1), at most 1 m
    limit_mps="f8",
    stop_line_m="f8",  # junction lanes: where a waiting bumper belongs, from the lane's start; 0 or less
    first_point="i4",
    point_count="i4",  # at least 2
    first_next="i4",  # into `links`
    next_count="i4",
    first_previous="i4",  # into `links`
    previous_count="i4",
    first_conflict="i4",
    conflict_count="i4",
    left="i4",  # the same-way lane on the driver's left, or NONE; always NONE in a junction
    right="i4",
    oncoming="i4",  # the opposite-way lane that it touches, or NONE; always NONE in a junction
    junction="i4",  # numbered from 0, or NONE
    signal="i4",  # junction lanes: the light that governs entry, an index of `signal_ids`, or NONE
    road_id="i4",  # OpenDRIVE's
    lane_id="i4",
    turn="u1",
    sign="u1",  # junction lanes: the Sign that governs entry
    roundabout="?",  # part of a roundabout's ring
    is_entry="?",  # starts at the open edge of the map
    is_exit="?",  # ends at the open edge of the map, unlike a lane that ends beside another
)

POINT = record(
    x_m="f4",
    y_m="f4",
    z_m="f4",
    ux="f4",  # unit vector of travel; (-uy, ux) points to the driver's right
    uy="f4",
    curvature_per_m="f4",
    width_m="f4",
    lane="i4",
    may_cross_left="?",  # the marking on the driver's left may be crossed, also towards oncoming traffic
    may_cross_right="?",
)

# The stretch of a junction lane on which a car's centre is when it could touch a car on another.
CONFLICT = record(
    enter_m="f8",
    leave_m="f8",
    other_enter_m="f8",
    other_leave_m="f8",
    lead_m="f8",  # the two cannot touch while the other is more than this further along its lane
    other_lead_m="f8",
    other="i4",
    meeting="u1",
    gives_way="?",  # to the other lane, when lights do not settle it
)

# `group` is the junction whose stages take turns; lights of one stage change together.
SIGNAL = record(x_m="f8", y_m="f8", z_m="f8", group="i4", stage="i4")

# One straight piece of the walkers' network, between two rows of `Roads.walk_nodes`.
WALKWAY = record(start="i4", end="i4", width_m="f4", crossing="?")


class Graph(NamedTuple):
    """The part of a map that kernels read."""

    lanes: Rows  # LANE
    points: Rows  # POINT
    links: Rows  # int32 lane numbers
    conflicts: Rows  # CONFLICT


@dataclass(frozen=True, eq=False)
class Roads:
    name: str
    opendrive: str  # the map as used
    graph: Graph
    left_hand: bool
    signal_ids: tuple[str, ...]  # OpenDRIVE's
    signals: Rows  # SIGNAL, in the order of `signal_ids`
    crosswalks: Rows  # float32 (n, 4, 3): corners
    walk_nodes: Rows  # float32 (n, 3)
    walkways: Rows  # WALKWAY

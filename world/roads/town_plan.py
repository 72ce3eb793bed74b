"""Where the built-in town's streets and junctions lie, in OpenDRIVE's right-handed frame.

A ring avenue with round corners encloses a grid in which avenues and side streets alternate.
"""

import math
from dataclasses import dataclass, field
from itertools import accumulate, cycle, islice, product
from typing import NamedTuple

LANE_M = 3.5
KERB_RADIUS_M = 7.0
MOUTH_M = 4.5  # the straight part of a junction's arm, which holds the crosswalk
CORNER_RADIUS_M = 55.0
WINDING_RAD = 0.3
BLOCKS_M = ((135, 105, 120, 160, 110), (110, 140, 100, 125, 150, 115, 130))  # eastwards, northwards

Node = tuple[int, int]
EAST, NORTH, WEST, SOUTH = range(4)


class Place(NamedTuple):
    at: complex  # x + iy
    way: complex  # unit vector


class Piece(NamedTuple):
    length_m: float
    curvature_per_m: float = 0.0


class Street(NamedTuple):
    id: int
    start: Place
    pieces: list[Piece]
    lanes: int  # each way
    junctions: tuple[int, int]  # at its start and its end


class Arm(NamedTuple):
    street: Street
    mouth: Place  # on the centre line, facing into the junction
    at_end: bool  # of the street


@dataclass
class Junction:
    id: int
    arms: dict[int, Arm] = field(default_factory=dict)  # by the side on which they lie
    lights: bool = False
    stops: tuple[int, ...] = ()  # the sides that have a stop sign


class Plan(NamedTuple):
    streets: list[Street]
    junctions: list[Junction]


def join(start: Place, end: Place, straight_m: float = 0.0, radius_m: float = math.inf) -> list[Piece]:
    """A line, or a quarter circle with at least `straight_m` of line on each side."""
    offset, turn = (end.at - start.at) / start.way, (end.way / start.way).imag
    if not turn:
        return [Piece(offset.real)]
    radius_m = min(radius_m, offset.real - straight_m, abs(offset.imag) - straight_m)
    arc = Piece(radius_m * math.pi / 2, turn / radius_m)
    return [Piece(offset.real - radius_m), arc, Piece(abs(offset.imag) - radius_m)]


def plan_town(size: int) -> Plan:
    grid = _Grid(size)
    nodes = [node for node in product(range(size + 1), range(size + 1)) if not grid.is_corner(node)]
    junctions = {node: Junction(number) for number, node in enumerate(nodes, 1)}
    streets: list[Street] = []
    for node, side in product(nodes, range(4)):
        if side in junctions[node].arms or not grid.has_street(node, side):
            continue
        far, far_side = grid.far_end(node, side)
        first, last = grid.mouth(node, side), grid.mouth(far, far_side)
        start, lanes = Place(first.at, -first.way), grid.lanes(node, side)
        pieces = join(start, last, radius_m=CORNER_RADIUS_M)
        if lanes == 1 and (node[0] + 2 * node[1]) % 3 == 0:
            pieces = _winding(pieces[0].length_m)
        street = Street(len(streets) + 1, start, pieces, lanes, (junctions[node].id, junctions[far].id))
        streets.append(street)
        junctions[node].arms[side] = Arm(street, first, at_end=False)
        junctions[far].arms[far_side] = Arm(street, last, at_end=True)
    for junction in junctions.values():
        _regulate(junction)
    return Plan(streets, list(junctions.values()))


def _winding(span_m: float, straight_m: float = 12.0) -> list[Piece]:
    """A street that swings out and comes back to its line."""
    radius_m = (span_m - 2 * straight_m) / (4 * math.sin(WINDING_RAD))
    swing = Piece(radius_m * WINDING_RAD, 1 / radius_m)
    return [Piece(straight_m), swing, Piece(2 * swing.length_m, -1 / radius_m), swing, Piece(straight_m)]


def _regulate(junction: Junction) -> None:
    """Lights where traffic crosses an avenue or avenues meet, and stop signs elsewhere."""
    arms = junction.arms
    avenues = sum(arm.street.lanes > 1 for arm in arms.values())
    junction.lights = avenues > 2 or (avenues > 0 and len(arms) == 4)
    if not junction.lights:
        stems = tuple(side for side in arms if (side + 2) % 4 not in arms)
        junction.stops = stems or (tuple(range(4)) if junction.id % 4 == 0 else (NORTH, SOUTH))


class _Grid:
    def __init__(self, size: int) -> None:
        self._size = size
        self._lines_m = [list(accumulate(islice(cycle(blocks), size), initial=0)) for blocks in BLOCKS_M]

    def is_corner(self, node: Node) -> bool:
        return all(line in (0, self._size) for line in node)

    def lanes(self, node: Node, side: int) -> int:
        line = node[1 - side % 2]
        high_street = self._size == 2 and side in (NORTH, SOUTH)  # or the smallest town would have no lights
        return 2 if line % 2 == 0 or line == self._size or high_street else 1

    def has_street(self, node: Node, side: int) -> bool:
        other = _step(node, side)
        inside = all(0 <= line <= self._size for line in other)
        return inside and not self._left_out(node, side) and not self._left_out(other, (side + 2) % 4)

    def far_end(self, node: Node, side: int) -> tuple[Node, int]:
        """The next junction, round a corner of the ring if need be, and the side from which it is reached."""
        far, far_side = _step(node, side), (side + 2) % 4
        if self.is_corner(far):
            return self.far_end(far, next(s for s in range(4) if s != far_side and self.has_street(far, s)))
        return far, far_side

    def mouth(self, node: Node, side: int) -> Place:
        centre = complex(*(lines[line] - lines[-1] / 2 for lines, line in zip(self._lines_m, node, strict=True)))
        setback_m = self.lanes(node, side + 1) * LANE_M + KERB_RADIUS_M + MOUTH_M
        return Place(centre + 1j**side * setback_m, -(1j**side))

    def _left_out(self, node: Node, side: int) -> bool:
        """Some side streets stop short, which makes long blocks and T-junctions."""
        column, row = node
        gaps = {(1, 3): EAST, (3, 1): NORTH}
        return (
            gaps.get((column % 4, row % 4)) == side and max(node) < self._size and max(_step(node, side)) < self._size
        )


def _step(node: Node, side: int) -> Node:
    way = 1j**side
    return node[0] + round(way.real), node[1] + round(way.imag)

"""Where people walk: pavements, and the crossings between them."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import carla
import numpy as np

from world.compiled import Rows
from world.roads.network import NONE, WALKWAY, Graph
from world.roads.walkways_pavements import KERB_M, Pavements, Spot

KERB_SEARCH_M = np.arange(0, 30, 0.25)  # from a spot on a crossing
KERB_REACH_M = 4.5  # from a kerb to its pavement's centre line
INSIDE_MOUTH_M = 2.5  # an inferred crossing lies ahead of the cars that wait to enter
INFERRED_WIDTH_M = 3.0
SAME_CROSSING_M = 4.0


class Axis(NamedTuple):
    """The line of a crossing that has yet to find its kerbs."""

    spot: Rows
    way: Rows  # level unit vector
    width_m: float


def find_walkways(opendrive: str, town: carla.Map, graph: Graph) -> tuple[Rows, Rows, Rows]:
    """`crosswalks` (the painted ones), `walk_nodes` and `walkways` of `Roads`."""
    pavements = Pavements(graph.points)
    pavements.add_lanes(opendrive, town)
    pavements.bridge_gaps()
    crosswalks = np.array([_rectangle(outline) for outline in _outlines(town)], np.float32).reshape(-1, 4, 3)
    axes = map(_painted_axis, crosswalks) if len(crosswalks) else _junction_mouths(graph)
    crossings = _add_crossings(pavements, axes) if pavements.nodes else []
    pieces = [(*ends, width_m, False) for ends, width_m in pavements.widths_m.items()]
    return crosswalks, np.array(pavements.nodes, np.float32).reshape(-1, 3), np.array(pieces + crossings, WALKWAY)


def _outlines(town: carla.Map) -> Iterator[Rows]:
    """CARLA lists all corners in a row, and ends each outline by repeating its first."""
    outline: list[Spot] = []
    for corner in town.get_crosswalks():
        spot = (corner.x, corner.y, corner.z)
        if len(outline) > 2 and math.dist(spot, outline[0]) < 0.01:
            yield np.array(outline)
            outline = []
        elif not outline or spot != outline[-1]:
            outline.append(spot)


def _rectangle(outline: Rows) -> Rows:
    """The box round an outline, whose first side runs along the outline's longest."""
    sides = (np.roll(outline, -1, axis=0) - outline) * [1, 1, 0]
    along = _unit(max(sides, key=lambda side: float(side @ side)))
    frame, centre = np.array([along, [-along[1], along[0], 0]]), outline.mean(axis=0)
    local = (outline - centre) @ frame.T
    (back, left), (front, right) = local.min(axis=0), local.max(axis=0)
    return centre + np.array([[back, left], [front, left], [front, right], [back, right]]) @ frame


def _unit(vector: Rows) -> Rows:
    return vector / max(float(np.linalg.norm(vector)), 1e-9)


def _painted_axis(corners: Rows) -> Axis:
    return Axis(corners.mean(axis=0), _unit(corners[1] - corners[0]), math.dist(corners[1], corners[2]))


def _junction_mouths(graph: Graph) -> Iterator[Axis]:
    lanes = graph.lanes
    for lane in lanes[(lanes["junction"] == NONE) & (lanes["next_count"] > 0) & (lanes["right"] == NONE)]:
        if lanes[graph.links[lane.first_next]].junction != NONE:
            end = graph.points[lane.first_point + lane.point_count - 1]
            spot = np.array([end.x_m + end.ux * INSIDE_MOUTH_M, end.y_m + end.uy * INSIDE_MOUTH_M, end.z_m])
            yield Axis(spot, np.array([-end.uy, end.ux, 0]), INFERRED_WIDTH_M)


def _add_crossings(pavements: Pavements, axes: Iterator[Axis]) -> list[tuple[int, int, float, bool]]:
    """Each crossing runs between two kerb nodes of its own, which are linked to the pavement."""
    crossings, first_kerb = [], len(pavements.nodes)
    for axis in axes:
        kerbs = [kerb for way in (axis.way, -axis.way) if (kerb := _kerb(pavements, axis.spot, way, first_kerb))]
        if len(kerbs) < 2 or math.dist(kerbs[0][0], kerbs[1][0]) < 2 * KERB_M:
            continue
        # The two nodes of a crossing are added in a row, so they share a number here.
        known = [
            {(node - first_kerb) // 2 for node in pavements.near(spot, SAME_CROSSING_M) if node >= first_kerb}
            for spot, _ in kerbs
        ]
        if not known[0] & known[1]:
            start, end = (pavements.add_node(spot) for spot, _ in kerbs)
            pavements.link(start, kerbs[0][1])
            pavements.link(end, kerbs[1][1])
            crossings.append((start, end, axis.width_m, True))
    return crossings


def _kerb(pavements: Pavements, start: Rows, way: Rows, first_kerb: int) -> tuple[Spot, int] | None:
    """The first spot along a ray that is clear of the road and leads to a pavement, and that pavement's node."""
    spots = start + KERB_SEARCH_M[:, None] * way
    for x, y, z in spots[pavements.clearances_m(spots) >= KERB_M][:32].tolist():
        near = [node for node in pavements.near((x, y, z), KERB_REACH_M) if node < first_kerb]
        if (node := pavements.reachable((x, y, z), near[:2])) is not None:
            return (x, y, pavements.nodes[node][2]), node
    return None

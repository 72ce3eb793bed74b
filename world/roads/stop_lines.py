"""Where cars wait: before any painted line or crosswalk that lies just ahead of a junction."""

import cmath
from collections.abc import Iterator

import carla
import numpy as np

from world.compiled import Rows
from world.roads.network import NONE, Graph
from world.roads.opendrive import Road, number
from world.roads.surface import place

FARTHEST_M = 8.0
CLEARANCE_M = 0.3


def set_stop_lines(graph: Graph, crosswalks: Rows, roads: dict[str, Road], town: carla.Map) -> None:
    corners = crosswalks[..., 0] + 1j * crosswalks[..., 1]
    edges = np.stack([corners, np.roll(corners, 1, axis=1), crosswalks[..., 2]], axis=-1).reshape(-1, 3)
    first, last, z_m = np.concatenate([edges, np.array(list(_painted(roads, town))).reshape(-1, 3)]).T
    for lane in graph.lanes:
        feeder = graph.lanes[graph.links[lane.first_previous]] if lane.junction != NONE else None
        if feeder is None or feeder.junction != NONE:
            continue
        start = graph.points[lane.first_point]
        a, b = ((end - complex(start.x_m, start.y_m)) / complex(start.ux, start.uy) for end in (first, last))
        across = (a.imag * b.imag < 0) & (abs(z_m - start.z_m) < 2) & (abs((a - b).imag) > abs((a - b).real))
        a, b = a[across], b[across]
        ahead_m = a.real + (b - a).real * a.imag / (a - b).imag - CLEARANCE_M
        lane.stop_line_m = ahead_m[ahead_m > -_room_m(graph, lane.first_previous)].min(initial=0.0)


def _room_m(graph: Graph, link: int) -> float:
    """Paint that lies beyond an earlier junction belongs to that one."""
    room_m = 0.0
    while room_m < FARTHEST_M and (lane := graph.lanes[graph.links[link]]).junction == NONE:
        room_m, link = room_m + max(lane.length_m, 0.01), lane.first_previous
        if not lane.previous_count:
            break
    return min(room_m, FARTHEST_M)


def _painted(roads: dict[str, Road], town: carla.Map) -> Iterator[tuple[complex, complex, float]]:
    """The ends and height of each stop line."""
    for road in roads.values():
        for paint in road.xml.iterfind("objects/object"):
            if "stopline" in (paint.get("name", "") + paint.get("subtype", "")).lower():
                at, z_m, along = place(town, road, number(paint, "s"), number(paint, "t"))
                length_m, width_m = number(paint, "length", 0.0), number(paint, "width", 0.0)
                half = (length_m if length_m > width_m else 1j * width_m) / 2 * along
                half *= cmath.exp(-1j * number(paint, "hdg", 0.0))
                yield at - half, at + half, z_m
        for line in road.xml.iterfind("signals/signal[@type='294']"):
            at, z_m, along = place(town, road, number(line, "s"), number(line, "t", 0.0))
            half = 1j * along * max(number(line, "width", 0.0), 12.0)  # it holds for every lane of the approach
            yield at - half, at + half, z_m

"""Pavement centre lines from a map's sidewalk lanes, kept clear of its driving lanes."""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise, product
from xml.etree import ElementTree

import carla
import numpy as np

from world.boxes import LEVEL_M
from world.compiled import Rows
from world.roads.locate import index_points
from world.roads.walkways_clearance import CLEAR_M, measure_clearances

KERB_M = 1.3  # from a node to a driving lane, where there is room
STEP_M = 2.5
NARROWEST_M = 0.6
SAME_SPOT_M = 0.8
GAP_M = 15.0  # the longest break in a pavement that is bridged
LINK_WIDTH_M = 2.0
GRID_M = 8.0

Spot = tuple[float, float, float]


class Pavements:
    """A growing network of nodes and of pieces between them, none of which comes near a driving lane."""

    def __init__(self, points: Rows) -> None:
        self._points, self._index = points, index_points(points)
        self._cells: dict[tuple[int, int], list[int]] = defaultdict(list)
        self.nodes: list[Spot] = []
        self.widths_m: dict[tuple[int, int], float] = {}  # of each piece, by its nodes, the lower first

    def clearances_m(self, spots: Rows) -> Rows:
        """From each of the (n, 3) spots to the edge of the nearest driving lane."""
        clearances_m = np.empty(len(spots))
        measure_clearances(self._points, self._index, np.ascontiguousarray(spots), clearances_m)
        return clearances_m

    def add_node(self, spot: Spot) -> int:
        self._cells[int(spot[0] // GRID_M), int(spot[1] // GRID_M)].append(len(self.nodes))
        self.nodes.append(spot)
        return len(self.nodes) - 1

    def near(self, spot: Spot, reach_m: float) -> list[int]:
        """The nodes within reach on the same level, nearest first."""
        spans = (range(int((at - reach_m) // GRID_M), int((at + reach_m) // GRID_M) + 1) for at in spot[:2])
        nodes = (node for column, row in product(*spans) for node in self._cells.get((column, row), ()))
        found = sorted((math.dist(spot, self.nodes[node]), node) for node in nodes)
        return [node for apart_m, node in found if apart_m <= reach_m and abs(self.nodes[node][2] - spot[2]) < LEVEL_M]

    def reachable(self, spot: Spot, nodes: list[int]) -> int | None:
        """The first of the nodes that one can walk to in a straight line."""
        return next(
            (node for node in nodes if self._least_clearances_m([spot], [self.nodes[node]])[0] >= CLEAR_M), None
        )

    def link(self, a: int, b: int, width_m: float = LINK_WIDTH_M) -> None:
        if a != b:
            self.widths_m[min(a, b), max(a, b)] = width_m

    def add_lanes(self, opendrive: str, town: carla.Map) -> None:
        for samples in _sidewalk_samples(opendrive, town):
            self._add_line(samples)

    def bridge_gaps(self) -> None:
        """Join each loose end to the nearest pavement that lies ahead of it."""
        neighbours = defaultdict(list)
        for a, b in self.widths_m:
            neighbours[a].append(b)
            neighbours[b].append(a)
        for end, behind in neighbours.items():
            if len(behind) == 1:
                spot, before = self.nodes[end], self.nodes[behind[0]]
                near = [node for node in self.near(spot, GAP_M) if node in neighbours and node not in (end, *behind)]
                ahead = [
                    node for node in near if math.dist(self.nodes[node], before) > math.dist(self.nodes[node], spot)
                ]
                if (other := self.reachable(spot, ahead[:4])) is not None:
                    self.link(end, other)

    def _add_line(self, samples: Rows) -> None:
        spots = self._moved_clear(samples)
        widths_m = np.minimum(samples[:-1, 3], samples[1:, 3])
        clear_m = self._least_clearances_m(spots[:-1], spots[1:])
        places: list[Spot] = [(x, y, z) for x, y, z in spots.tolist()]
        nodes: dict[int, int] = {}
        for i in np.flatnonzero((clear_m >= CLEAR_M) & (widths_m >= NARROWEST_M)).tolist():
            for end in {i, i + 1} - nodes.keys():
                shared = self.near(places[end], SAME_SPOT_M) if end in (0, len(places) - 1) else []
                nodes[end] = shared[0] if shared else self.add_node(places[end])
            self.link(nodes[i], nodes[i + 1], min(widths_m[i], 2 * clear_m[i]))

    def _moved_clear(self, samples: Rows) -> Rows:
        """On a narrow pavement people keep to the side away from the traffic."""
        centres, sideways = samples[:, :3], samples[:, 4:]
        lacking_m = KERB_M - self.clearances_m(centres)
        shift = sideways * np.maximum(np.minimum(lacking_m, samples[:, 3] / 2), 0)[:, None]
        better = self.clearances_m(centres + shift) > self.clearances_m(centres - shift)
        return centres + np.where(better[:, None], shift, -shift)

    def _least_clearances_m(self, starts: Rows | list[Spot], ends: Rows | list[Spot]) -> Rows:
        first, offsets = np.asarray(starts), np.subtract(ends, starts)
        steps = 2 + int(np.abs(offsets).max() * 1.5)
        spots = first + offsets * (np.arange(steps) / (steps - 1))[:, None, None]
        return self.clearances_m(spots.reshape(-1, 3)).reshape(steps, -1).min(axis=0)


def _sidewalk_samples(opendrive: str, town: carla.Map) -> Iterator[Rows]:
    """For each sidewalk lane of each lane section, rows of x, y, z, width and the unit vector across it."""
    for road_id, lane_id, start_m, end_m in _sidewalk_lanes(opendrive):
        stations = np.linspace(start_m + 0.001, end_m - 0.001, 2 + int((end_m - start_m) / STEP_M)).tolist()
        waypoints = [town.get_waypoint_xodr(road_id, lane_id, s_m) for s_m in stations]
        rows = [_sample(waypoint) for waypoint in waypoints if waypoint is not None]
        if len(rows) > 1:
            yield np.array(rows)


def _sample(waypoint: carla.Waypoint) -> tuple[float, ...]:
    transform = waypoint.transform
    at, yaw_rad = transform.location, math.radians(transform.rotation.yaw)
    return at.x, at.y, at.z, waypoint.lane_width, -math.sin(yaw_rad), math.cos(yaw_rad), 0.0


def _sidewalk_lanes(opendrive: str) -> Iterator[tuple[int, int, float, float]]:
    """carla.Map lists only driving lanes, so the others are looked up in the text."""
    for road in ElementTree.fromstring(opendrive).iterfind("{*}road"):
        sections = road.findall("{*}lanes/{*}laneSection")
        bounds_m = [float(section.get("s", 0)) for section in sections] + [float(road.get("length", 0))]
        for section, (start_m, end_m) in zip(sections, pairwise(bounds_m), strict=True):
            for lane in section.iterfind("*/{*}lane"):
                if lane.get("type") in ("sidewalk", "walking") and int(lane.attrib["id"]) and end_m > start_m + 0.01:
                    yield int(road.attrib["id"]), int(lane.attrib["id"]), start_m, end_m

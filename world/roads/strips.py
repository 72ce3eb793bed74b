"""Lanes while they are being compiled: sampled, linked, and free to be cut, joined and removed."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

import carla
import numpy as np

from world.compiled import Rows, record
from world.roads.network import NONE, Sign, Turn
from world.roads.opendrive import Road, Section, in_force
from world.roads.surface import lane_poses

CAR_WIDTH_M = 2.2
TIGHTEST_RADIUS_M = 4.5
SHORTEST_M = 0.005
SHORTEST_CUT_M = 1.0

# Positions and directions are complex numbers, x + iy, so multiplying by i turns to the right.
SAMPLE = record(at="c16", along="c16", z_m="f8", s_m="f8", width_m="f8", open_left="f8", open_right="f8")


@dataclass(eq=False)
class Strip:
    road: Road
    section: Section
    lane_id: int
    samples: Rows  # SAMPLE, in the direction of travel
    abreast: dict[int, "Strip"]  # by lane id: the strips that share its stretch of road, itself included
    junction: str | None
    pieces: list["Strip"] = field(default_factory=list)  # that it was joined from
    before: list["Strip"] = field(default_factory=list)
    after: list["Strip"] = field(default_factory=list)
    curvature_per_m: Rows = field(default_factory=lambda: np.empty(0))
    signal: int = NONE
    sign: Sign = Sign.NONE
    limit_mps: float = 0.0
    roundabout: bool = False

    @property
    def forward(self) -> bool:
        return self.road.runs_forward(self.lane_id)

    @property
    def parts(self) -> list["Strip"]:
        return self.pieces or [self]

    @property
    def length_m(self) -> float:
        return float(arc_m(self.samples["at"])[-1])

    @property
    def bend_rad(self) -> float:
        """Positive to the right."""
        along = self.samples["along"]
        return float(np.angle(along[1:] / along[:-1]).sum())

    @property
    def turn(self) -> Turn:
        if not self.junction or abs(self.bend_rad) < math.radians(35):
            return Turn.STRAIGHT
        return Turn.RIGHT if self.bend_rad > 0 else Turn.LEFT

    def onward(self, upstream: bool) -> list["Strip"]:
        return self.before if upstream else self.after

    def beside(self, right: bool) -> "Strip | None":
        """The lane that it touches on that side of the driver, whichever way that lane runs."""
        other = self.abreast.get(next_id(self.lane_id, -1 if right == self.forward else 1))
        return None if other is None or self.junction or other.junction else other

    def neighbour(self, right: bool) -> "Strip | None":
        other = self.beside(right)
        return other if other and other.forward == self.forward else None

    def outwards(self, right: bool) -> Iterator["Strip"]:
        """The same-way lanes on one side, nearest first."""
        other = self.neighbour(right)
        while other:
            yield other
            other = other.neighbour(right)

    def carriageway(self) -> list["Strip"]:
        return [self, *self.outwards(False), *self.outwards(True)]

    def short_of_m(self, s_m: float) -> float:
        """How far a position along its road lies outside it."""
        ends_m = self.samples["s_m"][[0, -1]]
        return float(max(ends_m.min() - s_m, s_m - ends_m.max(), 0.0))

    def holds(self, s_m: float) -> bool:
        return self.short_of_m(s_m) < SHORTEST_M


def sample_road(town: carla.Map, road: Road) -> list[Strip]:
    strips: list[Strip] = []
    for section in road.sections:
        span_m = section.end_m - section.start_m
        if span_m < SHORTEST_M:
            continue
        s_m = np.linspace(section.start_m, section.end_m, math.ceil(span_m / (0.5 if road.junction else 1.0)) + 1)
        abreast: dict[int, Strip] = {}
        for lane in section.for_cars():
            samples = _samples(town, road, section, lane.id, s_m)
            abreast[lane.id] = Strip(road, section, lane.id, samples, abreast, road.junction)
        strips += abreast.values()
    return strips


def next_id(lane_id: int, step: int) -> int:
    return lane_id + step or step


def arc_m(at: Rows) -> Rows:
    return np.concatenate([[0.0], np.cumsum(abs(np.diff(at)))])


def resample(samples: Rows, known: Rows, wanted: Rows) -> Rows:
    result = np.empty(len(wanted), SAMPLE)
    for name in SAMPLE.names or ():
        result[name] = np.interp(wanted, known, samples[name])
    return result


def link(first: Strip, second: Strip) -> None:
    if second not in first.after:
        first.after.append(second)
        second.before.append(first)


def unlink(first: Strip, second: Strip) -> None:
    first.after.remove(second)
    second.before.remove(first)


def remove(strips: list[Strip], unwanted: Iterable[Strip]) -> None:
    gone = set(unwanted)
    for strip in gone:
        for other in list(strip.after):
            unlink(strip, other)
        for other in list(strip.before):
            unlink(other, strip)
        strip.abreast.pop(strip.lane_id, None)
    strips[:] = [strip for strip in strips if strip not in gone]


def cut(strips: list[Strip], strip: Strip, s_m: float) -> tuple[Strip | None, Strip | None]:
    """Cut right across the road, so that neighbours stay abreast. Gives the strip's parts before and after s.

    Next to an end nothing is cut, and the part on that side is None.
    """
    first_m, last_m = strip.samples["s_m"][[0, -1]]
    way = 1 if strip.forward else -1
    if (s_m - first_m) * way < SHORTEST_CUT_M:
        return None, strip
    if (last_m - s_m) * way < SHORTEST_CUT_M:
        return strip, None
    higher: dict[int, Strip] = {}
    for low in strip.abreast.values():
        rising = low.samples if low.forward else low.samples[::-1]
        known_m = rising["s_m"]
        below = resample(rising, known_m, np.append(known_m[known_m < s_m - 0.2], s_m))
        above = resample(rising, known_m, np.append(s_m, known_m[known_m > s_m + 0.2]))
        high = higher[low.lane_id] = replace(low, abreast=higher, before=[], after=[])
        low.samples, high.samples = (below, above) if low.forward else (below[::-1], above[::-1])
        _insert(low, high)
    strips += higher.values()
    return (strip, higher[strip.lane_id]) if strip.forward else (higher[strip.lane_id], strip)


def _insert(low: Strip, high: Strip) -> None:
    if low.forward:
        for other in list(low.after):
            unlink(low, other)
            link(high, other)
        link(low, high)
    else:
        for other in list(low.before):
            unlink(other, low)
            link(other, high)
        link(high, low)


def _samples(town: carla.Map, road: Road, section: Section, lane_id: int, s_m: Rows) -> Rows:
    x_m, y_m, z_m, heading_rad = lane_poses(town, road, section, lane_id, s_m).T
    forward = road.runs_forward(lane_id)
    inside_m = np.clip(s_m, section.start_m + 1e-3, section.end_m - 1e-3)
    samples = np.empty(len(s_m), SAMPLE)
    samples["at"], samples["z_m"], samples["s_m"] = x_m + 1j * y_m, z_m, s_m
    samples["along"] = np.exp(1j * heading_rad) * (1 if forward else -1)
    samples["width_m"] = np.maximum(section.lanes[lane_id].width.at(inside_m), 0.0)
    samples["open_left"] = _may_cross(section, lane_id, 1 if forward else -1, inside_m)
    samples["open_right"] = _may_cross(section, lane_id, -1 if forward else 1, inside_m)
    return samples if forward else samples[::-1]


def _may_cross(section: Section, lane_id: int, step: int, s_m: Rows) -> Rows:
    owner = section.lanes.get(lane_id if lane_id * step > 0 else lane_id + step)
    if owner is None or not owner.marks:
        return np.full(len(s_m), lane_id + step != 0)
    allowed = np.array([mark.upwards if step > 0 else mark.downwards for mark in owner.marks])
    return allowed[in_force([mark.s_m for mark in owner.marks], s_m)]


def by_road(strips: list[Strip]) -> dict[Road, list[Strip]]:
    found = defaultdict(list)
    for strip in strips:
        for road in dict.fromkeys(part.road for part in strip.parts):
            found[road].append(strip)
    return found


def strip_under(on_road: list[Strip], s_m: float, t_m: float) -> Strip | None:
    """Of one road's plain lanes, the nearest to a spot on or beside it."""

    def apart_m(strip: Strip) -> float:
        ends_m = strip.samples["s_m"][[0, -1]]
        centre_m = strip.road.centre_t_m(strip.section, strip.lane_id, np.clip([s_m], ends_m.min(), ends_m.max()))
        return math.hypot(centre_m[0] - t_m, strip.short_of_m(s_m))

    return min((strip for strip in on_road if not strip.junction), key=apart_m, default=None)

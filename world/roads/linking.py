"""Which lane leads into which. The file says which lane ends touch; the direction of travel does the rest."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise, product
from typing import NamedTuple
from xml.etree.ElementTree import Element

from world.roads.opendrive import Road, Section, number
from world.roads.strips import CAR_WIDTH_M, SHORTEST_M, Strip, link, unlink

TOUCHING_M = 0.5
WIDEST_GAP_M = 12.0


class End(NamedTuple):
    section: Section
    lane_id: int
    at_end: bool  # where s is highest


def link_strips(strips: list[Strip], roads: dict[str, Road], root: Element) -> None:
    touching: dict[End, list[End]] = defaultdict(list)
    pairs = [pair for road in roads.values() for pair in _road_contacts(road, roads)]
    for a, b in [*pairs, *_junction_contacts(root, roads)]:
        touching[a].append(b)
        touching[b].append(a)
    starts = {End(strip.section, strip.lane_id, not strip.forward): strip for strip in strips}
    for strip in strips:
        for end in _reached(End(strip.section, strip.lane_id, strip.forward), touching):
            if end in starts and _may_follow(strip, starts[end], WIDEST_GAP_M):
                link(strip, starts[end])
    _link_loose_ends(strips)
    _drop_stray_links(strips)


def gap_m(first: Strip, second: Strip) -> float:
    return float(abs(second.samples[0].at - first.samples[-1].at))


def _road_contacts(road: Road, roads: dict[str, Road]) -> Iterator[tuple[End, End]]:
    for low, high in pairwise(road.sections):
        yield from _lane_contacts(low, True, high, False)
        yield from _lane_contacts(high, False, low, True)
    for at_end, to in zip((False, True), road.links, strict=True):
        if to and not to.to_junction and to.id in roads:
            for other_end in (False, True) if to.at_end is None else (to.at_end,):
                yield from _lane_contacts(_outer(road, at_end), at_end, _outer(roads[to.id], other_end), other_end)


def _lane_contacts(section: Section, at_end: bool, other: Section, other_end: bool) -> Iterator[tuple[End, End]]:
    for lane in section.lanes.values():
        for other_id in lane.links[at_end]:
            yield End(section, lane.id, at_end), End(other, other_id, other_end)


def _junction_contacts(root: Element, roads: dict[str, Road]) -> Iterator[tuple[End, End]]:
    for junction in root.iterfind("junction"):
        for connection in junction.iterfind("connection"):
            incoming = roads.get(connection.get("incomingRoad", ""))
            onward = roads.get(connection.get("connectingRoad") or connection.get("linkedRoad", ""))
            if incoming is None or onward is None:
                continue
            onward_end = connection.get("contactPoint") == "end"
            ends = [bool(i) for i, to in enumerate(incoming.links) if to and to[:2] == (True, junction.get("id"))]
            for at_end, lanes in product(ends or (False, True), connection.iterfind("laneLink")):
                yield (
                    End(_outer(incoming, at_end), int(number(lanes, "from")), at_end),
                    End(_outer(onward, onward_end), int(number(lanes, "to")), onward_end),
                )


def _outer(road: Road, at_end: bool) -> Section:
    return road.sections[-1 if at_end else 0]


def _reached(start: End, touching: dict[End, list[End]]) -> list[End]:
    """The ends that touch this one, directly or through sections too short to sample."""
    found = list(dict.fromkeys(touching[start]))
    for end in found:
        if end.section.end_m - end.section.start_m < SHORTEST_M:
            found += {other: None for other in touching[end._replace(at_end=not end.at_end)] if other not in found}
    return found


def _may_follow(first: Strip, second: Strip, within_m: float) -> bool:
    last, next_ = first.samples[-1], second.samples[0]
    return gap_m(first, second) < within_m and abs(last.z_m - next_.z_m) < 2 and (next_.along / last.along).real > 0


def _link_loose_ends(strips: list[Strip]) -> None:
    """Hand-written files often leave out the links between lanes that plainly meet."""
    starts = defaultdict(list)
    for strip in strips:
        if not strip.before and strip.samples[0].width_m >= CAR_WIDTH_M:
            starts[_square(strip.samples[0].at)].append(strip)
    for strip in strips:
        if not strip.after and strip.samples[-1].width_m >= CAR_WIDTH_M:
            for dx, dy in product((-1, 0, 1), repeat=2):
                for other in starts[_square(strip.samples[-1].at) + complex(dx, dy)]:
                    if other is not strip and _may_follow(strip, other, TOUCHING_M):
                        link(strip, other)


def _square(at: complex) -> complex:
    return complex(round(at.real), round(at.imag))


def _drop_stray_links(strips: list[Strip]) -> None:
    """A link across a gap is a slip of the pen if both lanes have another that fits."""
    for strip in strips:
        for other in [other for other in strip.after if gap_m(strip, other) > TOUCHING_M]:
            onward_m = min(gap_m(strip, x) for x in strip.after)
            if onward_m <= TOUCHING_M and min(gap_m(x, other) for x in other.before) <= TOUCHING_M:
                unlink(strip, other)

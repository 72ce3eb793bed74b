"""Where lanes meet. Cars give way only in junctions, so junctions must cover every place where they could touch."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

import numpy as np

from world.boxes import LEVEL_M
from world.compiled import Rows
from world.errors import BadWorldInput
from world.roads.linking import gap_m
from world.roads.strips import CAR_WIDTH_M, SAMPLE, TIGHTEST_RADIUS_M, Strip, arc_m, by_road, cut, link, remove

APART_M = 3.2  # between the middles of lanes on which cars cannot touch
SHORTEST_MERGE_M = 12.0
LONGEST_MERGE_M = 150.0
CROSSING_REACH_M = 8.0
MOST_GROWTH_M = 8.0
MOST_WAYS = 2000  # tried through a junction from one entry


def mark_merges(strips: list[Strip]) -> None:
    """Where plain lanes merge, or part onto different roads, make the stretch that they share a junction."""
    for strip in list(strips):
        if len(strip.before) > 1:
            _mark_branches(strips, strip, upstream=True)
    for strip in list(strips):
        if len({other.road for other in strip.after}) > 1:
            _mark_branches(strips, strip, upstream=False)


def mark_crossings(strips: list[Strip]) -> None:
    """Make a junction wherever lanes cross on one level without one, as bridges do in maps with no heights."""
    on_road = by_road(strips)
    for crossing in _crossings(strips):
        claimed = []
        for strip, s_m in crossing:
            span_m = (s_m - CROSSING_REACH_M, s_m + CROSSING_REACH_M)
            claimed += [strip] if strip.road.junction else claim(strips, on_road[strip.road], strip.lane_id, span_m)
        _unite(strips, claimed)


def widen_tight_junctions(strips: list[Strip]) -> None:
    """Where a turn is too tight or jumps sideways, give it some of the roads on each side to be rounded off in."""
    growths_m = {lane: _growth_m(lane) for lane in strips if lane.junction}
    for lane in sorted((lane for lane in growths_m if growths_m[lane] > 1), key=lambda lane: -growths_m[lane]):
        for upstream in (True, False):
            for first in [other for other in lane.onward(upstream) if not other.junction]:
                part = _part_at_end(strips, first, min(growths_m[lane] + 1, MOST_GROWTH_M), upstream)
                touched = [other for other in part.onward(upstream) if other.junction]
                _unite(strips, [lane, *part.carriageway(), *touched])


def claim(strips: list[Strip], on_road: list[Strip], lane_id: int, span_m: tuple[float, float]) -> list[Strip]:
    """Cut out the strips of one lane that lie between two values of s."""
    for s_m in span_m:
        for strip in [strip for strip in on_road if strip.lane_id == lane_id and strip.holds(s_m)]:
            count = len(strips)
            cut(strips, strip, s_m)
            on_road += strips[count:]
    return [s for s in on_road if s.lane_id == lane_id and span_m[0] <= s.samples["s_m"].mean() <= span_m[1]]


def join_junction_lanes(strips: list[Strip]) -> None:
    """Replace the pieces inside each junction by one lane for each way through it."""
    pieces = [strip for strip in strips if strip.junction]
    entries = [piece for piece in pieces if any(other.junction != piece.junction for other in piece.before)]
    starting = {entry: [_joined(way) for way in _ways_from(entry)] for entry in entries}
    joined = [lane for lanes in starting.values() for lane in lanes]
    for lane in joined:
        for other in [other for other in lane.parts[0].before if not other.junction]:
            link(other, lane)
        for other in [other for other in lane.parts[-1].after if other.junction != lane.junction]:
            for onward in starting.get(other, [other]):
                link(lane, onward)
    remove(strips, pieces)
    strips += joined


def _mark_branches(strips: list[Strip], shared: Strip, upstream: bool) -> None:
    branches = shared.onward(upstream)
    if all(branch.junction for branch in branches):
        return
    name = next((branch.junction for branch in branches if branch.junction), f"fork {id(shared)} {upstream}")
    steps_m = np.arange(LONGEST_MERGE_M)
    lines = [_line_from(branch, upstream, steps_m) for branch in branches]
    close = np.any([abs(a - b) < APART_M for a, b in combinations(lines, 2)], axis=0)
    for _ in lines:
        # Each cut may replace the other branches, so they are looked up afresh.
        if branch := next((branch for branch in branches if not branch.junction), None):
            _annex(strips, branch, name, max(SHORTEST_MERGE_M, steps_m[close].max(initial=0.0) + 3), upstream)


def _annex(strips: list[Strip], strip: Strip, junction: str, length_m: float, upstream: bool) -> None:
    """Add the last or first stretch of a plain lane, and of what continues it, to a junction."""
    while length_m > 1 and not strip.junction:
        part = _part_at_end(strips, strip, length_m, upstream)
        further = part.onward(upstream)
        part.junction, length_m = junction, length_m - part.length_m
        if len(further) != 1 or len(further[0].onward(not upstream)) != 1:
            return
        strip = further[0]


def _part_at_end(strips: list[Strip], strip: Strip, length_m: float, last: bool) -> Strip:
    if not strip.onward(last):  # at the edge of the map, leave some lane to enter or leave by
        length_m = min(length_m, strip.length_m / 2)
    s_m = strip.samples[-1 if last else 0].s_m + (length_m if last != strip.forward else -length_m)
    return cut(strips, strip, s_m)[last] or strip


def _unite(strips: list[Strip], members: list[Strip]) -> None:
    """Make one junction of these strips and of the junctions that they are in."""
    names = list(dict.fromkeys(strip.junction for strip in members if strip.junction))
    for strip in members + ([strip for strip in strips if strip.junction in names] if len(names) > 1 else []):
        strip.junction = names[0] if names else f"crossing {id(members[0])}"


def _crossings(strips: list[Strip]) -> list[list[tuple[Strip, float]]]:
    """Pairs of a strip and a value of s, at which unlinked lanes of no common junction lie across each other."""
    samples = np.concatenate([strip.samples for strip in strips], dtype=SAMPLE)
    owners = np.repeat(np.arange(len(strips)), [len(strip.samples) for strip in strips])
    found = {}
    for shift in (0, 0.5, 0.5j, 0.5 + 0.5j):
        scaled = samples["at"] / APART_M + shift
        order = np.argsort(np.floor(scaled.real) * 1e6 + np.floor(scaled.imag), kind="stable")
        differs = owners[order[1:]] != owners[order[:-1]]
        first, second = order[:-1][differs], order[1:][differs]
        a, b = samples[first], samples[second]
        hit = (abs(a["at"] - b["at"]) < CAR_WIDTH_M) & (abs(a["z_m"] - b["z_m"]) < LEVEL_M)
        hit &= ((a["along"] / b["along"]).real < 0.9) & (np.minimum(a["width_m"], b["width_m"]) > CAR_WIDTH_M + 0.3)
        for i, j in zip(first[hit], second[hit], strict=True):
            one, other = strips[owners[i]], strips[owners[j]]
            if not (one.junction and one.junction == other.junction) and not _is_close_behind(one, other):
                key = (one, other, samples[i].s_m // CROSSING_REACH_M)
                found[key] = [(one, samples[i].s_m), (other, samples[j].s_m)]
    return list(found.values())


def _is_close_behind(one: Strip, other: Strip) -> bool:
    """Whether either leads into the other, directly or through one more lane."""
    return bool({one, *one.after} & {*other.before} or {other, *other.after} & {*one.before})


def _line_from(strip: Strip, upstream: bool, steps_m: Rows) -> Rows:
    """Positions along a lane and what continues it, away from a merge or a fork."""
    parts = [strip]
    while len(parts) < 20 and parts[-1].onward(upstream):
        parts.append(parts[-1].onward(upstream)[0])
    line = np.concatenate([part.samples["at"][:: -1 if upstream else 1] for part in parts])
    return np.interp(steps_m, arc_m(line), line, right=np.nan)


def _growth_m(lane: Strip) -> float:
    """How much longer each end of a junction lane must be for a car to follow it."""
    gaps_m = [gap_m(other, lane) for other in lane.before] + [gap_m(lane, other) for other in lane.after]
    first, last = lane.samples[[0, -1]]
    bend_rad = min(abs(lane.bend_rad), 2.2)
    chord_m = 2 * TIGHTEST_RADIUS_M * math.sin(bend_rad / 2)
    swerve_m = 3 * math.sqrt(TIGHTEST_RADIUS_M * max(gaps_m, default=0.0))
    return (max(chord_m, swerve_m) - abs(last.at - first.at)) / (2 * math.cos(bend_rad / 2))


def _ways_from(entry: Strip) -> Iterator[list[Strip]]:
    ways = [[entry]]
    for way in ways:
        inside = [other for other in way[-1].after if other.junction == entry.junction]
        if len(inside) < len(way[-1].after):
            yield way
        ways += [[*way, other] for other in inside if other not in way]
        if len(ways) > MOST_WAYS:
            raise BadWorldInput(f"the junction at road {entry.road.id!r} has too many ways through it")


def _joined(way: list[Strip]) -> Strip:
    samples = np.concatenate([piece.samples for piece in way], dtype=SAMPLE)
    main = next((piece for piece in way if piece.road.junction), way[0])
    return replace(main, samples=samples, pieces=way, abreast={}, before=[], after=[])

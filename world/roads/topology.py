"""From the lanes that a file lists to lanes that a car can follow."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from world.compiled import Rows
from world.errors import BadWorldInput
from world.roads.strips import CAR_WIDTH_M, Strip, arc_m, cut, link, remove, unlink

NO_WIDTH_M = 1.2
APART_M = 3.2  # between the middles of lanes on which cars cannot touch
SHORTEST_MERGE_M = 12.0
LEAVING_M = 80.0  # before its end, a lane may be left whatever the markings say
MOST_WAYS = 2000  # tried through a junction from one entry
RING_M = 260.0


def end_tapers(strips: list[Strip]) -> None:
    """End each lane that dwindles beside another where it gets narrower than a car."""
    tips = [s for s in strips if s.samples[-1].width_m < NO_WIDTH_M and len(s.carriageway()) > 1]
    narrow: dict[Strip, None] = {}
    while tips:
        strip = tips.pop()
        while strip.samples[-1].width_m >= CAR_WIDTH_M and strip.after and strip.after[0].section is strip.section:
            strip = strip.after[0]  # the cut for a neighbour left the tip on a later part
        wide = np.flatnonzero(strip.samples["width_m"] >= CAR_WIDTH_M)
        kept, tip = cut(strips, strip, strip.samples[wide[-1]].s_m) if len(wide) else (None, strip)
        if kept and not tip:
            for other in list(kept.after):
                unlink(kept, other)
        elif tip and tip not in narrow:
            narrow[tip] = None
            tips += [s for s in tip.before if not kept and not s.junction and s.samples[-1].width_m < CAR_WIDTH_M]
    remove(strips, narrow)


def prune(strips: list[Strip]) -> None:
    """Remove what no car can use: junction lanes with a loose end, and slivers with one."""
    while unusable := [strip for strip in strips if _is_unusable(strip)]:
        remove(strips, unusable)


def mark_merges(strips: list[Strip]) -> None:
    """Where plain lanes merge, or part onto different roads, make the stretch that they share a junction."""
    for strip in list(strips):
        if len(strip.before) > 1 and not all(other.junction for other in strip.before):
            _promote(strips, strip, upstream=True)
    for strip in list(strips):
        if len({other.road for other in strip.after}) > 1 and not all(other.junction for other in strip.after):
            _promote(strips, strip, upstream=False)


def join_junction_lanes(strips: list[Strip]) -> None:
    """Replace the pieces inside each junction by one lane for each way through it."""
    pieces = [strip for strip in strips if strip.junction]
    entries = [piece for piece in pieces if any(other.junction != piece.junction for other in piece.before)]
    ways = [way for entry in entries for way in _ways_from(entry)]
    joined = [_joined(way) for way in ways]
    starting: dict[Strip, list[Strip]] = {entry: [] for entry in entries}
    for way, lane in zip(ways, joined, strict=True):
        starting[way[0]].append(lane)
    for way, lane in zip(ways, joined, strict=True):
        for other in [other for other in way[0].before if not other.junction]:
            link(other, lane)
        for other in [other for other in way[-1].after if other.junction != lane.junction]:
            for onward in starting.get(other, [other]):
                link(lane, onward)
    remove(strips, pieces)
    strips += joined


def ends_beside_another(strip: Strip) -> bool:
    return not strip.after and any(other.after for other in strip.carriageway())


def is_exit(strip: Strip) -> bool:
    return not any(other.after for other in strip.carriageway())


def is_entry(strip: Strip) -> bool:
    return strip.samples[0].width_m >= CAR_WIDTH_M and not any(other.before for other in strip.carriageway())


def open_ending_lanes(strips: list[Strip]) -> None:
    """Let cars out of every lane that ends beside another."""
    for last in filter(ends_beside_another, strips):
        right = any(other.after for other in last.outwards(True))
        strip, left_m = last, LEAVING_M
        while left_m > 0 and strip.neighbour(right):
            along_m = arc_m(strip.samples["at"])
            strip.samples["open_right" if right else "open_left"][along_m > along_m[-1] - left_m] = 1.0
            left_m -= along_m[-1] if strip.before else LEAVING_M
            strip = strip.before[0] if strip.before else strip


def mark_roundabouts(strips: list[Strip]) -> None:
    """A roundabout is a short, round, one-way loop that circles the way the traffic rule says."""
    lengths_m = {s: s.length_m for s in strips if not any(o.forward != s.forward for o in _plain_abreast(s))}
    bends_rad = {s: s.bend_rad * (1 if s.road.left_hand else -1) for s in lengths_m}
    for start in lengths_m:
        paths = [([start], lengths_m[start])] if not start.roundabout and bends_rad[start] > 0.05 else []
        for _ in range(2000):
            if not paths:
                break
            path, length_m = paths.pop()
            for onward in path[-1].after:
                if onward is start and sum(bends_rad[s] for s in path) > 5 and _is_round(path):
                    for strip in path:
                        strip.roundabout = True
                elif bends_rad.get(onward, -1) > -0.3 and onward not in path and length_m + lengths_m[onward] < RING_M:
                    paths.append(([*path, onward], length_m + lengths_m[onward]))


def _plain_abreast(strip: Strip) -> list[Strip]:
    return [] if strip.junction else list(strip.abreast.values())


def _is_round(ring: list[Strip]) -> bool:
    """A square block encloses 79% of what a circle with its perimeter does."""
    at = np.concatenate([strip.samples["at"] for strip in ring])
    area_m2 = abs((at.conj() * np.roll(at, -1)).imag.sum()) / 2
    return bool(4 * np.pi * area_m2 > 0.93 * arc_m(at)[-1] ** 2 and any(strip.junction for strip in ring))


def _is_unusable(strip: Strip) -> bool:
    if strip.before and strip.after:
        return False
    return bool(strip.junction or strip.samples["width_m"].max() < CAR_WIDTH_M)


def _promote(strips: list[Strip], shared: Strip, upstream: bool) -> None:
    def branches() -> list[Strip]:
        return shared.before if upstream else shared.after

    name = next((s.junction for s in branches() if s.junction), f"fork {len(strips)} {id(shared)}")
    lines = [_line_from(strip, upstream) for strip in branches()]
    steps_m = np.arange(0.0, 150.0)
    points = [np.interp(steps_m, arc_m(line), line) for line in lines]
    close = np.any([abs(a - b) < APART_M for i, a in enumerate(points) for b in points[:i]], axis=0)
    shared_m = max(SHORTEST_MERGE_M, steps_m[close].max(initial=0.0) + 3)
    for _ in lines:
        strip, left_m = [s for s in branches() if not s.junction][:1], shared_m
        while strip and left_m > 0 and not strip[0].junction and strip[0] is not shared:
            part = _part_next_to(strips, strip[0], left_m, upstream)
            part.junction, left_m = name, left_m - part.length_m - 2
            further = part.before if upstream else part.after
            strip = (
                further if len(further) == 1 and len(further[0].after if upstream else further[0].before) == 1 else []
            )


def _part_next_to(strips: list[Strip], strip: Strip, length_m: float, upstream: bool) -> Strip:
    """The strip's last or first stretch. At the edge of the map some plain lane is left, to enter or leave by."""
    if not (strip.before if upstream else strip.after):
        length_m = min(length_m, strip.length_m / 2)
    s_m = strip.samples[-1 if upstream else 0].s_m + (length_m if upstream != strip.forward else -length_m)
    return cut(strips, strip, s_m)[upstream] or strip


def _line_from(strip: Strip, upstream: bool) -> Rows:
    """Positions along a lane and what continues it, away from a merge or a fork."""
    parts = [strip]
    while len(parts) < 20 and (further := parts[-1].before if upstream else parts[-1].after):
        parts.append(further[0])
    return np.concatenate([part.samples["at"][:: -1 if upstream else 1] for part in parts])


def _ways_from(entry: Strip) -> Iterator[list[Strip]]:
    ways = [[entry]]
    for way in ways:
        inside = [other for other in way[-1].after if other.junction == entry.junction]
        if len(inside) < len(way[-1].after):
            yield way
        ways += [[*way, other] for other in inside if other not in way]
        if len(ways) > MOST_WAYS:
            raise BadWorldInput(f"junction {entry.junction!r} has too many ways through it")


def _joined(way: list[Strip]) -> Strip:
    samples = np.concatenate([piece.samples for piece in way], dtype=way[0].samples.dtype)
    covers = [cover for piece in way for cover in piece.covers]
    return replace(way[0], samples=samples, covers=covers, abreast={}, before=[], after=[])

"""From the lanes that a file lists to lanes that a car can follow."""

import math

import numpy as np

from world.roads.strips import CAR_WIDTH_M, TIGHTEST_RADIUS_M, Strip, arc_m, cut, remove, unlink

NO_WIDTH_M = 1.2
SHORTEST_ENDING_M = 20.0  # a lane that ends sooner leaves no room to change out of it
LEAVING_M = 80.0  # before its end, a lane may be left whatever the markings say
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


def trim_openings(strips: list[Strip]) -> None:
    """Cut off the narrow start of each lane that grows from nothing and that nothing leads into."""
    for strip in [strip for strip in strips if not strip.junction]:
        wide = np.flatnonzero(strip.samples["width_m"] >= CAR_WIDTH_M)
        if not strip.before and len(wide) and wide[0]:
            cut(strips, strip, strip.samples[wide[0] - 1].s_m)


def prune(strips: list[Strip]) -> None:
    """Remove what no car can use: hairpins, junction lanes and slivers with a loose end, and short blind lanes."""
    while unusable := [strip for strip in strips if _is_unusable(strip)]:
        remove(strips, unusable)


def drop_sharp_turns(strips: list[Strip]) -> None:
    """Remove the turns that no rounding made steerable, unless they are the only way on or in."""
    for lane in [s for s in strips if s.junction and abs(s.curvature_per_m).max() * TIGHTEST_RADIUS_M > 1.35]:
        way = [lane]
        while len(way) < 3 and len(way[-1].after) == 1 and way[-1].after[0].before == [way[-1]]:
            way.append(way[-1].after[0])  # a turn across a median can be two junction lanes and a stub
        is_spare = all(len(s.after) > 1 for s in lane.before) and all(len(s.before) > 1 for s in way[-1].after)
        if is_spare and sum(strip.length_m for strip in way[1:]) < SHORTEST_ENDING_M and way[-1].after:
            remove(strips, way)


def ends_beside_another(strip: Strip) -> bool:
    return not strip.after and any(other.after for other in strip.carriageway())


def is_exit(strip: Strip) -> bool:
    return not any(other.after for other in strip.carriageway())


def is_entry(strip: Strip) -> bool:
    return strip.samples[0].width_m >= NO_WIDTH_M and not any(other.before for other in strip.carriageway())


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
        return bool(strip.junction) and _is_hairpin(strip)
    if strip.junction or strip.samples["width_m"].max() < CAR_WIDTH_M:
        return True
    beside_junction = any(other.junction and other.forward == strip.forward for other in strip.abreast.values())
    return beside_junction or (ends_beside_another(strip) and _blind_m(strip) < SHORTEST_ENDING_M)


def _is_hairpin(lane: Strip) -> bool:
    """SUMO ends every road with a turn on the spot."""
    aside_m = ((lane.samples["at"] - lane.samples[0].at) / lane.samples[0].along).imag
    return abs(lane.bend_rad) > math.radians(150) and np.ptp(aside_m) < 2 * TIGHTEST_RADIUS_M


def _blind_m(last: Strip) -> float:
    """How far a car that is on this lane could have been changing out of it."""
    strip, length_m = last, last.length_m
    while length_m < SHORTEST_ENDING_M and len(strip.before) == 1 and len(strip.before[0].carriageway()) > 1:
        strip = strip.before[0]
        length_m += max(strip.length_m, 0.01)
    return length_m

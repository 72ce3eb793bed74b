"""Which light or sign governs each way into a junction, and which lights change together."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import combinations
from typing import NamedTuple
from xml.etree.ElementTree import Element

import carla
import numpy as np

from world.compiled import Rows
from world.roads.junctions import claim
from world.roads.network import NONE, SIGNAL, Sign, Turn
from world.roads.opendrive import Road, number
from world.roads.strips import Strip, by_road, strip_under
from world.roads.surface import place

LIGHTS = {"1000001", "1000009", "1000010", "1000011"}  # with two or three lamps, for vehicles
SIGNS = {"206": Sign.STOP, "r1-1": Sign.STOP, "205": Sign.YIELD, "r1-2": Sign.YIELD}
ARROWS = {
    "10": {Turn.LEFT},
    "20": {Turn.RIGHT},
    "30": {Turn.STRAIGHT},
    "40": {Turn.STRAIGHT, Turn.LEFT},
    "50": {Turn.STRAIGHT, Turn.RIGHT},
}
REACH_M = 50.0  # from a light or sign to the junction that it governs
CROSSING_M = 6.0  # the length of the junction made for a light that stands at none

Approach = tuple[Road, bool]


class Post(NamedTuple):
    """A spot at which a signal applies, and the lane ids that it applies to there."""

    signal: Element
    road: Road
    s_m: float
    lane_ids: set[int]


@dataclass(eq=False)
class Light:
    xml: Element
    lanes: list[Strip] = field(default_factory=list)


def read_posts(roads: dict[str, Road]) -> list[Post]:
    """Where the vehicle lights, stop signs and yield signs apply."""
    posts = []
    named: dict[str | None, Element] = {}
    for road in roads.values():
        for signal in road.xml.iterfind("signals/signal"):
            if signal.get("type") in LIGHTS or _sign(signal):
                named.setdefault(signal.get("id"), signal)
                posts.append(_post(signal, signal, road))
    for road in roads.values():
        for reference in road.xml.iterfind("signals/signalReference"):
            if reference.get("id") in named:
                posts.append(_post(named[reference.get("id")], reference, road))
    return posts


def mark_lone_posts(strips: list[Strip], posts: list[Post]) -> None:
    """A light or stop sign far from any junction, as at a crossing, gets a short junction of its own."""
    on_road = by_road(strips)
    at_junctions = {post.signal for post in posts if post.road.junction and post.lane_ids}
    for post in posts:
        if post.signal in at_junctions or _sign(post.signal) == Sign.YIELD:
            continue
        for lane_id in sorted(post.lane_ids):
            strip = next((s for s in on_road[post.road] if s.lane_id == lane_id and s.holds(post.s_m)), None)
            if strip and not _ahead(strip, post.s_m):
                span_m = (post.s_m, post.s_m + CROSSING_M) if strip.forward else (post.s_m - CROSSING_M, post.s_m)
                for part in claim(strips, on_road[post.road], lane_id, span_m):
                    if part.before and part.after and not part.junction:
                        part.junction = f"signal {post.road.id} {round(post.s_m / REACH_M)}"


def assign_signals(
    strips: list[Strip], posts: list[Post], roads: dict[str, Road], root: Element, town: carla.Map
) -> tuple[tuple[str, ...], Rows]:
    """Set each junction lane's `signal` and `sign`. Gives the lights' ids and their SIGNAL rows."""
    on_road = by_road(strips)
    lights: dict[Element, Light] = {}
    for post in posts:
        lanes = list(_governed(post, on_road[post.road]))
        if sign := _sign(post.signal):
            for lane in lanes:
                lane.sign = max(lane.sign, sign)
        elif lanes:
            lights.setdefault(post.signal, Light(post.signal)).lanes.extend(lanes)
    _give_lights(list(lights.values()), strips)
    for road in roads.values():
        for paint in road.xml.iterfind("objects/object"):
            if paint.get("name", "").lower().startswith("stencil_stop"):
                _obey_painted_stop(strip_under(on_road[road], number(paint, "s"), number(paint, "t")), paint)
    for lane in strips:
        lane.sign = lane.sign if lane.signal == NONE else Sign.NONE
    homes = {signal: road for road in roads.values() for signal in road.xml.iterfind("signals/signal")}
    rows = np.zeros(len(lights), SIGNAL)
    for row, signal in zip(rows, lights, strict=True):
        at, z_m, _ = place(town, homes[signal], number(signal, "s"), number(signal, "t", 0.0))
        row.x_m, row.y_m, row.z_m = at.real, at.imag, z_m
    _stage(list(lights.values()), root, rows)
    return _unique([signal.get("id", "") for signal in lights]), rows


def _sign(signal: Element) -> Sign:
    return SIGNS.get(signal.get("type", "").lower(), Sign.NONE)


def _post(signal: Element, xml: Element, road: Road) -> Post:
    s_m = min(max(number(xml, "s"), 0.0), road.length_m)
    ids = {lane.id for lane in road.section_at(s_m).for_cars()}
    if spans := [sorted((number(v, "fromLane"), number(v, "toLane"))) for v in xml.iterfind("validity")]:
        ids = {i for i in ids if any(low <= i <= high for low, high in spans)}
    # CARLA's towns give the orientation back to front, so it counts only where the lanes leave a doubt.
    in_doubt = len({i > 0 for i in ids}) > 1 or not (spans or road.junction)
    if in_doubt and xml.get("orientation") in ("+", "-"):
        ids = {i for i in ids if road.runs_forward(i) == (xml.get("orientation") == "+")}
    return Post(signal, road, s_m, ids)


def _governed(post: Post, on_road: list[Strip]) -> Iterator[Strip]:
    for strip in on_road:
        for part in strip.parts if post.road.junction else strip.parts[:-1] or strip.parts:
            if (
                part.road is post.road
                and part.lane_id in post.lane_ids
                and (part.road.junction or part.holds(post.s_m))
            ):
                yield from _ahead(strip, post.s_m)


def _ahead(strip: Strip, s_m: float) -> list[Strip]:
    """The first junction lanes within reach of a spot on a lane."""
    if strip.junction:
        return [strip]
    found, waiting = [], [(strip, abs(strip.samples[-1].s_m - s_m))]
    for last, gone_m in waiting:
        for onward in last.after if gone_m < REACH_M else ():
            if onward.junction:
                found.append(onward)
            else:
                waiting.append((onward, gone_m + max(onward.length_m, 1.0)))
    return found


def _approach(lane: Strip) -> Approach:
    feeder = lane.before[0].parts[-1] if lane.parts[0].road.junction else lane.parts[0]
    return feeder.road, feeder.forward


def _give_lights(lights: list[Light], strips: list[Strip]) -> None:
    """Each lane takes the light whose arrow fits it best. One that the map forgot takes its neighbours'."""
    offers: dict[Strip, list[int]] = defaultdict(list)
    nearby: dict[tuple[str | None, Approach], list[int]] = defaultdict(list)
    for index, light in enumerate(lights):
        for lane in light.lanes:
            offers[lane].append(index)
            nearby[lane.junction, _approach(lane)].append(index)

    def fit(lane: Strip, index: int) -> int:
        turns = ARROWS.get(lights[index].xml.get("subtype", ""))
        return 1 if turns is None else 2 * (lane.turn in turns)

    for lane in strips:
        if lane.junction and (choices := offers[lane] or ([] if lane.sign else nearby[lane.junction, _approach(lane)])):
            lane.signal = max((fit(lane, index), -index, index) for index in choices)[-1]


def _obey_painted_stop(strip: Strip | None, paint: Element) -> None:
    if strip is None:
        return
    for abreast in strip.carriageway():
        for lane in _ahead(abreast, number(paint, "s")):
            lane.sign = lane.sign or Sign.STOP


def _stage(lights: list[Light], root: Element, rows: Rows) -> None:
    """Controllers take turns in the order of the file, then each approach that has none."""
    controllers = _controllers(lights, root)
    groups = {light: {lane.junction for lane in light.lanes} for light in lights}
    listed = [[c.get("id") for c in junction.iterfind("controller")] for junction in root.iterfind("junction")]
    together = [*controllers.values(), *([x for name in names for x in controllers.get(name, [])] for names in listed)]
    group_of: dict[str | None, frozenset[str | None]] = {}
    for junctions in [*groups.values(), *(set().union(*(groups[x] for x in members)) for members in together)]:
        merged = frozenset(junctions).union(*(group_of.get(junction, ()) for junction in junctions))
        group_of.update(dict.fromkeys(merged, merged))
    order = {
        name: i for i, name in enumerate(dict.fromkeys([*(name for names in listed for name in names), *controllers]))
    }
    turn_of: dict[Approach, int] = {}
    turns = {light: order[name] for name, members in controllers.items() for light in members}
    for light in sorted(lights, key=lambda light: light not in turns):
        turn = turn_of.setdefault(_approach(light.lanes[0]), turns.get(light, len(order) + len(turn_of)))
        turns.setdefault(light, turn)
    members_of = defaultdict(list)
    for index, light in enumerate(lights):
        members_of[group_of[light.lanes[0].junction]].append(index)
    for group, indices in enumerate(members_of.values()):
        rows["group"][indices] = group
        rows["stage"][indices] = np.unique([turns[lights[index]] for index in indices], return_inverse=True)[1]


def _controllers(lights: list[Light], root: Element) -> dict[str | None, list[Light]]:
    """The lights of each controller that is one stage. SUMO's hold a whole junction, and are passed over."""
    named = defaultdict(list)
    for light in lights:
        named[light.xml.get("id")].append(light)
    found = {}
    for controller in root.iterfind("controller"):
        members = [light for control in controller.iterfind("control") for light in named[control.get("signalId")]]
        entries = {(lane.junction, _approach(lane)): lane.samples[0].along for x in members for lane in x.lanes}
        pairs = combinations(entries.items(), 2)
        if members and not any(a[0] == b[0] and abs((u / v).real) < 0.7 for (a, u), (b, v) in pairs):
            found[controller.get("id")] = members
    return found


def _unique(ids: list[str]) -> tuple[str, ...]:
    return tuple(name if ids.index(name) == i else f"{name}#{i}" for i, name in enumerate(ids))

"""Speed limits: a sign, else a believable record, else a default for the kind of road."""

import re
from collections.abc import Iterator
from enum import Enum
from itertools import pairwise
from typing import NamedTuple

from world.roads.network import Turn
from world.roads.opendrive import FOR_CARS, MPS, Road, Speed, in_force, number
from world.roads.strips import Strip, by_road, cut, strip_under

KMH = MPS["km/h"]
BELIEVABLE_KMH = (5, 140)
STREET_KMH = 60  # the most that a street gets, whatever its signs say
FAST_KMH = 95  # a record above this marks a motorway
NEAR_END_M = 25.0  # a change of limit this near a lane's end is moved to that end
SPEED_OBJECT = re.compile(r"speed_(\d{1,3})(?!\d)", re.IGNORECASE)


class Kind(Enum):
    """Kinds of road, with their default limits in km/h."""

    SLOW = 30
    STREET = 50
    RURAL = 70
    MOTORWAY = 90


class SpeedSign(NamedTuple):
    s_m: float
    t_m: float
    mps: float
    forward: bool | None  # the direction that it faces, if the map can be trusted to say


def cut_at_changes(strips: list[Strip]) -> None:
    """A lane has one limit, so cut long lanes where a sign stands or a record changes."""
    for road, on_road in by_road(strips).items():
        records = [road.speeds, *(lane.speeds for section in road.sections for lane in section.for_cars())]
        changes_m = {b.s_m for speeds in records for a, b in pairwise(speeds) if a.mps != b.mps}
        for s_m in [] if road.junction else sorted(changes_m | {sign.s_m for sign in _signs(road)}):
            if strip := next((s for s in on_road if s.holds(s_m - NEAR_END_M) and s.holds(s_m + NEAR_END_M)), None):
                count = len(strips)
                cut(strips, strip, s_m)
                on_road += strips[count:]


def set_limits(strips: list[Strip]) -> None:
    kinds = {strip: _kind(strip) for strip in strips if not strip.junction}
    _extend_motorways(kinds)
    signed = _carry_signs(strips, kinds)
    own = {strip: signed.get(strip) or _recorded(strip, kind) or kind.value * KMH for strip, kind in kinds.items()}
    for strip, kind in kinds.items():
        mps = max((signed[other] for other in strip.carriageway() if other in signed), default=own[strip])
        strip.limit_mps = min(mps, STREET_KMH * KMH) if kind in (Kind.SLOW, Kind.STREET) else mps
    for strip in strips:
        if strip not in kinds:
            around = [other.limit_mps for other in strip.before + strip.after if other in kinds]
            strip.limit_mps = min(around, default=Kind.STREET.value * KMH)


def _extend_motorways(kinds: dict[Strip, Kind]) -> None:
    """A wide road of no stated type and with no pavement is a motorway if it continues one."""
    reached = [strip for strip, kind in kinds.items() if kind is Kind.MOTORWAY]
    for strip in reached:
        for other in strip.before + strip.after + strip.carriageway():
            is_wide = _lane_count(other) > 1
            if kinds.get(other) is Kind.STREET and is_wide and not _type(other) and not _has_pavement(other):
                kinds[other] = Kind.MOTORWAY
                reached.append(other)


def _lane_count(strip: Strip) -> int:
    return sum(lane.id * strip.lane_id > 0 for lane in strip.section.for_cars())


def _has_pavement(strip: Strip) -> bool:
    return any(lane.type in ("sidewalk", "walking") for lane in strip.section.lanes.values())


def _signs(road: Road) -> Iterator[SpeedSign]:
    for xml in road.xml.iterfind("objects/object"):
        if (found := SPEED_OBJECT.match(xml.get("name", ""))) and _is_believable(mps := int(found[1]) * KMH):
            yield SpeedSign(number(xml, "s"), number(xml, "t"), mps, None)
    for xml in road.xml.iterfind("signals/signal"):
        if xml.get("type", "").lower() in ("274", "r2-1"):
            unit = xml.get("unit") or ("km/h" if xml.get("type") == "274" else "mph")
            if _is_believable(mps := number(xml, "value", 0.0) * MPS.get(unit, 0.0)):
                forward = {"+": True, "-": False}.get(xml.get("orientation", ""))
                yield SpeedSign(number(xml, "s"), number(xml, "t", 0.0), mps, forward)


def _is_believable(mps: float) -> bool:
    return BELIEVABLE_KMH[0] <= round(mps / KMH) <= BELIEVABLE_KMH[1]


def _carry_signs(strips: list[Strip], kinds: dict[Strip, Kind]) -> dict[Strip, float]:
    """Each sign holds straight on, up to the next sign, another kind of road, or a road that it only joins."""
    signed: dict[Strip, float] = {}
    leaving: dict[Strip, float] = {}
    for road, on_road in by_road(strips).items():
        for sign in sorted(_signs(road), key=lambda sign: sign.mps, reverse=True):
            s_m = min(max(sign.s_m, 0.0), road.length_m)
            under = strip_under([s for s in on_road if sign.forward in (None, s.forward)], s_m, sign.t_m)
            for strip in under.carriageway() if under else ():
                first_m, last_m = abs(strip.samples["s_m"][[0, -1]] - s_m)
                (signed if first_m < last_m else leaving)[strip] = sign.mps
    waiting = [(strip, kinds[strip], mps) for strip, mps in (signed | leaving).items()]
    for strip, kind, mps in waiting:
        for onward in strip.after:
            main = min(onward.before, key=lambda other: abs(other.bend_rad))
            if (
                onward not in signed
                and main is strip
                and onward.turn == Turn.STRAIGHT
                and kinds.get(onward, kind) is kind
            ):
                signed[onward] = mps
                waiting += [] if onward in leaving else [(onward, kind, mps)]
    return signed


def _record(strip: Strip) -> Speed:
    """The lane's own speed record at its middle, else its road's."""
    for speeds in (strip.section.lanes[strip.lane_id].speeds, strip.road.speeds):
        if speeds and (speed := speeds[int(in_force([x.s_m for x in speeds], _middle_m(strip)))]).mps:
            return speed
    return Speed(0.0, 0.0, "")


def _recorded(strip: Strip, kind: Kind) -> float:
    """RoadRunner, which made CARLA's towns, writes 40 to 65 mph on any road, and calls them all `town`."""
    speed = _record(strip)
    is_filler = speed.unit == "mph" and _type(strip) == "town" and speed.mps > STREET_KMH * KMH
    too_fast = kind is Kind.STREET and round(speed.mps / KMH) > STREET_KMH
    return speed.mps if _is_believable(speed.mps) and not is_filler and not too_fast else 0.0


def _kind(strip: Strip) -> Kind:
    road_type, speed = _type(strip), _record(strip)
    if road_type in ("motorway", "townexpressway"):
        return Kind.MOTORWAY
    if road_type in ("lowspeed", "pedestrian", "bicycle", "townplaystreet", "townprivate"):
        return Kind.SLOW
    if road_type == "rural":
        return Kind.RURAL
    types = {lane.type for lane in strip.section.lanes.values()}
    width = _lane_count(strip)
    if _has_pavement(strip):
        return Kind.MOTORWAY if speed.mps > FAST_KMH * KMH and width > 2 else Kind.STREET
    has_hard_shoulder = width > 1 and types & {"shoulder", "stop"}
    has_ramp = types & (FOR_CARS - {"driving"})
    if speed.mps > FAST_KMH * KMH or (not road_type.startswith("town") and (has_hard_shoulder or has_ramp)):
        return Kind.MOTORWAY
    return Kind.RURAL if speed.unit != "mph" and speed.mps > (STREET_KMH + 1) * KMH else Kind.STREET


def _type(strip: Strip) -> str:
    types = strip.road.types
    return types[int(in_force([s_m for s_m, _ in types], _middle_m(strip)))][1] if types else ""


def _middle_m(strip: Strip) -> float:
    return float(strip.samples["s_m"][[0, -1]].mean())

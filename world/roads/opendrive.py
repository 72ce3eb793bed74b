"""The parts of an OpenDRIVE file that traffic needs, as plain values. Geometry is left to `carla.Map`."""

import math
from dataclasses import dataclass
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError

import numpy as np
from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from world.compiled import Rows
from world.errors import BadWorldInput

MAX_ROAD_KM = 5_000
MAX_REACH_M = 100_000  # from the origin; beyond it, single precision is coarser than a centimetre
MAX_ACROSS_M = 500
FOR_CARS = {"driving", "entry", "exit", "onramp", "offramp", "connectingramp", "sliplane", "mwyentry", "mwyexit"}
SHAPES = {
    "line": [],
    "arc": ["curvature"],
    "spiral": ["curvStart", "curvEnd"],
    "poly3": list("abcd"),
    "paramPoly3": [c + axis for axis in "UV" for c in "abcd"],
}
MPS = {"m/s": 1.0, "km/h": 1 / 3.6, "mph": 0.44704}


class Cubics(NamedTuple):
    """A function of s in pieces. Each row is a piece's start and its four coefficients."""

    rows: Rows

    def at(self, s_m: Rows) -> Rows:
        start, a, b, c, d = self.rows[in_force(self.rows[:, 0], s_m)].T
        ds = s_m - start
        return a + ds * (b + ds * (c + ds * d))


class Mark(NamedTuple):
    """The line on a lane's outer edge, and whether it may be crossed towards higher and lower lane ids."""

    s_m: float
    upwards: bool
    downwards: bool


class Speed(NamedTuple):
    s_m: float
    mps: float
    unit: str


class Link(NamedTuple):
    to_junction: bool
    id: str
    at_end: bool | None  # of the other road


@dataclass(frozen=True, eq=False)
class Lane:
    id: int
    type: str
    width: Cubics
    marks: list[Mark]
    speeds: list[Speed]
    links: tuple[list[int], list[int]]  # at the section's start and end


@dataclass(frozen=True, eq=False)
class Section:
    start_m: float
    end_m: float
    lanes: dict[int, Lane]

    def for_cars(self) -> list[Lane]:
        """A lane for both directions counts only where there is no other: beside others it is for turning."""
        lanes = [lane for lane in self.lanes.values() if lane.id]
        return [lane for lane in lanes if lane.type in FOR_CARS] or [x for x in lanes if x.type == "bidirectional"]


@dataclass(frozen=True, eq=False)
class Road:
    id: str
    number: int  # the id, or a free number if the id is not one
    length_m: float
    junction: str | None
    left_hand: bool
    links: tuple[Link | None, Link | None]  # at its start and end
    elevation: Cubics
    offset: Cubics
    sections: list[Section]
    types: list[tuple[float, str]]
    speeds: list[Speed]
    xml: Element

    def runs_forward(self, lane_id: int) -> bool:
        return (lane_id > 0) == self.left_hand

    def section_at(self, s_m: float) -> Section:
        return self.sections[int(in_force([section.start_m for section in self.sections], s_m))]

    def centre_t_m(self, section: Section, lane_id: int, s_m: Rows) -> Rows:
        """How far left of the reference line the middle of a lane lies."""
        inner = [lane for lane in section.lanes.values() if 0 < lane.id / lane_id < 1]
        out_m = sum((lane.width.at(s_m) for lane in inner), section.lanes[lane_id].width.at(s_m) / 2)
        return self.offset.at(s_m) + math.copysign(1, lane_id) * out_m


def parse_xml(text: str) -> Element:
    try:
        root: Element = fromstring(text.lstrip("\ufeff \t\r\n"))
    except ParseError as error:
        raise BadWorldInput(f"it is not well-formed XML ({error})") from None
    except DefusedXmlException:
        raise BadWorldInput("it defines XML entities, which a map has no use for") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    return root


def read_roads(root: Element) -> dict[str, Road]:
    if root.tag != "OpenDRIVE":
        raise BadWorldInput(f"it is not OpenDRIVE: its root element is <{root.tag[:40]}>")
    elements = root.findall("road")
    if not elements:
        raise BadWorldInput("it has no roads")
    ids = [element.get("id", "") for element in elements]
    numbers = {name: int(name) for name in ids if name.isdecimal() and len(name) < 10 and str(int(name)) == name}
    free = max(numbers.values(), default=0) + 1
    roads: dict[str, Road] = {}
    for index, (name, element) in enumerate(zip(ids, elements, strict=True)):
        if name in roads:
            raise BadWorldInput(f"two roads have the id {name!r}")
        try:
            roads[name] = _road(element, numbers.get(name, free + index))
        except BadWorldInput as error:
            raise BadWorldInput(f"road {name!r}: {error}") from None
    if sum(road.length_m for road in roads.values()) > MAX_ROAD_KM * 1000:
        raise BadWorldInput(f"it has more than {MAX_ROAD_KM} km of road")
    return roads


def number(element: Element, name: str, default: float | None = None) -> float:
    text = element.get(name)
    if not text and default is not None:
        return default
    try:
        if math.isfinite(value := float(text or "")):
            return value
    except ValueError:
        pass
    raise BadWorldInput(f"<{element.tag}> needs a number for {name}, not {text and text[:40]!r}")


def in_force(starts_m: Rows | list[float], s_m: Rows | float) -> Rows:
    """Which of a sorted list of records holds at s. The first also covers what lies before it."""
    return np.maximum(np.searchsorted(starts_m, s_m, side="right") - 1, 0)


def _road(xml: Element, road_number: int) -> Road:
    length_m = number(xml, "length")
    _check_plan(xml, length_m)
    elements = sorted(xml.findall("lanes/laneSection"), key=lambda section: number(section, "s"))
    if not elements:
        raise BadWorldInput("it has no <laneSection>")
    starts_m = [0.0, *(min(max(number(section, "s"), 0.0), length_m) for section in elements[1:])]
    types = sorted(xml.findall("type"), key=lambda record: number(record, "s", 0.0))
    road = Road(
        id=xml.get("id", ""),
        number=road_number,
        length_m=length_m,
        junction=None if xml.get("junction", "-1") in ("-1", "") else xml.get("junction"),
        left_hand=xml.get("rule", "").upper() == "LHT",
        links=(_link(xml.find("link/predecessor")), _link(xml.find("link/successor"))),
        elevation=_cubics(xml.findall("elevationProfile/elevation"), "s", 0.0),
        offset=_cubics(xml.findall("lanes/laneOffset"), "s", 0.0),
        sections=list(map(_section, elements, starts_m, [*starts_m[1:], length_m])),
        types=[(number(record, "s", 0.0), record.get("type", "").lower()) for record in types],
        speeds=[_speed(record.find("speed"), number(record, "s", 0.0)) for record in types],
        xml=xml,
    )
    _check_sizes(road)
    return road


def _check_sizes(road: Road) -> None:
    for section in road.sections:
        s_m = np.linspace(section.start_m, section.end_m, 5)
        across = [road.offset, *(lane.width for lane in section.lanes.values())]
        if max(abs(cubics.at(s_m)).max() for cubics in across) > MAX_ACROSS_M:
            raise BadWorldInput(f"a lane's width or offset after s = {section.start_m:g} is over {MAX_ACROSS_M} m")


def _check_plan(xml: Element, length_m: float) -> None:
    """The library reads a broken number as zero, which would bend the road without a word."""
    plan = xml.findall("planView/geometry")
    if not plan or length_m < 0:
        raise BadWorldInput("it needs a <geometry> and a length that is not negative")
    planned_m = 0.0
    for geometry in sorted(plan, key=lambda geometry: number(geometry, "s")):
        s_m, _, x_m, y_m, piece_m = (number(geometry, name) for name in ("s", "hdg", "x", "y", "length"))
        if piece_m < 0 or abs(s_m - planned_m) > 1:
            raise BadWorldInput(
                f"the <geometry> at s = {s_m:g}, of length {piece_m:g}, does not follow on from the last"
            )
        planned_m = s_m + piece_m
        if max(abs(x_m), abs(y_m), piece_m) > MAX_REACH_M:
            raise BadWorldInput(f"it reaches over {MAX_REACH_M // 1000} km from the origin; export it with an offset")
        shapes = [shape for shape in geometry if shape.tag in SHAPES]
        if not shapes:
            raise BadWorldInput("a <geometry> has no line, arc, spiral, poly3 or paramPoly3")
        for name in SHAPES[shapes[0].tag]:
            number(shapes[0], name)
    if length_m > planned_m * 1.05 + 1 or (length_m and not planned_m):
        raise BadWorldInput(f"it is {length_m:g} m long, but its geometry covers {planned_m:g} m")


def _link(xml: Element | None) -> Link | None:
    if xml is None:
        return None
    at_end = {"start": False, "end": True}.get(xml.get("contactPoint", ""))
    return Link(xml.get("elementType") == "junction", xml.get("elementId", ""), at_end)


def _section(xml: Element, start_m: float, end_m: float) -> Section:
    lanes = [_lane(lane, start_m) for lane in xml.iterfind("*/lane")]
    ids = [lane.id for lane in lanes if lane.id]
    if len(set(ids)) < len(ids) or any(abs(i) > 1 and i - np.sign(i) not in ids for i in ids):
        raise BadWorldInput(f"the lanes at s = {start_m:g} are not numbered 1, 2, 3 and so on from the centre")
    return Section(start_m, end_m, {lane.id: lane for lane in lanes})


def _lane(xml: Element, start_m: float) -> Lane:
    lane_id = int(number(xml, "id"))
    if lane_id and xml.find("width") is None:
        raise BadWorldInput(f"lane {lane_id} has no <width>, and carla cannot read lanes given by <border>")
    before, after = (
        [int(number(link, "id")) for link in xml.iterfind(f"link/{end}")] for end in ("predecessor", "successor")
    )
    return Lane(
        id=lane_id,
        type=xml.get("type", "none").lower(),
        width=_cubics(xml.findall("width"), "sOffset", start_m),
        marks=sorted((_mark(mark, lane_id, start_m) for mark in xml.iterfind("roadMark")), key=lambda m: m.s_m),
        speeds=sorted(_speed(speed, start_m + number(speed, "sOffset", 0.0)) for speed in xml.iterfind("speed")),
        links=(before, after),
    )


def _cubics(records: list[Element], start: str, base_m: float) -> Cubics:
    """Zero up to the first record. A start within a centimetre of the base is a rounding error."""
    rows = sorted(
        (
            [base_m + max(number(record, start, 0.0), 0.0), *(number(record, c, 0.0) for c in "abcd")]
            for record in records
        ),
        key=lambda row: row[0],
    )
    if not rows or rows[0][0] > base_m + 0.01:
        rows.insert(0, [base_m, 0.0, 0.0, 0.0, 0.0])
    rows[0][0] = base_m
    return Cubics(np.array(rows))


def _mark(xml: Element, lane_id: int, start_m: float) -> Mark:
    s_m = start_m + number(xml, "sOffset", 0.0)
    if rule := xml.get("laneChange"):
        return Mark(s_m, rule in ("both", "increase"), rule in ("both", "decrease"))
    # A double line is named from the inside out, and the centre line from left to right.
    lines = [line in ("broken", "none", "botts", "dots") for line in xml.get("type", "").split()] or [True]
    return Mark(s_m, lines[0], lines[-1]) if lane_id > 0 else Mark(s_m, lines[-1], lines[0])


def _speed(xml: Element | None, s_m: float) -> Speed:
    """Zero stands for no record, as for "no limit" and "undefined"."""
    if xml is None or xml.get("max") in ("no limit", "undefined"):
        return Speed(s_m, 0.0, "")
    unit = xml.get("unit", "m/s")
    return Speed(s_m, number(xml, "max", 0.0) * MPS.get(unit, 0.0), unit)

"""Positions on roads, from `carla.Map`."""

import math
from xml.etree.ElementTree import Element, SubElement, tostring

import carla
import numpy as np

from world.compiled import Rows
from world.errors import BadWorldInput
from world.roads.opendrive import MAX_REACH_M, SHAPES, Cubics, Road, Section, number

WIDEST_JUMP_M = 20.0


def bare_opendrive(roads: dict[str, Road]) -> str:
    """Shapes and crosswalks alone. Links and signals are left out, since the library fails on valid ones."""
    root = Element("OpenDRIVE")
    SubElement(SubElement(root, "header"), "geoReference").text = "+lat_0=0 +lon_0=0"
    root.extend([_bare(road) for road in roads.values() if road.length_m > 0])
    return tostring(root, encoding="unicode")


def lane_poses(town: carla.Map, road: Road, section: Section, lane_id: int, s_m: Rows) -> Rows:
    """Rows of x, y, z and the heading of rising s, along the middle of a lane."""
    # The library takes s in single precision, and rounding must not tip it into the next section.
    margin_m = min(1e-4 + 2e-7 * section.end_m, (section.end_m - section.start_m) / 2)
    poses = []
    for s in np.clip(s_m, section.start_m + margin_m, section.end_m - margin_m).tolist():
        waypoint = town.get_waypoint_xodr(road.number, lane_id, s)
        if waypoint is None:
            raise BadWorldInput(f"road {road.id!r}: the carla library finds no lane {lane_id} at s = {s:g}")
        transform = waypoint.transform
        at = transform.location
        poses.append((at.x, at.y, at.z, transform.rotation.yaw))
    rows = np.array(poses)
    if not (abs(rows) < 2 * MAX_REACH_M).all() or (abs(np.diff(rows[:, :3], axis=0)) > WIDEST_JUMP_M).any():
        raise BadWorldInput(f"road {road.id!r}: lane {lane_id} is torn apart, or lies at no finite position")
    rows[:, 3] = np.radians(rows[:, 3]) + (math.pi if lane_id > 0 else 0.0)
    return rows


def place(town: carla.Map, road: Road, s_m: float, t_m: float) -> tuple[complex, float, complex]:
    """The position (x + iy), height and direction of rising s at a spot on or beside a road."""
    section = road.section_at(s_m)
    lane_id = min(filter(None, section.lanes), key=abs, default=0)
    at_m = np.array([min(max(s_m, section.start_m), section.end_m)])
    x_m, y_m, z_m, heading_rad = lane_poses(town, road, section, lane_id, at_m)[0]
    along = complex(math.cos(heading_rad), math.sin(heading_rad))
    left_m = t_m - (road.centre_t_m(section, lane_id, at_m) if lane_id else road.offset.at(at_m))[0]
    return complex(x_m, y_m) + along * complex(s_m - at_m[0], -left_m), z_m, along


def _bare(road: Road) -> Element:
    """Written afresh from checked values, since the library crashes on a record that is missing or starts late."""
    xml = Element("road", id=str(road.number), length=repr(road.length_m), junction="1" if road.junction else "-1")
    plan = SubElement(xml, "planView")
    for geometry in sorted(road.xml.iterfind("planView/geometry"), key=lambda geometry: number(geometry, "s")):
        if number(geometry, "length") > 0:
            piece = SubElement(plan, "geometry", geometry.attrib, s=geometry.attrib["s"] if len(plan) else "0")
            piece.extend([_simplest(shape) for shape in geometry if shape.tag in SHAPES])
    _write_cubics(SubElement(xml, "elevationProfile"), "elevation", road.elevation, "s", 0.0)
    lanes = SubElement(xml, "lanes")
    _write_cubics(lanes, "laneOffset", road.offset, "s", 0.0)
    for section in road.sections:
        if section.end_m > section.start_m:
            lanes.append(_bare_section(section))
    crosswalks = road.xml.iterfind("objects/object[@type='crosswalk']")
    SubElement(xml, "objects").extend([x for x in crosswalks if 0 <= number(x, "s") <= road.length_m])
    return xml


def _bare_section(section: Section) -> Element:
    xml = Element("laneSection", s=repr(section.start_m))
    left, centre, right = (SubElement(xml, side) for side in ("left", "center", "right"))
    SubElement(centre, "lane", id="0", type="none")
    for lane in section.lanes.values():
        if lane.id:
            written = SubElement(left if lane.id > 0 else right, "lane", id=str(lane.id), type=lane.type)
            _write_cubics(written, "width", lane.width, "sOffset", section.start_m)
    return xml


def _write_cubics(parent: Element, tag: str, cubics: Cubics, start: str, base_m: float) -> None:
    for start_m, *coefficients in cubics.rows.tolist():
        SubElement(parent, tag, dict(zip((start, *"abcd"), map(repr, (start_m - base_m, *coefficients)), strict=True)))


def _simplest(shape: Element) -> Element:
    """The library divides by an arc's curvature, and by the change in a spiral's."""
    if shape.tag == "spiral" and abs(number(shape, "curvStart") - number(shape, "curvEnd")) < 1e-9:
        shape = Element("arc", curvature=shape.attrib["curvStart"])
    if shape.tag == "paramPoly3":
        shape.attrib.setdefault("pRange", "normalized")
    return Element("line") if shape.tag == "arc" and abs(number(shape, "curvature")) < 1e-9 else shape

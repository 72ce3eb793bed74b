"""Positions on roads, from `carla.Map`."""

import copy
import math
from xml.etree.ElementTree import Element, SubElement, tostring

import carla
import numpy as np

from world.compiled import Rows
from world.errors import BadWorldInput
from world.roads.opendrive import Road, Section, number


def bare_opendrive(roads: dict[str, Road]) -> str:
    """Shapes and crosswalks alone. Links and signals are left out, since the library fails on valid ones."""
    root = Element("OpenDRIVE")
    SubElement(SubElement(root, "header"), "geoReference").text = "+lat_0=0 +lon_0=0"
    root.extend(map(_bare, roads.values()))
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
    if not np.isfinite(rows).all():
        raise BadWorldInput(f"road {road.id!r}: its geometry gives positions that are not numbers")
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
    xml = Element("road", id=str(road.number), length=repr(road.length_m), junction="1" if road.junction else "-1")
    xml.extend(copy.deepcopy(x) for x in road.xml if x.tag in ("planView", "elevationProfile", "lanes"))
    SubElement(xml, "objects").extend(road.xml.findall("objects/object[@type='crosswalk']"))
    for lane in xml.iter("lane"):
        lane[:] = lane.findall("width")
    for geometry in xml.iter("geometry"):
        geometry[:] = [_simplest(shape) for shape in geometry if shape.tag != "userData"]
    return xml


def _simplest(shape: Element) -> Element:
    """The library divides by an arc's curvature, and by the change in a spiral's."""
    if shape.tag == "spiral" and abs(number(shape, "curvStart") - number(shape, "curvEnd")) < 1e-9:
        shape = Element("arc", curvature=shape.attrib["curvStart"])
    if shape.tag == "paramPoly3":
        shape.attrib.setdefault("pRange", "normalized")
    return Element("line") if shape.tag == "arc" and abs(number(shape, "curvature")) < 1e-9 else shape

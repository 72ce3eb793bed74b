"""A town's plan as OpenDRIVE, with signals and crosswalks written the way CARLA's own towns have them."""

import cmath
import math
from collections.abc import Iterator
from itertools import count
from typing import Any, NamedTuple
from xml.etree import ElementTree

from scenariogeneration import xodr

from world.roads.town_plan import LANE_M, MOUTH_M, Arm, Junction, Piece, Place, Plan, Street, join

GUTTER_M = 0.5
PAVEMENT_M = 3.0
CROSSWALK_M = 3.0
LIMITS_KMH = {1: 30, 2: 50}  # by lanes each way
GEO_REFERENCE = "+proj=tmerc +lat_0=0 +lon_0=0 +k=1 +x_0=0 +y_0=0 +datum=WGS84 +units=m +no_defs"
RIGHT, STRAIGHT, LEFT = 1, 2, 3  # sides from a movement's entry to its exit, anticlockwise


class Movement(NamedTuple):
    """One lane through a junction. Lanes count from 1 at the centre line."""

    entry: Arm
    entry_lane: int
    exit: Arm
    exit_lane: int
    along_kerb: bool


def write_town(plan: Plan) -> str:
    streets = {street.id: _street_road(street) for street in plan.streets}
    ids = count(len(plan.streets) + len(plan.junctions) + 1)
    roads, controllers, junctions = list(streets.values()), [], []
    for junction in plan.junctions:
        writer = _JunctionWriter(junction, streets, ids)
        junctions.append(writer.write())
        roads += writer.roads
        controllers += writer.controllers
    root = xodr.OpenDrive("town", revMinor="4", geo_reference=GEO_REFERENCE).get_element()
    del root.find("header").attrib["date"]
    root.extend([road.get_element() for road in roads] + controllers + junctions)
    for crosswalk in root.findall("road/objects/object"):  # CARLA reads only the 1.4 form, with no <outlines>
        crosswalk[:] = crosswalk.findall("outlines/outline")
    return ElementTree.tostring(root, encoding="unicode")


def _junction_id(number: int) -> int:
    return 100_000 + number  # apart from road ids, as carla.Map tells links to roads and junctions by id alone


class _JunctionWriter:
    """Signals and objects are appended to a road's lists, since `add_signal` renames an id that it has seen before."""

    def __init__(self, junction: Junction, streets: dict[int, Any], ids: Iterator[int]) -> None:
        self._junction, self._streets, self._ids = junction, streets, ids
        self._record = xodr.Junction(f"junction {junction.id}", _junction_id(junction.id))
        self.roads: list[Any] = []
        self.controllers: list[ElementTree.Element] = []

    def write(self) -> ElementTree.Element:
        stages: dict[int, list[str]] = {}
        for side, arm in sorted(self._junction.arms.items()):
            roads = [self._connect(movement) for movement in _movements(self._junction, side)]
            roads[0].objects.append(_crosswalk(arm, next(self._ids)))
            if self._junction.lights:
                stages.setdefault(side % 2, []).append(self._signal(arm, roads, "Signal_3Light_Post01", "1000001"))
            elif side in self._junction.stops:
                self._signal(arm, roads, "Sign_Stop", "206")
        element = self._record.get_element()
        for stage, lights in stages.items():
            names = {"id": str(next(self._ids)), "sequence": str(stage)}
            ElementTree.SubElement(element, "controller", names, type="0")
            self.controllers.append(ElementTree.Element("controller", names, name=f"ctrl{names['id']}"))
            for light in lights:
                ElementTree.SubElement(self.controllers[-1], "control", signalId=light, type="")
        return element

    def _connect(self, movement: Movement) -> Any:
        road = _connecting_road(movement, next(self._ids), self._record.id)
        connection = xodr.Connection(movement.entry.street.id, road.id, xodr.ContactPoint.start)
        connection.add_lanelink(_inbound(movement.entry) * movement.entry_lane, -1)
        self._record.add_connection(connection)
        self.roads.append(road)
        return road

    def _signal(self, arm: Arm, governed: list[Any], name: str, code: str) -> str:
        """A post beside the arm that governs no lane itself, and a reference to it on each road that it governs."""
        street, signal_id = self._streets[arm.street.id], str(next(self._ids))
        post = xodr.Signal(
            s=street.planview.get_total_length() - 0.5 if arm.at_end else 0.5,
            t=_inbound(arm) * (arm.street.lanes * LANE_M + GUTTER_M + 0.4),
            country="OpenDRIVE",
            Type=code,
            id=signal_id,
            name=name,
            dynamic=xodr.Dynamic.yes if self._junction.lights else xodr.Dynamic.no,
            zOffset=0,
            orientation=xodr.Orientation.positive if arm.at_end else xodr.Orientation.negative,
        )
        post.add_validity(0, 0)
        street.signals.append(post)
        for road in governed:
            reference = xodr.SignalReference(0, 0, signal_id)
            reference.add_validity(-1, -1)
            road.signals.append(reference)
        return signal_id


def _movements(junction: Junction, side: int) -> Iterator[Movement]:
    """From the innermost lane outwards: it turns left, the outermost turns right, and all go straight on."""
    entry = junction.arms[side]
    exits = {turn: junction.arms.get((side + turn) % 4) for turn in (LEFT, STRAIGHT, RIGHT)}
    outermost = entry.street.lanes
    if arm := exits[LEFT]:
        yield Movement(entry, 1, arm, 1, along_kerb=False)
    if arm := exits[STRAIGHT]:
        for lane in range(1, outermost + 1):
            yield Movement(entry, lane, arm, lane, along_kerb=lane == outermost and not exits[RIGHT])
    if arm := exits[RIGHT]:
        yield Movement(entry, outermost, arm, arm.street.lanes, along_kerb=True)


def _inbound(arm: Arm) -> int:
    """The sign of the ids of the street's lanes that lead into the junction."""
    return -1 if arm.at_end else 1


def _street_road(street: Street) -> Any:
    section = xodr.LaneSection(0, _lane(xodr.LaneType.none, 0, _centre_mark(street.lanes)))
    for add in (section.add_left_lane, section.add_right_lane):
        for _ in range(street.lanes - 1):
            add(_lane(xodr.LaneType.driving, LANE_M, _mark("broken", "white", "both")))
        for lane in (_lane(xodr.LaneType.driving, LANE_M, _mark("solid", "white", "none")), *_roadside()):
            add(lane)
    road = _road(street.id, street.start, street.pieces, section)
    road.add_type(xodr.RoadType.town, speed=LIMITS_KMH[street.lanes], speed_unit="km/h")
    road.add_predecessor(xodr.ElementType.junction, _junction_id(street.junctions[0]))
    road.add_successor(xodr.ElementType.junction, _junction_id(street.junctions[1]))
    return road


def _connecting_road(movement: Movement, road_id: int, junction_id: int) -> Any:
    """Its reference line is the left edge of its one driving lane."""
    entry, exit_ = movement.entry, movement.exit
    start = _shifted_right(entry.mouth, (movement.entry_lane - 1) * LANE_M)
    end = _shifted_right(Place(exit_.mouth.at, -exit_.mouth.way), (movement.exit_lane - 1) * LANE_M)
    section = xodr.LaneSection(0, _lane(xodr.LaneType.none, 0, _mark("none", "white", "none")))
    driving = _lane(xodr.LaneType.driving, LANE_M, _mark("none", "white", "none"))
    for outwards, lane in enumerate([driving, *_roadside()] if movement.along_kerb else [driving]):
        lane.add_link("predecessor", _inbound(entry) * (movement.entry_lane + outwards))
        lane.add_link("successor", -_inbound(exit_) * (movement.exit_lane + outwards))
        section.add_right_lane(lane)
    road = _road(road_id, start, join(start, end, MOUTH_M), section, junction_id)
    for link, arm in ((road.add_predecessor, entry), (road.add_successor, exit_)):
        link(xodr.ElementType.road, arm.street.id, xodr.ContactPoint.end if arm.at_end else xodr.ContactPoint.start)
    return road


def _shifted_right(place: Place, by_m: float) -> Place:
    return Place(place.at - 1j * place.way * by_m, place.way)


def _road(road_id: int, start: Place, pieces: list[Piece], section: Any, junction_id: int = -1) -> Any:
    view = xodr.PlanView(start.at.real, start.at.imag, cmath.phase(start.way))
    for length_m, curvature in pieces:
        view.add_geometry(xodr.Arc(curvature, length_m) if curvature else xodr.Line(length_m))
    view.adjust_geometries()
    lanes = xodr.Lanes()
    lanes.add_lanesection(section)
    lanes.add_laneoffset(xodr.LaneOffset())
    road = xodr.Road(road_id, view, lanes, junction_id, f"Road {road_id}")
    road.add_elevation(0, 0, 0, 0, 0)
    return road


def _roadside() -> list[Any]:
    return [
        _lane(xodr.LaneType.shoulder, GUTTER_M, _mark("curb", "standard", "none")),
        _lane(xodr.LaneType.sidewalk, PAVEMENT_M, _mark("none", "standard", "none")),
    ]


def _lane(lane_type: Any, width_m: float, mark: Any) -> Any:
    lane = xodr.Lane(lane_type, width_m)
    lane.add_roadmark(mark)
    return lane


def _centre_mark(lanes: int) -> Any:
    return _mark("solid_solid", "yellow", "none") if lanes > 1 else _mark("broken", "yellow", "both")


def _mark(pattern: str, colour: str, lane_change: str) -> Any:
    return xodr.RoadMark(
        xodr.RoadMarkType[pattern], 0.125, color=xodr.RoadMarkColor[colour], laneChange=xodr.LaneChange[lane_change]
    )


def _crosswalk(arm: Arm, object_id: int) -> Any:
    """For a road that starts on the arm's centre line. CARLA takes u to run across the road, and a closed outline."""
    across_m, along_m = arm.street.lanes * LANE_M, CROSSWALK_M / 2
    outline = xodr.Outline()
    for u, v in ((1, 1), (1, -1), (-1, -1), (-1, 1), (1, 1)):
        outline.add_corner(xodr.CornerLocal(u * across_m, v * along_m, 0, 0))
    crosswalk = xodr.Object(
        s=MOUTH_M - along_m,
        t=0,
        Type=xodr.ObjectType.crosswalk,
        subtype="-1",
        id=str(object_id),
        name="ContinentalCrosswalk",
        orientation=xodr.Orientation.positive,
        hdg=math.pi / 2,
        width=CROSSWALK_M,
        length=2 * across_m,
    )
    crosswalk.add_outline(outline)
    return crosswalk

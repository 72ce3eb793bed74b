import subprocess
import sys
from xml.etree import ElementTree

import carla
import numpy as np
import pytest

from world.errors import BadWorldInput
from world.roads.load import load_roads
from world.roads.network import NONE, Sign
from world.roads.town import town_opendrive


@pytest.fixture(scope="module")
def town():
    return carla.Map("town", town_opendrive())


def test_the_text_is_the_same_in_another_process_and_after_another_town():
    code = "from world.roads.town import town_opendrive as town; town(3); print(town(2), end='')"
    child = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert child.stdout == town_opendrive(2)


@pytest.mark.parametrize("size", [-1, 1, 41])
def test_a_size_out_of_range_is_refused(size):
    with pytest.raises(BadWorldInput, match="from 2 to 40"):
        town_opendrive(size)


@pytest.mark.parametrize("size", [2, 3, 4, 5, 8])
def test_carla_finds_a_way_on_from_every_spot_with_no_jump(size):
    for waypoint in carla.Map("town", town_opendrive(size)).generate_waypoints(2.0):
        steps_m = [ahead.transform.location.distance(waypoint.transform.location) for ahead in waypoint.next(2.0)]
        assert steps_m
        assert max(steps_m) < 2.6


def test_the_default_town_has_room_for_100_cars_and_no_turn_too_tight():
    graph = load_roads("town").graph
    streets = graph.lanes[graph.lanes["junction"] == NONE]
    assert streets["length_m"].sum() > 10_000
    assert np.abs(graph.points["curvature_per_m"]).max() < 1 / 8
    assert set(np.round(streets["limit_mps"] * 3.6)) == {30, 50}
    assert not (streets["is_entry"] | streets["is_exit"]).any()
    assert (graph.lanes["sign"] == Sign.STOP).any()


def test_every_way_into_a_junction_with_lights_has_one_light(town):
    entries = [start for start, _ in town.get_topology() if start.is_junction]
    marks = [mark for mark in town.get_all_landmarks_of_type("1000001") if mark.get_lane_validities() == [(-1, -1)]]
    governed = sorted(mark.road_id for mark in marks)
    junctions = {entry.junction_id for entry in entries if entry.road_id in governed}
    assert len(junctions) > 4
    assert governed == sorted({entry.road_id for entry in entries if entry.junction_id in junctions})


def test_every_light_is_in_one_controller_that_a_junction_lists():
    root = ElementTree.fromstring(town_opendrive())
    listed = {controller.get("id") for controller in root.iterfind("junction/controller")}
    controlled = [c.get("signalId") for each in root.iterfind("controller") if each.get("id") in listed for c in each]
    assert sorted(controlled) == sorted(light.get("id") for light in root.iterfind(".//signal[@type='1000001']"))


def test_carla_reads_a_crosswalk_in_each_arm_of_each_junction(town):
    corners = np.array([(corner.x, corner.y) for corner in town.get_crosswalks()]).reshape(-1, 5, 2)
    assert len(corners) == 2 * len(ElementTree.fromstring(town_opendrive()).findall("road[@junction='-1']"))
    for x, y in corners[:, :4].mean(axis=1):
        assert town.get_waypoint(carla.Location(x, y)).is_junction


def test_avenues_allow_lane_changes_but_not_over_the_centre(town):
    inner = next(w for w in town.generate_waypoints(20) if w.lane_id == -1 and not w.is_junction)
    assert inner.lane_change == carla.LaneChange.Right
    assert inner.get_right_lane().lane_change == carla.LaneChange.Left

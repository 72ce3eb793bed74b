import re

import carla
import numpy as np
import pytest

from world.roads.load import compile_roads, load_roads
from world.roads.town import town_opendrive

MAPS = [
    *(f"carla/{town}.xodr" for town in ("Town01", "Town03", "Town04", "Town05", "Town10HD")),
    "other/esmini_multi_intersections.xodr",
    "other/maliput_figure8_trafficlights.xodr",
]


def middles(roads, crossing):
    ways = roads.walkways[roads.walkways["crossing"] == crossing]
    return (roads.walk_nodes[ways["start"]] + roads.walk_nodes[ways["end"]]) / 2


def least_clearance_m(roads):
    """By CARLA's own geometry."""
    town, clearances_m = carla.Map("check", roads.opendrive), []
    for spot in np.concatenate([roads.walk_nodes, middles(roads, crossing=False)]).tolist():
        lane = town.get_waypoint(carla.Location(*spot))
        if abs(lane.transform.location.z - spot[2]) < 2.5:
            clearances_m.append(lane.transform.location.distance_2d(carla.Location(*spot)) - lane.lane_width / 2)
    return min(clearances_m)


def connected_share(roads):
    starts, ends, groups = roads.walkways["start"], roads.walkways["end"], np.arange(len(roads.walk_nodes))
    while (groups[starts] != groups[ends]).any():
        np.minimum.at(groups, starts, groups[ends])
        np.minimum.at(groups, ends, groups[starts])
    return np.bincount(groups).max() / len(groups)


def test_the_towns_pavements_are_one_network_with_a_crossing_on_each_crosswalk():
    roads = load_roads("town:2")
    assert connected_share(roads) == 1
    assert least_clearance_m(roads) > 1
    np.testing.assert_allclose(middles(roads, crossing=True), roads.crosswalks.mean(axis=1), atol=0.3)


def test_crossings_are_inferred_where_none_is_painted():
    roads = compile_roads(re.sub("<objects>.*?</objects>", "", town_opendrive(2)), "unpainted")
    inferred, painted = middles(roads, crossing=True), middles(load_roads("town:2"), crossing=True)
    assert roads.crosswalks.shape == (0, 4, 3)
    assert len(inferred) == len(painted)
    assert np.linalg.norm(inferred[:, None] - painted, axis=2).min(axis=0).max() < 1


def test_a_narrow_pavement_is_walked_on_its_far_side():
    narrow = town_opendrive(2).replace('<width a="3.0"', '<width a="1.4"').replace('<width a="0.5"', '<width a="0.0"')
    assert narrow != town_opendrive(2)
    roads = compile_roads(narrow, "narrow")
    assert connected_share(roads) == 1
    assert least_clearance_m(roads) > 0.95


def test_a_map_without_pavements_has_no_walkways():
    roads = compile_roads(town_opendrive(2).replace('type="sidewalk"', 'type="border"'), "unpaved")
    assert roads.walk_nodes.shape == (0, 3)
    assert len(roads.walkways) == 0


@pytest.mark.parametrize("name", MAPS)
def test_real_maps_have_joined_pavements_clear_of_the_lanes(maps, name):
    roads = load_roads(maps / name)
    assert roads.walkways["crossing"].sum() >= 4
    assert connected_share(roads) > 0.7
    assert least_clearance_m(roads) > 0.9

import math
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.world.roads.sketches import (
    assert_steerable,
    assert_well_formed,
    crossroads,
    following,
    lane,
    lanes_of,
    opendrive,
    points_of,
    road,
    section,
    signal,
    to,
)
from world.errors import BadWorldInput
from world.roads.compiler import build_roads
from world.roads.network import NONE, Meeting, Turn

ONE_WAY = section(lane(-1, before=-1, after=-1))


def build(*parts):
    roads = build_roads(opendrive(*parts), "test")
    assert_steerable(roads)
    return roads


@pytest.mark.parametrize(("rule", "eastbound_y_m"), [("RHT", 1.75), ("LHT", -1.75)])
def test_traffic_keeps_to_the_side_that_the_map_says(rule, eastbound_y_m):
    roads = build(road(1, rule=rule))
    points, lanes = roads.graph.points, roads.graph.lanes
    assert roads.left_hand == (rule == "LHT")
    assert points["y_m"][points["ux"] > 0] == pytest.approx(eastbound_y_m)
    assert lanes["oncoming"].tolist() == [1, 0]
    assert lanes["is_entry"].all() and lanes["is_exit"].all()


@pytest.mark.parametrize("shape", ["<arc curvature='-0.02'/>", "<spiral curvStart='-0.02' curvEnd='-0.02'/>"])
def test_the_inner_lane_of_a_right_bend_is_shorter_and_curves_right(shape):
    roads = build(road(1, shape=shape))
    (inner,) = lanes_of(roads, 1)
    assert inner.length_m == pytest.approx(2 * 48.25, abs=0.02)
    assert points_of(roads, inner)["curvature_per_m"] == pytest.approx(1 / 48.25, rel=0.2)


def test_turns_are_named_from_the_drivers_seat():
    roads = build_roads(crossroads(), "test")
    assert_steerable(roads)
    assert [lanes_of(roads, road_id)[0].turn for road_id in (11, 12, 13)] == [Turn.RIGHT, Turn.STRAIGHT, Turn.LEFT]
    assert len(following(roads, lanes_of(roads, 1)[0])) == 3


@given(st.floats(-6, 6), st.floats(-0.4, 2), st.floats(-25, 25))
def test_a_jump_between_linked_roads_is_blended_away(aside_m, ahead_m, degrees):
    roads = build(
        road(1, ONE_WAY, links=to("successor", 2, "start")), road(2, ONE_WAY, 100 + ahead_m, aside_m, degrees)
    )
    assert following(roads, lanes_of(roads, 1)[0])["road_id"].tolist() == [2]


def test_a_jump_within_a_lane_is_blended_away():
    roads = build(road(1, "<laneOffset s='0' a='0'/><laneOffset s='50.3' a='3.5'/>" + ONE_WAY))
    assert roads.graph.points["y_m"][[0, -1]] == pytest.approx([1.75, -1.75])


@pytest.mark.parametrize("length_m", [0, 0.001, 0.01, 0.3])
def test_cars_get_through_a_tiny_section(length_m):
    sections = (section(lane(-1, before=-1, after=-1), s=s) for s in (0, 50, 50 + length_m))
    lanes = build(road(1, "".join(sections))).graph.lanes
    assert lanes["is_entry"].sum() == lanes["is_exit"].sum() == 1
    assert lanes["length_m"].sum() == pytest.approx(100, abs=0.02)


def test_a_link_into_oncoming_traffic_is_dropped():
    roads = build(
        road(1, section(lane(-1, after=1)), links=to("successor", 2, "start")), road(2, section(lane(1)), 100)
    )
    assert not roads.graph.lanes["next_count"].any()


def test_roads_with_names_for_ids_and_no_links_are_joined_where_they_meet():
    lanes = build(road("High St"), road("Low St", x=100)).graph.lanes
    assert lanes["next_count"].sum() == 2
    assert len(set(lanes["road_id"])) == 2


def test_a_tapering_lane_ends_while_a_car_fits_and_may_be_left():
    solid = "<roadMark sOffset='0' type='solid'/>"
    lanes = section(lane(-1, after=-1, extra=solid), lane(-2, width="a='3.5' b='-0.035'", after=-1))
    roads = build(road(1, lanes, links=to("successor", 2, "start")), road(2, ONE_WAY, 100))
    (ending,) = lanes_of(roads, 1, -2)
    last = points_of(roads, ending)[-1]
    assert not ending.next_count and not ending.is_exit
    assert last.width_m == pytest.approx(2.2, abs=0.1) and last.may_cross_left
    assert roads.graph.lanes[ending.left].length_m == pytest.approx(ending.length_m, abs=0.1)


def test_a_lane_that_grows_from_nothing_is_reached_only_from_beside():
    roads = build(road(1, section(lane(-1), lane(-2, width="a='0' b='0.035'"))))
    (growing,) = lanes_of(roads, 1, -2)
    assert not growing.previous_count and not growing.is_entry and growing.left != NONE


@pytest.mark.parametrize(
    ("mark", "rightwards", "leftwards"),
    [
        ("", True, True),
        ("type='broken'", True, True),
        ("type='solid'", False, False),
        ("type='broken solid'", True, False),
        ("type='solid' laneChange='increase'", False, True),
    ],
)
def test_markings_say_which_way_a_line_may_be_crossed(mark, rightwards, leftwards):
    roads = build(road(1, section(lane(-1, extra=mark and f"<roadMark sOffset='0' {mark}/>"), lane(-2))))
    assert set(points_of(roads, lanes_of(roads, 1, -1)[0])["may_cross_right"]) == {rightwards}
    assert set(points_of(roads, lanes_of(roads, 1, -2)[0])["may_cross_left"]) == {leftwards}


def test_a_linked_lane_that_grows_from_nothing_can_be_steered_into():
    lanes = section(lane(-1, before=-1), lane(-2, width="a='0' b='0.035'", before=-1))
    roads = build(road(1, ONE_WAY), road(2, lanes, 100, links=to("predecessor", 1, "end")))
    assert sorted(following(roads, lanes_of(roads, 1)[0])["lane_id"]) == [-2, -1]


def test_lanes_that_merge_at_a_direct_junction_get_a_conflict():
    connections = "".join(
        f"<connection incomingRoad='{i}' linkedRoad='3' contactPoint='start'><laneLink from='-1' to='-1'/></connection>"
        for i in (1, 2)
    )
    ramp = 100 - 100 * np.exp(0.2j)
    roads = build(
        road(1, ONE_WAY, links=to("successor", 9)),
        road(2, ONE_WAY, ramp.real, ramp.imag, math.degrees(0.2), links=to("successor", 9)),
        road(3, ONE_WAY, 100, links=to("predecessor", 9)),
        f"<junction id='9' type='direct'>{connections}</junction>",
    )
    assert lanes_of(roads, 3)[0].previous_count == 2
    assert roads.graph.conflicts["meeting"].tolist() == [Meeting.MERGE] * 2


@pytest.mark.parametrize(("height_m", "meetings"), [(0, {Meeting.CROSS}), (6, set())])
def test_roads_that_cross_on_one_level_get_a_junction(height_m, meetings):
    height = f"<elevationProfile><elevation s='0' a='{height_m}'/></elevationProfile>"
    roads = build(road(1), road(2, None, 50, -50, 90, extra=height))
    assert set(roads.graph.conflicts["meeting"]) == meetings
    assert roads.graph.lanes["is_exit"].sum() == 4


def test_turns_too_tight_for_a_car_are_rounded_off():
    roads = build_roads(crossroads(half_m=3.6), "test")
    assert_steerable(roads)
    assert len(following(roads, lanes_of(roads, 1)[0])) == 3


def test_a_turn_on_the_spot_becomes_an_exit_and_an_entry():
    links = to("predecessor", 1, "end") + to("successor", 1, "end")
    turn = road(
        2, section(lane(-1, before=-1, after=1)), 100, 0, 0, 0.1 * math.pi, "<arc curvature='10'/>", links, junction=9
    )
    lanes = build(road(1, links=to("successor", 9)), turn).graph.lanes
    assert len(lanes) == 2 and lanes["is_exit"].all()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not well-formed"),
        (opendrive(road(1))[:200], "not well-formed"),
        ("<html/>", "not OpenDRIVE"),
        (opendrive(), "no roads"),
        (opendrive(road(1), road(1)), "two roads"),
        (opendrive(road(1, section(lane(-1, "sidewalk")))), "lanes that a car may drive on"),
        (opendrive(road(1, x="1,5")), "road '1'.*number for x"),
        (opendrive(road(1, shape="<spiral/>")), "number for curvStart"),
        (opendrive(road(1, shape="<arc curvature='1e300'/>")), "no finite position"),
        (opendrive(road(1, section(lane(-2)))), "not numbered"),
        (opendrive(road(1, x=688952)), "from the origin"),
        (opendrive(road(1).replace("<width", "<border")), "<border>"),
        (opendrive(*(road(i, length=90_000) for i in range(60))), "5000 km"),
        ("<!DOCTYPE a [<!ENTITY a 'aa'><!ENTITY b '&a;&a;'>]><OpenDRIVE>&b;</OpenDRIVE>", "entities"),
    ],
    ids=lambda value: value[:20],
)
def test_a_map_that_cannot_be_driven_is_refused_with_the_cause(text, cause):
    with pytest.raises(BadWorldInput, match=cause):
        build_roads(text, "test")


@given(st.data())
def test_a_damaged_map_compiles_soundly_or_is_refused(data):
    text = crossroads([signal(i, 1000001) for i in range(4)])
    for _ in range(3):
        value = data.draw(st.sampled_from(list(re.finditer(r"(?<==')[^']*", text))[2:]))
        junk = data.draw(st.sampled_from(["", "0", "-1", "2", "9", "0.01", "-40", "300", "nan", "1e99", "x"]))
        text = text[: value.start()] + junk + text[value.end() :]
    try:
        roads = build_roads(text, "test")
    except BadWorldInput as error:
        assert "\n" not in str(error)
    else:
        assert_well_formed(roads)

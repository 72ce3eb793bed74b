import pytest

from tests.world.roads.sketches import (
    assert_steerable,
    crossroads,
    following,
    lanes_of,
    opendrive,
    points_of,
    road,
    signal,
)
from world.roads.compiler import build_roads
from world.roads.network import NONE, Sign

LIGHTS = [signal(name, 1000001) for name in "wsen"]


def ways_in(roads, arm):
    return following(roads, lanes_of(roads, arm)[0])


def stages(roads):
    return [roads.signals[ways_in(roads, arm)[0].signal].stage for arm in (1, 2, 3, 4)]


def controller(name, signal_ids):
    return f"<controller id='{name}'>" + "".join(f"<control signalId='{i}'/>" for i in signal_ids) + "</controller>"


@pytest.mark.parametrize("tail", ["", controller(1, "wsen")], ids=["no controller", "one for all"])
def test_approaches_take_turns_when_controllers_do_not_say_how(tail):
    roads = build_roads(crossroads(LIGHTS, tail), "test")
    assert [{roads.signal_ids[i] for i in ways_in(roads, arm)["signal"]} for arm in (1, 2, 3, 4)] == list(
        map(set, "wsen")
    )
    assert sorted(stages(roads)) == [0, 1, 2, 3]
    assert set(roads.signals["group"]) == {0}


def test_controllers_give_the_stages_and_one_without_lights_gives_none():
    tail = controller(1, "sn") + controller(2, ["yield"]) + controller(3, "we")
    assert stages(build_roads(crossroads(LIGHTS, tail), "test")) == [1, 0, 1, 0]


def test_lights_that_share_an_id_stay_apart():
    roads = build_roads(crossroads([signal(0, 1000001)] * 4), "test")
    assert len(set(roads.signal_ids)) == len(set(stages(roads))) == 4


def test_a_light_stands_where_the_map_puts_it():
    roads = build_roads(crossroads(LIGHTS), "test")
    light = roads.signals[roads.signal_ids.index("w")]
    assert (light.x_m, light.y_m) == pytest.approx((-12, 5), abs=0.01)


def test_an_arrow_governs_its_own_turn():
    arrow = signal("left", 1000011, extra="subtype='10'")
    roads = build_roads(crossroads([LIGHTS[0] + arrow, "", "", ""]), "test")
    assert [roads.signal_ids[lanes_of(roads, road_id)[0].signal] for road_id in (11, 12, 13)] == ["w", "w", "left"]


def test_signs_and_paint_govern_their_approach_and_pedestrian_lights_none():
    paint = "<objects><object name='Stencil_STOP' s='95' t='-1.7'/></objects>"
    roads = build_roads(crossroads([signal(1, 206), signal(2, 205), paint, signal(4, 1000002)]), "test")
    signs = [set(ways_in(roads, arm)["sign"]) for arm in (1, 2, 3, 4)]
    assert signs == [{Sign.STOP}, {Sign.YIELD}, {Sign.STOP}, {Sign.NONE}]
    assert not roads.signal_ids


def test_a_light_between_junctions_is_obeyed():
    roads = build_roads(opendrive(road(1, extra=signal("mid", 1000001, s=40))), "test")
    assert_steerable(roads)
    (governed,) = roads.graph.lanes[roads.graph.lanes["signal"] != NONE]
    assert (governed.lane_id, points_of(roads, governed)[0].x_m) == pytest.approx((-1, 40), abs=0.01)


def test_cars_wait_behind_a_stop_line_or_crosswalk():
    line = "<objects><object name='StopLine' s='97' t='-1.75' hdg='1.5708' length='3.5' width='0'/></objects>"
    corners = "".join(
        f"<cornerLocal u='{u}' v='{v}' z='0'/>" for u, v in [(-2, -4), (2, -4), (2, 4), (-2, 4), (-2, -4)]
    )
    walk = f"<objects><object type='crosswalk' s='97' t='0' hdg='0'><outline>{corners}</outline></object></objects>"
    roads = build_roads(crossroads([line, walk, "", ""]), "test")
    assert [ways_in(roads, arm)[0].stop_line_m for arm in (1, 2, 3)] == pytest.approx([-3.3, -5.3, 0], abs=0.05)


@pytest.mark.parametrize(("high", "low"), [(12, 22), (22, 12)])
def test_a_stated_priority_decides_who_gives_way(high, low):
    roads = build_roads(crossroads(tail=f"<junction id='9'><priority high='{high}' low='{low}'/></junction>"), "test")

    def gives_way(road_id, other_id):
        (lane,) = lanes_of(roads, road_id)
        conflicts = roads.graph.conflicts[lane.first_conflict :][: lane.conflict_count]
        (conflict,) = conflicts[roads.graph.lanes[conflicts["other"]]["road_id"] == other_id]
        return conflict.gives_way

    assert gives_way(low, high) and not gives_way(high, low)

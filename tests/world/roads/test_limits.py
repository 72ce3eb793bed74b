import pytest

from tests.world.roads.sketches import crossroads, lane, lanes_of, opendrive, road, section, signal
from world.roads.compiler import build_roads


def kmh(lanes):
    return (lanes["limit_mps"] * 3.6).round().tolist()


def typed(kind, speed=""):
    return f"<type s='0' type='{kind}'>{speed and f'<speed {speed}/>'}</type>"


def speed_object(value, s):
    return f"<objects><object name='Speed_{value}' s='{s}' t='-5' orientation='-'/></objects>"


@pytest.mark.parametrize(
    ("extra", "verge", "expected"),
    [
        ("", "border", 50),
        (typed("motorway"), "border", 90),
        (typed("motorway", "max='no limit'"), "border", 90),
        (typed("motorway", "max='120' unit='km/h'"), "border", 120),
        (typed("rural"), "border", 70),
        (typed("town", "max='25' unit='mph'"), "sidewalk", 40),
        (typed("town", "max='55' unit='mph'"), "sidewalk", 50),
        (typed("town", "max='55' unit='mph'"), "border", 50),
        (typed("town", "max='8.33'"), "sidewalk", 30),
        (typed("town") + speed_object(90, 1), "sidewalk", 60),
        (typed("town", "max='50' unit='km/h'") + signal(1, 274, 1, extra="value='30'"), "sidewalk", 30),
    ],
)
def test_the_limit_is_a_sign_or_a_believable_record_or_a_default(extra, verge, expected):
    roads = build_roads(opendrive(road(1, section(lane(-1), lane(-2, verge)), extra=extra)), "test")
    assert kmh(roads.graph.lanes) == [expected]


def test_a_sign_holds_from_where_it_stands_on_its_own_side_and_straight_on():
    roads = build_roads(crossroads([speed_object(30, 50), "", "", ""]), "test")
    assert kmh(lanes_of(roads, 1)) == [50, 30]
    assert kmh(lanes_of(roads, 1, 1)) == [50, 50]
    assert [kmh(lanes_of(roads, arm, 1)) for arm in (2, 3, 4)] == [[50], [30], [50]]


def test_a_wide_road_of_no_type_carries_a_motorway_on():
    lanes = section(lane(-1), lane(-2))
    roads = build_roads(opendrive(road(1, lanes, extra=typed("motorway")), road(2, lanes, 100)), "test")
    assert kmh(roads.graph.lanes) == [90] * 4

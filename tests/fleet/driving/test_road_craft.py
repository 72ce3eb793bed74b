import math
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fleet.scene import Action
from tests.fleet.street import Street
from world.roads.network import Meeting, Sign
from world.state import Lamp, Light

CONE = "static.prop.constructioncone"


def approach_to(street, junction_lane):
    return int(street.roads.graph.links[street.lanes[junction_lane].first_previous])


def test_dense_traffic_with_walkers_neither_crashes_nor_jams():
    street = Street("town:2", cars=70, walkers=30).run(300)
    assert not street.of_type("collision") and not street.of_type("relocation")
    assert street.fleet.tally()["distance_m"].min() > 500


@settings(max_examples=5)
@given(seed=st.integers(0, 1000), latency_s=st.sampled_from([0.1, 3.0]))
def test_the_guard_survives_random_actions_in_cars_that_answer_badly(seed, latency_s):
    dice = random.Random(seed)
    physics = {"gain_error": 0.3, "worst_case_gains": True, "lag_s": 0.2}
    street = Street("town:2", 50, 10, seed, lambda _: dice.choice(list(Action)), latency_s, physics).run(90)
    assert street.of_type("override") and not street.of_type("collision")


@pytest.mark.parametrize("name", ["Town01", "Town03", "Town04", "Town05", "Town10HD"])
def test_carla_towns_flow(maps, name):
    street = Street(str(maps / "carla" / f"{name}.xodr"), cars=60, walkers=10).run(120)
    assert not street.of_type("collision") and not street.of_type("relocation")
    assert street.mean_kmh() > 10


def test_cars_that_leave_an_open_map_come_in_again(maps):
    street = Street(str(maps / "other" / "esmini_simple_3way_intersection_lht.xodr"), cars=6).run(120)
    assert {event["reason"] for event in street.of_type("relocation")} == {"left_map"}
    assert len(street.snapshot.actors) == 6 and not street.of_type("collision")


def test_the_same_seed_gives_the_same_traffic():
    first, again, other = (Street("town:2", 30, 5, seed).run(20).snapshot.actors.tolist() for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize(("ignore_lights", "waits"), [(0.0, True), (1.0, False)])
def test_a_driver_waits_at_red_unless_it_ignores_lights(ignore_lights, waits):
    street = Street(traits={"ignore_lights": ignore_lights})
    signalled = np.flatnonzero(street.lanes["signal"] >= 0)
    way = signalled[street.snapshot.lights[street.lanes["signal"][signalled]] == Light.RED][0]
    car, line = street.driver(street.pose(approach_to(street, way), -25), 8.0), street.pose(way, 0)
    assert (max(street.from_pose_m(car, line)[0] for _ in street.ticks(10)) < -2) == waits
    if waits:
        assert street.label(car).lamps & Lamp.BRAKE
        assert any(street.from_pose_m(car, line)[0] > 2 for _ in street.ticks(15))


def test_a_driver_halts_at_a_stop_sign_and_then_goes():
    street = Street()
    way = np.flatnonzero(street.lanes["sign"] == Sign.STOP)[0]
    car, line = street.driver(street.pose(approach_to(street, way), -30), 7.0), street.pose(way, 0)
    track = [(street.speed_mps(car), street.from_pose_m(car, line)[0]) for _ in street.ticks(15)]
    slowest_mps, where_m = min(track)
    assert slowest_mps < 0.3 and -9 < where_m < -2 and track[-1][1] > 3


@pytest.mark.parametrize("wide", [True, False], ids=["next lane", "oncoming lane"])
@pytest.mark.parametrize("blueprint", ["vehicle.tesla.model3", CONE])
def test_a_driver_gets_round_something_that_stands_in_its_lane(wide, blueprint):
    street = Street("town:6")
    lane = street.straight_lane(wide)
    obstacle = street.pose(lane, 40)
    street.stranger(obstacle, blueprint)
    car = street.driver(street.pose(lane, 3), 6.0)
    assert any(street.from_pose_m(car, obstacle)[0] > 15 for _ in street.ticks(60))
    assert not street.of_type("collision") and not street.of_type("relocation")


def test_a_driver_lets_oncoming_traffic_by_before_it_passes():
    street = Street("town:6")
    lane = street.straight_lane(wide=False)
    obstacle = street.pose(lane, 25)
    street.stranger(obstacle, CONE)
    car = street.driver(street.pose(lane, 14))
    oncoming = street.stranger(street.pose(street.lanes[lane].oncoming, -65), speed_mps=8.0, throttle=0.05)
    street.run(0.1)
    while street.from_pose_m(oncoming, obstacle)[0] > 0:
        assert abs(street.run(0.2).from_pose_m(car, obstacle)[1]) < 0.6
    assert any(street.from_pose_m(car, obstacle)[0] > 10 for _ in street.ticks(30))
    assert not street.of_type("collision")


def test_a_driver_stops_behind_a_stranger_who_stamps_on_the_brake():
    street = Street("town:6", traits={"auto_lane_change": 0})
    lane = street.straight_lane(wide=True)
    stranger = street.stranger(street.pose(lane, 22), speed_mps=13.0, throttle=0.06)
    car = street.driver(street.pose(lane, 3), 13.0, "aggressive")
    street.run(2).scripts[stranger] = {"brake": 1.0}
    assert street.run(4).speed_mps(car) < 1.5 and not street.of_type("collision")


@pytest.mark.parametrize("head_start_m", range(-8, 9, 4))
def test_a_driver_with_right_of_way_avoids_a_stranger_who_does_not_stop(head_start_m):
    street = Street(traits={"auto_lane_change": 0})
    lanes, graph = street.lanes, street.roads.graph
    minor, conflict = next(
        (way, conflict)
        for way in np.flatnonzero((lanes["sign"] == Sign.STOP) & (lanes["turn"] == 0))
        for conflict in graph.conflicts[lanes[way].first_conflict :][: lanes[way].conflict_count]
        if conflict.meeting == Meeting.CROSS and lanes[conflict.other].turn == 0 and not lanes[conflict.other].sign
    )
    start = street.pose(approach_to(street, minor), conflict.enter_m - 40 + head_start_m)
    street.stranger(start, speed_mps=9.0, throttle=0.04)
    street.driver(street.pose(approach_to(street, conflict.other), conflict.other_enter_m - 40), 9.0)
    assert not street.run(9).of_type("collision")


@pytest.mark.parametrize(("aside_m", "turn_rad", "stops"), [(3.5, -math.pi / 2, True), (3.0, 0.0, False)])
def test_a_driver_yields_to_a_walker_who_crosses_but_not_to_one_on_the_pavement(aside_m, turn_rad, stops):
    street = Street("town:6")
    lane = street.straight_lane(wide=False)
    kerb = street.pose(lane, 28, aside_m)
    street.stranger(kerb, "walker.pedestrian.0001", heading_rad=kerb.yaw_rad + turn_rad, speed_mps=1.2)
    car = street.driver(street.pose(lane, 2), 8.0)
    assert (min(street.speed_mps(car) for _ in street.ticks(5)) < 5.0) == stops
    assert not street.of_type("collision")


def test_the_road_clears_after_a_crash_and_the_fleet_keeps_its_size():
    street = Street("town:2", cars=40, model=lambda seen: Action.SPEED_UP if seen.t_s < 25 else None, guard=False)
    street.run(150)
    before_m = street.fleet.tally()["distance_m"]
    assert street.of_type("collision")
    assert (street.run(90).fleet.tally()["distance_m"] - before_m > 20).tolist() == [True] * 40

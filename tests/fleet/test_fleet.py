import math
from collections import Counter

import numpy as np
import pytest

from fleet.errors import BadFleetInput
from fleet.inbox import ChangeLane, Instruct, SetPersona, SetRoute, SetTrait
from tests.fleet.street import Street
from world.state import Lamp


def test_a_small_fleet_has_the_mix_that_was_asked_for():
    street = Street("town:2", cars=8, personas="Expert:3, reckless:1").run(0.1)
    assert Counter(event["persona"] for event in street.of_type("spawn")) == {"expert": 6, "reckless": 2}


def test_more_cars_than_the_map_holds_is_refused():
    with pytest.raises(BadFleetInput, match=r"holds at most \d+ cars, not 5000"):
        Street("town:2", cars=5000)


def test_a_car_that_vanishes_is_replaced_and_keeps_its_totals():
    street = Street("town:2", cars=10).run(5)
    gone = street.fleet.driver_ids[3]
    street.world.remove([gone])
    street.run(5)
    assert [event["actor_id"] for event in street.of_type("vanished")] == [gone]
    assert len(street.fleet.driver_ids) == 10 and gone not in street.fleet.driver_ids
    assert street.fleet.tally()["id"].tolist() == list(range(gone - 3, gone + 8))


def test_a_driver_follows_a_route_through_its_stops():
    street = Street(cars=1).run(0.1)
    car, plain = (
        street.fleet.driver_ids[0],
        np.flatnonzero((street.lanes["junction"] < 0) & (street.lanes["length_m"] > 40)),
    )
    stops = [street.pose(lane, 20)[:2] for lane in plain[[3, -5]]]
    street.fleet.inbox.append(SetRoute(car, tuple(stops)))
    reached = [(street.actor(car).x_m, street.actor(car).y_m) for _ in street.ticks(400) if street.tick.events]
    assert len(street.of_type("arrived")) == 2
    assert all(min(math.dist(stop, place) for place in reached) < 20 for stop in stops)


def test_traits_can_be_set_for_one_driver_and_for_all():
    street = Street(cars=12).run(0.1)
    fast, *others = street.fleet.driver_ids
    street.fleet.inbox.extend([SetTrait(None, "speed_kmh", 12), SetTrait(fast, "speed_kmh", 30)])
    speeds = np.array([[street.speed_mps(car) * 3.6 for car in (fast, *others)] for _ in street.ticks(40)]).max(axis=0)
    assert speeds[0] > 25 and speeds[1:].max() < 16


def test_an_ordered_lane_change_waits_for_its_gap():
    street = Street("town:6", traits={"keep_right": 0})
    lane = street.straight_lane(wide=True)
    street.stranger(street.pose(street.lanes[lane].left, 10))
    start = street.pose(lane, 8)
    car = street.driver(start)
    street.fleet.inbox.append(ChangeLane(car, to_left=True))
    assert street.run(1).from_pose_m(car, start)[1] > -0.5
    assert street.run(7).from_pose_m(car, start)[1] < -3 and not street.of_type("collision")


@pytest.mark.parametrize(
    ("order", "complaint"),
    [
        (lambda car: SetPersona(car, "agressive"), "did you mean 'aggressive'"),
        (lambda car: SetTrait(car, "time_gap_s", -1), "from 0.3 to 5"),
        (lambda car: SetRoute(car, ((1e5, 0.0),)), "no road within"),
        (lambda car: Instruct(car + 99, "Go."), "not one of the fleet's cars"),
    ],
)
def test_an_impossible_input_is_refused_with_the_cause(order, complaint):
    street = Street("town:2", cars=1).run(0.1)
    with pytest.raises(BadFleetInput, match=complaint):
        street.fleet.check(order(street.fleet.driver_ids[0]))


def test_traffic_gathers_around_an_ego_but_never_appears_near_it():
    street = Street("town:6", ego_dense_m=200, ego_clear_m=60)
    centre = street.pose(street.straight_lane(wide=True), 20)
    street.stranger(centre, role="hero")
    street.run(0.1).fleet.fill(25, 0)
    arrivals_m, moved = [], []
    for _ in street.ticks(120):
        moved += [event["actor_id"] for event in street.tick.events if event["type"] == "spawn"]
        arrivals_m += [math.hypot(*street.from_pose_m(car, centre)) for car in moved]
        moved = [event["actor_id"] for event in street.tick.events if event["type"] == "relocation"]
    assert len(arrivals_m) > 30 and min(arrivals_m) > 58
    assert np.median([math.hypot(*street.from_pose_m(car, centre)) for car in street.fleet.driver_ids]) < 200
    assert not street.of_type("collision")


def test_headlights_come_on_in_the_dark_and_in_fog():
    street = Street("town:2", cars=3).run(0.1)
    assert not (street.tick.controls["lamps"] & Lamp.LOW_BEAM).any()
    assert (street.fleet.tick(street.snapshot._replace(dark=True)).controls["lamps"] & Lamp.LOW_BEAM).all()
    assert (street.fleet.tick(street.snapshot._replace(foggy=True)).controls["lamps"] & Lamp.FOG).all()

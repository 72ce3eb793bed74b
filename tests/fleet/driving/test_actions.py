import itertools

import pytest

from fleet.inbox import Instruct
from fleet.scene import Action, Ego, Junction, Leader, Source
from tests.fleet.street import Street
from world.state import Lamp


def lone_driver(model, speed_mps=10.0, **options):
    street = Street("town:6", model=model, traits={"keep_right": 0}, **options)
    street.start = street.pose(street.straight_lane(wide=True), 2)
    return street, street.driver(street.start, speed_mps)


def test_always_stop_stops_the_fleet_and_nobody_is_moved_for_it():
    street = Street("town:2", cars=30, model=lambda _: Action.STOP).run(200)
    assert max(map(street.speed_mps, street.fleet.driver_ids)) == 0 and not street.of_type("relocation")


@pytest.mark.parametrize("guard", [True, False])
def test_always_speed_up_crashes_only_without_the_guard(guard):
    street = Street("town:2", cars=40, model=lambda _: Action.SPEED_UP, guard=guard).run(60)
    assert bool(street.of_type("collision")) != guard
    assert {"vehicle", "light"} <= {event["reason"] for event in street.of_type("override")} or not guard
    assert guard or not street.of_type("override")


def test_the_speed_actions_rank_as_their_names_say():
    speeds = []
    for action in (Action.STOP, Action.SPEED_DOWN, Action.MAINTAIN_SPEED, Action.SPEED_UP):
        street, car = lone_driver(lambda _, action=action: action, 8.0, latency_s=0.05)
        speeds.append(street.run(5).speed_mps(car))
    assert speeds[0] < 0.1 and all(slower + 1.5 < faster for slower, faster in itertools.pairwise(speeds))
    assert speeds[2] == pytest.approx(8.0, abs=1.0)


def test_a_lane_change_is_indicated_and_made_once():
    street, car = lone_driver(lambda seen: Action.LANE_CHANGING_LEFT if len(street.observations) == 1 else None, 8.0)
    assert any(street.label(car).lamps & Lamp.LEFT_BLINKER for _ in street.ticks(2))
    assert street.run(4).from_pose_m(car, street.start)[1] == pytest.approx(-3.5, abs=0.5)


def test_a_lane_change_with_nowhere_to_go_is_refused_with_the_reason():
    street, car = lone_driver(lambda _: Action.LANE_CHANGING_RIGHT)
    assert abs(street.run(3).from_pose_m(car, street.start)[1]) < 0.5
    assert street.of_type("refused")[0]["reason"] == "no_lane"


def test_an_answer_is_fresh_then_held_for_three_seconds_then_dropped():
    street, car = lone_driver(lambda seen: Action.SPEED_DOWN if len(street.observations) == 1 else None)
    sources = [street.label(car).source for _ in street.ticks(9)]
    spells = [(source, len(list(ticks))) for source, ticks in itertools.groupby(sources)]
    assert [source for source, _ in spells] == [Source.DEFAULT, Source.FRESH, Source.HELD, Source.DEFAULT]
    assert spells[1][1] <= (2.0 + 0.2 + 0.5) / 0.05 + 1 and spells[2][1] == pytest.approx(60, abs=1)


def test_drivers_are_due_on_a_change_of_scene_and_at_least_every_interval():
    street = Street("town:2", cars=20, model=lambda _: Action.NORMAL_BEHAVIOR).run(60)
    for car in street.fleet.driver_ids:
        own = [seen for seen in street.observations if seen.driver_id == car]
        for before, after in itertools.pairwise(own):
            assert after.t_s - before.t_s < 2.0 + 0.26
            assert after.scene_changed == (after.scene.bands != before.scene.bands)
    assert {Junction.RED, Junction.GREEN} <= {seen.scene.bands.junction for seen in street.observations}
    assert Leader.STOPPED in {seen.scene.bands.leader for seen in street.observations}


def test_a_briefed_driver_sees_the_ego_and_cuts_in_where_others_would_not():
    offsets_m = []
    for brief in (False, True):
        street, car = lone_driver(lambda _: Action.LANE_CHANGING_LEFT, latency_s=0.05)
        lane = street.straight_lane(wide=True)
        street.world.relocate(car, street.pose(lane, 10), 10.0)
        street.stranger(street.pose(street.lanes[lane].left, 2), speed_mps=10.0, role="hero", throttle=0.06)
        street.fleet.inbox.append(Instruct(car, "Cut in.", brief))
        offsets_m.append(street.run(1.6).from_pose_m(car, street.start)[1])
        assert street.observations[0].instruction == "Cut in."
        assert Ego.LEFT_BEHIND in {seen.scene.bands.ego for seen in street.observations}
    assert offsets_m[0] > -0.5 and offsets_m[1] < -1.5

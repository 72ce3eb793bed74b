"""Who was at fault, whether braking would have helped, and what counts as one incident."""

import pytest

from surreal_async import load_config, open_session
from surreal_async.stress.incidents import Watch
from surreal_async.stress.recorded import faults_in
from surreal_async.stress.streets import Streets
from tests.surreal_async.stress.scenes import (
    beside_straight,
    crosses,
    crossing,
    drives,
    incidents,
    play,
    steps_out,
    streets,
)

# Fault must not depend on who is under test. With None, nobody is.
whoever_is_the_ego = pytest.mark.parametrize("ego", [0, 1, None])


def verdict(scripts, **scene):
    watch, ids = play(scripts, **scene)
    (incident,) = incidents(watch)
    assert incident.contact
    return incident.kind, ids.index(incident.at_fault_id) if incident.at_fault_id else None


@whoever_is_the_ego
def test_a_rear_end_is_the_followers_fault_even_if_the_leader_brakes_hard(ego):
    assert verdict([drives(0, 10), drives(15, 10, brakes_s=2)], ego=ego) == ("rear_end", 0)


@whoever_is_the_ego
@pytest.mark.parametrize("aside_m", [-3.5, 3.5])
def test_a_close_cut_in_is_the_fault_of_the_one_who_changed_lane(ego, aside_m):
    assert verdict([drives(0, 12), drives(18, 7, aside_m=aside_m, merges_s=1.5)], ego=ego) == ("cut_in", 1)


def test_a_lane_change_that_left_ample_room_does_not_excuse_the_follower():
    assert verdict([drives(0, 10), drives(32, 5, aside_m=-3.5, merges_s=0.5)]) == ("rear_end", 0)


@whoever_is_the_ego
@pytest.mark.parametrize("runner", [0, 1])
def test_the_one_who_ran_the_red_light_is_at_fault(ego, runner):
    ways = crossing(signalled=True)
    red = [streets().lanes[ways[runner][0]].signal]
    assert verdict([crosses(*way) for way in ways], ego=ego, red=red) == ("red_light", runner)


def test_nobody_is_singled_out_when_both_ran_a_red_light():
    ways = crossing(signalled=True)
    red = [streets().lanes[lane].signal for lane, _ in ways]
    assert verdict([crosses(*way) for way in ways], red=red) == ("red_light", None)


@whoever_is_the_ego
@pytest.mark.parametrize("at_s", [3.8, 4.2])
def test_the_one_who_had_to_give_way_is_at_fault_whoever_hit_whom(ego, at_s):
    minor, major = crossing(signalled=False)
    assert verdict([crosses(*minor, at_s), crosses(*major)], ego=ego) == ("failure_to_yield", 0)


@pytest.mark.parametrize("ego", [0, None])
@pytest.mark.parametrize(("leaves_s", "at_fault"), [(4.3, 1), (0.2, 0)])
def test_a_walker_is_at_fault_for_stepping_out_late_and_the_car_if_it_had_time(ego, leaves_s, at_fault):
    assert verdict([drives(0, 10), steps_out(60, leaves_s)], ego=ego, walkers=[1]) == ("walker", at_fault)


# From 10 m/s, 0.5 s and then 6 m/s2 take 13.3 m. The bumper would reach the walker at 5.75 s.
@pytest.mark.parametrize(("room_m", "avoidable"), [(15.0, True), (11.5, False)])
def test_avoidable_means_that_the_stopping_distance_was_there_when_the_hazard_came(room_m, avoidable):
    watch, _ = play([drives(0, 10), steps_out(60, 5.75 - room_m / 10 - 0.85)], walkers=[1])
    (incident,) = incidents(watch)
    assert incident.avoidable == avoidable
    assert incident.impact_mps == pytest.approx(10, abs=0.3)
    assert incident.response.warning_s == pytest.approx(room_m / 10, abs=0.15)
    assert incident.response.braked_after_s is None


def test_the_ego_could_not_avoid_being_hit_from_behind():
    (incident,) = incidents(play([drives(0, 10), drives(20, 5)], ego=1)[0])
    assert incident.contact and not incident.avoidable and incident.response is None


def test_a_near_miss_has_its_least_time_to_collision_and_the_egos_response():
    watch, ids = play([drives(0, 10, brakes_s=3, brake_mps2=5), drives(0, 0, aside_m=7), drives(47.8, 0)])
    (incident,) = incidents(watch)
    # The gap is 3 m at rest, so gap / speed = 3 / v + v / 10, whose least value is 1.1 s.
    assert (incident.other_id, incident.contact, incident.impact_mps) == (ids[2], False, None)
    assert incident.least_ttc_s == pytest.approx(1.1, abs=0.08)
    assert incident.response.braked_after_s == pytest.approx(3, abs=0.1)


def test_post_encroachment_time_is_that_between_one_leaving_a_spot_and_the_other_reaching_it():
    watch, _ = play([drives(0, 10, brakes_s=2.4, brake_mps2=2), drives(20, 10, brakes_s=1)], seconds=2.9)
    (incident,) = incidents(watch)
    assert incident.pet_s == pytest.approx((20 - 4.8) / 10, abs=0.15)


def test_running_into_a_queue_is_one_incident():
    assert verdict([drives(0, 10), drives(40, 0), drives(47, 0)]) == ("rear_end", 0)


def test_passing_and_following_are_no_incidents():
    assert not incidents(play([drives(0, 10), drives(14, 10), drives(30, 3, aside_m=-3.5)])[0])


def touches(*moments):
    """A car that is against the ego's side at each (time, metres along), and otherwise well away."""

    def script(t_s):
        along_m = next((along_m for at_s, along_m in moments if at_s <= t_s < at_s + 0.2), None)
        return beside_straight(along_m, 1.5) if along_m is not None else beside_straight(0, 20 + moments[0][0] * 3), 0.0

    return script


@pytest.mark.parametrize(
    ("speed_mps", "others", "contacts"),
    [
        (10, [touches((1, 10), (4, 40))], 1),  # the same actor within 5 s
        (10, [touches((1, 10), (7, 70))], 2),
        (1, [touches((1, 1)), touches((4, 4))], 1),  # another actor within 5 m
        (1, [touches((1, 1)), touches((7, 7))], 2),
    ],
)
def test_contacts_are_merged_as_in_scenario_runner(speed_mps, others, contacts):
    watch, _ = play([drives(0, speed_mps), *others], past_contact=True)
    assert sum(incident.contact for incident in incidents(watch)) == contacts


async def test_a_run_folder_gives_the_verdicts_that_watching_it_gave(tmp_path):
    llm = {"provider": "simulated", "simulated": {"latency_s": 0, "settings": {"random": "true"}}}
    run = {"map": "town:2", "vehicles": 40, "duration_s": 25, "rounds": 1, "clock": "lockstep", "out": tmp_path}
    async with open_session(load_config(llm=llm, fleet={"guard": False}, measure_humanness=False, **run)) as session:
        watch = Watch(Streets(session.world.roads))
        session.hooks.append(lambda snapshot, _: watch.add(snapshot))
        await session.run()
    recorded = faults_in(tmp_path)
    assert len(recorded) == session.summary()["collisions"] >= 3
    assert recorded == [{key: getattr(incident, key) for key in recorded[0]} for incident in incidents(watch)]

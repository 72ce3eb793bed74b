import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleet.driving.walkers import Crowd
from fleet.errors import BadFleetInput
from fleet.fleet import Fleet
from fleet.options import FleetOptions
from world.embedded.world import NO_CONTROLS, EmbeddedWorld
from world.roads.load import load_roads
from world.roads.network import NONE, WALKWAY
from world.state import Kind, Light, Pose

CAR = "vehicle.tesla.model3"
KERB_M = 5.0
FAR_M = 2000.0  # the lone crossing lies here, away from the town's lanes


@pytest.fixture(scope="module")
def town():
    return load_roads("town:2")


@pytest.fixture(scope="module")
def lone_crossing(town):
    """A crossing along y, with a stub of pavement at each end."""
    nodes = np.array([(FAR_M, y, 0) for y in (-KERB_M - 6, -KERB_M, KERB_M, KERB_M + 6)], np.float32)
    ways = np.array([(0, 1, 2, False), (1, 2, 3, True), (2, 3, 2, False)], WALKWAY)
    return replace(town, walk_nodes=nodes, walkways=ways)


def crowded(roads, count, careless_share=0.0, seed=0):
    world, crowd = EmbeddedWorld(roads), Crowd(roads, seed, careless_share)
    crowd.fill(world, count)
    return world, crowd


def frames(world, crowd, seconds, lights=None):
    for _ in range(round(seconds / 0.05)):
        seen = world.snapshot()
        if lights is not None:
            seen = seen._replace(lights=np.full_like(seen.lights, lights))
        yield world.step(crowd.steer(seen))


def walkers(snapshot):
    return snapshot.actors[snapshot.actors["kind"] == Kind.WALKER]


def lanes_under(roads, actors, margin_m=0.0):
    """The lane under each of the actors that is on one."""
    points = roads.graph.points
    apart_m = np.hypot(actors["x_m"][:, None] - points["x_m"], actors["y_m"][:, None] - points["y_m"])
    return roads.graph.lanes[points["lane"][apart_m.argmin(axis=1)[apart_m.min(axis=1) < 1.75 + margin_m]]]


def lanes_trodden(roads, careless_share, lights):
    world, crowd = crowded(roads, 60, careless_share)
    seen = list(frames(world, crowd, 150, lights))[::40]
    return np.concatenate([lanes_under(roads, snapshot.actors) for snapshot in seen])


def test_walkers_keep_going_at_human_speeds(town):
    world, crowd = crowded(town, 80)
    seen = np.array([snapshot.actors for snapshot in frames(world, crowd, 200)])
    speeds_mps = np.hypot(seen["vx_mps"], seen["vy_mps"])
    assert seen[-1]["id"].tolist() == crowd.ids
    assert len(crowd.ids) == 80
    assert 1.2 < np.median(speeds_mps) < 1.5
    assert speeds_mps.max() < 2.3
    assert speeds_mps.mean(axis=0).min() > 0.4


def test_a_seed_decides_the_walk(town):
    first, again, other = (list(frames(*crowded(town, 20, 0.5, seed), 30))[-1].actors for seed in (1, 1, 2))
    assert first.tolist() == again.tolist() != other.tolist()


def test_careful_walkers_cross_only_at_junctions_and_not_against_flowing_traffic(town):
    on_red, on_green = lanes_trodden(town, 0, Light.RED), lanes_trodden(town, 0, Light.GREEN)
    assert (on_red["junction"] != NONE).all()
    assert (on_red["signal"] != NONE).sum() > 20
    assert (on_green["signal"] == NONE).all()


def test_careful_walkers_set_off_early_in_the_traffics_red(town):
    world, crowd = crowded(town, 100)
    list(frames(world, crowd, 60, Light.GREEN))
    seen = list(frames(world, crowd, 50, Light.RED))[::20]
    crossing = [(lanes_under(town, snapshot.actors)["signal"] != NONE).sum() for snapshot in seen]
    assert crossing[4] > 5
    assert not any(crossing[24:])


def test_careless_walkers_ignore_lights_and_cross_mid_block(town):
    lanes = lanes_trodden(town, 1, Light.GREEN)
    assert (lanes["signal"] != NONE).any()
    assert (lanes["junction"] == NONE).any()


def test_waiting_walkers_stand_clear_of_the_lane(town):
    world, crowd = crowded(town, 100)
    actors = list(frames(world, crowd, 120, Light.GREEN))[-1].actors
    waiting = actors[np.hypot(actors["vx_mps"], actors["vy_mps"]) < 0.01]
    assert len(waiting) > 10
    assert len(lanes_under(town, waiting, margin_m=0.9)) == 0


@pytest.mark.parametrize("careless_share", [0, 1])
@pytest.mark.parametrize("speed_mps", [4, 14, 28])
def test_nobody_steps_out_where_a_driver_could_not_stop(lone_crossing, careless_share, speed_mps):
    world, crowd = crowded(lone_crossing, 4, careless_share)
    car = world.spawn_blueprint(CAR, Pose(0, 0, 0, 0))
    was_out, steps_out = np.zeros(4, bool), 0
    for snapshot in frames(world, crowd, 400):
        ahead_m = speed_mps * (20 - snapshot.t_s % 23)
        world.relocate(car, Pose(FAR_M - ahead_m, 0, 0, 0), speed_mps)
        out = abs(walkers(snapshot)["y_m"]) < KERB_M - 0.7
        if (out & ~was_out).any():
            steps_out += 1
            assert ahead_m < 0 or ahead_m > speed_mps + speed_mps**2 / 8
        was_out = out
    assert steps_out > 5


def test_a_busy_crossing_leaves_long_gaps_for_cars(lone_crossing):
    world, crowd = crowded(lone_crossing, 6)
    free = np.array([(abs(snapshot.actors["y_m"]) > KERB_M - 1).all() for snapshot in frames(world, crowd, 300)])
    spells_s = np.diff(np.flatnonzero(np.diff(free))) * 0.05
    in_use_s, free_s = spells_s[::2], spells_s[1::2]
    assert len(in_use_s) > 4
    assert in_use_s.max() < 18
    assert free_s.min() > 14


def test_a_walker_goes_round_a_car_that_stops_on_the_crossing(lone_crossing):
    world, crowd = crowded(lone_crossing, 1)
    side = next(y for s in frames(world, crowd, 60) if abs(y := s.actors[0].y_m) < KERB_M - 1)
    assert world.spawn_blueprint(CAR, Pose(FAR_M, 0, 0, 0))
    seen = list(frames(world, crowd, 16))
    assert not any(len(snapshot.contacts) for snapshot in seen)
    assert any(walkers(snapshot)[0].y_m * np.sign(side) < 1 - KERB_M for snapshot in seen)


def test_nobody_starts_across_while_a_car_stands_on_the_crossing(lone_crossing):
    world, crowd = crowded(lone_crossing, 4, careless_share=0.5)
    world.spawn_blueprint(CAR, Pose(FAR_M, 0, 0, 0))
    assert all((abs(walkers(snapshot)["y_m"]) > KERB_M - 0.7).all() for snapshot in frames(world, crowd, 100))


@given(yaw_rad=st.floats(-math.pi, math.pi), aside_m=st.floats(-3, 3), cars=st.integers(1, 2))
def test_a_darting_walker_gets_round_standing_cars_untouched(town, yaw_rad, aside_m, cars):
    world, crowd = crowded(town, 0)
    for place in range(cars):
        world.spawn_blueprint(
            CAR, Pose(aside_m + 5.5 * place * math.cos(yaw_rad), 5.5 * place * math.sin(yaw_rad), 0, yaw_rad)
        )
    crowd.dart(crowd.place(world, Pose(0, -12, 0, 0)), 0, 12)
    seen = list(frames(world, crowd, 20))
    assert not any(len(snapshot.contacts) for snapshot in seen)
    assert math.hypot(walkers(seen[-1])[0].x_m, walkers(seen[-1])[0].y_m - 12) < 1


def test_walkers_and_the_fleet_share_a_town_with_no_contact(town):
    world = EmbeddedWorld(town)
    fleet = Fleet(world, FleetOptions(careless_walker_share=0.5), 0, None)
    fleet.fill(30, 80)
    seen = [world.step(fleet.tick(world.snapshot()).controls) for _ in range(3000)]
    assert not any(len(snapshot.contacts) for snapshot in seen)
    assert sum(len(lanes_under(town, walkers(snapshot))) for snapshot in seen[::100]) > 20


def test_a_placed_walker_stands_until_sent_and_is_no_part_of_the_count(town):
    world, crowd = crowded(town, 0)
    walker = crowd.place(world, Pose(FAR_M, 0, 0, 0))
    assert crowd.place(world, Pose(FAR_M, 0, 0, 0)) is None
    crowd.fill(world, 2)
    assert len(crowd.ids) == 3
    assert list(frames(world, crowd, 2))[-1].actors[0].x_m == FAR_M
    with pytest.raises(BadFleetInput, match="no walker 999"):
        crowd.dart(999, 0, 0)
    with pytest.raises(BadFleetInput, match="cannot dart"):
        crowd.dart(walker, math.nan, 0)


def test_walkers_that_have_not_appeared_are_kept_and_those_that_vanish_are_replaced(town):
    world, crowd = crowded(town, 5)
    assert len(crowd.steer(world.snapshot())) == 0
    assert len(crowd.steer(world.step(NO_CONTROLS))) == 5
    gone, *staying = crowd.ids
    world.remove([gone])
    assert crowd.steer(world.step(NO_CONTROLS))["id"].tolist() == staying == crowd.ids
    crowd.fill(world, 5)
    assert len(crowd.steer(world.step(NO_CONTROLS))) == 5


def test_too_many_walkers_for_the_pavements_are_refused(town, lone_crossing):
    with pytest.raises(BadFleetInput, match="at most 6 walkers"):
        crowded(lone_crossing, 7)
    with pytest.raises(BadFleetInput, match="no pavements"):
        crowded(replace(town, walk_nodes=town.walk_nodes[:0], walkways=town.walkways[:0]), 1)

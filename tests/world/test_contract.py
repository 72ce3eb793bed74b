"""What every `World` promises. Set SURREAL_TEST_CARLA=HOST:PORT to hold a real, otherwise empty, server to it."""

import math
import os
from contextlib import closing

import numpy as np
import pytest

from tests.world.serving import HOST, actor, controls, on_straight, run, speed
from world.carla_backend.connection import connect
from world.carla_backend.owner import CarlaOwner
from world.embedded.world import NO_CONTROLS, EmbeddedWorld
from world.errors import WorldError
from world.options import CarlaOptions
from world.state import ACTOR, Kind, Light, Spawn


@pytest.fixture(params=["embedded", "carla"])
def world(request, town):
    if request.param == "embedded":
        made = EmbeddedWorld(town)
    else:
        address = os.environ.get("SURREAL_TEST_CARLA") or f"{HOST}:{request.getfixturevalue('server').port}"
        host, port = address.rsplit(":", 1)
        made = CarlaOwner(connect(host, int(port), CarlaOptions(timeout_s=30)))
    with closing(made):
        yield made


def settled(world, along_m=5.0, kind=Kind.VEHICLE, seed=0):
    (actor_id,) = world.spawn([Spawn(kind, on_straight(world.roads, along_m), seed)])
    run(world, NO_CONTROLS, 1.0)
    return actor_id


def test_each_step_is_one_frame_of_the_fixed_length(world):
    before = world.snapshot()
    after = world.step(NO_CONTROLS)
    assert after.frame == before.frame + 1 == world.snapshot().frame
    assert after.t_s - before.t_s == pytest.approx(0.05, abs=1e-6) == after.dt_s
    assert after.actors.dtype == ACTOR


def test_a_car_shows_from_the_next_frame_and_comes_to_rest_where_it_was_put(world):
    pose = on_straight(world.roads, 10)
    (car,) = world.spawn([Spawn(Kind.VEHICLE, pose, 1)])
    assert car not in world.snapshot().actors["id"]
    assert car in world.step(NO_CONTROLS).actors["id"]
    row = actor(run(world, NO_CONTROLS, 1.0), car)
    assert (row.x_m, row.y_m, row.z_m) == pytest.approx(pose[:3], abs=0.3)
    assert math.cos(row.yaw_rad - pose.yaw_rad) > 0.999
    assert (row.kind, row.ego, row.dormant) == (Kind.VEHICLE, False, False)


def test_a_taken_spot_gives_none_and_spares_the_rest(world):
    requests = [Spawn(Kind.VEHICLE, on_straight(world.roads, along_m), 0) for along_m in (5, 6, 20)]
    first, refused, last = world.spawn(requests)
    assert refused is None
    assert world.step(NO_CONTROLS).actors["id"].tolist() == [first, last]


def test_ids_are_never_used_again(world):
    first = settled(world)
    world.remove([first])
    assert first not in world.step(NO_CONTROLS).actors["id"]
    assert settled(world) > first


def test_the_model_is_an_ordinary_car_chosen_by_the_seed(world):
    cars = [settled(world, along_m, seed=seed) for along_m, seed in ((5, 1), (15, 1), (25, 2))]
    first, same, other = map(world.model, cars)
    assert (first.blueprint, first.colour) == (same.blueprint, same.colour) != (other.blueprint, other.colour)
    assert 2 < first.length_m == pytest.approx(actor(world.snapshot(), cars[0]).length_m) and first.length_m <= 5.3
    assert 0.5 < first.wheelbase_m / first.length_m < 0.75
    assert first.max_steer_rad == pytest.approx(math.radians(70), abs=0.2)
    assert 0.5 < np.interp(15.0, *zip(*first.steering_curve, strict=True)) < 0.9
    with pytest.raises(WorldError, match="no actor"):
        world.model(cars[-1] + 1000)


def test_throttle_acts_at_once_and_stays_in_force_until_the_brake(world):
    car = settled(world)
    world.step(controls(car, throttle=0.8))
    assert 2.5 < speed(actor(run(world, NO_CONTROLS, 1.5), car)) < 8
    assert speed(actor(run(world, controls(car, brake=1.0), 2.0), car)) < 0.05


@pytest.mark.parametrize("side", [1, -1])
def test_positive_steer_turns_right(world, side):
    car = settled(world)
    start = actor(world.snapshot(), car)
    before = actor(run(world, controls(car, throttle=0.5, steer=0.1 * side), 1.5), car)
    after = actor(world.step(NO_CONTROLS), car)
    right_m = (after.y_m - start.y_m) * math.cos(start.yaw_rad) - (after.x_m - start.x_m) * math.sin(start.yaw_rad)
    assert right_m * side > 0.05 and after.yaw_rate_radps * side > 0.03
    turn_rad = math.remainder(after.yaw_rad - before.yaw_rad, math.tau)
    assert after.yaw_rate_radps == pytest.approx(turn_rad / 0.05, rel=0.05)


def test_controls_for_unknown_ids_are_skipped(world):
    car = settled(world)
    rows = controls(car, throttle=0.8).repeat(2)
    rows["id"][0] = car + 1000
    assert speed(actor(run(world, rows, 1.0), car)) > 1


def test_a_snapshot_is_never_written_again(world):
    car = settled(world)
    snapshot = world.step(controls(car, throttle=1.0))
    kept = snapshot.actors.tolist(), snapshot.lights.tolist()
    run(world, controls(car, brake=1.0), 16.0)
    assert (snapshot.actors.tolist(), snapshot.lights.tolist()) == kept


def test_a_relocated_car_is_there_on_the_next_frame_at_speed(world):
    car, pose = settled(world), on_straight(world.roads, 30)
    world.relocate(car, pose, 5.0)
    row = actor(world.step(NO_CONTROLS), car)
    assert math.dist((row.x_m, row.y_m), pose[:2]) < 0.5
    assert speed(row) == pytest.approx(5.0, abs=0.7) and abs(row.yaw_rate_radps) < 0.1


def test_a_walker_goes_by_heading_and_speed(world):
    walker = settled(world, kind=Kind.WALKER)
    pose = on_straight(world.roads, 5)
    row = actor(run(world, controls(walker, heading_rad=pose.yaw_rad, speed_mps=1.5), 2.0), walker)
    assert (row.vx_mps, row.vy_mps) == pytest.approx(
        (1.5 * math.cos(pose.yaw_rad), 1.5 * math.sin(pose.yaw_rad)), abs=0.2
    )
    assert row.kind == Kind.WALKER and row.z_m == pytest.approx(pose.z_m, abs=0.2)
    assert speed(actor(run(world, controls(walker), 1.0), walker)) < 0.05


def test_a_crash_is_reported_with_its_speed(world):
    behind, ahead = settled(world, 5), settled(world, 20)
    snapshot, rows = world.snapshot(), controls(behind, throttle=0.8)
    for _ in range(200):
        before, snapshot = snapshot, world.step(rows)
        if len(snapshot.contacts):
            break
    (contact,) = snapshot.contacts
    assert (contact.actor_id, contact.other_id) == (behind, ahead)
    assert contact.impact_mps == pytest.approx(speed(actor(before, behind)), abs=0.5) and contact.impact_mps > 4


def test_lights_take_turns_and_each_gets_green(world):
    signals = world.roads.signals
    seen = np.array([world.step(NO_CONTROLS).lights for _ in range(20 * 65)])
    assert seen.shape[1] == len(world.roads.signal_ids) > 0
    assert all((seen == light).any(axis=0).all() for light in (Light.RED, Light.YELLOW, Light.GREEN))
    for lights in np.unique(seen, axis=0):
        going = set(signals[["group", "stage"]][lights != Light.RED].tolist())
        assert len(going) == len({group for group, _ in going})


def test_closing_twice_is_safe(world):
    car = settled(world)
    world.close()
    world.close()
    assert car not in run(world, NO_CONTROLS, 0.2).actors["id"]

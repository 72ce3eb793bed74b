import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.world.serving import actor, controls, on_lane, run, speed
from world.boxes import Box, overlap
from world.embedded.bodies import GRIP_MPS2
from world.embedded.contacts import find_contacts, grid_for
from world.embedded.world import NO_CONTROLS, EmbeddedWorld
from world.errors import BadWorldInput
from world.options import EmbeddedOptions
from world.roads.load import load_roads
from world.state import ACTOR, CONTROL, FULL_THROTTLE_MPS2, ROLLING_DRAG_MPS2, Kind, Light, Pose, Spawn

CAR = "vehicle.tesla.model3"
EXACT = EmbeddedOptions(gain_error=0, lag_s=0)


def car_at(world, x_m=0.0, y_m=0.0, yaw_deg=0.0, speed_mps=0.0, z_m=0.0):
    pose = Pose(9000 + x_m, y_m, z_m, math.radians(yaw_deg))  # far from every road
    car = world.spawn_blueprint(CAR, pose)
    world.relocate(car, pose, speed_mps)
    return car


def test_throttle_gives_the_stated_acceleration_and_fades_at_speed(town):
    world = EmbeddedWorld(town, options=EXACT)
    car = car_at(world)
    early = speed(actor(run(world, controls(car, throttle=1), 1), car))
    assert early == pytest.approx(FULL_THROTTLE_MPS2 - ROLLING_DRAG_MPS2, abs=0.01)
    assert 45 < speed(actor(run(world, NO_CONTROLS, 200), car)) < 60


def test_controls_act_with_a_lag(town):
    world = EmbeddedWorld(town, options=EmbeddedOptions(gain_error=0, lag_s=0.5))
    car = car_at(world)
    assert speed(actor(run(world, controls(car, throttle=1), 4), car)) == pytest.approx(3.5 * 4.5 - 0.7, abs=0.2)


def test_worst_case_gains_are_exactly_off_either_way(town):
    world = EmbeddedWorld(town, options=EmbeddedOptions(gain_error=0.3, worst_case_gains=True, lag_s=0))
    rows = np.concatenate([controls(car_at(world, y_m=5 * k), throttle=1) for k in range(20)]).astype(CONTROL)
    gains = (world.step(rows).actors["vx_mps"] / 0.05 + ROLLING_DRAG_MPS2) / FULL_THROTTLE_MPS2
    assert set(gains.round(6)) == {0.7, 1.3}


def test_a_braked_car_stops_and_never_rolls_back(town):
    world = EmbeddedWorld(town)
    car = car_at(world, speed_mps=10)
    path_m = [actor(world.step(controls(car, brake=1)), car).x_m for _ in range(100)]
    assert min(np.diff(path_m)) == 0 and 6 < path_m[-1] - 9000 < 8


def test_a_slow_turn_follows_the_bicycle_model_about_the_middle_of_the_car(town):
    world = EmbeddedWorld(town, options=EXACT)
    car = car_at(world, speed_mps=0.5)
    row = actor(world.step(controls(car, steer=0.4)), car)
    tangent = math.tan(math.radians(70 * 0.4) * (1 - 0.1 * 0.5 / (20 / 3.6)))
    assert math.atan2(row.vy_mps, row.vx_mps) - row.yaw_rad == pytest.approx(math.atan(tangent / 2), abs=1e-4)
    radius_m = world.model(car).wheelbase_m * math.hypot(1 / tangent, 0.5)
    assert speed(row) / row.yaw_rate_radps == pytest.approx(radius_m, rel=0.01)


def test_the_tyres_limit_a_fast_turn(town):
    world = EmbeddedWorld(town)
    car = car_at(world, speed_mps=25)
    row = actor(run(world, controls(car, steer=1), 1), car)
    assert speed(row) * row.yaw_rate_radps == pytest.approx(GRIP_MPS2, rel=0.01)


def test_a_crash_stops_both_cars_is_reported_while_it_lasts_and_lets_one_leave(town):
    world = EmbeddedWorld(town)
    behind, ahead = car_at(world, speed_mps=12), car_at(world, 8, speed_mps=2)
    assert [speed(row) for row in run(world, NO_CONTROLS, 1).actors] == [0, 0]
    pushing = [world.step(controls(behind, throttle=1)) for _ in range(200)]
    assert all(len(snapshot.contacts) == 1 for snapshot in pushing)
    assert actor(pushing[-1], behind).x_m <= actor(pushing[0], behind).x_m
    assert actor(pushing[-1], ahead).x_m == actor(pushing[0], ahead).x_m
    world.step(controls(behind, brake=1))
    assert not len(run(world, controls(ahead, throttle=0.5), 2).contacts)


def test_cars_that_meet_at_an_angle_scrape_free(town):
    world = EmbeddedWorld(town)
    cars = [car_at(world, speed_mps=8), car_at(world, 1, 4, yaw_deg=-25, speed_mps=8)]
    rows = controls(0, throttle=0.4).repeat(2)
    rows["id"] = cars
    touching = [len(world.step(rows).contacts) for _ in range(1200)]
    assert any(touching) and not touching[-1]
    assert all(speed(row) > 5 for row in world.snapshot().actors)


def test_a_walker_cannot_pass_through_a_car_or_move_it(town):
    world = EmbeddedWorld(town)
    car, walker = car_at(world), world.spawn_blueprint("walker.pedestrian.0001", Pose(9000, -4, 0, 0))
    snapshot = run(world, controls(walker, heading_rad=math.pi / 2, speed_mps=1.5), 10)
    assert actor(snapshot, walker).y_m < -1.1 and actor(snapshot, car).y_m == 0


def test_cars_on_different_levels_do_not_touch(town):
    world = EmbeddedWorld(town)
    car_at(world, speed_mps=10), car_at(world, 8, z_m=6)
    assert not any(len(world.step(NO_CONTROLS).contacts) for _ in range(40))


def test_height_follows_the_road_up_to_a_bridge(maps):
    roads = load_roads(maps / "carla" / "Town04.xodr")
    graph, world = roads.graph, EmbeddedWorld(roads, options=EXACT)
    heights_m, starts = graph.points["z_m"], graph.lanes["first_point"]
    lane = graph.lanes[(np.maximum.reduceat(heights_m, starts) - np.minimum.reduceat(heights_m, starts)).argmax()]
    points = graph.points[lane.first_point :][: lane.point_count]
    car = world.spawn_blueprint(CAR, on_lane(graph, lane, 0))
    row, nearest = actor(world.step(NO_CONTROLS), car), 0
    while nearest < len(points) - 10:
        aim = points[nearest + 8]
        error_rad = math.remainder(math.atan2(aim.y_m - row.y_m, aim.x_m - row.x_m) - row.yaw_rad, math.tau)
        row = actor(world.step(controls(car, throttle=float(speed(row) < 12), steer=0.6 * error_rad)), car)
        nearest = np.hypot(points["x_m"] - row.x_m, points["y_m"] - row.y_m).argmin()
        assert row.z_m == pytest.approx(points[nearest].z_m, abs=0.1)
    assert np.ptp(points["z_m"]) > 5


def test_lights_keep_carlas_timings(town):
    world = EmbeddedWorld(town)
    stages = len(set(town.signals["stage"][town.signals["group"] == town.signals[0].group]))
    seen = np.array([world.step(NO_CONTROLS).lights[0] for _ in range(5000)])
    changes = np.flatnonzero(np.diff(seen)) + 1
    lasted_s = dict(zip(seen[changes].tolist(), np.diff(changes) * 0.05, strict=False))
    assert lasted_s == pytest.approx({Light.GREEN: 10, Light.YELLOW: 3, Light.RED: 15 * stages - 13}, abs=0.5)


def test_the_same_seed_gives_the_same_run(town):
    def drive(seed):
        world = EmbeddedWorld(town, seed=seed)
        rows = controls(0, throttle=0.6).repeat(100)
        rows["id"] = world.spawn([Spawn(Kind.VEHICLE, Pose(8 * (k % 10), 4 * (k // 10), 0, 0), k) for k in range(100)])
        rows["steer"] = np.sin(rows["id"])
        return run(world, rows, 20).actors.tolist()

    assert drive(1) == drive(1) != drive(2)


def test_the_mix_can_be_filtered_and_a_bad_filter_names_the_choices(town):
    world = EmbeddedWorld(town, options=EmbeddedOptions(blueprints=("Audi", "vehicle.seat.*")))
    cars = world.spawn([Spawn(Kind.VEHICLE, Pose(8 * k, 0, 0, 0), k) for k in range(40)])
    assert {world.model(car).blueprint.split(".")[1] for car in cars} == {"audi", "seat"}
    with pytest.raises(BadWorldInput, match=r"'\*firetruck'.*vehicle\.audi\.a2"):
        EmbeddedWorld(town, options=EmbeddedOptions(blueprints=("*firetruck",)))


def test_a_role_marks_the_ego_and_a_prop_stays_put(town):
    world = EmbeddedWorld(town)
    world.spawn_blueprint(CAR, Pose(0, 0, 0, 0), role="hero")
    cone = world.spawn_blueprint("static.prop.constructioncone", Pose(9, 0, 0, 0))
    actors = run(world, controls(cone, throttle=1, speed_mps=1), 1).actors
    assert actors[["ego", "kind", "x_m"]].tolist() == [(True, Kind.VEHICLE, 0), (False, Kind.OTHER, 9)]


@given(st.lists(st.tuples(*[st.floats()] * 5), max_size=20))
def test_no_control_can_break_the_state(town, values):
    world = EmbeddedWorld(town)
    ids = [car_at(world), world.spawn_blueprint("walker.pedestrian.0001", Pose(9004, 0, 0, 0))]
    for value in values:
        actors = world.step(np.array([(actor_id, *value, 0) for actor_id in ids], CONTROL)).actors
        assert np.isfinite(actors[["x_m", "y_m", "z_m", "yaw_rad", "vx_mps", "vy_mps"]].tolist()).all()


@given(st.integers(0, 1000), st.floats(-20_000, 20_000))
def test_the_grid_finds_the_same_contacts_as_trying_every_pair(seed, origin_m):
    chance, actors = np.random.default_rng(seed), np.zeros(60, ACTOR)
    actors["id"], actors["yaw_rad"] = np.arange(60), chance.uniform(-3, 3, 60)
    actors["x_m"], actors["y_m"] = origin_m + chance.uniform(-35, 35, (2, 60))
    actors["length_m"], actors["width_m"] = chance.uniform(0.5, 9, 60), chance.uniform(0.5, 3, 60)
    boxes = [
        Box(
            a.x_m,
            a.y_m,
            math.cos(a.yaw_rad),
            math.sin(a.yaw_rad),
            *(0.5 * float(size) for size in (a.length_m, a.width_m)),
        )
        for a in actors
    ]
    grid = grid_for(60)
    found = grid.contacts[: find_contacts(actors, grid)][["actor_id", "other_id"]].tolist()
    assert sorted(found) == [(i, j) for i in range(60) for j in range(i + 1, 60) if overlap(boxes[i], boxes[j])]

import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import carla
import pytest

from tests.world.serving import actor, controls, on_straight, serving, speed, take_clock, tick
from world.carla_backend.connection import Connection, MapReloaded, ServerLost
from world.carla_backend.world import CarlaWorld
from world.embedded.world import NO_CONTROLS
from world.options import CarlaOptions
from world.state import Kind, Spawn


def one_car(world):
    return world.spawn([Spawn(Kind.VEHICLE, on_straight(world.roads, 5), 0)])[0]


def catch_up(world, frame):
    while world.snapshot().frame < frame:
        world.wait(10)
    return world.snapshot()


@pytest.mark.parametrize(("step_s", "real_time_factor", "frames"), [(0.05, 0.1, 3), (0.05, 3, 60), (0.1, 3, 30)])
def test_it_drives_on_the_owners_clock_and_never_ticks(open_world, client, step_s, real_time_factor, frames):
    sim = take_clock(client.get_world(), step_s)
    world, settings = open_world(CarlaWorld), sim.get_settings()
    car = one_car(world)
    tick(sim, 10)
    start = catch_up(world, sim.tick())

    def own_the_clock():
        for _ in range(frames):
            time.sleep(step_s / real_time_factor)
            sim.tick()

    with ThreadPoolExecutor() as pool:
        pool.submit(own_the_clock)
        seen = [start]
        while seen[-1].frame < start.frame + frames:
            seen.append(world.step(controls(car, throttle=0.5)))
    assert sum(snapshot.dt_s for snapshot in seen[1:]) == pytest.approx(frames * step_s)
    assert len(seen) - 1 + world.frames_missed == frames
    assert speed(actor(seen[-1], car)) > 0.3 * frames * step_s
    world.close()
    assert sim.tick() == start.frame + frames + 1 and sim.get_settings() == settings


def test_frames_that_it_was_too_slow_for_are_counted(open_world, sim):
    world = open_world(CarlaWorld)
    world.send(controls(one_car(world)))
    catch_up(world, sim.tick())
    tick(sim, 4)
    last = sim.tick()
    while world.connection.client.get_world().get_snapshot().frame < last:
        time.sleep(0.01)
    assert world.wait(10).dt_s == pytest.approx(0.25) and world.frames_missed == 4


def test_a_pause_longer_than_the_timeout_is_no_error(open_world, sim):
    world = open_world(CarlaWorld, timeout_s=1)
    frame = sim.tick()
    while world.wait(10).frame < frame:
        pass
    assert world.wait(1.5) is None
    assert sim.tick() == world.wait(10).frame


def test_a_reloaded_map_is_told_apart_and_a_new_world_goes_on(open_world, client, town):
    world = open_world(CarlaWorld)
    one_car(world)
    client.load_world("town:2")
    with pytest.raises(MapReloaded):
        for _ in range(100):
            world.step(NO_CONTROLS)
    world.close()
    again = CarlaWorld(world.connection)
    car = one_car(again)
    assert len(again.roads.graph.lanes) < len(town.graph.lanes)
    assert [again.step(NO_CONTROLS) for _ in range(20)][-1].actors["id"].tolist() == [car]


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGSTOP")
def test_it_outwaits_a_busy_server_but_not_a_dead_one(open_world):
    with serving(replay_last_frame=False) as server:
        sim = take_clock(server.client().get_world())
        world = open_world(CarlaWorld, port=server.port, timeout_s=1)
        assert world.snapshot().frame == 0 and not len(world.snapshot().actors)
        server.process.send_signal(signal.SIGSTOP)
        assert world.wait(1.5) is None
        server.process.send_signal(signal.SIGCONT)
        assert sim.tick() == world.wait(10).frame
    with pytest.raises(ServerLost):
        world.step(NO_CONTROLS)


@pytest.mark.parametrize("sticky", ["true", "false"])
def test_a_guest_drives_the_scripts_own_car_and_leaves_it_braked(client, sim, sticky):
    blueprint = sim.get_blueprint_library().find("vehicle.audi.tt")
    blueprint.set_attribute("sticky_control", sticky)
    theirs = sim.spawn_actor(blueprint, carla.Transform(carla.Location(x=3000)))
    world = CarlaWorld(Connection(client, CarlaOptions()))
    one_car(world)
    for _ in range(30):
        assert sim.tick() == world.snapshot().frame
        world.send(controls(theirs.id, throttle=1))
    assert speed(actor(world.snapshot(), theirs.id)) > 4
    world.close()
    sim.tick()
    assert [car.id for car in sim.get_actors().filter("vehicle.*")] == [theirs.id] and theirs.get_control().brake == 1


def test_a_car_that_someone_else_destroys_takes_its_sensor_along(client, sim):
    world = CarlaWorld(Connection(client, CarlaOptions(scenery_contacts=True)))
    car = one_car(world)
    sim.tick(), world.snapshot()
    client.apply_batch_sync([carla.command.DestroyActor(car)], True)
    assert not len(world.snapshot().actors)
    world.send(controls(car, throttle=1))
    sim.tick()
    assert not sim.get_actors().filter("sensor.*")

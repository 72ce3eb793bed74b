import socket
import time

import carla
import pytest

from tests.world.serving import HOST, PROTOCOL, actor, controls, on_straight, run, serving, speed, take_clock
from world.carla_backend.checks import check_server
from world.carla_backend.connection import ServerLost, connect
from world.carla_backend.left_overs import clear_left_overs
from world.carla_backend.owner import CarlaOwner
from world.embedded.world import NO_CONTROLS
from world.errors import BadWorldInput
from world.options import CarlaOptions
from world.state import Kind, Lamp, Pose, Spawn


def cars(world, count=1):
    return world.spawn([Spawn(Kind.VEHICLE, on_straight(world.roads, 5 + 10 * k), k) for k in range(count)])


def foreign(sim, name="vehicle.audi.tt", x_m=3000.0, role="other"):
    blueprint = sim.get_blueprint_library().find(name)
    blueprint.set_attribute("role_name", role)
    return sim.spawn_actor(blueprint, carla.Transform(carla.Location(x=x_m)))


def movable(sim):
    sim.tick()
    return [actor.id for actor in sim.get_actors() if not actor.type_id.startswith(("traffic.", "spectator"))]


def test_closing_removes_only_our_actors_and_restores_the_settings(open_world, client):
    sim = client.get_world()
    sim.apply_settings(carla.WorldSettings(no_rendering_mode=True, max_substeps=2))
    before, theirs = sim.get_settings(), foreign(sim)
    world = open_world(scenery_contacts=True)
    during = sim.get_settings()
    assert during.synchronous_mode and during.no_rendering_mode and during.max_substeps == 10
    cars(world, 3)
    world.step(NO_CONTROLS)
    world.spawn([Spawn(Kind.WALKER, on_straight(world.roads, 40), 0)])  # never ticked
    world.close()
    assert sim.get_settings() == before and movable(sim) == [theirs.id]


def test_foreign_actors_come_and_go_with_their_kind_box_and_role(open_world, client):
    world, sim = open_world(ego_roles=("mine",)), client.get_world()
    ego, cone = foreign(sim, role="mine"), foreign(sim, "static.prop.constructioncone", 3010)
    foreign(sim, "static.prop.dirtdebris01", 3020), foreign(sim, "sensor.other.gnss")
    actors = world.step(NO_CONTROLS).actors
    assert actors[["id", "kind", "ego"]].tolist() == [(ego.id, Kind.VEHICLE, True), (cone.id, Kind.OTHER, False)]
    assert (actors[0].x_m, actors[0].length_m) == pytest.approx((3000.03, 4.18), abs=0.005)
    ego.destroy()
    other = foreign(sim, x_m=3030)
    cone.set_location(carla.Location(x=3015))
    actors = run(world, NO_CONTROLS, 0.6).actors
    assert actors["id"].tolist() == [cone.id, other.id] and actors[0].x_m == 3015


def test_lamps_and_controls_are_sent_only_when_they_change(open_world, client):
    world = open_world()
    (car,) = cars(world)
    rows = controls(car, steer=0.5, lamps=Lamp.BRAKE | Lamp.LEFT_BLINKER)
    run(world, rows, 0.1)
    handle = client.get_world().get_actor(car)
    assert int(handle.get_light_state()) == 40
    client.apply_batch_sync(
        [
            carla.command.SetVehicleLightState(car, carla.VehicleLightState.NONE),
            carla.command.ApplyVehicleControl(car, carla.VehicleControl()),
        ]
    )
    own_handle = world.connection.client.get_world().get_actor(car)
    world.step(rows)
    assert int(handle.get_light_state()) == 0 and own_handle.get_control().steer == 0
    run(world, rows, 1.0)
    assert own_handle.get_control().steer == 0.5 and not own_handle.get_control().manual_gear_shift


def test_the_weather_tells_dark_and_fog(open_world, client):
    world, sim = open_world(), client.get_world()
    assert world.snapshot()[-2:] == (False, False)
    sim.set_weather(carla.WeatherParameters(sun_altitude_angle=-30, fog_density=60))
    sim.get_weather()
    assert run(world, NO_CONTROLS, 5.1)[-2:] == (True, True)


def test_a_label_is_drawn_and_one_for_an_unknown_actor_is_skipped(open_world):
    world = open_world()
    (car,) = cars(world)
    frame = world.step(NO_CONTROLS).frame
    world.label(car, "speed_up · é")
    world.label(car + 99, "nobody")
    assert world.step(NO_CONTROLS).frame == frame + 1


def test_sensors_report_what_has_no_box_as_scenery(open_world, client):
    world = open_world(scenery_contacts=True)
    foreign(client.get_world(), "static.prop.dirtdebris01", 3010)
    (car,) = world.spawn([Spawn(Kind.VEHICLE, Pose(3000, 0, 0, 0), 0)])
    for _ in range(2000):
        if len(contacts := world.step(controls(car, throttle=1)).contacts):
            break
        time.sleep(0.005)  # as between real-time ticks, in which the sensor's callback runs
    assert contacts[["actor_id", "other_id"]].tolist() == [(car, 0)] and contacts[0].impact_mps > 4


def test_a_second_ticker_is_counted_and_named_once(open_world, client, caplog):
    world, sim = open_world(), client.get_world()
    run(world, NO_CONTROLS, 0.5)
    assert world.foreign_ticks == 0
    for _ in range(3):
        sim.tick()
        assert world.step(NO_CONTROLS).dt_s == pytest.approx(0.1)
    assert world.foreign_ticks == 3 and caplog.text.count("another client is ticking") == 1


def test_a_map_is_loaded_only_if_it_is_another(open_world, client, tmp_path, town):
    theirs, episode = foreign(client.get_world()), client.get_world().id
    (tmp_path / "same.xodr").write_text(town.opendrive)
    for name in (None, "Town", tmp_path / "same.xodr"):
        world = open_world(CarlaOwner, 0.05, name)
        assert theirs.id in world.snapshot().actors["id"] and client.get_world().id == episode
        world.close()
    small = open_world(CarlaOwner, 0.05, "town:2")
    assert not len(small.snapshot().actors) and len(small.roads.graph.lanes) < len(town.graph.lanes)
    small.close()
    assert open_world(CarlaOwner, 0.05, "town").roads.opendrive == town.opendrive


@pytest.mark.parametrize(
    ("arguments", "options", "reason"),
    [((0.2,), {}, "step between"), ((0.05, "Atlantis"), {}, "not found"), ((), {"blueprints": ["tank"]}, "'tank'")],
)
def test_bad_input_leaves_the_server_untouched(open_world, client, arguments, options, reason):
    with pytest.raises(BadWorldInput, match=reason):
        open_world(CarlaOwner, *arguments, **options)
    assert not client.get_world().get_settings().synchronous_mode


def test_a_server_of_another_version_is_refused_with_the_fix():
    (other,) = {"0.9.15", "0.9.16"} - {PROTOCOL}
    with serving(protocol=other) as server, pytest.raises(BadWorldInput, match=f"pip install carla=={other}"):
        connect(HOST, server.port, CarlaOptions())


def test_an_absent_server_is_reported_without_waiting():
    with socket.socket() as unused:
        unused.bind((HOST, 0))
        with pytest.raises(ServerLost, match="no CARLA server at"):
            connect(HOST, unused.getsockname()[1], CarlaOptions(timeout_s=3600))


def test_a_killed_server_ends_the_step_and_closing_still_works(open_world):
    with serving() as server:
        world = open_world(port=server.port, timeout_s=2)
        cars(world)
    with pytest.raises(ServerLost, match="asked to tick"):
        world.step(NO_CONTROLS)
    world.close()


def test_what_a_killed_run_left_is_recognised_and_cleared(open_world, caplog):
    with serving(replay_last_frame=False) as server:
        theirs = foreign(server.client().get_world())
        killed = CarlaOwner(connect(HOST, server.port, CarlaOptions(scenery_contacts=True)))
        left = cars(killed, 3)
        later = open_world(port=server.port)
        assert later.left_overs() == left and "3 actors of an earlier" in caplog.text
        later.close()
        connection = connect(HOST, server.port, CarlaOptions())
        assert clear_left_overs(connection, unfreeze=True) == 6
        sim = connection.client.get_world()
        assert movable(sim) == [theirs.id] and not sim.get_settings().synchronous_mode


def test_far_cars_are_dormant_on_a_large_map(open_world):
    with serving(large_map=True) as server:
        world = open_world(port=server.port)
        foreign(server.client().get_world(), role="hero")
        far, near = world.spawn([Spawn(Kind.VEHICLE, Pose(x_m, 0, 0, 0), 0) for x_m in (0, 2900)])
        snapshot = run(world, controls(far, throttle=1), 1.0)
        assert actor(snapshot, far).dormant and not actor(snapshot, near).dormant and speed(actor(snapshot, far)) == 0
        world.close()


def test_the_check_passes_a_sound_server_and_finds_frozen_lights(server, client):
    def findings():
        return {finding.name: finding.passed for finding in check_server(connect(HOST, server.port, CarlaOptions()))}

    sound = dict.fromkeys(["version", "spawning", "throttle", "brake", "steering", "lights", "clean-up"], True)
    assert findings() == sound
    sim = take_clock(client.get_world())
    sim.freeze_all_traffic_lights(True)
    sim.tick()
    assert findings() == sound | {"lights": False}


def test_the_check_fails_cars_that_barely_respond():
    with serving(physics={"lag_s": 2}) as server:
        findings = list(check_server(connect(HOST, server.port, CarlaOptions())))
    assert {finding.name for finding in findings if not finding.passed} == {"throttle", "brake", "steering"}

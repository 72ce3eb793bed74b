"""What a script written for CARLA finds."""

import math
from queue import Queue
from xml.etree import ElementTree

import carla
import pytest

from tests.world.serving import PROTOCOL, ROOT, serving, take_clock, tick

CAR = "vehicle.tesla.model3"
command = carla.command


def spawn(sim, name=CAR, pose=None, parent=None, **attributes):
    blueprint = sim.get_blueprint_library().find(name)
    for key, value in attributes.items():
        blueprint.set_attribute(key, str(value))
    pose = pose or (carla.Transform(carla.Location(z=1)) if parent else sim.get_map().get_spawn_points()[0])
    return sim.spawn_actor(blueprint, pose, parent)


def in_field(x_m=0.0, y_m=0.0, z_m=0.0, yaw=0.0):
    return carla.Transform(carla.Location(3000 + x_m, y_m, z_m), carla.Rotation(yaw=yaw))


def in_gear(**pedals):
    return carla.VehicleControl(manual_gear_shift=True, gear=1, **pedals)


def listen(sim, name, parent, **attributes):
    readings, sensor = Queue(), spawn(sim, f"sensor.other.{name}", parent=parent, **attributes)
    sensor.listen(readings.put)
    return sensor, lambda: readings.get(timeout=20)


def speed(actor):
    return actor.get_velocity().length()


def test_it_starts_free_running_and_stands_still_once_synchronous(client, server):
    assert client.get_server_version() == PROTOCOL
    sim = client.get_world()
    assert sim.wait_for_tick().frame < sim.wait_for_tick().frame
    frame = take_clock(sim).tick()
    with pytest.raises(RuntimeError, match="time-out"):
        sim.wait_for_tick(0.2)
    other = server.client().get_world()
    assert (other.tick(), sim.tick()) == (frame + 1, frame + 2)
    assert other.get_settings().fixed_delta_seconds == 0.05


def test_every_blueprint_can_be_read_and_every_spawn_point_is_on_a_lane(sim):
    assert all(str(attribute) for blueprint in sim.get_blueprint_library() for attribute in blueprint)
    town = sim.get_map()
    assert len(town.get_spawn_points()) > 100
    for pose in town.get_spawn_points():
        lane = town.get_waypoint(pose.location, project_to_road=False).transform
        assert lane.get_forward_vector().dot(pose.get_forward_vector()) > 0.99


def test_spawns_that_overlap_or_are_sunk_fail_and_others_drop(sim):
    car = spawn(sim, pose=in_field(z_m=2))
    for pose in (in_field(1, z_m=2), in_field(20, z_m=-0.3)):
        with pytest.raises(RuntimeError, match="collision at spawn position"):
            spawn(sim, pose=pose)
    assert not sim.get_snapshot().has_actor(car.id)
    car.apply_control(in_gear(throttle=1))
    tick(sim, 5)
    assert 1 < car.get_location().z < 2 and car.get_velocity().x == 0
    tick(sim, 15)
    assert car.get_location().z == 0 and car.get_velocity().x > 0


def test_a_new_car_idles_for_two_seconds_unless_a_gear_is_forced(sim):
    idle, forced = spawn(sim, pose=in_field()), spawn(sim, pose=in_field(y_m=5))
    idle.apply_control(carla.VehicleControl(throttle=1))
    forced.apply_control(in_gear(throttle=1))
    tick(sim, 35)
    assert speed(idle) == 0 and speed(forced) > 4
    assert (idle.get_control().throttle, idle.get_control().gear, forced.get_control().gear) == (1, 0, 1)
    tick(sim, 25)
    assert speed(idle) > 2


def test_reverse_the_hand_brake_and_controls_that_do_not_stick(sim):
    car, loose = spawn(sim, pose=in_field()), spawn(sim, pose=in_field(y_m=5), sticky_control=False)
    car.apply_control(carla.VehicleControl(throttle=1, reverse=True))
    loose.apply_control(in_gear(throttle=1))
    tick(sim, 20)
    assert car.get_velocity().x < -2 and loose.get_control().throttle == 0
    car.apply_control(carla.VehicleControl(hand_brake=True))
    tick(sim, 30)
    assert speed(car) == 0


@pytest.mark.parametrize("target_mps", [8.0, -3.0])
def test_ackermann_control_reaches_its_speed_and_angle(sim, target_mps):
    car = spawn(sim, pose=in_field())
    car.apply_ackermann_control(carla.VehicleAckermannControl(steer=0.1, speed=target_mps))
    tick(sim, 500)
    assert car.get_velocity().dot(car.get_transform().get_forward_vector()) == pytest.approx(target_mps, abs=0.5)
    assert car.get_wheel_steer_angle(carla.VehicleWheelLocation.FL_Wheel) == pytest.approx(5.0, abs=1.3)
    car.apply_control(carla.VehicleControl(brake=1))
    tick(sim, 40)
    assert speed(car) == 0


def test_a_batch_answers_each_command_in_order(client, sim):
    blueprint = sim.get_blueprint_library().find(CAR)
    lit = command.SpawnActor(blueprint, in_field()).then(
        command.SetVehicleLightState(command.FutureActor, carla.VehicleLightState.Brake)
    )
    spawned, refused = client.apply_batch_sync([lit, command.SpawnActor(blueprint, in_field())], True)
    car = sim.get_actor(spawned.actor_id)
    assert "collision" in refused.error and car.get_light_state() == carla.VehicleLightState.Brake
    batch = [
        command.ApplyVehicleControl(car.id + 99, in_gear()),
        command.ApplyVehicleControl(car.id, in_gear(steer=0.25)),
        command.ApplyTransform(car.id, in_field(y_m=50, yaw=90)),
        command.ApplyTargetVelocity(car.id, carla.Vector3D(y=4)),
        command.ApplyImpulse(car.id, carla.Vector3D(y=1600)),
        command.ApplyForce(car.id, carla.Vector3D(y=32000)),
        command.ApplyTorque(car.id, carla.Vector3D(z=1)),
        command.SetEnableGravity(car.id, True),
        command.ApplyVehiclePhysicsControl(car.id, car.get_physics_control()),
        command.ApplyWalkerControl(car.id, carla.WalkerControl()),
    ]
    failed = [number for number, reply in enumerate(client.apply_batch_sync(batch, True)) if reply.error]
    assert failed == [0, len(batch) - 1]
    assert car.get_control().steer == 0.25 and speed(car) == pytest.approx(6, abs=0.1)
    client.apply_batch([command.DestroyActor(car.id)], True)
    sim.tick()
    assert not sim.get_actors().filter("vehicle.*")


def test_an_actor_without_physics_stays_where_it_is_put(sim):
    car = spawn(sim, pose=in_field(z_m=-500))
    car.set_simulate_physics(False)
    car.apply_control(in_gear(throttle=1))
    car.set_location(in_field(z_m=7).location)
    sim.get_spectator().set_transform(in_field(z_m=90))
    tick(sim, 20)
    assert car.get_location().distance(in_field(z_m=7).location) < 0.01
    assert sim.get_spectator().get_location().z == 90


def test_constant_velocity_and_passing_through(sim):
    car, _ = spawn(sim, pose=in_field()), spawn(sim, pose=in_field(10))
    car.enable_constant_velocity(carla.Vector3D(x=10))
    car.set_collisions(False)
    tick(sim, 40)
    assert car.get_location().x - 3000 == pytest.approx(20, abs=0.5)


def test_physics_tell_the_wheels_in_world_centimetres(sim):
    car = spawn(sim, pose=in_field(yaw=90))
    physics = car.get_physics_control()
    front, rear = physics.wheels[0], physics.wheels[2]
    assert (front.max_steer_angle, rear.max_steer_angle) == (70, 0)
    assert front.position.x == pytest.approx(300_086, abs=1) and 250 < front.position.y - rear.position.y < 320
    assert [point.x for point in physics.steering_curve] == [0, 20, 60, 120]
    assert car.bounding_box.extent.x == pytest.approx(2.395)


def test_a_walker_has_its_origin_at_its_waist(sim):
    walker = spawn(sim, "walker.pedestrian.0001", in_field(z_m=1))
    walker.apply_control(carla.WalkerControl(carla.Vector3D(y=1), 1.5))
    tick(sim, 20)
    assert (walker.get_location().y, walker.get_location().z) == pytest.approx((1.5, 0.93))
    assert walker.get_control().speed == 1.5


def test_a_car_knows_a_light_only_inside_its_short_trigger_box(sim, town):
    lights = list(sim.get_actors().filter("traffic.traffic_light"))
    assert sorted(light.get_opendrive_id() for light in lights) == sorted(town.signal_ids)
    assert all(light.get_stop_waypoints() for light in lights)
    light = next(light for light in lights if light.state == carla.TrafficLightState.Red)
    stop = light.get_stop_waypoints()[0]
    near, far = spawn(sim, pose=stop.transform), spawn(sim, pose=stop.previous(8)[0].transform)
    sim.tick()
    assert near.get_traffic_light().id == light.id and near.get_traffic_light_state() == carla.TrafficLightState.Red
    assert not far.is_at_traffic_light() and far.get_traffic_light_state() == carla.TrafficLightState.Green
    assert far.get_speed_limit() == 30


def test_lights_can_be_set_timed_frozen_and_reset(sim):
    sim.reset_all_traffic_lights()
    sim.tick()
    light = next(light for light in sim.get_actors().filter("*light") if light.state == carla.TrafficLightState.Green)
    assert light.id in [sibling.id for sibling in light.get_group_traffic_lights()]
    light.set_green_time(0.5)
    tick(sim, 12)
    assert (light.state, light.get_green_time(), light.get_yellow_time()) == (carla.TrafficLightState.Yellow, 0.5, 3)
    light.freeze(True)
    light.set_state(carla.TrafficLightState.Off)
    tick(sim, 80)
    assert light.is_frozen() and light.state == carla.TrafficLightState.Off
    light.reset_group()
    sim.tick()
    assert light.state == carla.TrafficLightState.Green


def test_stop_signs_are_actors_with_a_trigger_box_on_the_road(sim):
    signs, town = sim.get_actors().filter("traffic.stop"), sim.get_map()
    assert len(signs) > 0
    for sign in signs:
        assert town.get_waypoint(sign.get_transform().transform(sign.trigger_volume.location), project_to_road=False)


def test_a_car_learns_a_limit_by_passing_its_sign(client, town):
    points = client.get_world().get_map().generate_waypoints(30)
    road = next(point for point in points if point.s > 25 and point.lane_id < 0 and not point.is_junction)
    root = ElementTree.fromstring(town.opendrive)
    place = {"s": str(road.s), "t": "-8", "orientation": "+"}
    signals = root.find(f"road[@id='{road.road_id}']/signals")
    sign = ElementTree.SubElement(signals, "signal", place, id="9999", type="274", value="60", dynamic="no")
    ElementTree.SubElement(sign, "validity", fromLane=str(road.lane_id), toLane=str(road.lane_id))
    sim = take_clock(client.generate_opendrive_world(ElementTree.tostring(root, "unicode")))
    car = spawn(sim, pose=road.previous(15)[0].transform)
    car.enable_constant_velocity(carla.Vector3D(x=10))
    sim.tick()
    assert car.get_speed_limit() == 30
    tick(sim, 50)
    assert car.get_speed_limit() == 60 and len(sim.get_actors().filter("traffic.speed_limit.60")) == 1


def test_the_collision_sensor_fires_on_every_frame_of_contact(sim):
    car, other = spawn(sim, pose=in_field()), spawn(sim, pose=in_field(6))
    _, next_reading = listen(sim, "collision", car)
    car.set_target_velocity(carla.Vector3D(x=5))
    tick(sim, 20)
    first, second = next_reading(), next_reading()
    assert (first.actor.id, first.other_actor.id, second.frame) == (car.id, other.id, first.frame + 1)
    assert first.normal_impulse.x == pytest.approx(-800 * 5, rel=0.05)


def test_the_imu_feels_gravity_and_the_turn(sim):
    car = spawn(sim, pose=in_field())
    car.enable_constant_velocity(carla.Vector3D(x=10))
    car.apply_control(carla.VehicleControl(steer=0.1))
    tick(sim, 40)
    _, next_reading = listen(sim, "imu", car)
    frame, reading = sim.tick(), next_reading()
    assert reading.frame == frame and reading.accelerometer.z == pytest.approx(9.81)
    assert reading.gyroscope.z == pytest.approx(math.radians(car.get_angular_velocity().z))
    assert reading.accelerometer.y == pytest.approx(10 * reading.gyroscope.z, rel=0.02) and reading.gyroscope.z > 0.2
    assert reading.compass == pytest.approx(math.radians(car.get_transform().rotation.yaw + 90))


def test_gnss_agrees_with_the_map_and_keeps_its_own_rate(sim):
    sensor, next_reading = listen(sim, "gnss", spawn(sim), sensor_tick=0.25, noise_alt_bias=100)
    tick(sim, 20)
    readings = [next_reading() for _ in range(4)]
    assert [reading.frame - readings[0].frame for reading in readings] == [0, 5, 10, 15]
    place = sim.get_map().transform_to_geolocation(sensor.get_location())
    assert (readings[-1].latitude, readings[-1].altitude) == pytest.approx((place.latitude, place.altitude + 100))


def test_the_obstacle_sensor_sees_the_nearest_thing_ahead(sim):
    car, near = spawn(sim, pose=in_field()), spawn(sim, pose=in_field(12))
    spawn(sim, pose=in_field(20)), spawn(sim, pose=in_field(6, 4)), spawn(sim, pose=in_field(-7))
    _, next_reading = listen(sim, "obstacle", car, distance=30)
    sim.tick()
    reading = next_reading()
    assert reading.other_actor.id == near.id and reading.distance == pytest.approx(12.03 - 2.395 - 0.5, abs=0.01)


def test_the_client_works_out_lane_invasions(sim):
    car = spawn(sim)
    sim.tick()
    sensor, next_reading = listen(sim, "lane_invasion", car)
    car.apply_control(in_gear(throttle=0.5, steer=-0.15))
    tick(sim, 80)
    assert next_reading().crossed_lane_markings
    sensor.stop()


def test_the_script_in_the_docs_drives_a_car(server, capsys):
    script = (ROOT / "docs" / "serve.md").read_text(encoding="utf-8").split("```python")[1].split("```")[0]
    names = {}
    exec(script.replace("2000", str(server.port)), names)
    server.clients.append(names["client"])
    assert float(capsys.readouterr().out) > 4


def test_a_sensor_outlives_its_car(sim):
    car = spawn(sim)
    sensor = spawn(sim, "sensor.other.lane_invasion", parent=car)
    sim.tick()
    assert car.destroy()
    sim.tick()
    assert sim.get_snapshot().has_actor(sensor.id) and sensor.destroy()


@pytest.mark.parametrize("name", ["sensor.camera.rgb", "sensor.lidar.ray_cast", "sensor.other.radar"])
def test_sensors_that_need_rendering_are_refused_with_the_reason(sim, name):
    with pytest.raises(RuntimeError, match=f"renders nothing, so it has no {name}"):
        spawn(sim, name, parent=spawn(sim))


def test_other_calls_that_are_not_served_say_so(client, sim):
    with pytest.raises(RuntimeError, match="does not serve 'cast_ray'"):
        sim.cast_ray(carla.Location(), carla.Location(x=1))


def test_weather_is_kept_and_debug_drawing_is_accepted(sim):
    sim.debug.draw_string(carla.Location(), "hello")
    sim.set_weather(carla.WeatherParameters.HardRainNight)
    assert sim.get_weather() == carla.WeatherParameters.HardRainNight


def test_loading_a_map_destroys_the_actors_but_frames_and_ids_go_on_rising(client, sim):
    car, frame = spawn(sim), sim.tick()
    assert "/Game/Carla/Maps/town" in client.get_available_maps()
    kept = client.reload_world(False)
    assert kept.id != sim.id and kept.get_settings().synchronous_mode and kept.tick() > frame
    assert not kept.get_actors().filter("vehicle.*") and spawn(kept).id > car.id
    assert not client.load_world("town").get_settings().synchronous_mode


def test_a_bad_map_is_refused_and_the_old_one_stays(client, sim, tmp_path, town):
    (tmp_path / "private.xodr").write_text(town.opendrive)
    for load, argument, reason in [
        (client.load_world, "Atlantis", "not found"),
        (client.load_world, str(tmp_path / "private.xodr"), "not a map's name"),
        (client.generate_opendrive_world, "<OpenDRIVE>", "OpenDriveMap"),
    ]:
        with pytest.raises(RuntimeError, match=reason):
            load(argument)
    assert client.get_world().id == sim.id


def test_a_strict_server_sends_a_late_client_nothing_until_the_next_frame():
    with serving(replay_last_frame=False) as server:
        owner = take_clock(server.client().get_world())
        late = server.client().get_world()
        with pytest.raises(RuntimeError, match="time-out"):
            late.wait_for_tick(0.5)
        assert late.get_snapshot().frame == 0
        assert owner.tick() < late.tick() == late.get_snapshot().frame

"""A stack under test that is a plain CARLA client and leaves the clock to others. It minds lanes, lights and gaps.

    surreal stress examples/stress/lane_keeper.toml

or, as a client that is running already:

    surreal serve &
    python examples/stress/lane_keeper.py 127.0.0.1 2000 &
    surreal stress --carla 127.0.0.1:2000
"""

import math
import sys

import carla

CRUISE_MPS = 8.0

client = carla.Client(sys.argv[1], int(sys.argv[2]))
client.set_timeout(120)
world = client.get_world()
town = world.get_map()
blueprint = world.get_blueprint_library().find("vehicle.lincoln.mkz_2020")
blueprint.set_attribute("role_name", "hero")
ego = next(filter(None, (world.try_spawn_actor(blueprint, spot) for spot in town.get_spawn_points())))


def ahead_and_aside(pose, place):
    return (place - pose.location).dot(pose.get_forward_vector()), (place - pose.location).dot(pose.get_right_vector())


try:
    target = None
    while True:
        frame = world.wait_for_tick(120)
        if (state := frame.find(ego.id)) is None:
            continue
        pose, speed_mps = state.get_transform(), state.get_velocity().length()
        target = target or town.get_waypoint(pose.location)
        while target.transform.location.distance(pose.location) < 5.0:
            target = target.next(1.0)[0]
        ahead_m, aside_m = ahead_and_aside(pose, target.transform.location)
        places = (ahead_and_aside(pose, other.get_transform().location) for other in frame)
        blocked = any(2.0 < gap_m < 7.0 + 1.2 * speed_mps and abs(off_m) < 1.8 for gap_m, off_m in places)
        halt = blocked or ego.get_traffic_light_state() == carla.TrafficLightState.Red
        throttle = 0.0 if halt or speed_mps > CRUISE_MPS else 0.5
        ego.apply_control(carla.VehicleControl(throttle, math.atan2(aside_m, ahead_m), brake=0.8 * halt))
except KeyboardInterrupt:
    ego.destroy()

"""A stack under test that is a plain CARLA client: Traffic Manager's autopilot drives the ego, and owns the clock.

    surreal stress examples/stress/autopilot.toml

Traffic Manager listens on every network interface; docs/stress.md shows how to keep it to loopback.
"""

import argparse
import os
import random
import time

import carla

STEP_S = 0.05

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--host", default="127.0.0.1")
parser.add_argument("--port", type=int, default=2000)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--rate", type=float, default=1.0, help="times real time")
arguments = parser.parse_args()

client = carla.Client(arguments.host, arguments.port)
client.set_timeout(30)
world = client.get_world()
original = world.get_settings()
world.apply_settings(carla.WorldSettings(synchronous_mode=True, fixed_delta_seconds=STEP_S))
manager = client.get_trafficmanager()
manager.set_synchronous_mode(True)
manager.set_random_device_seed(arguments.seed)

blueprint = world.get_blueprint_library().find("vehicle.lincoln.mkz_2020")
blueprint.set_attribute("role_name", "hero")
ego = world.spawn_actor(blueprint, random.Random(arguments.seed).choice(world.get_map().get_spawn_points()))
ego.set_autopilot(True, manager.get_port())
try:
    while True:
        began_s = time.monotonic()
        world.tick()
        time.sleep(max(began_s + STEP_S / arguments.rate - time.monotonic(), 0))
except KeyboardInterrupt:
    ego.destroy()
    world.apply_settings(original)
    os._exit(0)  # Traffic Manager's threads can abort an ordinary exit

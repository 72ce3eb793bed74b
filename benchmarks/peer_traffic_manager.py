"""Times CARLA's Traffic Manager on `surreal serve`. Run it only in a network namespace with nothing but loopback."""

import json
import os
import random
import socket
import sys
import time

import carla

from benchmarks.harness import served

STEP_S = 0.05


def measure(client: carla.Client, cars: int, warm_up_s: float, measured_s: float) -> dict[str, float]:
    client.set_timeout(60.0)
    world = client.get_world()
    world.apply_settings(carla.WorldSettings(synchronous_mode=True, fixed_delta_seconds=STEP_S))
    manager = client.get_trafficmanager()
    manager.set_synchronous_mode(True)
    manager.set_random_device_seed(0)
    blueprint = world.get_blueprint_library().find("vehicle.audi.tt")
    autopilot = carla.command.SetAutopilot(carla.command.FutureActor, True, manager.get_port())
    poses = random.Random(0).sample(world.get_map().get_spawn_points(), cars)
    client.apply_batch_sync([carla.command.SpawnActor(blueprint, pose).then(autopilot) for pose in poses], True)
    for _ in range(round(warm_up_s / STEP_S)):
        world.tick()
    started_s, ticks = time.perf_counter(), round(measured_s / STEP_S)
    for _ in range(ticks):
        world.tick()
    wall_s = time.perf_counter() - started_s
    return {"ticks_per_s": ticks / wall_s, "cars": len(world.get_actors().filter("vehicle.*"))}


if __name__ == "__main__":
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("Traffic Manager listens on every interface, so it needs a namespace with loopback alone")
    with served(sys.argv[1]) as address:
        host, port = address.split(":")
        client = carla.Client(host, int(port))
        print(json.dumps(measure(client, int(sys.argv[2]), float(sys.argv[3]), float(sys.argv[4]))), flush=True)
    os._exit(0)  # Traffic Manager's threads abort the process if they outlive the server

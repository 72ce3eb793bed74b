"""Lets Traffic Manager drive 50 cars for a minute, and prints what they did. Run it only without a network."""

import json
import os
import random
import socket
import threading

import carla

from tests.world.serving import serving, take_clock

assert [name for _, name in socket.if_nameindex()] == ["lo"], "Traffic Manager listens on every interface"

with serving() as server:
    client = server.client()
    sim = take_clock(client.get_world())
    manager = client.get_trafficmanager()
    manager.set_synchronous_mode(True)
    manager.set_random_device_seed(1)
    town, blueprint = sim.get_map(), sim.get_blueprint_library().find("vehicle.audi.tt")
    autopilot = carla.command.SetAutopilot(carla.command.FutureActor, True, manager.get_port())
    poses = random.Random(1).sample(town.get_spawn_points(), 50)
    replies = client.apply_batch_sync(
        [carla.command.SpawnActor(blueprint, pose).then(autopilot) for pose in poses], True
    )
    cars = sim.get_actors([reply.actor_id for reply in replies])
    driven_m, off_road, waited = dict.fromkeys([car.id for car in cars], 0.0), set(), set()
    client.set_timeout(10)  # so a silent server is an error before it could pass for a hang

    def give_up():
        server.process.kill()
        os._exit(os.EX_TEMPFAIL)

    for _ in range(120):
        (watchdog := threading.Timer(15, give_up)).start()
        for _ in range(10):
            sim.tick()
        watchdog.cancel()
        for car in cars:
            speed_mps, place = car.get_velocity().length(), car.get_location()
            driven_m[car.id] += 0.5 * speed_mps
            if town.get_waypoint(place).transform.location.distance(place) > 2.5:
                off_road.add(car.id)
            if speed_mps == 0 and car.get_traffic_light_state() == carla.TrafficLightState.Red:
                waited.add(car.id)
    print(
        json.dumps({"driven_m": sorted(driven_m.values()), "off_road": len(off_road), "waited": len(waited)}),
        flush=True,
    )
    server.process.kill()
    os._exit(0)  # Traffic Manager's threads abort the process if they outlive the server

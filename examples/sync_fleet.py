"""Our drivers in an ordinary synchronous CARLA script, in the place of Traffic Manager.

python examples/sync_fleet.py --port 2000 --llm local
"""

import argparse

import carla

from surreal_async import Traffic

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--port", type=int, default=2000)
parser.add_argument("--llm", default="local")
parser.add_argument("--ticks", type=int, default=1200)
arguments = parser.parse_args()

client = carla.Client("127.0.0.1", arguments.port)
world = client.get_world()
settings_before = world.get_settings()
world.apply_settings(carla.WorldSettings(synchronous_mode=True, fixed_delta_seconds=0.05))
own_car = world.spawn_actor(
    world.get_blueprint_library().find("vehicle.tesla.model3"), world.get_map().get_spawn_points()[0]
)
try:
    # This loop ticks as fast as it can, so lockstep makes `step` wait for the model's answers.
    options = {"vehicles": 20, "llm": arguments.llm, "clock": "lockstep", "fleet": {"personas": "expert:3,novice:1"}}
    with Traffic(client, **options) as traffic:
        traffic.adopt(own_car, persona="cautious")
        for _ in range(arguments.ticks):
            world.tick()
            traffic.step()
    print(f"{traffic.summary()['vehicle_km']:.2f} km driven, recorded in {traffic.folder}")
finally:
    client.apply_batch_sync([carla.command.DestroyActor(own_car.id)])
    world.apply_settings(settings_before)

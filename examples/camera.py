"""Record a camera on one of our cars, and join its images to the run by frame.

    python examples/camera.py --port 2000 --llm local

A camera needs a real CARLA server. Against `surreal serve`, try `--sensor sensor.other.gnss`.
"""

import argparse
import csv
import queue

import carla
import pyarrow.compute as pc

from surreal_async import Run, Traffic

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--port", type=int, default=2000)
parser.add_argument("--llm", default="local")
parser.add_argument("--ticks", type=int, default=400)
parser.add_argument("--sensor", default="sensor.camera.rgb")
arguments = parser.parse_args()


def record(world, traffic, car):
    """Tick with a sensor on the car. Returns what was saved for each frame."""
    mount = carla.Transform(carla.Location(x=1.5, z=1.6))
    sensor = world.spawn_actor(world.get_blueprint_library().find(arguments.sensor), mount, attach_to=car)
    readings, saved = queue.Queue(), {}
    sensor.listen(readings.put)
    try:
        for _ in range(arguments.ticks):
            frame = world.tick()
            traffic.step()
            while frame not in saved:
                reading = readings.get(timeout=10)
                saved[reading.frame] = save(reading, traffic.folder)
    finally:
        sensor.stop()
        client.apply_batch_sync([carla.command.DestroyActor(sensor.id)])
    return saved


def save(reading, folder):
    if not isinstance(reading, carla.Image):
        return str(reading)
    name = f"camera/{reading.frame:08d}.png"
    reading.save_to_disk(str(folder / name))
    return name


client = carla.Client("127.0.0.1", arguments.port)
world = client.get_world()
settings_before = world.get_settings()
world.apply_settings(carla.WorldSettings(synchronous_mode=True, fixed_delta_seconds=0.05))
try:
    with Traffic(client, vehicles=20, llm=arguments.llm, clock="lockstep") as traffic:
        world.tick()
        traffic.step()  # the cars are there from the first step on
        car = world.get_actor(traffic.cars[0])
        saved = record(world, traffic, car)
finally:
    world.apply_settings(settings_before)

# `frame` is the server's in both, so it joins each reading to what the driver was doing.
columns = ["frame", "actor_id", "x_m", "y_m", "speed_mps", "action", "source"]
rows = Run(traffic.folder).trajectories(columns).filter(pc.field("actor_id") == car.id).to_pylist()
with open(traffic.folder / "sensor.csv", "w", newline="", encoding="utf-8") as file:
    table = csv.DictWriter(file, [*columns, "reading"])
    table.writeheader()
    table.writerows({**row, "reading": saved[row["frame"]]} for row in rows if row["frame"] in saved)
print(f"Wrote {traffic.folder / 'sensor.csv'}")

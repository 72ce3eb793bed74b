"""A server in its own process, and the small things that tests of worlds share."""

import json
import math
import subprocess
import sys
import time
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import carla
import numpy as np

from world.roads.network import NONE
from world.state import CONTROL, Pose

HOST = "127.0.0.1"
ROOT = Path(__file__).parents[2]
PROTOCOL = version("carla")
QUIET_S = 0.05  # in which clients finish with what the server last sent


class Server(NamedTuple):
    port: int
    process: subprocess.Popen
    clients: list  # kept, since the carla library can abort if a client is freed while it takes in a frame

    def client(self, timeout_s=30.0):
        client = carla.Client(HOST, self.port, worker_threads=1)
        client.set_timeout(timeout_s)
        self.clients.append(client)
        return client


@contextmanager
def serving(map_name="town", **options):
    """`options` are ServerOptions. The protocol is that of the installed client."""
    settings = json.dumps({"protocol": PROTOCOL, **options})
    command = [sys.executable, "-m", "world.server", "--map", str(map_name), "--options", settings]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=ROOT) as process:
        try:
            yield (_server := Server(int(process.stdout.readline()), process, []))
        finally:
            process.kill()
            time.sleep(QUIET_S)


def take_clock(world, step_s=0.05):
    world.apply_settings(carla.WorldSettings(synchronous_mode=True, fixed_delta_seconds=step_s))
    return world


def tick(world, count):
    for _ in range(count):
        world.tick()


def controls(actor_id, **fields):
    rows = np.zeros(1, CONTROL)
    for name, value in {"id": actor_id, **fields}.items():
        rows[name] = value
    return rows


def run(world, rows, seconds):
    """Step a `World` and return its last snapshot."""
    until_s = world.snapshot().t_s + seconds - 1e-4
    while (snapshot := world.step(rows)).t_s < until_s:
        pass
    return snapshot


def actor(snapshot, actor_id):
    (row,) = snapshot.actors[snapshot.actors["id"] == actor_id]
    return row


def speed(row):
    return math.hypot(row.vx_mps, row.vy_mps)


def on_lane(graph, lane, along_m):
    point = graph.points[lane.first_point + round(along_m / lane.step_m)]
    return Pose(float(point.x_m), float(point.y_m), float(point.z_m), math.atan2(point.uy, point.ux))


def on_straight(roads, along_m):
    """A pose on the map's longest straight lane."""
    graph = roads.graph
    bend = np.maximum.reduceat(np.abs(graph.points["curvature_per_m"]), graph.lanes["first_point"])
    lanes = graph.lanes[(graph.lanes["junction"] == NONE) & (bend < 1e-3)]
    return on_lane(graph, lanes[lanes["length_m"].argmax()], along_m)

"""A quick test of a user's own server: does it behave as the drivers assume?"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np

from world.carla_backend.connection import Connection
from world.carla_backend.left_overs import is_ticking
from world.carla_backend.owner import CarlaOwner
from world.compiled import Row
from world.embedded.step import row_of
from world.errors import BadWorldInput, WorldError
from world.roads.network import NONE, Graph
from world.state import CONTROL, FULL_BRAKE_MPS2, FULL_THROTTLE_MPS2, Kind, Light, Pose, Spawn

LEEWAY = 2.0  # a response this many times stronger or weaker than expected fails
THROTTLE, BRAKE, STEER = 0.6, 0.6, 0.1
LONGEST_GREEN_S = 40.0


class Finding(NamedTuple):
    name: str
    passed: bool
    detail: str


def check_server(connection: Connection, more: Sequence[Callable[[CarlaOwner], Finding]] = ()) -> Iterator[Finding]:
    """Drive one car for some metres, then make `more` checks. This takes the server's clock, and gives it back."""
    yield Finding("version", True, f"the client suits the server, which is {connection.version}")
    with connection.calling("tell its settings"):
        sim = connection.client.get_world()
        settings = sim.get_settings()
        if settings.synchronous_mode and is_ticking(sim):
            raise BadWorldInput(f"another client is ticking {connection.name}; stop it for the check")
    with closing(CarlaOwner(connection)) as world:
        there_before, car = world.snapshot().actors["id"], _spawn(world)
        yield Finding("spawning", car is not None, world.model(car.id).blueprint if car else "every spot was refused")
        if car:
            yield from (car.check_throttle(), car.check_brake(), car.check_steering())
            world.remove([car.id])
            yield from (check(world) for check in more)
        yield _check_lights(world)
        spawned = np.setdiff1d(world.snapshot().actors["id"], there_before).tolist() + ([car.id] if car else [])
    with connection.calling("show what is left"):
        restored = sim.get_settings() == settings
        frame = sim.get_snapshot() if settings.synchronous_mode and sim.tick() else sim.wait_for_tick()
    faults = ["the settings were not restored"] * (not restored) + ["a car is left"] * any(map(frame.find, spawned))
    yield Finding("clean-up", not faults, " and ".join(faults) or "no car is left, and the settings are as they were")


class _TestCar:
    def __init__(self, world: CarlaOwner, actor_id: int) -> None:
        self._world, self.id = world, actor_id
        self._drive(1.0, brake=1.0)

    def check_throttle(self) -> Finding:
        gained_mps = _speed_mps(self._drive(2.0, throttle=THROTTLE))
        return _compare("throttle", gained_mps / 2.0, THROTTLE * FULL_THROTTLE_MPS2, "m/s²")

    def check_brake(self) -> Finding:
        before_mps = _speed_mps(self._drive(0.2, brake=BRAKE))
        lost_mps = before_mps - _speed_mps(self._drive(0.2, brake=BRAKE))
        return _compare("brake", lost_mps / 0.2, BRAKE * FULL_BRAKE_MPS2, "m/s²")

    def check_steering(self) -> Finding:
        state, model = self._drive(0.8, throttle=THROTTLE / 2, steer=STEER), self._world.model(self.id)
        speed_mps = max(_speed_mps(state), 0.1)
        share = float(np.interp(speed_mps, *np.transpose(model.steering_curve)))
        wheel_rad = math.atan(state.yaw_rate_radps / speed_mps * model.wheelbase_m)
        self._drive(1.0, brake=1.0)
        return _compare("steering", math.degrees(wheel_rad), math.degrees(STEER * share * model.max_steer_rad), "°")

    def _drive(self, seconds: float, throttle: float = 0.0, steer: float = 0.0, brake: float = 0.0) -> Row:
        controls = np.zeros(1, CONTROL)
        controls["id"], controls["throttle"], controls["steer"], controls["brake"] = self.id, throttle, steer, brake
        for _ in range(round(seconds / self._world.snapshot().dt_s)):
            actors = self._world.step(controls).actors
        if (row := row_of(actors, self.id)) == NONE:
            raise WorldError("the test car vanished from the server")
        return actors[row]


def _spawn(world: CarlaOwner) -> _TestCar | None:
    for pose in _starts_of_straights(world.roads.graph):
        if actor_id := world.spawn([Spawn(Kind.VEHICLE, pose, seed=0)])[0]:
            return _TestCar(world, actor_id)
    return None


def _starts_of_straights(graph: Graph) -> Iterator[Pose]:
    """The longest and straightest lanes first."""
    bend_per_m = np.maximum.reduceat(np.abs(graph.points["curvature_per_m"]), graph.lanes["first_point"])
    merit = graph.lanes["length_m"] * (graph.lanes["junction"] == NONE) / (1 + 1000 * bend_per_m)
    for lane in graph.lanes[np.argsort(-merit)[:20]]:
        point = graph.points[lane.first_point + min(5, lane.point_count - 1)]
        yield Pose(point.x_m, point.y_m, point.z_m, math.atan2(point.uy, point.ux))


def _check_lights(world: CarlaOwner) -> Finding:
    first = latest = world.snapshot()
    total, missing = len(first.lights), int((first.lights == Light.OFF).sum())
    if not total:
        return Finding("lights", True, "this map has none")
    if missing:
        return Finding("lights", False, f"{missing} of the map's {total} lights are off or missing on the server")
    while np.array_equal(first.lights, latest.lights):
        if latest.t_s > first.t_s + LONGEST_GREEN_S:
            return Finding("lights", False, f"none changed in {LONGEST_GREEN_S:.0f} s; are they frozen?")
        latest = world.step(np.zeros(0, CONTROL))
    return Finding("lights", True, f"all {total} of the map's lights are on the server, and they change")


def _compare(name: str, measured: float, expected: float, unit: str) -> Finding:
    passed = expected / LEEWAY <= measured <= expected * LEEWAY
    return Finding(name, passed, f"{measured:.1f} {unit} where the drivers expect about {expected:.1f}")


def _speed_mps(state: Row) -> float:
    return math.hypot(state.vx_mps, state.vy_mps)

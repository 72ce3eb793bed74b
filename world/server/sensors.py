"""The sensors that need no rendering."""

import math
import random
from collections.abc import Callable, Iterator
from typing import Any

import carla
import msgpack
import numpy as np

from world.embedded.bodies import GRAVITY_MPS2
from world.embedded.catalogue import CATALOGUE
from world.server import library
from world.server.connections import Stream
from world.server.episode import Episode
from world.server.wire import Description, Refusal, Transform, Vector, message
from world.state import Kind


class Sensor:
    def __init__(self, actor_id: int, description: Description) -> None:
        self.actor_id, self.stream = actor_id, Stream()
        self._type, self._read = READERS[description.name]
        self._period_s = _number(description, "sensor_tick", "0")
        self.numbers = {
            attribute.name: _number(description, attribute.name, attribute.values[0])
            for attribute in library.SENSORS[description.name]
            if attribute.type in (library.Type.FLOAT, library.Type.INT)
        }
        self.only_dynamics = description.get("only_dynamics").lower() == "true"
        self._chance = random.Random(self.numbers.get("noise_seed", 0))
        self._due_s = 0.0

    def report(self, episode: Episode, frame: int) -> None:
        t_s = episode.world.snapshot().t_s
        if t_s >= self._due_s:
            self._due_s = t_s + self._period_s - 1e-6
            pose = episode.pose(self.actor_id)
            for reading in self._read(self, episode, pose):
                self.stream.send(message(self._type, frame, t_s, pose, msgpack.packb(reading)))

    def noisy(self, value: float, noise: str) -> float:
        """`noise` is the name of its attributes, with a gap for "bias" or "stddev"."""
        bias, deviation = (self.numbers.get(noise.format(what), 0.0) for what in ("bias", "stddev"))
        return float(value) + self._chance.gauss(bias, deviation)


def _number(description: Description, name: str, default: str) -> float:
    value = float(description.get(name, default))
    if not abs(value) < 1e10:
        raise Refusal(f"{name} cannot be {value}")
    return value


def _collisions(sensor: Sensor, episode: Episode, pose: Transform) -> Iterator[Any]:
    """One for each other actor, on every frame of contact."""
    own = episode.actors[sensor.actor_id].parent
    for first, second, impact_mps in episode.world.snapshot().contacts.tolist():
        if own in (first, second) and not (episode.body(first).ghost or episode.body(second).ghost):
            pair = episode.actors[own], episode.actors[first + second - own]
            mass_kg = 1 / sum(1 / CATALOGUE[actor.description.name].mass_kg for actor in pair)
            here, there = (episode.pose(actor.id).location for actor in pair)
            away_rad, impulse_ns = math.atan2(here.y - there.y, here.x - there.x), mass_kg * impact_mps
            yield *pair, Vector(impulse_ns * math.cos(away_rad), impulse_ns * math.sin(away_rad))


def _gnss(sensor: Sensor, episode: Episode, pose: Transform) -> Iterator[Any]:
    place = episode.geometry.transform_to_geolocation(carla.Location(*pose.location))
    exact = {"lat": place.latitude, "lon": place.longitude, "alt": place.altitude}
    yield [sensor.noisy(value, f"noise_{axis}_{{}}") for axis, value in exact.items()]


def _imu(sensor: Sensor, episode: Episode, pose: Transform) -> Iterator[Any]:
    felt, spin = np.array([0.0, 0.0, GRAVITY_MPS2]), np.zeros(3)
    carrier = sensor.actor_id
    while episode.actors[carrier].parent:
        carrier = episode.actors[carrier].parent
    if episode.actors[carrier].description.name in CATALOGUE:
        state = episode.cast.vehicle_states[episode.row(carrier)]
        felt += (state.ax, state.ay, state.az)
        spin[2] = math.radians(state.spin_z)
    to_sensor = np.array(carla.Transform(rotation=carla.Rotation(*pose.rotation)).get_inverse_matrix())[:3, :3]
    accelerometer, gyroscope = (
        [
            sensor.noisy(value, f"noise_{name}_{{}}_{axis}")
            for axis, value in zip("xyz", to_sensor @ vector, strict=True)
        ]
        for name, vector in (("accel", felt), ("gyro", spin))
    )
    yield accelerometer, gyroscope, math.radians((pose.rotation.yaw + 90) % 360)


def _obstacle(sensor: Sensor, episode: Episode, pose: Transform) -> Iterator[Any]:
    """Sweep a sphere level and straight ahead: a ray against boxes that are grown by its radius."""
    actors, radius_m, (x_m, y_m, z_m) = episode.cast.actors, sensor.numbers["hit_radius"], pose.location
    into_box = np.exp(-1j * actors["yaw_rad"])
    start = (x_m - actors["x_m"] + 1j * (y_m - actors["y_m"])) * into_box
    way = np.exp(1j * math.radians(pose.rotation.yaw)) * into_box
    enter_m, leave_m = np.zeros(len(actors)), np.full(len(actors), sensor.numbers["distance"])
    for at, rate, size_m in ((start.real, way.real, actors["length_m"]), (start.imag, way.imag, actors["width_m"])):
        rate = np.where(np.abs(rate) < 1e-9, 1e-9, rate)
        middle_m, half_m = -at / rate, (size_m / 2 + radius_m) / np.abs(rate)
        enter_m, leave_m = np.maximum(enter_m, middle_m - half_m), np.minimum(leave_m, middle_m + half_m)
    own = episode.actors[sensor.actor_id]
    for row in sorted(np.flatnonzero(enter_m <= leave_m), key=lambda row: enter_m[row]):
        other = episode.actors[int(actors[row].id)]
        level = -radius_m <= z_m - actors[row].z_m <= 2 * other.box.extent.z + radius_m
        if level and other.id != own.parent and not (sensor.only_dynamics and actors[row].kind == Kind.OTHER):
            yield own, other, float(enter_m[row])
            return


# CARLA's number for each type of reading.
READERS: dict[str, tuple[int, Callable[[Sensor, Episode, Transform], Iterator[Any]]]] = {
    "sensor.other.collision": (0, _collisions),
    "sensor.other.gnss": (4, _gnss),
    "sensor.other.imu": (5, _imu),
    "sensor.other.obstacle": (7, _obstacle),
}

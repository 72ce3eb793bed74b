"""A CARLA server whose clock belongs to someone else: another process, or the script that we are a guest in."""

import logging
import math
import time
from collections.abc import Sequence
from typing import Any

import carla

from world.carla_backend.commands import Commands
from world.carla_backend.connection import Connection, MapReloaded, is_timeout
from world.carla_backend.maps import roads_of
from world.carla_backend.reader import Reader
from world.carla_backend.scenery import SceneryContacts
from world.carla_backend.spawning import Spawner, relocation
from world.compiled import Rows
from world.embedded.step import row_of
from world.errors import WorldError
from world.state import Kind, Model, Pose, Snapshot, Spawn

log = logging.getLogger(__name__)

USUAL_STEP_S = 0.05  # stands in until the server's first frame
WAIT_SLICE_S = 0.01  # a frame that arrives just before a wait begins is noticed this much later
PING_EVERY_S = 1.0
WEATHER_EVERY_S = 5.0
FOGGY_DENSITY = 20.0  # where Traffic Manager turns on its fog lamps
STANDING_MPS = 0.5


class CarlaWorld:
    """A `World` that never ticks or changes settings. Its methods block; call one at a time, from any thread."""

    def __init__(self, connection: Connection) -> None:
        self.connection, self._client, options = connection, connection.client, connection.options
        self.frames_missed = 0  # that the server made between two that we read
        self._ours: dict[int, Kind] = {}
        self._commands = Commands(self._classify)
        self._scenery = SceneryContacts() if options.scenery_contacts else None
        self._weather, self._weather_at_s = (False, False), -math.inf
        with connection.calling("describe its world"):
            self._world = self._client.get_world()
            self._episode = self._world.id
            self._spawner = Spawner(self._world.get_blueprint_library(), options)
            self.roads = roads_of(self._world)
            self._reader = Reader(self._world, self.roads.signal_ids, options)
            self._latest = Snapshot(0, 0.0, USUAL_STEP_S, *self._reader.read([], USUAL_STEP_S))
        self._awaited_frame, self._ping_at = 0, 0.0
        self._driving = False

    def snapshot(self) -> Snapshot:
        """The newest frame that has arrived. It is frame 0, and empty, while a paused server has sent none."""
        frame = self._world.get_snapshot()
        if frame.id != self._episode:
            raise MapReloaded(f"another client loaded a map on {self.connection.name}")
        if frame.frame > self._latest.frame:
            try:
                self._latest = self._read(frame)
            except RuntimeError as error:
                raise self.connection.failure("describe its actors", error) from None
        return self._latest

    def send(self, controls: Rows) -> None:
        """Send CONTROL rows for the next frame, without waiting."""
        if batch := self._commands.for_controls(controls):
            self._client.apply_batch(batch)

    def wait(self, timeout_s: float) -> Snapshot | None:
        """The newest frame that no wait has returned yet, or None if the clock's owner makes none in time."""
        until = time.monotonic() + timeout_s
        while self.snapshot().frame == self._awaited_frame:
            if time.monotonic() >= until:
                return None
            self._wait_a_little()
        self._awaited_frame, self._ping_at = self._latest.frame, time.monotonic() + PING_EVERY_S
        return self._latest

    def step(self, controls: Rows) -> Snapshot:
        self.send(controls)
        self._awaited_frame = self._latest.frame
        self.wait(math.inf)
        return self._latest

    def spawn(self, requests: Sequence[Spawn]) -> list[int | None]:
        with self.connection.calling("spawn"):
            ids = self._spawn_all([self._spawner.command(request) for request in requests])
            born = {actor_id: request.kind for actor_id, request in zip(ids, requests, strict=True) if actor_id}
            self._ours |= born
            if self._scenery:
                cars = [actor_id for actor_id, kind in born.items() if kind == Kind.VEHICLE]
                sensors = self._spawn_all([self._spawner.collision_sensor(car) for car in cars])
                for car, sensor in zip(cars, sensors, strict=True):
                    if sensor:
                        self._scenery.watch(car, self._world.get_actor(sensor))
        return ids

    def model(self, actor_id: int) -> Model:
        if actor_id not in self._reader.known:
            raise WorldError(f"there is no actor {actor_id}")
        with self.connection.calling(f"describe actor {actor_id}"):
            return self._reader.describer.model(self._reader.known[actor_id])

    def relocate(self, actor_id: int, pose: Pose, speed_mps: float) -> None:
        if known := self._reader.known.get(actor_id):
            self._client.apply_batch(relocation(int(actor_id), known.shape, pose, speed_mps))

    def remove(self, actor_ids: Sequence[int]) -> None:
        self._client.apply_batch(self._destruction(actor_ids))

    def label(self, actor_id: int, text: str, for_s: float | None = None) -> None:
        """Show text above an actor in CARLA's own window, by default for one frame. It does not move with the actor."""
        if known := self._reader.known.get(actor_id):
            actor = self._latest.actors[row_of(self._latest.actors, int(actor_id))]
            above = carla.Location(actor.x_m, actor.y_m, actor.z_m + known.shape.height_m + 0.5)
            self._world.debug.draw_string(above, text, True, carla.Color(255, 255, 255), for_s or self._latest.dt_s)

    def left_overs(self) -> list[int]:
        """The actors of the latest frame that have our role, though this world did not spawn them."""
        role, known = self.connection.options.role_name, self._reader.known
        return [actor_id for actor_id in known if known[actor_id].role == role and actor_id not in self._ours]

    def close(self) -> None:
        """Never raises: if the server cannot be reached, it says what was left."""
        count = len(self._ours)
        batch = self._commands.to_halt() + self._destruction(list(self._ours))
        self._commands.latest_ids = []
        if self.connection.lost:
            self._client.apply_batch(batch)  # a server that was only stalled will still carry it out
        elif batch:
            try:
                with self.connection.calling("remove our actors"):
                    self._client.apply_batch_sync(batch)
            except WorldError as error:
                log.warning("%s; up to %d are left", error, count)

    def _read(self, frame: Any) -> Snapshot:
        latest, known, t_s = self._latest, self._reader.known, frame.elapsed_seconds
        dt_s = t_s - latest.t_s if latest.frame and t_s > latest.t_s else frame.delta_seconds or USUAL_STEP_S
        self.frames_missed += frame.frame - latest.frame - 1 if self._driving else 0
        actors, lights, contacts = self._reader.read(frame, dt_s)
        if self._reader.known is not known:
            self._drop(known.keys() - self._reader.known.keys())
        if self._scenery:
            contacts = self._scenery.add_to(contacts, actors, self._reader.known)
        if t_s >= self._weather_at_s + WEATHER_EVERY_S:
            weather = self._world.get_weather()
            self._weather, self._weather_at_s = (
                (weather.sun_altitude_angle < 0, weather.fog_density > FOGGY_DENSITY),
                t_s,
            )
        self._driving = bool(self._commands.latest_ids)  # frames that pass before we drive anything are no loss
        return Snapshot(frame.frame, t_s, dt_s, actors, lights, contacts, *self._weather)

    def _wait_a_little(self) -> None:
        try:
            self._world.wait_for_tick(WAIT_SLICE_S)
        except RuntimeError as error:
            if not is_timeout(error):
                raise self.connection.failure("send a frame", error) from None
            if time.monotonic() > self._ping_at:
                self.connection.check_alive()
                self._ping_at = time.monotonic() + PING_EVERY_S

    def _spawn_all(self, commands: list[Any]) -> list[int | None]:
        replies = self._client.apply_batch_sync(commands) if commands else []
        for error in {reply.error for reply in replies if reply.error and "collision" not in reply.error}:
            log.warning("%s refused to spawn: %s", self.connection.name, error)
        return [None if reply.error else reply.actor_id for reply in replies]

    def _destruction(self, actor_ids: Sequence[int]) -> list[Any]:
        sensors = self._scenery.release(actor_ids) if self._scenery else []
        for actor_id in actor_ids:
            self._ours.pop(actor_id, None)
        return [carla.command.DestroyActor(int(actor_id)) for actor_id in (*sensors, *actor_ids)]

    def _drop(self, gone: set[int]) -> None:
        if ours := list(gone.intersection(self._ours)):  # destroyed by someone else, who left their sensors
            self.remove(ours)
        self._commands.forget_the_gone()

    def _classify(self, actor_id: int) -> tuple[Kind, bool, bool] | None:
        if actor_id in self._ours:
            return self._ours[actor_id], True, True
        if known := self._reader.known.get(actor_id):
            return known.kind, known.sticky, known.handle.get_velocity().length() < STANDING_MPS
        return None

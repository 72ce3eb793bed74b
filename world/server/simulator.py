"""What outlives a map: the clock, the settings and the streams."""

import random
import time

from world.embedded.catalogue import CATALOGUE
from world.options import ServerOptions
from world.roads.network import Roads
from world.server import library
from world.server.connections import Stream
from world.server.episode import Episode
from world.server.maps import Maps
from world.server.sensors import READERS, Sensor
from world.server.wire import (
    CLEAR_NOON,
    DIALECTS,
    STATE_HEADER,
    TOKEN,
    WORLD_STREAM,
    Actor,
    Description,
    Refusal,
    Settings,
    Transform,
    Weather,
    message,
)

LONGEST_VARIABLE_STEP_S = 0.1
# The client that loads a map closes its stream, and can abort if a frame arrives just then.
QUIET_AFTER_LOAD_S = 0.1
MAX_SENSORS = 5_000
DEEPEST_ATTACHMENT = 8
TCP = 1


class Simulator:
    def __init__(self, roads: Roads, options: ServerOptions) -> None:
        self.options, self.dialect = options, DIALECTS[options.protocol]
        self.maps = Maps(roads)
        self.settings = Settings()
        self.traffic_managers: dict[int, str] = {}  # hosts by port
        self.streams = {WORLD_STREAM: Stream()}
        self.stream_port = 0
        self.frame = 0
        self._sensors: dict[int, Sensor] = {}
        self._stepped_at = time.monotonic()
        self._begin(Episode(roads, options, first_id=WORLD_STREAM), map_changed=False)
        self.episode.set_pedals(b"")  # compile now, not in a client's first tick

    def load(self, roads: Roads, reset_settings: bool) -> None:
        episode = Episode(roads, self.options, first_id=self.episode.world.take_id())
        if reset_settings:
            self.settings = Settings()
        for actor_id in self._sensors:
            del self.streams[actor_id]
        self._sensors.clear()
        self._begin(episode, map_changed=True)

    def step(self) -> int:
        """Make a frame and send it. Its number is returned only then, as the client spins until it has that frame."""
        self.streams[WORLD_STREAM].send(self._make_frame())
        self._map_changed = False
        return self.frame

    def run_free(self) -> None:
        """Step, unless that is left to the clients."""
        settling = self._map_changed and time.monotonic() < self._stepped_at + QUIET_AFTER_LOAD_S
        if not (self.settings.synchronous or settling):
            self.step()

    def token(self, stream: int) -> bytes:
        return TOKEN.pack(stream, self.stream_port, TCP, 0)

    def spawn(self, description: Description, transform: Transform, parent: int = 0) -> Actor:
        name = description.name
        self.episode.check_room()
        if name in library.SENSORS:
            return self._add_sensor(description, transform, parent)
        if name == "controller.ai.walker":
            raise Refusal("surreal serve has no navigation mesh for AI walkers: steer them with WalkerControl")
        if name in library.UNSERVED:
            raise Refusal(f"surreal serve renders nothing, so it has no {name}: use a real CARLA server for that")
        if name not in CATALOGUE:
            raise Refusal(f"surreal serve has no blueprint {name!r}")
        if parent:
            raise Refusal(f"surreal serve can attach only sensors to an actor, not a {name}")
        return self.episode.add_body(description, transform)

    def destroy(self, actor_id: int) -> None:
        self.episode.destroy(actor_id)
        if self._sensors.pop(actor_id, None):
            del self.streams[actor_id]

    def _begin(self, episode: Episode, map_changed: bool) -> None:
        self.episode, self.episode_id = episode, random.SystemRandom().getrandbits(63)
        self.weather: Weather = CLEAR_NOON
        self._map_changed = map_changed
        self._make_frame()

    def _make_frame(self) -> bytes:
        episode, now = self.episode, time.monotonic()
        dt_s = self.settings.step_s or min(max(now - self._stepped_at, 1e-4), LONGEST_VARIABLE_STEP_S)
        self._stepped_at = now
        self.frame += 1
        if self.options.large_map:
            episode.put_far_actors_to_sleep(self.settings.actor_active_distance_m)
        episode.step(dt_s)
        for sensor in self._sensors.values():
            sensor.report(episode, self.frame)
        header, t_s = STATE_HEADER.pack(self.episode_id, now, dt_s, self._map_changed), episode.world.snapshot().t_s
        state = message(self.dialect.world_state_type, self.frame, t_s, Transform(), header, *episode.states())
        self.streams[WORLD_STREAM].greeting = state if self.options.replay_last_frame else None
        return state

    def _add_sensor(self, description: Description, transform: Transform, parent: int) -> Actor:
        if len(self.episode.placed) > MAX_SENSORS:
            raise Refusal(f"surreal serve holds at most {MAX_SENSORS} sensors")
        carrier = parent
        for _ in range(DEEPEST_ATTACHMENT):
            carrier = carrier and self.episode.actor(carrier).parent
        if carrier:
            raise Refusal(f"surreal serve attaches sensors at most {DEEPEST_ATTACHMENT} deep")
        actor = Actor(self.episode.world.take_id(), parent, description)
        if description.name in READERS:  # the client computes the others itself
            self._sensors[actor.id] = sensor = Sensor(actor.id, description)
            self.streams[actor.id] = sensor.stream
            actor = actor._replace(token=self.token(actor.id))
        self.episode.add_placed(actor, transform)
        return actor

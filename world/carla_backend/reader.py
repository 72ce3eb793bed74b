"""From the client's snapshots to ours, with as few calls for each actor as can be."""

import math
from collections.abc import Sequence
from itertools import chain
from operator import attrgetter
from typing import Any

import carla
import numpy as np

from world.carla_backend.actors import Describer, Known
from world.compiled import Rows, kernel, record
from world.embedded.bodies import wrapped
from world.embedded.contacts import find_contacts, grid_for
from world.embedded.step import row_of
from world.options import CarlaOptions
from world.roads.network import NONE
from world.state import ACTOR, CONTACT, Kind, Light

SLOW_POLL_FRAMES = 10  # props and dormancy are read this rarely
JUMP_M = 2.0  # an actor this far from where its speed would have taken it was moved

OFFSET = record(ahead_m="f8", right_m="f8", up_m="f8")
X, Y, Z, YAW, VX, VY = range(6)  # the rows of what `_read_motion` returns

_ID, _STATE, _DORMANT, _LOCATION, _ROTATION = map(attrgetter, ("id", "state", "is_dormant", "location", "rotation"))
_X, _Y, _Z, _YAW = map(attrgetter, ("x", "y", "z", "yaw"))


class Reader:
    def __init__(self, world: Any, signal_ids: Sequence[str], options: CarlaOptions) -> None:
        self.known: dict[int, Known] = {}  # the actors of the latest frame, by rising id
        self.describer = Describer(options.role_name)
        self._world, self._ego_roles = world, options.ego_roles
        self._signal_of = {signal_id: number for number, signal_id in enumerate(signal_ids)}
        self._lights: dict[int, Any] = {}  # carla.TrafficLight by signal
        self._light_states = np.full(len(signal_ids), Light.OFF, np.uint8)
        self._listed: list[int] = []  # every id of the latest frame, in the client's order
        self._actors = self._previous = np.zeros(0, ACTOR)
        self._reads = 0
        self._arrange([])
        self.read([], 1.0)  # compile before any clock starts

    def read(self, frame: Any, dt_s: float) -> tuple[Rows, Rows, Rows]:
        """The actors, lights and contacts of a `carla.WorldSnapshot`."""
        entries = list(frame)
        listed = list(map(_ID, entries))
        if listed != self._listed:
            self._meet(listed)
            self._arrange(listed)
        rows, places = self._moving if self._reads % SLOW_POLL_FRAMES else self._all
        if not self._reads % SLOW_POLL_FRAMES:
            self._actors["dormant"] = [_DORMANT(known.handle) for known in self.known.values()]
        self._reads += 1
        actors = np.empty(len(self._actors), ACTOR)
        _place(self._actors, self._offsets, rows, _read_motion([entries[place] for place in places]), dt_s, actors)
        contacts = self._find_contacts(actors)
        self._previous = actors
        return actors, self._read_lights(), contacts

    def _meet(self, listed: list[int]) -> None:
        present = set(listed)
        known = {actor_id: known for actor_id, known in self.known.items() if actor_id in present}
        for handle in self._world.get_actors(list(present.difference(self._listed))):
            if isinstance(handle, carla.TrafficLight):
                if (signal := self._signal_of.get(handle.get_opendrive_id())) is not None:
                    self._lights[signal] = handle
            elif described := self.describer.describe(handle):
                known[handle.id] = described
        self.known, self._listed = dict(sorted(known.items())), listed
        self._lights = {signal: light for signal, light in self._lights.items() if light.id in present}

    def _arrange(self, listed: list[int]) -> None:
        everyone, old = list(self.known.values()), self._actors
        actors, offsets = np.zeros(len(everyone), ACTOR), np.zeros(len(everyone), OFFSET)
        actors["id"], actors["x_m"] = list(self.known), math.inf
        actors[np.isin(actors["id"], old["id"])] = old[np.isin(old["id"], actors["id"])]
        actors["kind"] = [known.kind for known in everyone]
        actors["ego"] = [known.role in self._ego_roles for known in everyone]
        for table, fields in ((actors, ("length_m", "width_m")), (offsets, OFFSET.names or ())):
            for field in fields:
                table[field] = [getattr(known.shape, field) for known in everyone]
        place_of = {actor_id: place for place, actor_id in enumerate(listed)}
        places = np.array([place_of[actor_id] for actor_id in self.known], int)
        moving = np.flatnonzero(actors["kind"] != Kind.OTHER)
        self._all, self._moving = (np.arange(len(actors)), places.tolist()), (moving, places[moving].tolist())
        self._actors, self._offsets, self._grid, self._reads = actors, offsets, grid_for(len(actors)), 0
        self._lit = np.array(list(self._lights), int)

    def _read_lights(self) -> Rows:
        states = np.frombuffer(bytes(map(_STATE, self._lights.values())), np.uint8)
        lights = self._light_states.copy()
        lights[self._lit] = np.minimum(states, Light.OFF.value)
        return lights

    def _find_contacts(self, actors: Rows) -> Rows:
        count = find_contacts(actors, self._grid)
        contacts = np.empty(count, CONTACT)
        _date_back(self._grid.contacts, self._previous, contacts)
        return contacts


def _read_motion(entries: list[Any]) -> Rows:
    transforms = list(map(carla.ActorSnapshot.get_transform, entries))
    places, velocities = list(map(_LOCATION, transforms)), list(map(carla.ActorSnapshot.get_velocity, entries))
    yaws = map(_YAW, map(_ROTATION, transforms))
    values = chain(map(_X, places), map(_Y, places), map(_Z, places), yaws, map(_X, velocities), map(_Y, velocities))
    return np.fromiter(values, float, 6 * len(entries)).reshape(6, len(entries))


@kernel
def _place(actors: Rows, offsets: Rows, rows: Rows, motion: Rows, dt_s: float, shown: Rows) -> None:
    for k in range(len(rows)):
        actor, offset, yaw_rad = actors[rows[k]], offsets[rows[k]], wrapped(math.radians(motion[YAW, k]))
        ux, uy = math.cos(yaw_rad), math.sin(yaw_rad)
        x_m = motion[X, k] + offset.ahead_m * ux - offset.right_m * uy
        y_m = motion[Y, k] + offset.ahead_m * uy + offset.right_m * ux
        actor.vx_mps, actor.vy_mps = motion[VX, k], motion[VY, k]
        surprise_m = abs(x_m - actor.x_m - actor.vx_mps * dt_s) + abs(y_m - actor.y_m - actor.vy_mps * dt_s)
        turned = surprise_m < JUMP_M and actor.kind == Kind.VEHICLE
        actor.yaw_rate_radps = wrapped(yaw_rad - actor.yaw_rad) / dt_s if turned else 0.0
        actor.x_m, actor.y_m, actor.z_m, actor.yaw_rad = x_m, y_m, motion[Z, k] + offset.up_m, yaw_rad
    for i in range(len(actors)):
        shown[i] = actors[i]


@kernel
def _date_back(found: Rows, previous: Rows, contacts: Rows) -> None:
    """The server has already slowed two boxes that touch, so the impact is their speed a frame ago."""
    for k in range(len(contacts)):
        contacts[k] = found[k]
        i, j = row_of(previous, found[k].actor_id), row_of(previous, found[k].other_id)
        if i != NONE and j != NONE:
            a, b = previous[i], previous[j]
            contacts[k].impact_mps = max(found[k].impact_mps, math.hypot(a.vx_mps - b.vx_mps, a.vy_mps - b.vy_mps))

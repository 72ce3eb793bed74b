"""One loaded map and the actors on it, as CARLA presents them."""

import math
from typing import Any

import carla
import numpy as np

from world.boxes import LEVEL_M
from world.compiled import Row
from world.embedded.catalogue import CATALOGUE, kind_of
from world.embedded.step import row_of
from world.embedded.world import NO_CONTROLS, EmbeddedWorld
from world.options import ServerOptions
from world.roads.locate import PointIndex, nearest_point
from world.roads.network import NONE, Roads
from world.server import level, library
from world.server.ackermann import Ackermann
from world.server.packing import EXTRA, PEDALS, Cast, Roadside, pack_frame, shift_gears, take_pedals
from world.server.wire import (
    ACTIVE,
    LIGHT_STATE,
    PLAIN_STATE,
    STATE_BYTES,
    VEHICLE_STATE,
    WALKER_STATE,
    Actor,
    Description,
    PhysicsControl,
    Refusal,
    Rotation,
    Transform,
    Vector,
)
from world.state import Kind, Pose

MAX_ACTORS = 20_000
FIRST_LIMIT_KMH = 30.0
SUNK_M = 0.05
SPOT_TAKEN = "Spawn failed because of collision at spawn position"
LIGHT_TAG, SIGN_TAG = b"\x07", b"\x08"


class Episode:
    def __init__(self, roads: Roads, options: ServerOptions, first_id: int) -> None:
        self.world = EmbeddedWorld(roads, seed=options.seed, options=options.physics)
        self.geometry = level.geometry_of(roads)
        self.spawn_points = level.spawn_points(roads.graph)
        self.actors: dict[int, Actor] = {}
        self.placed: dict[int, Transform] = {}  # the actors without a body; relative to the parent, if there is one
        self.ackermann: dict[int, Ackermann] = {}
        self.physics: dict[int, PhysicsControl] = {}
        self._start_lag_s = options.start_lag_s
        self.spectator = Actor(self.world.take_id(first_id), 0, Description(0, "spectator", []))
        self.add_placed(self.spectator, Transform(Vector(z=50.0)))
        self._put_up_posts(level.light_posts(roads), level.sign_posts(self.geometry))
        self._recast(np.zeros(0, EXTRA))

    def actor(self, actor_id: int) -> Actor:
        if actor_id not in self.actors:
            raise Refusal(f"Actor could not be found in the registry. Actor Id: {actor_id}")
        return self.actors[actor_id]

    def row(self, actor_id: int, kind: Kind | None = None) -> int:
        """The row of an actor's body."""
        name, row = self.actor(actor_id).description.name, row_of(self.cast.actors, actor_id)
        if row == NONE or kind not in (None, kind_of(name)):
            raise Refusal(
                f"actor {actor_id} is a {name}, not a {'movable body' if kind is None else kind.name.lower()}"
            )
        return row

    def body(self, actor_id: int, kind: Kind | None = None) -> Row:
        return self.cast.bodies[self.row(actor_id, kind)]

    def signal(self, actor_id: int) -> int:
        if actor_id not in self.light_ids:
            raise Refusal(f"actor {actor_id} is not a traffic light")
        return self.light_ids.index(actor_id)

    def pose(self, actor_id: int) -> Transform:
        """Where an actor's origin is now."""
        parent = self.actor(actor_id).parent
        if actor_id in self.placed:
            own = self.placed[actor_id]
            return _attached(self.pose(parent), own) if parent else own
        if actor_id in self._posts:
            return self._posts[actor_id]
        row = self.row(actor_id)
        actor, extra = self.cast.actors[row], self.cast.extras[row]
        x_m = actor.x_m - extra.box_ahead_m * math.cos(actor.yaw_rad)
        y_m = actor.y_m - extra.box_ahead_m * math.sin(actor.yaw_rad)
        rotation = Rotation(float(self.cast.vehicle_states[row].pitch), math.degrees(actor.yaw_rad))
        return Transform(Vector(float(x_m), float(y_m), float(actor.z_m + extra.origin_up_m)), rotation)

    def check_room(self) -> None:
        if len(self.actors) - len(self._posts) >= MAX_ACTORS:
            raise Refusal(f"surreal serve holds at most {MAX_ACTORS} actors")

    def add_placed(self, actor: Actor, pose: Transform) -> None:
        self.actors[actor.id], self.placed[actor.id] = actor, pose

    def add_body(self, description: Description, transform: Transform) -> Actor:
        blueprint, kind = CATALOGUE[description.name], kind_of(description.name)
        box, extras = library.box_of(blueprint), np.zeros(len(self.cast.extras) + 1, EXTRA)
        extras[:-1], extra = self.cast.extras, extras[-1]
        extra.box_ahead_m, extra.origin_up_m = box.centre.x, box.extent.z - box.centre.z
        extra.limit_kmh, extra.sticky = FIRST_LIMIT_KMH, description.get("sticky_control", "true").lower() == "true"
        pose, lift_m = self._footing(transform, extra)
        if kind == Kind.VEHICLE and lift_m < -SUNK_M:
            raise Refusal(SPOT_TAKEN)
        actor_id = self.world.spawn_blueprint(blueprint.name, pose, description.get("role_name"))
        self._recast(self.cast.extras if actor_id is None else extras)
        if actor_id is None:
            raise Refusal(SPOT_TAKEN)
        body = self.cast.bodies[-1]
        body.lift_m, body.neutral_s = max(lift_m, 0.0), self._start_lag_s
        self.actors[actor_id] = Actor(actor_id, 0, description, box, library.semantic_tag(blueprint))
        return self.actors[actor_id]

    def move(self, actor_id: int, transform: Transform) -> None:
        if actor_id in self.placed:
            self.placed[actor_id] = transform
            return
        row = self.row(actor_id)
        body = self.cast.bodies[row]
        pose, lift_m = self._footing(transform, self.cast.extras[row])
        self.world.relocate(actor_id, pose, float(body.speed_mps))
        body.lift_m = max(lift_m, 0.0)

    def destroy(self, actor_id: int) -> None:
        """As in CARLA, whatever was attached stays behind."""
        if actor_id in self._posts or actor_id == self.spectator.id:
            raise Refusal(f"actor {actor_id} is part of the map and cannot be destroyed")
        for child in [child for child in self.placed if self.actors[child].parent == self.actor(actor_id).id]:
            self.add_placed(self.actors[child]._replace(parent=0), self.pose(child))
        if self.placed.pop(actor_id, None) is None:
            row, extras = self.row(actor_id), self.cast.extras
            extras[row:-1] = extras[row + 1 :]
            self.world.remove([actor_id])
            self._recast(extras[:-1])
        for table in (self.actors, self.ackermann, self.physics):
            table.pop(actor_id, None)

    def set_pedals(self, packed: bytes) -> bool:
        """Take PEDALS rows, and say whether each was for a vehicle."""
        pedals = np.frombuffer(packed, PEDALS)
        for actor_id in pedals["id"].tolist() if self.ackermann else ():
            self.ackermann.pop(actor_id, None)
        return not take_pedals(self.cast, pedals)

    def put_far_actors_to_sleep(self, active_m: float) -> None:
        actors = self.cast.actors
        heroes = actors["id"][actors["ego"]].tolist()
        x_m, y_m, _ = self.pose(heroes[0] if heroes else self.spectator.id).location
        actors["dormant"] = np.hypot(actors["x_m"] - x_m, actors["y_m"] - y_m) > active_m

    def step(self, dt_s: float) -> None:
        for actor_id, controller in self.ackermann.items():
            controller.control(self.body(actor_id), dt_s)
        shift_gears(self.cast)
        self.world.step_s = dt_s
        self.world.step(NO_CONTROLS)
        pack_frame(self.cast, self.world.state.cycle, self._roadside, dt_s)

    def states(self) -> list[bytes]:
        """Every actor's record for the frame that `step` has just made."""
        placed = [_plain_state(actor_id, self.pose(actor_id)) for actor_id in self.placed]
        return [*placed, self._sign_states, self._roadside.light_states.tobytes(), self._body_states.tobytes()]

    def _put_up_posts(self, lights: list[level.Post], signs: list[level.Post]) -> None:
        self._posts: dict[int, Transform] = {}
        states = []
        for post, tag in [(post, LIGHT_TAG) for post in lights] + [(post, SIGN_TAG) for post in signs]:
            actor = Actor(self.world.take_id(), 0, Description(0, post.name, []), post.trigger_volume, tag)
            self.actors[actor.id], self._posts[actor.id] = actor, post.pose
            states.append(_plain_state(actor.id, post.pose, post.signal_id))
        self.light_ids = list(self._posts)[: len(lights)]
        self._sign_states = b"".join(states[len(lights) :])
        limits = [post for post in signs if post.limit_kmh]
        self._roadside = Roadside(
            np.frombuffer(bytearray().join(states[: len(lights)]), LIGHT_STATE),
            level.triggers_of(lights),
            np.array([post.limit_kmh for post in limits], float),
            level.triggers_of(limits),
        )

    def _recast(self, extras: Any) -> None:
        state = self.world.state
        self._body_states = np.zeros(len(extras) * STATE_BYTES, np.uint8)
        views = self._body_states.view(VEHICLE_STATE), self._body_states.view(WALKER_STATE)
        self.cast = Cast(state.actors, state.bodies, extras, *views)

    def _footing(self, transform: Transform, extra: Row) -> tuple[Pose, float]:
        """Where a body with this origin stands, and how far it is above the ground, or sunk into it."""
        (x_m, y_m, z_m), yaw_rad = transform.location, math.radians(transform.rotation.yaw)
        ux, uy = math.cos(yaw_rad), math.sin(yaw_rad)
        x_m, y_m, z_m = x_m + extra.box_ahead_m * ux, y_m + extra.box_ahead_m * uy, z_m - extra.origin_up_m
        points, *index = self.world.state.ground
        ground_m = 0.0  # away from every road
        for level_m in (math.nan, z_m):  # the road on this level wins over any other
            if (point := nearest_point(points, PointIndex(*index), x_m, y_m, level_m, ux, uy)) != NONE:
                ground_m = float(points[point].z_m)
        if z_m < ground_m - LEVEL_M:  # scenarios park actors far under the map
            ground_m = z_m
        return Pose(x_m, y_m, max(z_m, ground_m), yaw_rad), z_m - ground_m


def _plain_state(actor_id: int, pose: Transform, signal_id: str = "") -> bytes:
    return PLAIN_STATE.pack(actor_id, ACTIVE, *pose.location, *pose.rotation, signal_id.encode()[:31])


def _attached(parent: Transform, own: Transform) -> Transform:
    frame = carla.Transform(carla.Location(*parent.location), carla.Rotation(*parent.rotation))
    place = frame.transform(carla.Location(*own.location))
    rotation = Rotation(*(a + b for a, b in zip(parent.rotation, own.rotation, strict=True)))
    return Transform(Vector(place.x, place.y, place.z), rotation)

"""The CPU world: cars, walkers, props and lights on a compiled map."""

import math
import random
from collections.abc import Sequence

import numpy as np

from world.compiled import Rows
from world.embedded.bodies import BODY, MAX_STEER_RAD, STEERING_CURVE
from world.embedded.catalogue import CATALOGUE, Mix, kind_of
from world.embedded.contacts import grid_for, is_taken
from world.embedded.ground import Ground
from world.embedded.lights import cycle_of
from world.embedded.step import State, advance, row_of
from world.errors import BadWorldInput, WorldError
from world.options import EmbeddedOptions
from world.roads.locate import index_points
from world.roads.network import NONE, Roads
from world.state import ACTOR, CONTACT, CONTROL, Kind, Model, Pose, Snapshot, Spawn

NO_CONTROLS = np.empty(0, CONTROL)
NO_CONTACTS = np.empty(0, CONTACT)


class EmbeddedWorld:
    """A deterministic `World`. `state` holds its live arrays, which a spawn or a removal replaces."""

    def __init__(
        self,
        roads: Roads,
        step_s: float = 0.05,
        seed: int = 0,
        options: EmbeddedOptions = EmbeddedOptions(),  # noqa: B008 (frozen)
    ) -> None:
        self.roads = roads
        self.step_s = step_s
        self._seed, self._options = seed, options
        cars = [name for name, blueprint in CATALOGUE.items() if blueprint.is_ordinary_car]
        self._mix = Mix(cars, CATALOGUE, options.blueprints)
        self._models: dict[int, Model] = {}
        self._removed: list[int] = []  # but still in the latest frame
        self._last_id = 0
        self._actors, self._bodies = np.zeros(64, ACTOR), np.zeros(64, BODY)  # with room to grow
        ground = Ground(roads.graph.points, *index_points(roads.graph.points))
        self.state = State(self._actors[:0], self._bodies[:0], ground, cycle_of(roads.signals), grid_for(64))
        self._latest = Snapshot(0, 0.0, step_s, np.empty(0, ACTOR), self.state.cycle.lights.copy(), NO_CONTACTS)
        advance(self.state, NO_CONTROLS, 0.0, 0.0, self._latest.actors)  # compile before any clock starts

    def snapshot(self) -> Snapshot:
        return self._latest

    def step(self, controls: Rows) -> Snapshot:
        state, latest, dt_s, lag_s = self.state, self._latest, self.step_s, self._options.lag_s
        actors = np.empty(len(state.actors), ACTOR)
        count = advance(state, controls, dt_s, -math.expm1(-dt_s / lag_s) if lag_s else 1.0, actors)
        contacts = state.grid.contacts[:count].copy() if count else NO_CONTACTS
        while self._removed:
            del self._models[self._removed.pop()]
        t_s = (latest.t_s * 1e9 + dt_s * 1e9 + 0.5) // 1 / 1e9  # whole nanoseconds, so that no error builds up
        self._latest = Snapshot(latest.frame + 1, t_s, dt_s, actors, state.cycle.lights.copy(), contacts)
        return self._latest

    def spawn(self, requests: Sequence[Spawn]) -> list[int | None]:
        picks = [self._mix.pick(request.kind, request.seed) for request in requests]
        return [
            self.spawn_blueprint(name, request.pose, colour=colour)
            for request, (name, colour) in zip(requests, picks, strict=True)
        ]

    def spawn_blueprint(self, name: str, pose: Pose, role: str = "", colour: str = "") -> int | None:
        """Spawn one thing from the catalogue, such as an ego or a cone. None if the spot is taken."""
        if name not in CATALOGUE:
            raise BadWorldInput(f"there is no blueprint {name!r}; choose from {', '.join(CATALOGUE)}")
        blueprint, kind, row = CATALOGUE[name], kind_of(name), len(self.state.actors)
        self._make_room(row)
        actor, body = self._actors[row], self._bodies[row]
        actor.length_m, actor.width_m, actor.kind = blueprint.length_m, blueprint.width_m, kind
        self._place(row, pose, 0.0)
        if is_taken(self._actors, row):
            return None
        actor.id = actor_id = self.take_id()
        actor.ego = role in self._options.ego_roles
        body.wheelbase_m = blueprint.wheelbase_m
        body.throttle_gain, body.brake_gain, body.steer_gain = self._gains(actor_id)
        size = (actor_id, name, blueprint.length_m, blueprint.width_m)
        self._models[actor_id] = (
            Model(*size, blueprint.wheelbase_m, MAX_STEER_RAD, STEERING_CURVE, colour)
            if kind == Kind.VEHICLE
            else Model(*size)
        )
        self._keep(row + 1)
        return actor_id

    def take_id(self, at_least: int = 0) -> int:
        """The next id, which no later actor will get."""
        self._last_id = max(self._last_id + 1, at_least)
        return self._last_id

    def model(self, actor_id: int) -> Model:
        if actor_id not in self._models:
            raise WorldError(f"there is no actor {actor_id}")
        return self._models[actor_id]

    def relocate(self, actor_id: int, pose: Pose, speed_mps: float) -> None:
        row = row_of(self.state.actors, int(actor_id))
        if row != NONE:
            self._place(row, pose, speed_mps)

    def remove(self, actor_ids: Sequence[int]) -> None:
        actors, bodies = self.state.actors, self.state.bodies
        gone = np.isin(actors["id"], actor_ids)
        self._removed += actors["id"][gone].tolist()
        count = len(actors) - int(gone.sum())
        actors[:count], bodies[:count] = actors[~gone], bodies[~gone]
        self._keep(count)

    def close(self) -> None:
        self.remove(list(self._models))

    def _place(self, row: int, pose: Pose, speed_mps: float) -> None:
        if not all(map(math.isfinite, (*pose, speed_mps))):
            raise BadWorldInput(f"an actor cannot be put at {tuple(pose)} with speed {speed_mps}")
        actor, body = self._actors[row], self._bodies[row]
        actor.x_m, actor.y_m, actor.z_m = pose[:3]
        actor.yaw_rad = body.heading_rad = math.remainder(pose.yaw_rad, math.tau)
        actor.vx_mps, actor.vy_mps = speed_mps * math.cos(pose.yaw_rad), speed_mps * math.sin(pose.yaw_rad)
        actor.yaw_rate_radps = body.lift_m = body.fall_mps = body.grade = 0.0
        body.speed_mps, body.point, body.searched_x_m = speed_mps, NONE, math.inf

    def _gains(self, actor_id: int) -> list[float]:
        chance = random.Random(f"{self._seed} {actor_id}")
        errors = [chance.choice((-1, 1)) if self._options.worst_case_gains else chance.uniform(-1, 1) for _ in range(3)]
        return [1.0 + self._options.gain_error * error for error in errors]

    def _make_room(self, row: int) -> None:
        """Leave a blank row at `row`."""
        if row == len(self._actors):
            actors, bodies = np.zeros(2 * row, ACTOR), np.zeros(2 * row, BODY)
            actors[:row], bodies[:row] = self._actors, self._bodies
            self._actors, self._bodies = actors, bodies
            self.state = self.state._replace(grid=grid_for(2 * row))
            self._keep(row)
        self._actors[row] = self._bodies[row] = 0

    def _keep(self, count: int) -> None:
        self.state = self.state._replace(actors=self._actors[:count], bodies=self._bodies[:count])

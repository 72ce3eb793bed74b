"""Who is in the fleet: hiring drivers for cars, keeping the numbers up, and moving a car when nothing else helps."""

import math
from itertools import islice
from typing import Any

import numpy as np

from fleet.driving.actions import NEVER_S
from fleet.driving.engine import Engine
from fleet.errors import FleetError
from fleet.options import FleetOptions
from fleet.personas import Persona, known_name
from fleet.placement import Placement, check_capacity, find_spots
from fleet.tally import TALLY
from fleet.traits import TRAITS
from world.compiled import Rows
from world.roads.network import NONE
from world.seam import World
from world.state import Kind, Pose, Snapshot, Spawn

Event = dict[str, Any]
_SHOW_UP_S = 2.0  # a spawned car that is in no frame for this long is gone


class Roster:
    def __init__(
        self, world: World, engine: Engine, personas: dict[str, Persona], options: FleetOptions, seed: int
    ) -> None:
        self._world, self._engine, self._personas, self._options, self._seed = world, engine, personas, options, seed
        self._rng = np.random.default_rng([seed, 1])
        self._placement = Placement(find_spots(world.roads.graph, engine.goals.costs[0]), options, self._rng)
        self._mix = {known_name(name, personas, "unknown persona"): weight for name, weight in options.personas.items()}
        self._hired = dict.fromkeys(self._mix, 0)
        self._gone: list[Rows] = []
        self._taken: list[Pose] = []
        self._size = 0
        self._spawned: set[int] = set()
        self.common_traits = {
            known_name(name, TRAITS, "unknown trait"): value for name, value in options.traits.items()
        }
        self.expected: dict[int, tuple[str | None, float]] = {}  # persona and deadline of cars not yet in a frame
        self.persona_of: dict[int, str] = {}

    def fill(self, vehicles: int) -> None:
        check_capacity(self._world.roads, vehicles, self._placement.spots)
        self._size = vehicles
        poses = self._placement.at_start(self._world.snapshot())
        while batch := list(islice(poses, max(vehicles - len(self._spawned), 0))):
            self._spawn(batch, NEVER_S)
        if vehicles and not self._spawned:
            raise FleetError(f"no car could be spawned on {self._world.roads.name}: every spot was taken or refused")

    def welcome(self, snapshot: Snapshot, events: list[Event]) -> None:
        """Give a driver to each expected car that this frame shows."""
        present = set(snapshot.actors["id"][snapshot.actors["kind"] == Kind.VEHICLE].tolist())
        arrived = {car: self.expected.pop(car)[0] for car in list(self.expected) if car in present}
        for car, (persona, deadline_s) in list(self.expected.items()):
            self.expected[car] = (persona, min(deadline_s, snapshot.t_s + _SHOW_UP_S))
            if snapshot.t_s > deadline_s:
                del self.expected[car]
                self._spawned.discard(car)
        models = [self._world.model(car) for car in arrived]
        # Seeded by order of arrival, since a server's ids depend on what it ran before.
        rngs = [np.random.default_rng([self._seed, 2, len(self.persona_of) + k]) for k in range(len(models))]
        if models:
            self._engine.add(models, rngs, snapshot.t_s)
        for model, rng in zip(models, rngs, strict=True):
            persona = arrived[model.actor_id] or self._next_persona()
            self.cast(model.actor_id, persona, rng)
            details = {"kind": "vehicle", "blueprint": model.blueprint, "colour": model.colour, "persona": persona}
            events.append({"type": "spawn", "actor_id": model.actor_id, **details})

    def cast(self, driver_id: int, persona: str, rng: np.random.Generator | None = None) -> None:
        self.persona_of[driver_id] = persona
        self._engine.driver(driver_id).persona = list(self._personas).index(persona)
        bodies, row = self._engine.setup.cars.bodies, self._engine.rows[driver_id]
        bodies[row] = self._personas[persona].draw(rng or self._rng)
        for trait, value in self.common_traits.items():
            bodies[trait][row] = value

    def part_with_absent(self, events: list[Event]) -> None:
        cars = self._engine.setup.cars
        self._gone.append(cars.tallies[cars.drivers["actor"] == NONE])
        gone = self._gone[-1]["id"].tolist()
        self._engine.drop(gone)
        self._spawned.difference_update(gone)
        events.extend({"type": "vanished", "actor_id": driver_id} for driver_id in gone)

    def keep_up(self, snapshot: Snapshot, events: list[Event]) -> None:
        """Replace cars that have gone, and bring back those that an ego has left far behind. A few at a time."""
        self._taken.clear()
        for _ in range(min(self._size - len(self._spawned), 5)):
            if found := self._placement.in_traffic(snapshot, self._taken, entering=True):
                self._taken.append(found[0])
                self._spawn([found[0]], snapshot.t_s + _SHOW_UP_S)
        if self._options.ego_dense_m and self._engine.board.ego != NONE:
            ego, drivers = snapshot.actors[self._engine.board.ego], self._engine.setup.cars.drivers
            apart_m = np.hypot(drivers["x_m"] - ego.x_m, drivers["y_m"] - ego.y_m)
            far = drivers["id"][(apart_m > self._options.ego_dense_m) & ~drivers["instructed"]].tolist()
            for driver_id in [car for car in far if car in self._spawned][:3]:
                self.move(driver_id, "far_from_ego", snapshot, events)

    def move(self, driver_id: int, reason: str, snapshot: Snapshot, events: list[Event]) -> None:
        me = self._engine.driver(driver_id)
        if self._placement.in_sight(me.x_m, me.y_m, snapshot):
            return
        if found := self._placement.in_traffic(snapshot, self._taken, entering=reason == "left_map"):
            self._taken.append(found[0])
            self._world.relocate(driver_id, *found)
            me.crashed_s = -math.inf
            events.append({"type": "relocation", "actor_id": driver_id, "reason": reason})

    def tally(self) -> Rows:
        rows = np.concatenate([*self._gone, self._engine.setup.cars.tallies], dtype=TALLY)
        order = {driver_id: k for k, driver_id in enumerate(self.persona_of)}
        return rows[np.argsort([order[driver_id] for driver_id in rows["id"].tolist()])] if len(rows) else rows

    def _spawn(self, poses: list[Pose], deadline_s: float) -> None:
        requests = [Spawn(Kind.VEHICLE, pose, int(self._rng.integers(2**31))) for pose in poses]
        for car in self._world.spawn(requests):
            if car is not None:
                self._spawned.add(car)
                self.expected[car] = (None, deadline_s)

    def _next_persona(self) -> str:
        """Whoever is furthest below its share, so that even a small fleet has the mix that was asked for."""
        persona = max(self._mix, key=lambda name: self._mix[name] / (2 * self._hired[name] + 1))
        self._hired[persona] += 1
        return persona

"""The fleet, and its tick: a plain function from a snapshot to controls."""

import math
from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fleet.driving.engine import Engine
from fleet.driving.scenes import unpack_bands
from fleet.driving.state import FAR_M, LABEL, Cause, Happening
from fleet.driving.walkers import Crowd
from fleet.errors import BadFleetInput
from fleet.inbox import Adopt, Inbox, Input
from fleet.options import FleetOptions
from fleet.orders import Orders
from fleet.personas import load_personas
from fleet.placement import check_capacity
from fleet.roster import Event, Roster
from fleet.scene import Action, Observation, Scene, Side
from world.compiled import Rows
from world.roads.network import NONE
from world.seam import World
from world.state import Lamp, Snapshot

__all__ = ["LABEL", "Fleet", "Tick", "Timing", "check_capacity"]

SAME_CRASH_S = 5.0  # contacts of one pair closer together than this are one collision
_UPKEEP_S = 1.0
_SIDES = tuple(Side)


class Timing(NamedTuple):
    interval_s: float
    budget_s: float
    lookahead_s: float = 0.0  # describe the scene as it will be this much later


class Tick(NamedTuple):
    controls: Rows  # CONTROL, valid until the next tick
    labels: Rows  # LABEL for each actor of the snapshot
    due: Sequence[Observation]
    inputs: Sequence[Input]
    events: Sequence[Event]


class Fleet:
    """With no `timing` there is no model, and nobody is ever due."""

    def __init__(self, world: World, options: FleetOptions, seed: int, timing: Timing | None) -> None:
        self.inbox: Inbox = deque()
        self.personas = load_personas(options)
        self.crowd = Crowd(world.roads, seed, options.careless_walker_share)
        self._world, self._engine = world, Engine(world.roads)
        self._roster = Roster(world, self._engine, self.personas, options, seed)
        self._orders = Orders(self._engine, self._roster, self.personas)
        self._early: list[Input] = []
        self._touched_s: dict[tuple[int, int], float] = {}
        self._upkeep_s, self._weather, self._walkers = -math.inf, (False, False), 0
        board = self._engine.board
        board.guard, board.relocate_after_s = options.guard, options.relocate_after_s
        board.interval_s, board.budget_s, board.lookahead_s = timing or (0.0, 0.0, 0.0)
        self._engine.compile(world.snapshot())

    @property
    def driver_ids(self) -> list[int]:
        return list(self._engine.rows)

    def persona_of(self, driver_id: int) -> str:
        return self._roster.persona_of[driver_id]

    def fill(self, vehicles: int, walkers: int) -> None:
        """Spawn cars and walkers, and replace those that vanish from now on."""
        self._roster.fill(vehicles)
        self._walkers = walkers
        self.crowd.fill(self._world, walkers)

    def check(self, order: Input) -> None:
        """Raise BadFleetInput for an input that could not be carried out."""
        driver_id = getattr(order, "driver_id", None)
        if driver_id is not None and not isinstance(order, Adopt):
            known = driver_id in self._roster.persona_of or driver_id in self._roster.expected
            if not known and not any(isinstance(o, Adopt) and o.driver_id == driver_id for o in tuple(self.inbox)):
                raise BadFleetInput(f"actor {driver_id} is not one of the fleet's cars; adopt it first")
        self._orders.check(order)

    def tally(self) -> Rows:
        """TALLY of every driver there has been, in the order in which they came."""
        return self._roster.tally()

    def tick(self, snapshot: Snapshot) -> Tick:
        events: list[Event] = []
        inputs = [self.inbox.popleft() for _ in range(len(self.inbox))] if self.inbox else []
        if inputs or self._roster.expected:
            self._take(inputs, snapshot, events)
        if len(snapshot.contacts):
            self._note_crashes(snapshot, events)
        if self._weather != (snapshot.dark, snapshot.foggy):
            self._switch_lamps(snapshot)
        labels, controls, notices, dues, absent = self._engine.drive(snapshot)
        if len(walking := self.crowd.steer(snapshot)):
            controls = self._engine.with_walkers(walking, snapshot, labels)
        due = [self._observation(snapshot.t_s, *row) for row in dues.tolist()] if len(dues) else []
        if len(notices):
            self._follow_up(notices, snapshot, events)
        if absent:
            self._roster.part_with_absent(events)
        if snapshot.t_s >= self._upkeep_s:
            self._upkeep_s = snapshot.t_s + _UPKEEP_S
            self._roster.keep_up(snapshot, events)
            if self._engine.board.ego == NONE:  # walkers are put anywhere, so only while no ego could see it
                self.crowd.fill(self._world, self._walkers)
        return Tick(controls, labels, due, inputs, events)

    def _take(self, inputs: list[Input], snapshot: Snapshot, events: list[Event]) -> None:
        self._engine.board.t_s = snapshot.t_s
        early = self._early + [order for order in inputs if not self._orders.carry_out(order)]
        if self._roster.expected:
            self._roster.welcome(snapshot, events)
        self._early = [order for order in early if not self._orders.carry_out(order)]

    def _note_crashes(self, snapshot: Snapshot, events: list[Event]) -> None:
        recent_s = {pair: t_s for pair, t_s in self._touched_s.items() if t_s >= snapshot.t_s - SAME_CRASH_S}
        for actor_id, other_id, impact_mps in snapshot.contacts.tolist():
            pair = (min(actor_id, other_id), max(actor_id, other_id))
            if pair not in recent_s:
                actor = snapshot.actors[np.searchsorted(snapshot.actors["id"], actor_id)]
                where = {"impact_mps": round(impact_mps, 2), "x_m": float(actor.x_m), "y_m": float(actor.y_m)}
                events.append({"type": "collision", "actor_id": actor_id, "other_id": other_id, **where})
                for driver_id in self._engine.rows.keys() & pair:
                    self._engine.note_crash(driver_id, snapshot.t_s)
            recent_s[pair] = snapshot.t_s
        self._touched_s = recent_s

    def _switch_lamps(self, snapshot: Snapshot) -> None:
        self._weather = (snapshot.dark, snapshot.foggy)
        headlights = Lamp.POSITION | Lamp.LOW_BEAM if snapshot.dark or snapshot.foggy else 0
        self._engine.board.ambient_lamps = headlights | (Lamp.FOG if snapshot.foggy else 0)

    def _follow_up(self, notices: Rows, snapshot: Snapshot, events: list[Event]) -> None:
        ids = self._engine.setup.cars.drivers["id"]
        for row, happening, cause, action in notices.tolist():
            driver_id, name = int(ids[row]), Happening(happening).name.lower()
            if happening >= Happening.LEFT_MAP:
                self._roster.move(driver_id, name, snapshot, events)
            elif happening == Happening.ARRIVED:
                events.append({"type": name, "actor_id": driver_id})
                self._orders.next_stop(driver_id)
            else:
                why = {"reason": Cause(cause).name.lower(), "action": Action(action).name.lower()}
                events.append({"type": name, "actor_id": driver_id, **why})

    def _observation(self, t_s: float, driver_id: int, bands: int, *figures: Any) -> Observation:
        speed_mps, limit_mps, gap_m, leader_mps, follower_m, junction_m, turn, walker_m, ego_m, risk, changed = figures
        scene = Scene(
            unpack_bands(bands),
            speed_mps,
            limit_mps,
            gap_m if gap_m < FAR_M else None,
            leader_mps if gap_m < FAR_M else None,
            follower_m if follower_m < FAR_M else None,
            junction_m if junction_m < FAR_M else None,
            _SIDES[turn],
            walker_m if walker_m < FAR_M else None,
            ego_m if ego_m < FAR_M else None,
        )
        persona, instruction = self._roster.persona_of[driver_id], self._orders.instructions.get(driver_id, "")
        return Observation(
            driver_id, t_s, scene, persona, instruction, risk, changed, ego_m if ego_m < FAR_M else math.inf
        )

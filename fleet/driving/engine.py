"""Owns the driving arrays: sizes them, adds and drops drivers, and runs the three compiled stages of a tick."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fleet.driving.acting import act, append_walkers
from fleet.driving.actions import take_answer
from fleet.driving.claims import CLAIMS_PER_ACTOR
from fleet.driving.goals import Goals, find_gates
from fleet.driving.sensing import sense
from fleet.driving.state import (
    BOARD,
    CLAIM,
    CURVE_POINTS,
    DRIVER,
    DUE,
    ENTRY,
    FAR_M,
    LABEL,
    NOTICE,
    ROUTE,
    SHAPE,
    Around,
    Cars,
    Claims,
    Outputs,
    Setup,
    Town,
)
from fleet.driving.surroundings import ENTRIES_PER_ACTOR, SHAPES_PER_ACTOR
from fleet.driving.thinking import PONDER_S, THINK_S, think
from fleet.tally import TALLY
from fleet.traits import BODY
from world.boxes import table_size
from world.compiled import Row, Rows
from world.roads.locate import index_points
from world.roads.network import NONE, Roads
from world.state import CONTROL, Model, Snapshot

_LONG_AGO_S = -1e9


class Driven(NamedTuple):
    labels: Rows
    controls: Rows
    notices: Rows
    dues: Rows
    absent: int  # drivers whose car is not in the snapshot


class Engine:
    def __init__(self, roads: Roads) -> None:
        self.goals = Goals(roads.graph)
        cars = Cars(np.zeros(0, DRIVER), np.zeros(1, ROUTE), np.zeros(0, BODY), np.zeros(0, TALLY))
        town = Town(roads.graph, find_gates(roads.graph), self.goals.costs)
        boards = np.zeros(1, BOARD)
        self.board: Row = boards[0]
        self.board.left_hand = roads.left_hand
        self.rows: dict[int, int] = {}
        self._room = 64
        self.setup = Setup(boards, town, index_points(roads.graph.points), cars, *self._workspace(town))

    def driver(self, driver_id: int) -> Row:
        return self.setup.cars.drivers[self.rows[driver_id]]

    def compile(self, snapshot: Snapshot) -> None:
        """Load every kernel now, by driving no cars, so that no tick has to."""
        self.with_walkers(self.drive(snapshot).controls, snapshot, np.zeros(len(snapshot.actors), LABEL))
        take_answer(np.zeros(1, DRIVER), self.setup.boards, 0, 0.0, 0, 0, 0)

    def drive(self, snapshot: Snapshot) -> Driven:
        """Perceive, decide and act."""
        actors = snapshot.actors
        if len(actors) > self._room:
            self._room = 2 * len(actors)
            self.setup = Setup(*self.setup[:4], *self._workspace(self.setup.town))
        labels = np.zeros(len(actors), LABEL)
        sense(self.setup, actors, snapshot.lights, snapshot.t_s, snapshot.dt_s)
        think(self.setup, actors, snapshot.lights)
        controls, notices, dues, absent = act(self.setup, actors, labels)
        outputs = self.setup.outputs
        return Driven(labels, outputs.controls[:controls], outputs.notices[:notices], outputs.dues[:dues], absent)

    def with_walkers(self, walking: Rows, snapshot: Snapshot, labels: Rows) -> Rows:
        """The cars' controls followed by the walkers', who are labelled as ours."""
        controls = self.setup.outputs.controls
        return controls[: append_walkers(walking, snapshot.actors, labels, controls, self.setup.boards)]

    def add(self, models: Sequence[Model], rngs: Sequence[np.random.Generator], t_s: float) -> None:
        new = Cars(*(np.zeros(len(models), kind) for kind in (DRIVER, ROUTE, BODY, TALLY)))
        for me, tally, model, rng in zip(new.drivers, new.tallies, models, rngs, strict=True):
            me.id = tally.id = model.actor_id
            _fit_car(me, model)
            _wake(me, rng, t_s, float(self.board.interval_s))
        order = np.argsort(np.concatenate([self.setup.cars.drivers["id"], new.drivers["id"]]))
        count = len(self.rows)
        joined = (
            np.concatenate([old[:count], rows], dtype=old.dtype) for old, rows in zip(self.setup.cars, new, strict=True)
        )
        self._keep(Cars(*joined), order)

    def drop(self, driver_ids: Sequence[int]) -> None:
        self._keep(self.setup.cars, np.flatnonzero(~np.isin(self.setup.cars.drivers["id"], driver_ids)))

    def note_crash(self, driver_id: int, t_s: float) -> None:
        me, cars, row = self.driver(driver_id), self.setup.cars, self.rows[driver_id]
        me.crashed_s, me.progress_m = t_s, cars.routes[row].odometer_m
        cars.tallies[row].collisions += 1

    def aim(self, driver_id: int, lane: int, x_m: float, y_m: float) -> None:
        me = self.driver(driver_id)
        me.goal, me.goal_x_m, me.goal_y_m, me.replans = self.goals.row_for(lane), x_m, y_m, True
        self.setup = self.setup._replace(town=self.setup.town._replace(costs=self.goals.costs))

    def _keep(self, cars: Cars, rows: Rows) -> None:
        routes = np.zeros(len(rows) + 1, ROUTE)
        routes[:-1] = cars.routes[rows]
        cars = Cars(cars.drivers[rows], routes, cars.bodies[rows], cars.tallies[rows])
        self.setup = self.setup._replace(cars=cars)
        self.rows = {driver_id: row for row, driver_id in enumerate(cars.drivers["id"].tolist())}

    def _workspace(self, town: Town) -> tuple[Around, Claims, Outputs]:
        room, self.board.claims = self._room, 0
        first = np.empty(table_size(8 * room), np.int32)
        return (
            Around(np.zeros(SHAPES_PER_ACTOR * room, SHAPE), first, np.zeros(ENTRIES_PER_ACTOR * room, ENTRY)),
            Claims(np.full(len(town.gates), NONE, np.int32), np.zeros(CLAIMS_PER_ACTOR * room, CLAIM)),
            Outputs(np.zeros(room, CONTROL), np.zeros(4 * room, NOTICE), np.zeros(room, DUE)),
        )


def _fit_car(me: Row, model: Model) -> None:
    me.half_length_m, me.half_width_m = model.length_m / 2, model.width_m / 2
    me.wheelbase_m, me.max_steer_rad = model.wheelbase_m or 0.6 * model.length_m, model.max_steer_rad or 1.0
    speeds_mps, shares = zip(*sorted(model.steering_curve), strict=True)
    me.curve_mps[:] = np.linspace(0.0, max(speeds_mps[-1], 1.0), CURVE_POINTS)
    me.curve_share[:] = np.interp(me.curve_mps, speeds_mps, shares).clip(0.05)


def _wake(me: Row, rng: np.random.Generator, t_s: float, interval_s: float) -> None:
    me.chance = rng.integers(2**63)
    me.think_at_s, me.ponder_at_s, me.due_at_s = t_s + rng.random(3) * (THINK_S, PONDER_S, interval_s)
    me.x_m = me.y_m = FAR_M  # so that its first sighting counts as a jump
    me.stopped_for = me.gambled_on = me.runs_light_at = me.waits_for = NONE
    me.brake_trim = 1.0
    me.crashed_s = me.overridden_s = me.observed_s = me.asked_to_move_s = me.changed_lane_s = _LONG_AGO_S

"""What each input from the inbox does to a driver."""

import numpy as np

from fleet.driving.actions import NEVER_S, take_answer
from fleet.driving.engine import Engine
from fleet.driving.lane_changes import LEFT, RIGHT
from fleet.driving.scenes import pack_bands
from fleet.errors import BadFleetInput
from fleet.inbox import (
    Adopt,
    Answer,
    ChangeLane,
    Expiry,
    GuidelinesChanged,
    Input,
    Instruct,
    SetPersona,
    SetRoute,
    SetTrait,
)
from fleet.personas import Persona, checked_trait, known_name
from fleet.roster import Roster
from fleet.scene import Action, Source
from world.roads.network import NONE

_OFF_ROAD_M = 50.0


class Orders:
    def __init__(self, engine: Engine, roster: Roster, personas: dict[str, Persona]) -> None:
        self._engine, self._roster, self._personas = engine, roster, personas
        self._stops_m: dict[int, list[tuple[float, float]]] = {}
        self.instructions: dict[int, str] = {}

    def check(self, order: Input) -> None:
        if isinstance(order, Adopt | SetPersona) and order.persona is not None:
            self._persona(order.persona)
        if isinstance(order, SetTrait):
            checked_trait(order.trait, order.value, "set_trait")
        if isinstance(order, SetRoute):
            for stop_m in order.stops_m:
                self._nearest_point(*stop_m)

    def carry_out(self, order: Input) -> bool:
        """False if its driver is expected but not here yet. Orders for a driver who has gone are dropped."""
        engine = self._engine
        if isinstance(order, Answer):
            if (row := engine.rows.get(order.driver_id)) is not None:
                answer = (float(order.observed_t_s), pack_bands(order.bands), int(order.action), int(order.source))
                take_answer(engine.setup.cars.drivers, engine.setup.boards, row, *answer)
        elif isinstance(order, GuidelinesChanged | Expiry):
            pass  # only logged: each driver is due within an interval anyway, and answers age by themselves
        elif isinstance(order, Adopt):
            if order.driver_id not in engine.rows:
                self._roster.expected[order.driver_id] = (order.persona and self._persona(order.persona), NEVER_S)
        elif isinstance(order, SetTrait) and order.driver_id is None:
            trait = checked_trait(order.trait, order.value, "set_trait")
            engine.setup.cars.bodies[trait] = self._roster.common_traits[trait] = order.value
        elif order.driver_id in engine.rows:
            self._direct(order.driver_id, order)
        return getattr(order, "driver_id", None) not in self._roster.expected or isinstance(order, Adopt)

    def next_stop(self, driver_id: int) -> None:
        if stops_m := self._stops_m.get(driver_id):
            point = self._engine.setup.town.graph.points[self._nearest_point(*stops_m.pop(0))]
            self._engine.aim(driver_id, int(point.lane), float(point.x_m), float(point.y_m))

    def _direct(self, driver_id: int, order: Input) -> None:
        me = self._engine.driver(driver_id)
        if isinstance(order, Instruct):
            self.instructions[driver_id] = order.text
            me.instructed, me.briefed = bool(order.text), bool(order.text) and order.brief
            me.due_at_s = me.observed_s = self._engine.board.t_s  # answers to earlier questions no longer apply
            me.action, me.answered = Action.NORMAL_BEHAVIOR, Source.DEFAULT
        elif isinstance(order, SetPersona):
            self._roster.cast(driver_id, self._persona(order.persona))
            me.due_at_s = self._engine.board.t_s
        elif isinstance(order, SetRoute):
            self._stops_m[driver_id], me.goal = [(x_m, y_m) for x_m, y_m in order.stops_m], 0
            self.next_stop(driver_id)
        elif isinstance(order, SetTrait):
            trait = checked_trait(order.trait, order.value, "set_trait")
            self._engine.setup.cars.bodies[trait][self._engine.rows[driver_id]] = order.value
        elif isinstance(order, ChangeLane):
            me.ordered_side = LEFT if order.to_left else RIGHT

    def _persona(self, name: str) -> str:
        return known_name(name, self._personas, "unknown persona")

    def _nearest_point(self, x_m: float, y_m: float) -> int:
        graph = self._engine.setup.town.graph
        apart_m = np.hypot(graph.points["x_m"] - x_m, graph.points["y_m"] - y_m)
        if not apart_m.min() < _OFF_ROAD_M:
            raise BadFleetInput(f"route: no road within {_OFF_ROAD_M:g} m of ({x_m:g}, {y_m:g})")
        # In a junction the nearest lane is an accident, so a plain one that is nearly as near wins.
        return int(np.argmin(apart_m + 4.0 * (graph.lanes["junction"][graph.points["lane"]] != NONE)))

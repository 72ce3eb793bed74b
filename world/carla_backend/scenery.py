"""Contacts with what has no box in a snapshot, such as walls and poles, from a collision sensor on each car."""

import math
from collections import deque
from collections.abc import Container, Iterable
from typing import Any

import numpy as np

from world.compiled import Rows
from world.embedded.step import row_of
from world.roads.network import NONE
from world.state import CONTACT

FRAMES_OF_DELAY = 3  # a sensor's callback may run after the next tick


class SceneryContacts:
    def __init__(self) -> None:
        self._sensors: dict[int, Any] = {}  # by car
        self._touches: deque[tuple[int, int]] = deque(maxlen=100_000)  # filled on the client's threads
        self._recent: deque[Rows] = deque(maxlen=FRAMES_OF_DELAY)

    def watch(self, car_id: int, sensor: Any) -> None:
        self._sensors[car_id] = sensor
        touches = self._touches
        sensor.listen(lambda event: touches.append((car_id, event.other_actor.id)))

    def release(self, car_ids: Iterable[int]) -> list[int]:
        """Stop these cars' sensors, and return their ids: they outlive a car unless they are destroyed too."""
        sensors = [self._sensors.pop(car_id) for car_id in car_ids if car_id in self._sensors]
        for sensor in sensors:
            sensor.stop()
        return [sensor.id for sensor in sensors]

    def add_to(self, contacts: Rows, actors: Rows, boxed: Container[int]) -> Rows:
        self._recent.append(actors)
        touches = [self._touches.popleft() for _ in range(len(self._touches))]
        cars = sorted({car_id for car_id, other_id in touches if car_id in boxed and other_id not in boxed})
        if not cars:
            return contacts
        return np.array([*contacts.tolist(), *((car_id, 0, self._impact_mps(car_id)) for car_id in cars)], CONTACT)

    def _impact_mps(self, car_id: int) -> float:
        states = [actors[row] for actors in self._recent if (row := row_of(actors, car_id)) != NONE]
        return max(math.hypot(state.vx_mps, state.vy_mps) for state in states)

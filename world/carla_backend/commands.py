"""From CONTROL rows to a batch of commands. The client's objects are reused, and what has not changed is not sent."""

import math
from collections.abc import Callable
from typing import Any

import carla

from world.compiled import Rows
from world.state import Kind

REFRESH_EVERY = 20  # batches; a car that was dormant, or that another client touched, has lost our control


class _Car:
    __slots__ = ("brake", "command", "control", "lamps", "steer", "sticky", "throttle")

    def __init__(self, actor_id: int, sticky: bool) -> None:
        self.command = carla.command.ApplyVehicleControl(actor_id, carla.VehicleControl())
        self.control = self.command.control  # a view into the command
        self.throttle = self.steer = self.brake = math.nan
        self.lamps, self.sticky = -1, sticky


class Commands:
    def __init__(self, classify: Callable[[int], tuple[Kind, bool, bool] | None]) -> None:
        """`classify` gives an actor's kind, whether its control is sticky and whether it is standing still."""
        self._classify = classify
        self._cars: dict[int, _Car] = {}
        self._walkers: dict[int, tuple[float, float] | None] = {}
        self._in_forced_gear: list[_Car] = []
        self._batches = 0
        self.latest_ids: list[int] = []

    def for_controls(self, controls: Rows) -> list[Any]:
        self._batches += 1
        refresh, cars, batch, others = not self._batches % REFRESH_EVERY, self._cars, [], []
        while self._in_forced_gear:
            car = self._in_forced_gear.pop()
            car.control.manual_gear_shift, car.throttle = False, math.nan
        self.latest_ids = controls["id"].tolist()
        columns = [controls[field].tolist() for field in ("throttle", "steer", "brake", "lamps")]
        for row, (actor_id, throttle, steer, brake, lamps) in enumerate(zip(self.latest_ids, *columns, strict=True)):
            found = cars.get(actor_id) or self._meet(actor_id)
            if not found:
                if actor_id in self._walkers:
                    others += self._walk(actor_id, controls[row], refresh)
                continue
            if (
                refresh
                or steer != found.steer
                or throttle != found.throttle
                or brake != found.brake
                or not found.sticky
            ):
                control = found.control
                control.throttle = found.throttle = throttle
                control.steer = found.steer = steer
                control.brake = found.brake = brake
                batch.append(found.command)
            if lamps != found.lamps:
                found.lamps = lamps
                others.append(carla.command.SetVehicleLightState(actor_id, carla.VehicleLightState(lamps)))
        return batch + others

    def to_halt(self) -> list[Any]:
        """Stop those of the latest batch, which would otherwise keep their last throttle for ever."""
        cars = [actor_id for actor_id in self.latest_ids if actor_id in self._cars]
        walkers = [actor_id for actor_id in self.latest_ids if actor_id in self._walkers]
        return [carla.command.ApplyVehicleControl(actor_id, carla.VehicleControl(brake=1.0)) for actor_id in cars] + [
            carla.command.ApplyWalkerControl(actor_id, carla.WalkerControl()) for actor_id in walkers
        ]

    def forget_the_gone(self) -> None:
        self._cars = {actor_id: car for actor_id, car in self._cars.items() if self._classify(actor_id)}
        self._walkers = {actor_id: step for actor_id, step in self._walkers.items() if self._classify(actor_id)}

    def _meet(self, actor_id: int) -> _Car | None:
        match None if actor_id in self._walkers else self._classify(actor_id):
            case (Kind.WALKER, _, _):
                self._walkers[actor_id] = None
            case (Kind.VEHICLE, sticky, standing):
                car = self._cars[actor_id] = _Car(actor_id, sticky)
                if standing:  # a fresh car would idle in neutral for seconds
                    car.control.manual_gear_shift, car.control.gear = True, 1
                    self._in_forced_gear.append(car)
                return car
        return None

    def _walk(self, actor_id: int, control: Any, refresh: bool) -> list[Any]:
        step = heading_rad, speed_mps = float(control["heading_rad"]), float(control["speed_mps"])
        if step == self._walkers[actor_id] and not refresh:
            return []
        self._walkers[actor_id] = step
        direction = carla.Vector3D(math.cos(heading_rad), math.sin(heading_rad), 0.0)
        return [carla.command.ApplyWalkerControl(actor_id, carla.WalkerControl(direction, speed_mps))]

"""What a user's code can tell drivers while they drive. Each call takes effect on the next tick."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, Literal, Protocol, TypeAlias

from fleet.inbox import Adopt, ChangeLane, Input, Instruct, SetPersona, SetRoute, SetTrait
from surreal_async.errors import BadInput


class HasId(Protocol):
    @property
    def id(self) -> int: ...


Car: TypeAlias = int | HasId  # an actor's id, or the carla.Actor


class DriverControls(ABC):
    @abstractmethod
    def send(self, item: Input) -> None: ...

    def adopt(self, car: Car, persona: str | None = None) -> None:
        """Drive a car that you spawned. It stays yours to destroy."""
        self.send(Adopt(_id(car), persona))

    def set_persona(self, car: Car, persona: str) -> None:
        self.send(SetPersona(_id(car), persona))

    def set_route(self, car: Car, stops: Iterable[Any]) -> None:
        """Drive past these spots in order, then wander. Each is (x, y) in metres or a carla.Location."""
        spots = [(stop.x, stop.y) if hasattr(stop, "x") else (stop[0], stop[1]) for stop in stops]
        self.send(SetRoute(_id(car), tuple((float(x_m), float(y_m)) for x_m, y_m in spots)))

    def instruct(self, car: Car, text: str, brief: bool = False) -> None:
        """Give the car's model an instruction in plain words; "" withdraws it. A brief may break rules and margins."""
        self.send(Instruct(_id(car), text, bool(brief)))

    def set_trait(self, car: Car | None, trait: str, value: float) -> None:
        """Change how one car drives, or all of them when `car` is None."""
        self.send(SetTrait(None if car is None else _id(car), trait, float(value)))

    def change_lane(self, car: Car, side: Literal["left", "right"]) -> None:
        """Change lane at the first safe chance."""
        if side not in ("left", "right"):
            raise BadInput(f'side should be "left" or "right", not {side!r}')
        self.send(ChangeLane(_id(car), side == "left"))


def _id(car: Any) -> int:
    return int(getattr(car, "id", car))

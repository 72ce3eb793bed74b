"""What a user's code can tell drivers while they drive. Each call takes effect on the next tick."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, Literal, Protocol, TypeAlias

from fleet.inbox import Adopt, ChangeLane, Input, Instruct, SetPersona, SetRoute, SetTrait
from surreal_async.errors import BadInput

MAX_INSTRUCTION_CHARS = 5_000  # it is sent, and billed, with each request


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
        self.send(SetPersona(_id(car), str(persona)))

    def set_route(self, car: Car, stops: Iterable[Any]) -> None:
        """Drive past these spots in order, then wander. Each is (x, y) or a Location, Transform or Waypoint."""
        self.send(SetRoute(_id(car), tuple(map(_spot_m, stops))))

    def instruct(self, car: Car, text: str, brief: bool = False) -> None:
        """Give the car's model an instruction in plain words; "" withdraws it. A brief may break rules and margins."""
        if not isinstance(text, str) or len(text) > MAX_INSTRUCTION_CHARS:
            raise BadInput(f'an instruction is text of at most {MAX_INSTRUCTION_CHARS:,} characters; "" withdraws it')
        self.send(Instruct(_id(car), text, bool(brief)))

    def set_trait(self, car: Car | None, trait: str, value: float) -> None:
        """Change how one car drives, or all of them when `car` is None."""
        self.send(SetTrait(None if car is None else _id(car), str(trait), _number(value, trait)))

    def change_lane(self, car: Car, side: Literal["left", "right"]) -> None:
        """Change lane at the first safe chance."""
        if side not in ("left", "right"):
            raise BadInput(f'side should be "left" or "right", not {side!r}')
        self.send(ChangeLane(_id(car), side == "left"))


def _id(car: Any) -> int:
    try:
        return int(getattr(car, "id", car))
    except (TypeError, ValueError):
        raise BadInput(f"a car is a carla.Actor or its id, not {car!r}") from None


def _number(value: Any, name: str) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        raise BadInput(f"{name} must be a number, not {value!r}") from None


def _spot_m(stop: Any) -> tuple[float, float]:
    transform = getattr(stop, "transform", stop)  # of a Waypoint; a Transform's own is a method
    place = getattr(stop if callable(transform) else transform, "location", stop)
    try:
        x_m, y_m = (place.x, place.y) if hasattr(place, "x") else place[:2]
        return float(x_m), float(y_m)
    except (TypeError, ValueError, LookupError):
        raise BadInput(f"a route is a list of (x, y) or CARLA's places, and {stop!r} is neither") from None

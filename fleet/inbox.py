"""Every outside input. The tick takes them in order and hands them on to be logged, which makes replay exact."""

from collections import deque
from dataclasses import dataclass
from typing import TypeAlias

from fleet.scene import Action, Bands, Source


@dataclass(frozen=True, slots=True)
class Answer:
    """A model's action, fresh or reused, for the observation made at `observed_t_s`."""

    driver_id: int
    observed_t_s: float
    bands: Bands
    action: Action
    source: Source


@dataclass(frozen=True, slots=True)
class Expiry:
    """The observation made at `observed_t_s` will get no answer."""

    driver_id: int
    observed_t_s: float


@dataclass(frozen=True, slots=True)
class GuidelinesChanged:
    """Marks the tick from which prompts carry new guidelines."""


@dataclass(frozen=True, slots=True)
class Instruct:
    """Words for one driver's model; empty to withdraw them. A brief also lets it break rules and margins."""

    driver_id: int
    text: str
    brief: bool = False


@dataclass(frozen=True, slots=True)
class Adopt:
    """Drive a car that someone else spawned."""

    driver_id: int
    persona: str | None = None


@dataclass(frozen=True, slots=True)
class SetPersona:
    driver_id: int
    persona: str


@dataclass(frozen=True, slots=True)
class SetRoute:
    """Drive past these (x, y) spots in order, then wander."""

    driver_id: int
    stops_m: tuple[tuple[float, float], ...]


@dataclass(frozen=True, slots=True)
class SetTrait:
    """Change one of `fleet.personas.Traits` for one driver, or for all when `driver_id` is None."""

    driver_id: int | None
    trait: str
    value: float


@dataclass(frozen=True, slots=True)
class ChangeLane:
    """Change lane at the first safe chance."""

    driver_id: int
    to_left: bool


Input: TypeAlias = (
    Answer | Expiry | GuidelinesChanged | Instruct | Adopt | SetPersona | SetRoute | SetTrait | ChangeLane
)
Inbox: TypeAlias = deque[Input]  # appending is safe from any thread

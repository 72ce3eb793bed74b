"""The things that can be spawned, under CARLA's names, and the seeded choice among them."""

import random
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from world.errors import BadWorldInput
from world.state import Kind

LONGEST_ORDINARY_CAR_M = 5.3
COLOURS = (
    *("235,235,235", "20,20,22", "110,112,118", "180,184,190") * 2,  # most real cars are white, black, grey or silver
    *("25,55,130", "150,20,25", "30,75,55", "175,150,110", "90,140,190", "205,110,25"),
)


class Blueprint(NamedTuple):
    name: str
    length_m: float
    width_m: float
    height_m: float
    base_type: str = ""
    mass_kg: float = 1600.0

    @property
    def wheelbase_m(self) -> float:
        return 0.6 * self.length_m

    @property
    def is_ordinary_car(self) -> bool:
        return self.base_type == "car" and self.length_m <= LONGEST_ORDINARY_CAR_M


_BLUEPRINTS = (
    Blueprint("vehicle.audi.a2", 3.71, 1.79, 1.55, "car"),
    Blueprint("vehicle.audi.etron", 4.86, 2.03, 1.65, "car"),
    Blueprint("vehicle.audi.tt", 4.18, 1.99, 1.39, "car"),
    Blueprint("vehicle.bmw.grandtourer", 4.61, 2.24, 1.67, "car"),
    Blueprint("vehicle.chevrolet.impala", 5.36, 2.03, 1.41, "car"),
    Blueprint("vehicle.citroen.c3", 3.99, 1.85, 1.62, "car"),
    Blueprint("vehicle.dodge.charger_2020", 5.01, 1.88, 1.53, "car"),
    Blueprint("vehicle.ford.crown", 5.37, 1.80, 1.57, "car"),
    Blueprint("vehicle.ford.mustang", 4.72, 1.89, 1.30, "car"),
    Blueprint("vehicle.jeep.wrangler_rubicon", 3.87, 1.91, 1.88, "car"),
    Blueprint("vehicle.lincoln.mkz_2017", 4.90, 2.13, 1.51, "car"),
    Blueprint("vehicle.lincoln.mkz_2020", 4.89, 1.84, 1.49, "car"),
    Blueprint("vehicle.mercedes.coupe", 5.03, 2.15, 1.65, "car"),
    Blueprint("vehicle.mercedes.coupe_2020", 4.67, 1.81, 1.44, "car"),
    Blueprint("vehicle.mini.cooper_s", 3.81, 1.97, 1.48, "car"),
    Blueprint("vehicle.mini.cooper_s_2021", 4.55, 2.10, 1.77, "car"),
    Blueprint("vehicle.nissan.micra", 3.63, 1.85, 1.50, "car"),
    Blueprint("vehicle.nissan.patrol", 4.60, 1.93, 1.85, "car"),
    Blueprint("vehicle.nissan.patrol_2021", 5.57, 2.15, 2.05, "car"),
    Blueprint("vehicle.seat.leon", 4.19, 1.82, 1.47, "car"),
    Blueprint("vehicle.tesla.model3", 4.79, 2.16, 1.49, "car"),
    Blueprint("vehicle.toyota.prius", 4.51, 2.01, 1.52, "car"),
    Blueprint("vehicle.mercedes.sprinter", 5.92, 1.99, 2.56, "van", 2800),
    Blueprint("vehicle.volkswagen.t2", 4.48, 2.07, 2.04, "van", 1800),
    Blueprint("vehicle.carlamotors.carlacola", 5.20, 2.63, 2.47, "truck", 5500),
    Blueprint("vehicle.carlamotors.firetruck", 8.47, 2.89, 3.83, "truck", 10000),
    Blueprint("vehicle.yamaha.yzf", 2.19, 0.87, 1.53, "motorcycle", 250),
    Blueprint("vehicle.diamondback.century", 1.66, 0.58, 1.62, "bicycle", 90),
    Blueprint("vehicle.gazelle.omafiets", 1.84, 0.66, 1.78, "bicycle", 90),
    *(Blueprint(f"walker.pedestrian.{number:04}", 0.38, 0.38, 1.86, mass_kg=75) for number in range(1, 9)),
    Blueprint("static.prop.constructioncone", 0.34, 0.34, 0.59, mass_kg=5),
    Blueprint("static.prop.trafficcone01", 0.88, 0.88, 1.13, mass_kg=10),
    Blueprint("static.prop.streetbarrier", 1.21, 0.37, 1.07, mass_kg=30),
    Blueprint("static.prop.dirtdebris01", 1.86, 1.53, 0.14, mass_kg=50),
    Blueprint("static.prop.trafficwarning", 2.37, 2.87, 3.57, mass_kg=500),
)
CATALOGUE = {blueprint.name: blueprint for blueprint in _BLUEPRINTS}
PROP = "static.prop.constructioncone"


def kind_of(blueprint: str) -> Kind:
    return {"vehicle": Kind.VEHICLE, "walker": Kind.WALKER}.get(blueprint.partition(".")[0], Kind.OTHER)


class Mix:
    """Picks a blueprint and a colour from a seed."""

    def __init__(self, ordinary_cars: Iterable[str], others: Iterable[str], patterns: Sequence[str]) -> None:
        cars, rest = sorted(ordinary_cars), sorted(others)
        self._names = {
            Kind.VEHICLE: sorted({name for pattern in patterns for name in _matching(cars, pattern)}),
            Kind.WALKER: [name for name in rest if kind_of(name) == Kind.WALKER],
            Kind.OTHER: [PROP],
        }

    def pick(self, kind: Kind, seed: int) -> tuple[str, str]:
        chance = random.Random(int(seed))
        return chance.choice(self._names[kind]), chance.choice(COLOURS) if kind == Kind.VEHICLE else ""


def _matching(cars: Sequence[str], pattern: str) -> list[str]:
    # As in CARLA's own filter, a pattern may match the whole name or one of its parts.
    found = [car for car in cars if any(fnmatchcase(text, pattern.lower()) for text in (car, *car.split(".")))]
    if not found:
        raise BadWorldInput(f"blueprints: no ordinary car matches {pattern!r}; choose from {', '.join(cars)}")
    return found

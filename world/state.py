"""What crosses the seam between a world and its drivers.

The frame is CARLA's: left-handed, so a positive yaw rate, steer, curvature or offset is to the right.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from world.compiled import Rows, record


class Kind(IntEnum):
    VEHICLE = 0
    WALKER = 1
    OTHER = 2


class Light(IntEnum):
    RED = 0
    YELLOW = 1
    GREEN = 2
    OFF = 3


class Lamp(IntEnum):
    """Bits of `carla.VehicleLightState`."""

    POSITION = 1
    LOW_BEAM = 2
    BRAKE = 8
    RIGHT_BLINKER = 16
    LEFT_BLINKER = 32
    FOG = 128


ACTOR = record(
    id="i8",
    x_m="f8",  # x, y, z: the centre of the box, on the ground
    y_m="f8",
    z_m="f8",
    yaw_rad="f8",
    vx_mps="f8",
    vy_mps="f8",
    yaw_rate_radps="f8",
    length_m="f4",
    width_m="f4",
    kind="u1",
    dormant="?",
    ego="?",  # its role name marks it as a stack under test
)

CONTROL = record(
    id="i8",
    throttle="f8",
    steer="f8",  # -1 to 1, a share of the largest wheel angle
    brake="f8",
    heading_rad="f8",  # walkers only
    speed_mps="f8",  # walkers only
    lamps="u4",
)

# One row for each touching pair on each frame. `other_id` is 0 for scenery.
CONTACT = record(actor_id="i8", other_id="i8", impact_mps="f8")

# A first guess at how a car answers its controls. A real one may be 30% off, and lag.
FULL_THROTTLE_MPS2 = 4.5
FULL_BRAKE_MPS2 = 8.5
ROLLING_DRAG_MPS2 = 0.15
AIR_DRAG_PER_M = 0.0004


class Snapshot(NamedTuple):
    """One frame. Its arrays are never written again."""

    frame: int
    t_s: float
    dt_s: float  # since the previous snapshot that this world returned
    actors: Rows  # ACTOR by rising id: vehicles, walkers and props, with no lights or sensors
    lights: Rows  # a Light (uint8) for each of Roads.signal_ids
    contacts: Rows  # CONTACT
    dark: bool = False
    foggy: bool = False


class Pose(NamedTuple):
    """Where the centre of a box stands on the ground."""

    x_m: float
    y_m: float
    z_m: float
    yaw_rad: float


@dataclass(frozen=True, slots=True)
class Spawn:
    kind: Kind
    pose: Pose
    seed: int  # picks the blueprint and colour


@dataclass(frozen=True, slots=True)
class Model:
    """What stays the same about an actor. Walkers and props have no steering."""

    actor_id: int
    blueprint: str
    length_m: float
    width_m: float
    wheelbase_m: float = 0.0
    max_steer_rad: float = 0.0
    steering_curve: tuple[tuple[float, float], ...] = ((0.0, 1.0),)  # speed in m/s, share of the angle left
    colour: str = ""  # "r,g,b"

"""CARLA's wire types. Those that clients send are validated, since other clients may read them back."""

import struct
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field

from world.errors import WorldError

Real = Annotated[float, Field(ge=-1e8, le=1e8, allow_inf_nan=False)]
Seconds = Annotated[float, Field(ge=0, le=1e12, allow_inf_nan=False)]
Id = Annotated[int, Field(ge=0, lt=2**32)]
Byte = Annotated[int, Field(ge=0, lt=256)]
Text = Annotated[str, Field(max_length=1000)]
Maybe = tuple[bool] | tuple[bool, Id]
Curve = Annotated[list[tuple[Real, Real]], Field(max_length=100)]


class Refusal(WorldError):
    """A call that cannot be carried out. The client raises its message."""


class Vector(NamedTuple):
    x: Real = 0.0
    y: Real = 0.0
    z: Real = 0.0


class Rotation(NamedTuple):
    pitch: Real = 0.0
    yaw: Real = 0.0
    roll: Real = 0.0


class Transform(NamedTuple):
    location: Vector = Vector()
    rotation: Rotation = Rotation()


class BoundingBox(NamedTuple):
    centre: Vector = Vector()
    extent: Vector = Vector()
    rotation: Rotation = Rotation()


class Settings(NamedTuple):
    synchronous: bool = False
    no_rendering: bool = False
    fixed_step: tuple[bool] | tuple[bool, Annotated[float, Field(ge=0, le=10)]] = (False,)
    substepping: bool = True
    max_substep_s: Real = 0.01
    max_substeps: Byte = 10
    max_culling_distance_m: Real = 0.0
    deterministic_ragdolls: bool = False
    tile_stream_distance_m: Real = 3000.0
    actor_active_distance_m: Real = 2000.0
    spectator_as_ego: bool = True

    @property
    def step_s(self) -> float:
        """0 for a variable step."""
        return self.fixed_step[-1] if self.fixed_step[0] and len(self.fixed_step) == 2 else 0.0


class Description(NamedTuple):
    uid: Id
    name: Text
    attributes: Annotated[list[tuple[Text, Byte, Text]], Field(max_length=200)]

    def get(self, attribute: str, default: str = "") -> str:
        return next((value for name, _, value in self.attributes if name == attribute), default)


class Actor(NamedTuple):
    id: int
    parent: int
    description: Description
    box: BoundingBox = BoundingBox()
    tags: bytes = b""
    token: bytes = b""


class AckermannControl(NamedTuple):
    steer_rad: Real
    steer_radps: Real
    speed_mps: Real
    acceleration_mps2: Real
    jerk_mps3: Real


class WalkerControl(NamedTuple):
    direction: Vector
    speed_mps: Real
    jump: bool


Wheel = tuple[Real, Real, Real, Real, Real, Real, Real, Real, Real, Vector]
Weather = Annotated[tuple[Real, ...], Field(min_length=14, max_length=14)]
CLEAR_NOON = (5.0, 0.0, 0.0, 10.0, -1.0, 45.0, 2.0, 0.75, 0.1, 0.0, 1.0, 0.03, 0.0331, 0.0)


class PhysicsControl(NamedTuple):
    torque_curve: Curve
    max_rpm: Real
    moi: Real
    damping_at_full_throttle: Real
    damping_with_clutch_engaged: Real
    damping_with_clutch_disengaged: Real
    automatic: bool
    gear_switch_s: Real
    clutch_strength: Real
    final_ratio: Real
    gears: Annotated[list[tuple[Real, Real, Real]], Field(max_length=100)]
    mass_kg: Real
    drag_coefficient: Real
    centre_of_mass: Vector
    steering_curve: Curve
    wheels: Annotated[list[Wheel], Field(min_length=4, max_length=100)]
    sweep_wheel_collision: bool


class Dialect(NamedTuple):
    """What differs between CARLA's releases."""

    world_state_type: int
    first_attribute_type: int


DIALECTS = {"0.9.16": Dialect(17, 1), "0.9.15": Dialect(16, 0)}

WORLD_STREAM = 1  # a sensor's stream is numbered after its actor, and the spectator comes before every sensor
TOKEN = struct.Struct("<IHBB16x")
MESSAGE_HEADER = struct.Struct("<IQQd6f")  # the size of the rest; sensor type, frame, time and pose
STATE_HEADER = struct.Struct("<Qdf12xI")
ACTIVE, DORMANT = 1, 2
STATE_BYTES = 119
PLAIN_STATE = struct.Struct("<IB6f36x32s22x")  # of an actor that only has a pose, and perhaps a signal id


def message(sensor_type: int, frame: int, t_s: float, pose: Transform, *body: bytes) -> bytes:
    size = MESSAGE_HEADER.size - 4 + sum(map(len, body))
    return b"".join((MESSAGE_HEADER.pack(size, sensor_type, frame, t_s, *pose.location, *pose.rotation), *body))


def value_reply(value: Any) -> Any:
    return ((False,),) if value is None else ((1, value),)


def error_reply(text: str) -> Any:
    return ((0, (text,)),)


def _state(**own_fields: str) -> np.dtype[Any]:
    motion = "x y z pitch yaw roll vx vy vz spin_x spin_y spin_z ax ay az"
    fields = {"id": "<u4", "state": "u1", **dict.fromkeys(motion.split(), "<f4"), **own_fields}
    return np.dtype((np.record, {"names": list(fields), "formats": list(fields.values()), "itemsize": STATE_BYTES}))


VEHICLE_STATE = _state(
    throttle="<f4",
    steer="<f4",
    brake="<f4",
    hand_brake="?",
    reverse="?",
    manual="?",
    gear="<i4",
    limit_kmh="<f4",
    light="u1",
    at_light="?",
    light_id="<u4",
)
WALKER_STATE = _state(ux="<f4", uy="<f4", uz="<f4", speed="<f4", jump="?")
LIGHT_STATE = _state(
    signal_id="S32", green_s="<f4", yellow_s="<f4", red_s="<f4", elapsed_s="<f4", pole="<u4", frozen="?", light="u1"
)

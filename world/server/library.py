"""The blueprint library that clients see, and what they can ask about a blueprint's body."""

import math
from collections.abc import Iterator
from enum import IntEnum
from typing import Any, NamedTuple

from world.embedded.bodies import MAX_STEER_RAD, STEERING_CURVE
from world.embedded.catalogue import CATALOGUE, COLOURS, Blueprint, kind_of
from world.server.wire import BoundingBox, Dialect, PhysicsControl, Transform, Vector, Wheel
from world.state import Kind

BOX_AHEAD_M = 0.03  # as in CARLA, a vehicle's origin is not quite the middle of its box
WHEEL_RADIUS_M = 0.35


class Type(IntEnum):
    BOOL = 0
    INT = 1
    FLOAT = 2
    TEXT = 3
    COLOUR = 4


class Attribute(NamedTuple):
    name: str
    type: Type
    values: tuple[str, ...]  # the first is the default
    modifiable: bool = True


def _numbers(type: Type = Type.FLOAT, **defaults: float) -> list[Attribute]:
    return [Attribute(name, type, (str(value),)) for name, value in defaults.items()]


def _noise(*names: str) -> list[Attribute]:
    return _numbers(Type.INT, noise_seed=0) + _numbers(Type.FLOAT, **{f"noise_{name}": 0.0 for name in names})


_CAMERA = _numbers(Type.INT, image_size_x=800, image_size_y=600) + _numbers(fov=90.0, gamma=2.2)
_LIDAR = _numbers(Type.INT, channels=32, points_per_second=56000) + _numbers(
    range=10.0, rotation_frequency=10.0, upper_fov=10.0, lower_fov=-30.0, horizontal_fov=360.0
)
_RADAR = _numbers(Type.INT, points_per_second=1500) + _numbers(range=100.0, horizontal_fov=30.0, vertical_fov=30.0)
_CAMERAS = "rgb depth semantic_segmentation instance_segmentation optical_flow normals dvs"

SENSORS = {
    "sensor.other.collision": [],
    "sensor.other.lane_invasion": [],
    "sensor.other.gnss": _noise(*(f"{axis}_{what}" for axis in ("lat", "lon", "alt") for what in ("bias", "stddev"))),
    "sensor.other.imu": _noise(
        *(f"{of}_{axis}" for of in ("accel_stddev", "gyro_stddev", "gyro_bias") for axis in "xyz")
    ),
    "sensor.other.obstacle": [
        *_numbers(distance=5.0, hit_radius=0.5),
        Attribute("only_dynamics", Type.BOOL, ("false",)),
        Attribute("debug_linetrace", Type.BOOL, ("false",)),
    ],
}
# These are listed so that a script gets as far as spawning one, where it can be told why it cannot.
UNSERVED = {
    **{f"sensor.camera.{name}": _CAMERA for name in _CAMERAS.split()},
    "sensor.lidar.ray_cast": _LIDAR,
    "sensor.lidar.ray_cast_semantic": _LIDAR,
    "sensor.other.radar": _RADAR,
    "controller.ai.walker": [],
}


def definitions(dialect: Dialect) -> list[Any]:
    found = []
    for uid, name in enumerate([*CATALOGUE, *SENSORS, *UNSERVED], start=1):
        attributes = [
            (label, type + dialect.first_attribute_type, values[0], values, modifiable, False)
            for label, type, values, modifiable in _attributes(name)
        ]
        found.append((uid, name, name.replace(".", ","), attributes))
    return found


def _attributes(name: str) -> Iterator[Attribute]:
    kind = kind_of(name)
    yield Attribute("role_name", Type.TEXT, ("autopilot" if kind == Kind.VEHICLE else "default",))
    yield Attribute("ros_name", Type.TEXT, (name,))
    if name not in CATALOGUE:
        yield from [*_numbers(sensor_tick=0.0), *(SENSORS | UNSERVED)[name]]
    elif kind == Kind.VEHICLE:
        base_type = CATALOGUE[name].base_type
        yield Attribute("color", Type.COLOUR, tuple(dict.fromkeys(COLOURS)))
        yield Attribute("sticky_control", Type.BOOL, ("true",))
        yield Attribute("terramechanics", Type.BOOL, ("false",))
        yield Attribute("base_type", Type.TEXT, (base_type,), False)
        yield Attribute("special_type", Type.TEXT, ("",), False)
        yield Attribute("object_type", Type.TEXT, ("",), False)
        yield Attribute("number_of_wheels", Type.INT, ("2" if base_type.endswith("cycle") else "4",), False)
        yield Attribute("generation", Type.INT, ("2" if name.endswith(("_2020", "_2021")) else "1",), False)
        yield Attribute("has_lights", Type.BOOL, ("true",), False)
        yield Attribute("has_dynamic_doors", Type.BOOL, ("false",), False)
    elif kind == Kind.WALKER:
        yield Attribute("is_invincible", Type.BOOL, ("true",))
        yield Attribute("speed", Type.FLOAT, ("0.0", "1.4", "3.0"))
        yield Attribute("generation", Type.INT, ("2",), False)
        yield Attribute("can_use_wheelchair", Type.BOOL, ("false",), False)


def box_of(blueprint: Blueprint) -> BoundingBox:
    """A walker's origin is at its waist, and that of anything else on the ground."""
    kind = kind_of(blueprint.name)
    extent = Vector(blueprint.length_m / 2, blueprint.width_m / 2, blueprint.height_m / 2)
    centre = Vector() if kind == Kind.WALKER else Vector(BOX_AHEAD_M * (kind == Kind.VEHICLE), 0.0, extent.z)
    return BoundingBox(centre, extent)


def semantic_tag(blueprint: Blueprint) -> bytes:
    tags = {"car": 14, "van": 14, "truck": 15, "motorcycle": 18, "bicycle": 19}
    return bytes([12 if kind_of(blueprint.name) == Kind.WALKER else tags.get(blueprint.base_type, 21)])


def wheel_positions_cm(blueprint: Blueprint, pose: Transform) -> list[Vector]:
    """Front left, front right, rear left, rear right, in the world's frame."""
    (x, y, z), yaw_rad = pose.location, math.radians(pose.rotation.yaw)
    ux, uy = math.cos(yaw_rad), math.sin(yaw_rad)
    return [
        Vector(100 * (x + ahead * ux - right * uy), 100 * (y + ahead * uy + right * ux), 100 * (z + WHEEL_RADIUS_M))
        for ahead in (BOX_AHEAD_M + blueprint.wheelbase_m / 2, BOX_AHEAD_M - blueprint.wheelbase_m / 2)
        for right in (-0.4 * blueprint.width_m, 0.4 * blueprint.width_m)
    ]


def stock_physics(blueprint: Blueprint) -> PhysicsControl:
    """The steering, wheelbase and mass are the simulated ones. The engine's figures are only plausible."""
    wheels: list[Wheel] = [
        (3.5, 0.25, angle, 100 * WHEEL_RADIUS_M, 1500.0, 3000.0, 3.0, 20.0, 3000.0, Vector())
        for angle in (math.degrees(MAX_STEER_RAD),) * 2 + (0.0,) * 2
    ]
    return PhysicsControl(
        torque_curve=[(0.0, 400.0), (1900.0, 500.0), (5700.0, 400.0)],
        max_rpm=5700.0,
        moi=1.0,
        damping_at_full_throttle=0.15,
        damping_with_clutch_engaged=2.0,
        damping_with_clutch_disengaged=0.35,
        automatic=True,
        gear_switch_s=0.5,
        clutch_strength=10.0,
        final_ratio=4.0,
        gears=[(1.0, 0.5, 0.65)],
        mass_kg=blueprint.mass_kg,
        drag_coefficient=0.3,
        centre_of_mass=Vector(),
        steering_curve=[(3.6 * speed_mps, share) for speed_mps, share in STEERING_CURVE],
        wheels=wheels,
        sweep_wheel_collision=False,
    )

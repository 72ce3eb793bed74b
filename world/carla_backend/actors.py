"""What stays the same about a server's actors. Each question costs a round trip, so answers are kept."""

import math
from typing import Any, NamedTuple

import numpy as np

from world.embedded.catalogue import kind_of
from world.state import Kind, Model

SMALLEST_M = 0.3  # some of CARLA's bicycles report a box with no width
FLAT_M = 0.15  # cars drive over props lower than this


class Shape(NamedTuple):
    length_m: float
    width_m: float
    height_m: float
    ahead_m: float  # from the origin to the middle of the box's base
    right_m: float
    up_m: float


class Known(NamedTuple):
    """A vehicle, walker or prop."""

    handle: Any  # carla.Actor
    kind: Kind
    shape: Shape
    role: str
    sticky: bool  # its control stays in force from frame to frame


class Describer:
    def __init__(self, own_role: str) -> None:
        self._own_role = own_role
        self._shapes: dict[tuple[str | None, ...], Shape] = {}
        self._steering: dict[str, tuple[Any, ...]] = {}

    def describe(self, handle: Any) -> Known | None:
        """None for what is nobody's obstacle, such as a sensor, a sign or a stain on the road."""
        name, attributes = handle.type_id, handle.attributes
        kind = kind_of(name)
        if kind == Kind.OTHER and not name.startswith("static."):
            return None
        key = (name, *map(attributes.get, ("mesh_path", "scale", "use_wheelchair")))
        shape = self._shapes.get(key) or _shape_of(handle.bounding_box)
        if shape.height_m:  # an actor that has just gone has an empty box
            self._shapes[key] = shape
        if kind == Kind.OTHER and shape.height_m < FLAT_M:
            return None
        sticky = attributes.get("sticky_control", "true").lower() == "true"
        return Known(handle, kind, shape, attributes.get("role_name", ""), sticky)

    def model(self, known: Known) -> Model:
        handle, shape = known.handle, known.shape
        name = handle.type_id
        if known.kind != Kind.VEHICLE:
            return Model(handle.id, name, shape.length_m, shape.width_m)
        if known.role != self._own_role:  # its owner may have changed its physics
            steering = _steering_of(handle, shape)
        else:
            steering = self._steering[name] = self._steering.get(name) or _steering_of(handle, shape)
        wheelbase_m, max_steer_rad, curve = steering
        colour = handle.attributes.get("color", "")
        return Model(handle.id, name, shape.length_m, shape.width_m, wheelbase_m, max_steer_rad, curve, colour)


def _shape_of(box: Any) -> Shape:
    centre, extent = box.location, box.extent
    length_m, width_m = max(2 * extent.x, SMALLEST_M), max(2 * extent.y, SMALLEST_M)
    return Shape(length_m, width_m, 2 * extent.z, centre.x, centre.y, centre.z - extent.z)


def _steering_of(handle: Any, shape: Shape) -> tuple[float, float, tuple[tuple[float, float], ...]]:
    physics = handle.get_physics_control()
    wheels = physics.wheels
    places_m = np.array([(wheel.position.x, wheel.position.y, wheel.position.z) for wheel in wheels]) / 100
    wheelbase_m = float(np.linalg.norm(places_m[:2].mean(axis=0) - places_m[-2:].mean(axis=0)))
    if not 0.3 * shape.length_m < wheelbase_m < shape.length_m:  # the wheels of a new or dormant car are not placed
        wheelbase_m = 0.6 * shape.length_m
    curve = sorted({point.x / 3.6: point.y for point in physics.steering_curve}.items()) or [(0.0, 1.0)]
    return wheelbase_m, math.radians(wheels[0].max_steer_angle), tuple(curve)

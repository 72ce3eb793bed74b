"""Commands that put actors into a CARLA world."""

import math
from typing import Any

import carla

from world.carla_backend.actors import Shape
from world.embedded.catalogue import CATALOGUE, Mix
from world.options import CarlaOptions
from world.state import Kind, Pose, Spawn

# Of a new actor's origin above the road. CARLA refuses one that touches the ground, and a walker's is at its waist.
SPAWN_HEIGHT_M = {Kind.VEHICLE: 0.3, Kind.WALKER: 1.1, Kind.OTHER: 0.0}
MOVE_HEIGHT_M = 0.05


class Spawner:
    def __init__(self, library: Any, options: CarlaOptions) -> None:
        self._library, self._role = library, options.role_name
        cars = [blueprint.id for blueprint in library.filter("vehicle.*") if _is_ordinary_car(blueprint)]
        self._mix = Mix(cars, [blueprint.id for blueprint in library], options.blueprints)

    def command(self, request: Spawn) -> Any:
        name, colour = self._mix.pick(request.kind, request.seed)
        blueprint = self._blueprint(name)
        if colour and blueprint.has_attribute("color"):
            blueprint.set_attribute("color", colour)
        x_m, y_m, z_m, yaw_rad = request.pose
        command = carla.command.SpawnActor(blueprint, _transform(x_m, y_m, z_m + SPAWN_HEIGHT_M[request.kind], yaw_rad))
        if request.kind == Kind.VEHICLE:
            in_gear = carla.VehicleControl(manual_gear_shift=True, gear=1)
            command.then(carla.command.ApplyVehicleControl(carla.command.FutureActor, in_gear))
        return command

    def collision_sensor(self, parent_id: int) -> Any:
        return carla.command.SpawnActor(self._blueprint("sensor.other.collision"), carla.Transform(), parent_id)

    def _blueprint(self, name: str) -> Any:
        blueprint = self._library.find(name)
        blueprint.set_attribute("role_name", self._role)
        return blueprint


def relocation(actor_id: int, shape: Shape, pose: Pose, speed_mps: float) -> list[Any]:
    ux, uy = math.cos(pose.yaw_rad), math.sin(pose.yaw_rad)
    x_m, y_m = pose.x_m - shape.ahead_m * ux + shape.right_m * uy, pose.y_m - shape.ahead_m * uy - shape.right_m * ux
    return [
        carla.command.ApplyTransform(
            actor_id, _transform(x_m, y_m, pose.z_m - shape.up_m + MOVE_HEIGHT_M, pose.yaw_rad)
        ),
        carla.command.ApplyTargetVelocity(actor_id, carla.Vector3D(float(speed_mps) * ux, float(speed_mps) * uy, 0.0)),
        carla.command.ApplyTargetAngularVelocity(actor_id, carla.Vector3D()),
    ]


def _transform(x_m: float, y_m: float, z_m: float, yaw_rad: float) -> Any:
    place = carla.Location(float(x_m), float(y_m), float(z_m))
    return carla.Transform(place, carla.Rotation(yaw=math.degrees(yaw_rad)))


def _is_ordinary_car(blueprint: Any) -> bool:
    """A blueprint does not tell its size, so the catalogue's word counts where it has one."""
    if blueprint.id in CATALOGUE:
        return CATALOGUE[blueprint.id].is_ordinary_car
    base, special = (
        blueprint.get_attribute(name).as_str().lower() if blueprint.has_attribute(name) else ""
        for name in ("base_type", "special_type")
    )
    return base == "car" and special != "emergency"

"""Calls about one actor."""

import math
from typing import Any

from world.embedded.bodies import FASTEST_WALK_MPS
from world.embedded.catalogue import CATALOGUE, Blueprint
from world.server import library
from world.server.ackermann import Ackermann
from world.server.calls import Calls
from world.server.packing import pack_pedals
from world.server.simulator import Simulator
from world.server.wire import (
    AckermannControl,
    Actor,
    BoundingBox,
    Byte,
    Description,
    Id,
    PhysicsControl,
    Real,
    Transform,
    Vector,
    WalkerControl,
)
from world.state import Kind

FASTEST_MPS = 200.0

CALLS = Calls()
CALLS.ignore(
    "set_actor_autopilot",  # the client itself hands the car to Traffic Manager
    "set_actor_enable_gravity",
    "set_actor_target_angular_velocity",
    "add_actor_angular_impulse",
    "add_actor_torque",
    "show_vehicle_debug_telemetry",
)


@CALLS.add
def spawn_actor(simulator: Simulator, description: Description, transform: Transform) -> Actor:
    return simulator.spawn(description, transform)


@CALLS.add
def spawn_actor_with_parent(
    simulator: Simulator, description: Description, transform: Transform, parent: Id, *attachment: Any
) -> Actor:
    return simulator.spawn(description, transform, parent)


@CALLS.add
def destroy_actor(simulator: Simulator, actor: Id) -> bool:
    simulator.destroy(actor)
    return True


@CALLS.add
def get_actors_by_id(simulator: Simulator, ids: list[Id]) -> list[Actor]:
    actors = simulator.episode.actors
    return [actors[actor] for actor in dict.fromkeys(ids) if actor in actors]


@CALLS.add
def get_actor_bounding_box(simulator: Simulator, actor: Id) -> BoundingBox:
    # Never an error: Traffic Manager asks about cars that have just gone, and aborts its process on one.
    found = simulator.episode.actors.get(actor)
    return found.box if found else BoundingBox()


@CALLS.add
def set_actor_simulate_physics(simulator: Simulator, actor: Id, enabled: bool) -> None:
    if actor in simulator.episode.actors and simulator.episode.actors[actor].description.name in CATALOGUE:
        simulator.episode.body(actor).pinned = not enabled
        if not enabled:
            _set_speed(simulator, actor, 0.0)


@CALLS.add
def set_actor_collisions(simulator: Simulator, actor: Id, enabled: bool) -> None:
    simulator.episode.body(actor).ghost = not enabled


@CALLS.add
def set_actor_transform(simulator: Simulator, actor: Id, transform: Transform) -> None:
    simulator.episode.move(actor, transform)


@CALLS.add
def set_actor_location(simulator: Simulator, actor: Id, location: Vector) -> None:
    episode = simulator.episode
    episode.move(actor, Transform(location, (episode.placed.get(actor) or episode.pose(actor)).rotation))


@CALLS.add
def set_actor_target_velocity(simulator: Simulator, actor: Id, velocity: Vector) -> None:
    _set_speed(simulator, actor, _forward_part(simulator, actor, velocity))


@CALLS.add
def add_actor_impulse(simulator: Simulator, actor: Id, impulse: Vector) -> None:
    speed_mps = simulator.episode.body(actor).speed_mps
    gain_mps = _forward_part(simulator, actor, impulse) / _blueprint(simulator, actor).mass_kg
    _set_speed(simulator, actor, speed_mps + gain_mps)


@CALLS.add
def add_actor_force(simulator: Simulator, actor: Id, force: Vector) -> None:
    add_actor_impulse(simulator, actor, [part * simulator.episode.world.step_s for part in force])


@CALLS.add
def enable_actor_constant_velocity(simulator: Simulator, actor: Id, own_frame_velocity: Vector) -> None:
    body = simulator.episode.body(actor, Kind.VEHICLE)
    body.cruising, body.pace_mps = True, _possible(own_frame_velocity.x)


@CALLS.add
def disable_actor_constant_velocity(simulator: Simulator, actor: Id) -> None:
    simulator.episode.body(actor, Kind.VEHICLE).cruising = False


@CALLS.add
def apply_control_to_vehicle(simulator: Simulator, actor: Id, control: list[Any]) -> None:
    simulator.episode.row(actor, Kind.VEHICLE)
    simulator.episode.set_pedals(pack_pedals(actor, *control))


@CALLS.add
def apply_ackermann_control_to_vehicle(simulator: Simulator, actor: Id, control: AckermannControl) -> None:
    speed_mps = float(simulator.episode.body(actor, Kind.VEHICLE).speed_mps)
    simulator.episode.ackermann.setdefault(actor, Ackermann(control, speed_mps)).target = control


@CALLS.add
def apply_control_to_walker(simulator: Simulator, actor: Id, control: WalkerControl) -> None:
    row, cast, (x, y, _) = simulator.episode.row(actor, Kind.WALKER), simulator.episode.cast, control.direction
    cast.bodies[row].heading_rad = math.atan2(y, x)
    cast.bodies[row].pace_mps = min(max(control.speed_mps, 0.0) * min(math.hypot(x, y), 1.0), FASTEST_WALK_MPS)
    cast.extras[row].jump = control.jump


@CALLS.add
def set_walker_state(simulator: Simulator, actor: Id, transform: Transform, speed_mps: Real) -> None:
    yaw_rad = math.radians(transform.rotation.yaw)
    apply_control_to_walker(simulator, actor, ((math.cos(yaw_rad), math.sin(yaw_rad), 0.0), speed_mps, False))
    simulator.episode.move(actor, transform)


@CALLS.add
def get_physics_control(simulator: Simulator, actor: Id) -> PhysicsControl:
    episode = simulator.episode
    episode.row(actor, Kind.VEHICLE)
    blueprint = _blueprint(simulator, actor)
    physics = episode.physics.get(actor) or library.stock_physics(blueprint)
    places = library.wheel_positions_cm(blueprint, episode.pose(actor))
    return physics._replace(wheels=[(*wheel[:-1], place) for wheel, place in zip(physics.wheels, places, strict=False)])


@CALLS.add
def apply_physics_control(simulator: Simulator, actor: Id, physics: PhysicsControl) -> None:
    simulator.episode.row(actor, Kind.VEHICLE)
    simulator.episode.physics[actor] = physics


@CALLS.add
def get_wheel_steer_angle(simulator: Simulator, actor: Id, wheel: Byte) -> float:
    return math.degrees(simulator.episode.body(actor, Kind.VEHICLE).wheel_rad) if wheel < 2 else 0.0


@CALLS.add
def set_vehicle_light_state(simulator: Simulator, actor: Id, lamps: tuple[Id]) -> None:
    simulator.episode.body(actor, Kind.VEHICLE).lamps = lamps[0]


@CALLS.add
def get_vehicle_light_state(simulator: Simulator, actor: Id) -> tuple[int]:
    return (int(simulator.episode.body(actor, Kind.VEHICLE).lamps),)


@CALLS.add
def get_vehicle_light_states(simulator: Simulator) -> list[tuple[int, int]]:
    cast = simulator.episode.cast
    cars = cast.actors["kind"] == Kind.VEHICLE.value
    return list(zip(cast.actors["id"][cars].tolist(), cast.bodies["lamps"][cars].tolist(), strict=True))


def _blueprint(simulator: Simulator, actor: int) -> Blueprint:
    return CATALOGUE[simulator.episode.actor(actor).description.name]


def _forward_part(simulator: Simulator, actor: int, vector: Vector) -> float:
    """Bodies only move along their heading."""
    yaw_rad = simulator.episode.cast.actors[simulator.episode.row(actor)].yaw_rad
    return vector.x * math.cos(yaw_rad) + vector.y * math.sin(yaw_rad)


def _possible(speed_mps: float) -> float:
    return min(max(speed_mps, -FASTEST_MPS), FASTEST_MPS)


def _set_speed(simulator: Simulator, actor: int, speed_mps: float) -> None:
    row, cast = simulator.episode.row(actor), simulator.episode.cast
    state, body = cast.actors[row], cast.bodies[row]
    body.speed_mps = speed_mps = 0.0 if body.pinned or state.kind == Kind.OTHER else _possible(speed_mps)
    state.vx_mps, state.vy_mps = speed_mps * math.cos(state.yaw_rad), speed_mps * math.sin(state.yaw_rad)
    state.yaw_rate_radps = 0.0

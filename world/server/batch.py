"""Batches of commands. One failure does not stop the others."""

from itertools import groupby
from operator import itemgetter
from typing import Any

from world.server import actor_calls, world_calls
from world.server.calls import BAD_CALL, Calls, explain, refuse
from world.server.packing import pack_pedals
from world.server.simulator import Simulator
from world.server.wire import Refusal, value_reply

SPAWN, VEHICLE_CONTROL, VEHICLE_LIGHTS = 0, 2, 18
METHODS = {
    1: "destroy_actor",
    VEHICLE_CONTROL: "apply_control_to_vehicle",
    3: "apply_ackermann_control_to_vehicle",
    4: "apply_control_to_walker",
    5: "apply_physics_control",
    6: "set_actor_transform",
    7: "set_walker_state",
    8: "set_actor_target_velocity",
    9: "set_actor_target_angular_velocity",
    10: "add_actor_impulse",
    11: "add_actor_force",
    12: "add_actor_angular_impulse",
    13: "add_actor_torque",
    14: "set_actor_simulate_physics",
    15: "set_actor_enable_gravity",
    16: "set_actor_autopilot",
    17: "show_vehicle_debug_telemetry",
    VEHICLE_LIGHTS: "set_vehicle_light_state",
    19: "set_actor_location",
    21: "set_traffic_light_state",
}


def apply_batch(simulator: Simulator, commands: list[Any], do_tick: bool) -> list[Any]:
    replies = []
    for index, group in groupby([command for (command,) in commands], itemgetter(0)):
        run = [fields for _, fields in group]
        if index == VEHICLE_CONTROL and _control_all(simulator, run):
            replies += [((1, fields[0]),) for fields in run]
        else:
            replies += [_reply(simulator, index, fields) for fields in run]
    if do_tick:
        simulator.step()
    return replies


def _control_all(simulator: Simulator, run: list[Any]) -> bool:
    """The fast way, which cannot say which command failed."""
    try:
        return simulator.episode.set_pedals(b"".join([pack_pedals(actor, *control) for actor, control in run]))
    except BAD_CALL:
        return False


def _reply(simulator: Simulator, index: int, fields: list[Any]) -> Any:
    try:
        return value_reply(_spawn(simulator, fields) if index == SPAWN else _carry_out(simulator, index, *fields))
    except BAD_CALL as error:
        return refuse(explain("apply_batch", error), aloud=False)


def _spawn(simulator: Simulator, fields: list[Any]) -> int:
    description, transform, (has_parent, *parent), *_, follow_ups = fields
    follow_ups = [(index, rest) for ((index, (_, *rest)),) in follow_ups if index != SPAWN]
    actor = actor_calls.spawn_actor_with_parent(simulator, description, transform, parent[0] if has_parent else 0)
    for index, rest in follow_ups:
        _reply(simulator, index, [actor.id, *rest])
    return actor.id


def _carry_out(simulator: Simulator, index: int, actor: int, *arguments: Any) -> int:
    if index not in METHODS:
        raise Refusal(f"surreal serve does not serve batch command {index!r:.20}")
    simulator.episode.actor(actor)
    CALLS[METHODS[index]](simulator, actor, *([arguments] if index == VEHICLE_LIGHTS else arguments))
    return int(actor)


CALLS = Calls({**world_calls.CALLS, **actor_calls.CALLS, "apply_batch": apply_batch})

"""Traffic lights on CARLA's cycle: a junction's stages take turns at green, yellow and an all-red gap."""

from typing import NamedTuple

import numpy as np

from world.compiled import Row, Rows, inner, record
from world.state import Light

GREEN_S, YELLOW_S, ALL_RED_S = 10.0, 3.0, 2.0
LONE_RED_S = 10.0  # of a stage that has no other to take turns with

STAGE = record(green_s="f8", yellow_s="f8", red_s="f8", group="i4", first_member="i4", member_count="i4")
GROUP = record(elapsed_s="f8", first_stage="i4", stage_count="i4", stage="i4", light="u1", frozen="?")


class Cycle(NamedTuple):
    groups: Rows  # GROUP
    stages: Rows  # STAGE
    members: Rows  # signal numbers, by stage
    lights: Rows  # a Light for each signal


def cycle_of(signals: Rows) -> Cycle:
    members = np.lexsort((signals["stage"], signals["group"]))
    keys = np.column_stack((signals["group"], signals["stage"]))[members]
    keys, first_member, member_count = np.unique(keys, axis=0, return_index=True, return_counts=True)
    _, first_stage, group, stage_count = np.unique(
        keys[:, 0], return_index=True, return_inverse=True, return_counts=True
    )
    groups, stages = np.zeros(len(first_stage), GROUP), np.zeros(len(keys), STAGE)
    groups["first_stage"], groups["stage_count"] = first_stage, stage_count
    stages["group"], stages["first_member"], stages["member_count"] = group, first_member, member_count
    stages["green_s"], stages["yellow_s"] = GREEN_S, YELLOW_S
    stages["red_s"] = np.where(stage_count[group] > 1, ALL_RED_S, LONE_RED_S)
    cycle = Cycle(groups, stages, members, np.empty(len(signals), np.uint8))
    for number in range(len(groups)):
        restart(cycle, number)
    return cycle


def members_of(cycle: Cycle, first_stage: int, stage_count: int = 1) -> Rows:
    stages = cycle.stages[first_stage : first_stage + stage_count]
    return cycle.members[stages["first_member"][0] :][: stages["member_count"].sum()]


def restart(cycle: Cycle, group_number: int) -> None:
    group = cycle.groups[group_number]
    group.stage, group.light, group.elapsed_s = group.first_stage, Light.GREEN, 0.0
    cycle.lights[members_of(cycle, group.first_stage, group.stage_count)] = Light.RED
    cycle.lights[members_of(cycle, group.first_stage)] = Light.GREEN


@inner
def advance_lights(cycle: Cycle, dt_s: float) -> None:
    for number in range(len(cycle.groups)):
        group = cycle.groups[number]
        if not group.frozen:
            group.elapsed_s += dt_s
            if group.elapsed_s > _duration_s(cycle.stages[group.stage], group.light):
                _change(cycle, group)


@inner
def _duration_s(stage: Row, light: int) -> float:
    return stage.green_s if light == Light.GREEN else stage.yellow_s if light == Light.YELLOW else stage.red_s


@inner
def _change(cycle: Cycle, group: Row) -> None:
    group.elapsed_s = 0.0
    if group.light == Light.RED:
        group.stage = group.first_stage + (group.stage - group.first_stage + 1) % group.stage_count
        group.light = Light.GREEN.value
    else:
        group.light = Light.YELLOW.value if group.light == Light.GREEN else Light.RED.value
    stage = cycle.stages[group.stage]
    for i in range(stage.first_member, stage.first_member + stage.member_count):
        cycle.lights[cycle.members[i]] = group.light

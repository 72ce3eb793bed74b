"""Constructed cases: scripted actors in the embedded world, whose own physics finds the contacts."""

import math
from functools import cache

import numpy as np

from surreal_async.stress.incidents import Watch
from surreal_async.stress.streets import Streets
from tests.world.serving import on_lane
from world.embedded.world import NO_CONTROLS, EmbeddedWorld
from world.roads.load import load_roads
from world.roads.network import NONE, Meeting
from world.state import Light, Pose

CAR, WALKER = "vehicle.tesla.model3", "walker.pedestrian.0001"
STEP_S = 0.05


@cache
def streets():
    return Streets(load_roads("town"))


def play(scripts, ego=0, seconds=8.0, red=(), walkers=(), past_contact=False):
    """Each script maps a time to a pose and a speed. Returns the watch and the actors' ids."""
    world, watch = EmbeddedWorld(streets().roads), Watch(streets())
    ids = [
        world.spawn_blueprint(WALKER if number in walkers else CAR, script(0.0)[0], "hero" * (number == ego))
        for number, script in enumerate(scripts)
    ]
    lights = np.full(len(world.snapshot().lights), Light.GREEN, np.uint8)
    lights[list(red)] = Light.RED
    for t_s in np.arange(0.0, seconds, STEP_S):
        for actor_id, script in zip(ids, scripts, strict=True):
            world.relocate(actor_id, *script(t_s))
        snapshot = world.step(NO_CONTROLS)
        watch.add(snapshot._replace(lights=lights))
        if len(snapshot.contacts) and not past_contact:
            break
    return watch, ids


def incidents(watch):
    return [incident for incident, _ in watch.incidents()]


@cache
def start_of_avenue():
    """On the longest straight lane that has a same-way lane on its left."""
    graph = streets().roads.graph
    bend = np.maximum.reduceat(np.abs(graph.points["curvature_per_m"]), graph.lanes["first_point"])
    lanes = graph.lanes[(graph.lanes["left"] != NONE) & (bend < 1e-3)]
    return on_lane(graph, lanes[lanes["length_m"].argmax()], 3.0)


def beside_straight(along_m, aside_m=0.0, turned_rad=0.0):
    start = start_of_avenue()
    at = complex(start.x_m, start.y_m) + complex(along_m, aside_m) * np.exp(1j * start.yaw_rad)
    return Pose(at.real, at.imag, start.z_m, start.yaw_rad + turned_rad)


def drives(from_m, speed_mps, brakes_s=math.inf, brake_mps2=6.0, aside_m=0.0, merges_s=math.inf):
    """Along the straight. From `merges_s` it takes 1.5 s to get from `aside_m` into the lane."""

    def script(t_s):
        braked_s = np.clip(t_s - brakes_s, 0.0, speed_mps / brake_mps2)
        along_m = from_m + speed_mps * (min(t_s, brakes_s) + braked_s) - 0.5 * brake_mps2 * braked_s**2
        done = np.clip((t_s - merges_s) / 1.5, 0.0, 1.0)
        turned_rad = math.atan2(-aside_m / 1.5, speed_mps) if 0 < done < 1 else 0.0
        return beside_straight(along_m, aside_m * (1 - done), turned_rad), speed_mps - brake_mps2 * braked_s

    return script


def steps_out(at_m, leaves_s):
    """From the right, at 2 m/s, as far as the middle of the lane. It reaches a car's path after 0.8 s."""

    def script(t_s):
        aside_m = 3.0 - np.clip(2.0 * (t_s - leaves_s), 0.0, 3.0)
        return beside_straight(at_m, aside_m, -math.pi / 2), 2.0 * (0.0 < aside_m < 3.0)

    return script


def crossing(signalled):
    """Two junction lanes that cross, of which the first gives way, and how far along each they meet."""
    graph = streets().roads.graph
    for number, lane in enumerate(graph.lanes):
        for conflict in graph.conflicts[lane.first_conflict : lane.first_conflict + lane.conflict_count]:
            straight = not lane.turn and not graph.lanes[conflict.other].turn
            fits = (lane.signal != NONE) == signalled and (signalled or conflict.gives_way)
            if straight and fits and conflict.meeting == Meeting.CROSS:
                own_m, other_m = conflict.enter_m + conflict.leave_m, conflict.other_enter_m + conflict.other_leave_m
                return (number, own_m / 2), (int(conflict.other), other_m / 2)
    raise AssertionError("the town has no such junction")


def crosses(lane, at_m, at_s=4.0, speed_mps=8.0):
    """Straight through a junction, `at_m` along its lane at `at_s`."""
    mouth = streets().points[streets().lanes[lane].first_point]

    def script(t_s):
        along_m = at_m + speed_mps * (t_s - at_s)
        x_m, y_m = mouth.x_m + mouth.ux * along_m, mouth.y_m + mouth.uy * along_m
        return Pose(float(x_m), float(y_m), float(mouth.z_m), math.atan2(mouth.uy, mouth.ux)), speed_mps

    return script

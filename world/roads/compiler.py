"""OpenDRIVE text to `Roads`, stage by stage. It calls a library that can crash, so `load` runs it in a child."""

import carla
import numpy as np

from world.compiled import Rows
from world.errors import BadWorldInput
from world.roads.conflicts import find_conflicts
from world.roads.junctions import join_junction_lanes, mark_crossings, mark_merges, widen_tight_junctions
from world.roads.limits import cut_at_changes, set_limits
from world.roads.linking import link_strips
from world.roads.network import LANE, NONE, POINT, Graph, Roads
from world.roads.opendrive import parse_xml, read_roads
from world.roads.priorities import apply_priorities
from world.roads.shaping import shape
from world.roads.signals import assign_signals, mark_lone_posts, read_posts
from world.roads.stop_lines import set_stop_lines
from world.roads.strips import Strip, sample_road
from world.roads.surface import bare_opendrive
from world.roads.topology import (
    drop_sharp_turns,
    end_tapers,
    is_entry,
    is_exit,
    mark_roundabouts,
    open_ending_lanes,
    prune,
    trim_openings,
)
from world.roads.walkways import find_walkways

LEAST_LANE_M = 20.0


def build_roads(opendrive: str, name: str) -> Roads:
    root = parse_xml(opendrive)
    roads = read_roads(root)
    bare = bare_opendrive(roads)
    town = carla.Map("map", bare)
    posts = read_posts(roads)

    strips = [strip for road in roads.values() for strip in sample_road(town, road)]
    link_strips(strips, roads, root)
    end_tapers(strips)
    prune(strips)
    trim_openings(strips)
    prune(strips)
    _require_lanes(strips)
    cut_at_changes(strips)
    mark_merges(strips)
    mark_lone_posts(strips, posts)
    widen_tight_junctions(strips)
    mark_crossings(strips)
    prune(strips)
    join_junction_lanes(strips)
    prune(strips)
    _require_lanes(strips)
    shape(strips)
    drop_sharp_turns(strips)

    open_ending_lanes(strips)
    mark_roundabouts(strips)
    set_limits(strips)
    signal_ids, signals = assign_signals(strips, posts, roads, root, town)
    left_hand = 2 * sum(strip.road.left_hand for strip in strips) > len(strips)
    graph = _graph(strips, left_hand)
    apply_priorities(graph, strips, root)
    crosswalks, walk_nodes, walkways = find_walkways(bare, town, graph)
    set_stop_lines(graph, crosswalks, roads, town)
    return Roads(name, opendrive, graph, left_hand, signal_ids, signals, crosswalks, walk_nodes, walkways)


def _require_lanes(strips: list[Strip]) -> None:
    if sum(strip.length_m for strip in strips if not strip.junction) < LEAST_LANE_M:
        raise BadWorldInput(f"it has under {LEAST_LANE_M:g} m of lanes that a car may drive on and fits in")


def _graph(strips: list[Strip], left_hand: bool) -> Graph:
    numbers: dict[Strip | None, int] = {None: NONE, **{strip: i for i, strip in enumerate(strips)}}
    junctions: dict[str, int] = {}
    lanes = np.zeros(len(strips), LANE)
    links: list[int] = []
    first_point = 0
    for lane, strip in zip(lanes, strips, strict=True):
        lane.length_m = max(strip.length_m, 1e-3)
        lane.first_point, lane.point_count = first_point, len(strip.samples)
        lane.step_m = lane.length_m / (lane.point_count - 1)
        lane.first_next, lane.next_count = len(links), len(strip.after)
        lane.first_previous, lane.previous_count = len(links) + len(strip.after), len(strip.before)
        lane.left, lane.right = numbers[strip.neighbour(False)], numbers[strip.neighbour(True)]
        inner = strip.beside(strip.road.left_hand)
        lane.oncoming = numbers[inner] if inner and inner.forward != strip.forward else NONE
        lane.junction = junctions.setdefault(strip.junction, len(junctions)) if strip.junction else NONE
        lane.road_id, lane.lane_id = strip.road.number, strip.lane_id
        lane.limit_mps, lane.signal, lane.sign, lane.turn = strip.limit_mps, strip.signal, strip.sign, strip.turn
        lane.roundabout, lane.is_entry, lane.is_exit = strip.roundabout, is_entry(strip), is_exit(strip)
        links += [numbers[other] for other in strip.after + strip.before]
        first_point += len(strip.samples)
    points, link_rows = (
        np.concatenate(list(map(_points, strips, range(len(strips)))), dtype=POINT),
        np.array(links, np.int32),
    )
    return Graph(lanes, points, link_rows, find_conflicts(lanes, points, link_rows, left_hand))


def _points(strip: Strip, lane: int) -> Rows:
    samples, points = strip.samples, np.zeros(len(strip.samples), POINT)
    points["x_m"], points["y_m"], points["z_m"] = samples["at"].real, samples["at"].imag, samples["z_m"]
    points["ux"], points["uy"] = samples["along"].real, samples["along"].imag
    points["curvature_per_m"], points["width_m"], points["lane"] = strip.curvature_per_m, samples["width_m"], lane
    points["may_cross_left"], points["may_cross_right"] = samples["open_left"] > 0.5, samples["open_right"] > 0.5
    return points

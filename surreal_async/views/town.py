"""A map as the viewer draws it: lanes with few points, their markings, stop lines and walkways."""

from enum import IntEnum

import numpy as np

from surreal_async.views.markup import Html
from surreal_async.views.packing import embedded, pack
from world.compiled import Rows
from world.roads.network import NONE, Graph, Roads, Sign

_TOLERANCE_M = 0.03  # how far a drawn lane strays from a bend
_WIDTH_STEP_M = 0.15
_LONGEST_PIECE_M = 100.0


class Marking(IntEnum):
    """In the order of MARKINGS in static/town.js."""

    NONE = 0
    SOLID = 1
    DASHED = 2
    CENTRE_SOLID = 3
    CENTRE_DASHED = 4


def embedded_town(roads: Roads) -> Html:
    return embedded("town", pack({}, town_arrays(roads)))


def town_arrays(roads: Roads) -> dict[str, Rows]:
    """A piece of lane runs from each point to the next one of the same lane."""
    graph, walkways = roads.graph, roads.walkways[~roads.walkways["crossing"]]
    left, right = _markings(graph, "left", not roads.left_hand), _markings(graph, "right", roads.left_hand)
    kept = _needed_points(graph, left * len(Marking) + right)
    points = graph.points[kept]
    ends = [roads.walk_nodes[walkways[end], :2] for end in ("start", "end")]
    return {
        "lane": points["lane"],
        "points": _across(points),
        "left": left[kept],
        "right": right[kept],
        **_stop_lines(graph),
        "crosswalks": roads.crosswalks[:, :, :2],
        "pavements": np.column_stack([*ends, walkways["width_m"]]),
    }


def _across(points: Rows, ahead_m: Rows | float = 0.0) -> Rows:
    """For each point x, y, and the step from there to the lane's right edge."""
    x_m, y_m, half_m = (
        points["x_m"] + points["ux"] * ahead_m,
        points["y_m"] + points["uy"] * ahead_m,
        points["width_m"] / 2,
    )
    return np.column_stack([x_m, y_m, -points["uy"] * half_m, points["ux"] * half_m]).astype(np.float32)


def _markings(graph: Graph, side: str, faces_oncoming: bool) -> Rows:
    """Each line between two lanes belongs to one of them."""
    number, may_cross = graph.points["lane"], graph.points[f"may_cross_{side}"]
    oncoming = graph.lanes["oncoming"][number] if faces_oncoming else np.full_like(number, NONE)
    beside = graph.lanes[side][number] != NONE
    undrawn = (graph.lanes["junction"][number] != NONE) | (beside & (side == "left"))
    cases = [undrawn, beside & may_cross, beside | (oncoming == NONE), oncoming < number, may_cross]
    markings = [Marking.NONE, Marking.DASHED, Marking.SOLID, Marking.NONE, Marking.CENTRE_DASHED]
    return np.select(cases, markings, Marking.CENTRE_SOLID).astype(np.uint8)


def _needed_points(graph: Graph, markings: Rows) -> Rows:
    points, lanes = graph.points, graph.lanes
    step_m = lanes["step_m"][points["lane"]]
    turned_rad = np.hypot(np.diff(points["ux"], prepend=0), np.diff(points["uy"], prepend=0))
    # A chord of length L across an angle A strays by L * A / 8.
    for_bends = np.sqrt(turned_rad * step_m / (8 * _TOLERANCE_M))
    for_width = np.abs(np.diff(points["width_m"], prepend=0)) / _WIDTH_STEP_M
    pieces = np.cumsum(for_bends + for_width + step_m / _LONGEST_PIECE_M).astype(np.int64)
    kept = (np.diff(pieces, prepend=0) != 0) | (np.diff(markings, prepend=markings[:1]) != 0)
    # Where a straight meets a bend, the bend's first point would cut the corner.
    in_bend = (for_bends > 0.1) | (for_width > 0.02)
    kept[:-1] |= in_bend[1:] & ~in_bend[:-1]
    kept[lanes["first_point"]] = kept[lanes["first_point"] + lanes["point_count"] - 1] = True
    return kept


def _stop_lines(graph: Graph) -> dict[str, Rows]:
    """One for each lane that leads to a light or a sign."""
    lanes = graph.lanes[(graph.lanes["signal"] != NONE) | (graph.lanes["sign"] != Sign.NONE)]
    # Where turns have lights of their own, the line shows the one for going straight on.
    lanes = lanes[np.argsort(lanes["turn"], kind="stable")]
    lanes = lanes[np.unique(graph.links[lanes["first_previous"]], return_index=True)[1]]
    return {
        "stop_lines": _across(graph.points[lanes["first_point"]], lanes["stop_line_m"]),
        "stop_signal": lanes["signal"],
        "stop_yields": (lanes["sign"] == Sign.YIELD).astype(np.uint8),
    }

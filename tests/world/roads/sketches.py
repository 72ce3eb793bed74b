"""Small OpenDRIVE maps for tests, and what must hold of every compiled map."""

import math

import numpy as np
import pytest

from world.roads.network import NONE


def lane(lane_id, kind="driving", width="a='3.5'", before=None, after=None, extra=""):
    links = "".join(f"<{end} id='{to}'/>" for end, to in (("predecessor", before), ("successor", after)) if to)
    return f"<lane id='{lane_id}' type='{kind}'><link>{links}</link><width sOffset='0' {width}/>{extra}</lane>"


def section(*lanes, s=0):
    left = "".join(text for text in lanes if not text.startswith("<lane id='-"))
    right = "".join(text for text in lanes if text.startswith("<lane id='-"))
    centre = "<center><lane id='0' type='none'/></center>"
    return f"<laneSection s='{s}'><left>{left}</left>{centre}<right>{right}</right></laneSection>"


def to(end, element_id, contact=None):
    kind = f"elementType='road' contactPoint='{contact}'" if contact else "elementType='junction'"
    return f"<{end} {kind} elementId='{element_id}'/>"


def road(road_id, lanes=None, x=0, y=0, degrees=0, length=100, shape="<line/>", links="", extra="", **attributes):
    named = " ".join(f"{name}='{value}'" for name, value in {"junction": -1, **attributes}.items())
    return (
        f"<road id='{road_id}' length='{length}' {named}><link>{links}</link><planView>"
        f"<geometry s='0' x='{x}' y='{y}' hdg='{math.radians(degrees)}' length='{length}'>{shape}</geometry>"
        f"</planView><lanes>{lanes or section(lane(1), lane(-1))}</lanes>{extra}</road>"
    )


def opendrive(*parts):
    return "<?xml version='1.0' encoding='UTF-8'?>\n<OpenDRIVE><header/>\n" + "\n".join(parts) + "\n</OpenDRIVE>\n"


def signal(signal_id, kind, s=98, orientation="+", extra=""):
    return (
        f"<signals><signal id='{signal_id}' type='{kind}' s='{s}' t='-5' orientation='{orientation}' {extra}/>"
        "</signals>"
    )


def crossroads(extras=("", "", "", ""), tail="", half_m=10):
    """Arms 1 to 4 run towards the origin from the west, south, east and north, with every turn between them."""
    parts = []
    for arm, extra in enumerate(extras):
        way, degrees = 1j**arm, 90 * arm
        far, mouth = -(100 + half_m) * way, -half_m * way
        parts.append(road(arm + 1, None, far.real, far.imag, degrees, links=to("successor", 9), extra=extra))
        for turn in (1, 2, 3):
            links = to("predecessor", arm + 1, "end") + to("successor", (arm + turn) % 4 + 1, "end")
            shape = f"<arc curvature='{(turn - 2) / half_m}'/>"
            length = half_m * (2 if turn == 2 else math.pi / 2)
            lanes = section(lane(-1, before=-1, after=1))
            parts.append(
                road(f"{arm + 1}{turn}", lanes, mouth.real, mouth.imag, degrees, length, shape, links, junction=9)
            )
    return opendrive(*parts, tail)


def points_of(roads, row):
    return roads.graph.points[row.first_point :][: row.point_count]


def following(roads, row):
    return roads.graph.lanes[roads.graph.links[row.first_next :][: row.next_count]]


def lanes_of(roads, road_id, lane_id=-1):
    lanes = roads.graph.lanes
    return lanes[(lanes["road_id"] == road_id) & (lanes["lane_id"] == lane_id)]


def assert_well_formed(roads):
    lanes, points, links, _ = roads.graph
    assert all(np.isfinite(points[name]).all() for name in points.dtype.names)
    assert ((lanes["step_m"] > 0) & (lanes["step_m"] <= 1 + 1e-6) & (lanes["limit_mps"] > 1)).all()
    assert np.hypot(points["ux"], points["uy"]) == pytest.approx(1, abs=1e-4)
    for number, row in enumerate(lanes):
        last = points_of(roads, row)[-1]
        for onward in following(roads, row):
            first = points[onward.first_point]
            assert math.hypot(first.x_m - last.x_m, first.y_m - last.y_m) < 0.02
            assert number in links[onward.first_previous :][: onward.previous_count]
            assert onward.previous_count == 1 or row.junction != NONE
        assert row.left == NONE or lanes[row.left].right == number
        if row.junction != NONE:
            assert row.next_count and row.previous_count
            assert row.left == row.right == row.oncoming == NONE
        else:
            assert row.signal == NONE and not row.sign
        assert row.next_count or row.is_exit or row.left != NONE or row.right != NONE
        assert -8 <= row.stop_line_m <= 0


def assert_steerable(roads):
    assert_well_formed(roads)
    lanes, points, _, _ = roads.graph
    assert abs(points["curvature_per_m"]).max() < 1 / 3
    within = points["lane"][1:] == points["lane"][:-1]
    steps = np.diff(points["x_m"].astype(float) + 1j * points["y_m"])[within]
    assert abs(abs(steps) - lanes["step_m"][points["lane"][1:][within]]).max() < 0.02
    along = (points["ux"] + 1j * points["uy"])[1:][within]
    assert abs((steps / along).imag).max() < 0.2
    for row in lanes:
        last = points_of(roads, row)[-1]
        firsts = points[following(roads, row)["first_point"]]
        assert (firsts["ux"] * last.ux + firsts["uy"] * last.uy > 0.999).all()

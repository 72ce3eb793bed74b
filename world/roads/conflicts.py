"""Where junction lanes meet, and who gives way there. Few maps state priorities, so they are inferred."""

import math
from collections import defaultdict
from itertools import combinations

import numpy as np

from world.boxes import LEVEL_M, Box, overlap
from world.compiled import Row, Rows, inner, kernel
from world.roads.network import CONFLICT, NONE, Meeting, Sign, Turn

# A large ordinary car with room for steering error.
HALF_LENGTH_M = 2.8
HALF_WIDTH_M = 1.35
GUIDE_M = 1.2  # drivers keep the point this far ahead of the car's centre on their line
_GUIDE_TO_REAR_AXLE_M = 2.6


def find_conflicts(lanes: Rows, points: Rows, links: Rows, left_hand: bool) -> Rows:
    """The CONFLICT rows of all lanes. Fills in each lane's `first_conflict` and `conflict_count`."""
    junctions = defaultdict(list)
    for number in np.flatnonzero(lanes["junction"] != NONE).tolist():
        junctions[int(lanes[number].junction)].append(number)
    found = defaultdict(list)
    for members in junctions.values():
        approaches = {number: _Approach(number, lanes, points, links, left_hand) for number in members}
        through = {a.road for a in approaches.values() if a.turn == Turn.STRAIGHT}
        for a, b in combinations(approaches.values(), 2):
            if b.number in a.soon or a.number in b.soon:
                continue  # one follows the other, so their cars are simply in a queue
            a_from, a_to, b_from, b_to, b_lead_m, a_lead_m = _touching(a.points, a.lane.step_m, b.points, b.lane.step_m)
            if a_to < 0:
                continue
            a_span, b_span = a.span_m(a_from, a_to), b.span_m(b_from, b_to)
            abreast = min(_alignment(a.points[i], b.points[j]) for i, j in ((a_from, b_from), (a_to, b_to))) > 0.9
            merging = abreast or a.after & b.after
            if a.after & b.after:  # beyond the junction they are in one lane
                further_m = b.lane.length_m - a.lane.length_m
                b_lead_m = max(b_lead_m, further_m + 2 * HALF_LENGTH_M)
                a_lead_m = max(a_lead_m, 2 * HALF_LENGTH_M - further_m)
            meeting = Meeting.DIVERGE if a.before & b.before else Meeting.MERGE if merging else Meeting.CROSS
            order = _order(a, b, through, left_hand)
            found[a.number].append((*a_span, *b_span, b_lead_m, a_lead_m, b.number, meeting, order < 0))
            found[b.number].append((*b_span, *a_span, a_lead_m, b_lead_m, a.number, meeting, order > 0))
    counts = np.array([len(found[number]) for number in range(len(lanes))], np.int32)
    lanes["conflict_count"], lanes["first_conflict"] = counts, np.cumsum(counts) - counts
    return np.array([row for number in range(len(lanes)) for row in sorted(found[number])], CONFLICT)


class _Approach:
    """What the rules of the road need to know of one junction lane."""

    def __init__(self, number: int, lanes: Rows, points: Rows, links: Rows, left_hand: bool) -> None:
        lane = lanes[number]
        self.number, self.lane, self.turn = number, lane, int(lane.turn)
        self.points = points[lane.first_point :][: lane.point_count]
        self.before = set(links[lane.first_previous :][: lane.previous_count].tolist())
        self.after = set(links[lane.first_next :][: lane.next_count].tolist())
        self.soon = _reached_within(number, 3 * HALF_LENGTH_M, lanes, links)
        feeder = lanes[min(self.before, default=number)]
        self.road = (int(feeder.road_id), feeder.lane_id > 0)
        self.on_ring = bool(feeder.roundabout)
        self.wide = feeder.left != NONE or feeder.right != NONE
        self.cuts_across = self.turn == (Turn.RIGHT if left_hand else Turn.LEFT)

    def span_m(self, first: int, last: int) -> tuple[float, float]:
        """Of the car's centre. At the lane's end it stays in conflict until the centre is out too."""
        enter_m = max((first - 1) * self.lane.step_m - GUIDE_M, 0.0)
        at_end = last == len(self.points) - 1
        return enter_m, self.lane.length_m if at_end else max((last + 1) * self.lane.step_m - GUIDE_M, enter_m)

    def rank(self, through: set[tuple[int, bool]]) -> tuple[bool, ...]:
        """Higher goes first: a light, no sign, the ring, a road that carries on, the wider road."""
        return (self.lane.signal != NONE, self.lane.sign == Sign.NONE, self.on_ring, self.road in through, self.wide)


def _reached_within(number: int, reach_m: float, lanes: Rows, links: Rows) -> set[int]:
    found: set[int] = set()
    for after in links[lanes[number].first_next :][: lanes[number].next_count].tolist():
        left_m = reach_m - max(lanes[after].length_m, 0.5)
        found |= {after, *(_reached_within(after, left_m, lanes, links) if left_m > 0 else ())}
    return found


def _alignment(a: Row, b: Row) -> float:
    return float(a.ux * b.ux + a.uy * b.uy)


def _order(a: _Approach, b: _Approach, through: set[tuple[int, bool]], left_hand: bool) -> int:
    """Positive if `a` goes first, negative if `b` does, 0 for whoever comes first."""
    a_in, b_in = a.points[0], b.points[0]
    alignment = _alignment(a_in, b_in)
    a_rank, b_rank = a.rank(through), b.rank(through)
    if alignment < -0.7:  # facing each other, they are on one road whatever its width
        a_rank, b_rank = (*a_rank[:3], not a.cuts_across), (*b_rank[:3], not b.cuts_across)
    if a_rank != b_rank:
        return 1 if a_rank > b_rank else -1
    if abs(alignment) > 0.7 or a.lane.sign == Sign.STOP:
        return 0
    b_from_right = a_in.ux * b_in.uy - a_in.uy * b_in.ux < 0
    return -1 if b_from_right != left_hand else 1


@inner
def _car_at(point: Row) -> Box:
    slip_rad = -min(max(_GUIDE_TO_REAR_AXLE_M * point.curvature_per_m, -0.5), 0.5)
    cos, sin = math.cos(slip_rad), math.sin(slip_rad)
    ux, uy = point.ux * cos - point.uy * sin, point.ux * sin + point.uy * cos
    return Box(point.x_m - GUIDE_M * ux, point.y_m - GUIDE_M * uy, ux, uy, HALF_LENGTH_M, HALF_WIDTH_M)


@kernel
def _touching(a: Rows, a_step_m: float, b: Rows, b_step_m: float) -> tuple[int, int, int, int, float, float]:
    """The first and last point of each lane at which a car could touch one on the other, and the safe leads."""
    b_lead_m = a_lead_m = -math.inf
    a_from, a_to, b_from, b_to = len(a), -1, len(b), -1
    reach_m2 = 4 * (HALF_LENGTH_M**2 + HALF_WIDTH_M**2)
    for i in range(len(a)):
        car = _car_at(a[i])
        for j in range(len(b)):
            near = (a[i].x_m - b[j].x_m) ** 2 + (a[i].y_m - b[j].y_m) ** 2 < reach_m2
            if near and abs(a[i].z_m - b[j].z_m) < LEVEL_M and overlap(car, _car_at(b[j])):
                a_from, a_to, b_from, b_to = min(a_from, i), i, min(b_from, j), max(b_to, j)
                b_lead_m = max(b_lead_m, j * b_step_m - i * a_step_m)
                a_lead_m = max(a_lead_m, i * a_step_m - j * b_step_m)
    return a_from, a_to, b_from, b_to, b_lead_m, a_lead_m

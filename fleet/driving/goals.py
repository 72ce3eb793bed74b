"""What each lane costs on the way to a goal, and where drivers wait before junction lanes."""

import heapq
from collections.abc import Mapping

import numpy as np

from fleet.driving.state import GATE
from world.compiled import Rows
from world.roads.network import NONE, Graph, Meeting, Sign

LANE_CHANGE_M = 30.0  # what a lane change costs
FORBIDDEN_CHANGE_M = 300.0  # across a solid line, or with little room
LEAVING_M = 1e5  # cars stay in a closed town unless they have no other way
CLOSED_SHARE = 0.8  # of a map's lanes let cars drive on for ever
_ROOM_TO_CHANGE_M = 25.0
_LONG_RUN_IN_M = 12.0


def find_gates(graph: Graph) -> Rows:
    gates = np.zeros(len(graph.lanes), GATE)
    for number in np.flatnonzero(graph.lanes["junction"] != NONE):
        lane = graph.lanes[number]
        conflicts = graph.conflicts[lane.first_conflict :][: lane.conflict_count]
        enter_m = conflicts["enter_m"][conflicts["meeting"] != Meeting.DIVERGE]
        signed = lane.signal != NONE or lane.sign == Sign.STOP
        # On a slip road one drives up to the merge before giving way.
        long_run_in = not signed and len(enter_m) > 0 and enter_m.min() > _LONG_RUN_IN_M
        gates[number].line_m = enter_m.min() if long_run_in else lane.stop_line_m
        gates[number].gated = signed or len(enter_m) > 0
    return gates


class Goals:
    """Rows of costs: row 0 is for wandering, and each destination lane adds one."""

    def __init__(self, graph: Graph) -> None:
        lanes, links = graph.lanes, graph.links.tolist()
        self._length_m: list[float] = lanes["length_m"].tolist()
        self._before = [links[at : at + n] for at, n in lanes[["first_previous", "previous_count"]].tolist()]
        self._after = [links[at : at + n] for at, n in lanes[["first_next", "next_count"]].tolist()]
        self._changes_into: list[list[tuple[int, float]]] = [[] for _ in lanes]
        for side in ("left", "right"):
            crossable = np.bincount(graph.points["lane"], graph.points[f"may_cross_{side}"], len(lanes)) > 0
            for number in np.flatnonzero(lanes[side] != NONE).tolist():
                roomy = crossable[number] and self._run_m(number, lanes) >= _ROOM_TO_CHANGE_M
                self._changes_into[lanes[side][number]].append((number, LANE_CHANGE_M if roomy else FORBIDDEN_CHANGE_M))
        self._rows: dict[int, int] = {}
        self.costs = self._wandering(np.flatnonzero(lanes["is_exit"]).tolist())[None]

    def row_for(self, lane: int) -> int:
        """Replaces `costs` when the destination is new."""
        if lane not in self._rows:
            self._rows[lane] = len(self.costs)
            self.costs = np.vstack([self.costs, self._spread({lane: 0.0}, per_metre=1.0)])
        return self._rows[lane]

    def _run_m(self, number: int, lanes: Rows) -> float:
        """How far a lane goes on outside junctions."""
        run_m = self._length_m[number]
        while run_m < _ROOM_TO_CHANGE_M and self._after[number] and lanes[self._after[number][0]].junction == NONE:
            number = self._after[number][0]
            run_m += max(self._length_m[number], 0.1)
        return run_m

    def _wandering(self, exits: list[int]) -> Rows:
        ways_on = [len(after) for after in self._after]
        ending = [number for number, ways in enumerate(ways_on) if not ways]
        while ending:
            for before in self._before[ending.pop()]:
                ways_on[before] -= 1
                if not ways_on[before]:
                    ending.append(before)
        endless = {number: 0.0 for number, ways in enumerate(ways_on) if ways}
        closed = np.average(np.isfinite(self._spread(endless, 0.0)), weights=self._length_m) >= CLOSED_SHARE
        return self._spread(endless | dict.fromkeys(exits, LEAVING_M if closed else 0.0), per_metre=0.0)

    def _spread(self, goals: Mapping[int, float], per_metre: float) -> Rows:
        """Dijkstra, backwards from the goals."""
        costs = [np.inf] * len(self._length_m)
        waiting = sorted((cost, number) for number, cost in goals.items())
        while waiting:
            cost, number = heapq.heappop(waiting)
            if cost < costs[number]:
                costs[number] = cost
                for before in self._before[number]:
                    heapq.heappush(waiting, (cost + per_metre * self._length_m[before], before))
                for beside, change_m in self._changes_into[number]:
                    heapq.heappush(waiting, (cost + change_m, beside))
        return np.array(costs, np.float32)

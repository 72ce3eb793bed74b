"""Questions that wait for capacity, the most pressing first."""

import heapq
import itertools
import math

from fleet.agents.decision import Question
from fleet.scene import Observation

NEAR_EGO = 8.0  # outranks any crowd of a hundred
INSTRUCTED = 1.0
FULL_RISK = 3.0
NEW_SCENE = 1.0
ERRAND = -100.0  # below anything that a driver waits for


def urgency(observation: Observation, near_ego_m: float) -> float:
    return (
        NEAR_EGO * (observation.ego_distance_m <= near_ego_m)
        + INSTRUCTED * bool(observation.instruction)
        + FULL_RISK * observation.risk
        + NEW_SCENE * observation.scene_changed
    )


class Queue:
    """Each doubling of a question's waiters counts as much as a new scene. Among equals the newest goes first."""

    def __init__(self, near_ego_m: float) -> None:
        self._near_ego_m = near_ego_m
        self._heap: list[tuple[float, int, Question]] = []
        self._tickets = itertools.count(1)
        self._urgencies: dict[Question, float] = {}

    def __len__(self) -> int:
        return len(self._urgencies)

    def put(self, question: Question) -> None:
        """Add a question, or rank it again now that one more driver wants it."""
        if question.waiters:
            newest = urgency(question.waiters[-1].observation, self._near_ego_m)
            most = max(self._urgencies.get(question, ERRAND), newest)
        else:
            most = ERRAND
        self._urgencies[question] = most
        question.ticket = next(self._tickets)
        rank = most + math.log2(len(question.waiters) or question.demand)
        heapq.heappush(self._heap, (-rank, -question.ticket, question))
        if len(self._heap) > 4 * len(self) + 256:
            self._heap = [entry for entry in self._heap if entry[2].ticket == -entry[1]]
            heapq.heapify(self._heap)

    def first(self) -> Question | None:
        while self._heap and self._heap[0][2].ticket != -self._heap[0][1]:
            heapq.heappop(self._heap)
        return self._heap[0][2] if self._heap else None

    def remove(self, question: Question) -> None:
        self._urgencies.pop(question, None)
        question.ticket = 0

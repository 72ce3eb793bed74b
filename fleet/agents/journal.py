"""Finished decisions: their records, and running statistics in bounded memory."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable
from itertools import accumulate
from typing import Any, NamedTuple

from fleet.agents.decision import Decision
from fleet.agents.records import Record, latency_ms, to_record
from fleet.inbox import Answer, Input

BIN_RATIO = 1.01  # percentiles are good to 1%
SHORTEST_MS = 0.1


class Counts(NamedTuple):
    outcomes: Counter[str]
    actions: Counter[str]
    latency_bins: Counter[int]
    totals: Counter[str]

    def copy(self) -> "Counts":
        return Counts(*(counter.copy() for counter in self))  # type: ignore[arg-type]

    def since(self, mark: "Counts") -> "Counts":
        return Counts(*(now - then for now, then in zip(self, mark, strict=True)))  # type: ignore[operator]

    def summary(self) -> dict[str, Any]:
        asked, agreed = self.totals["compared"], self.totals["agreed"]
        return {
            "decisions": self.outcomes.total(),
            "outcomes": dict(self.outcomes),
            "actions": dict(self.actions),
            "requests": self.totals["requests"],
            "latency_ms": _percentiles(self.latency_bins),
            "agreement": {"asked": asked, "agreed": agreed, "share": agreed / asked if asked else None},
        }


def _percentiles(bins: Counter[int]) -> dict[str, float | None]:
    order = sorted(bins)
    running = list(accumulate(bins[index] for index in order))

    def at(share: float) -> float | None:
        return round(BIN_RATIO ** order[bisect_left(running, share * running[-1])], 1) if order else None

    return {"p50": at(0.5), "p90": at(0.9), "p99": at(0.99), "max": at(1), "count": bins.total()}


class Journal:
    def __init__(self) -> None:
        self.counts = Counts(Counter(), Counter(), Counter(), Counter())
        self.last_error: str | None = None
        self._records: list[Record] = []
        self._posted: dict[int, tuple[Answer, Decision]] = {}  # by the answer's identity

    def await_tick(self, answer: Answer, decision: Decision) -> None:
        decision.holds += 1
        self._posted[id(answer)] = (answer, decision)

    def stamp(self, tick: int, frame: int, taken: Iterable[Input]) -> None:
        for item in taken:
            if posted := self._posted.pop(id(item), None):
                posted[1].effect = (tick, frame)
                self.release(posted[1])

    def close(self) -> None:
        """Answers that no tick took have no effect to record."""
        for _, decision in self._posted.values():
            self.release(decision)
        self._posted.clear()

    def release(self, decision: Decision) -> None:
        decision.holds -= 1
        if decision.holds == 0:
            record = to_record(decision)
            self._records.append(record)
            self._count(decision, record)
            decision.request = None  # it points back here; without the cycle, the collector has nothing to do

    def take(self) -> list[Record]:
        records, self._records = self._records, []
        return records

    def _count(self, decision: Decision, record: Record) -> None:
        counts = self.counts
        if decision.agrees is not None:
            counts.totals.update(compared=1, agreed=decision.agrees)
        if record["error"]:
            self.last_error = record["error"]
        if decision.errand:
            return
        counts.outcomes[decision.outcome] += 1
        if record["source"]:
            counts.actions[record["action"]] += 1
        if (taken_ms := latency_ms(record)) is not None:
            counts.latency_bins[round(math.log(max(taken_ms, SHORTEST_MS), BIN_RATIO))] += 1

"""Chooses the moments of a run that its report holds, so that size and build time have a bound."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from world.compiled import Rows

FINEST_STEP_S = 0.1
COARSEST_STEP_S = 0.5  # with longer steps cars would cut corners, so a longer run is shown in clips
BEFORE_INCIDENT_S, AFTER_INCIDENT_S = 5.0, 2.0
_CLIP_S = 30.0
_INCIDENT_SHARE = 0.25  # of each budget


class Budget(NamedTuple):
    rows: int = 700_000  # actors on frames
    decision_bytes: int = 135_000_000  # of decisions.jsonl


class Span(NamedTuple):
    from_s: float
    to_s: float


@dataclass(frozen=True)
class Sampling:
    step_s: float
    clips: Sequence[Span]  # evenly spread; a single one is the whole run
    close_ups: Sequence[Span]  # around incidents, at the finest step
    whole: bool

    @property
    def spans(self) -> list[Span]:
        """All that is shown, in order and without overlap."""
        merged: list[Span] = []
        for span in sorted([*self.clips, *self.close_ups]):
            if merged and span.from_s <= merged[-1].to_s:
                merged[-1] = Span(merged[-1].from_s, max(merged[-1].to_s, span.to_s))
            else:
                merged.append(span)
        return merged

    def keeps(self, t_s: Rows, previous_s: float) -> Rows:
        """Which of these rising times to show: the first of each step."""
        times_s = np.append(previous_s, t_s) + 1e-4  # a clock is a sum of inexact steps
        coarse, fine = (np.diff(times_s // step_s) > 0 for step_s in (self.step_s, FINEST_STEP_S))
        return (coarse & _within(t_s, self.clips)) | (fine & _within(t_s, self.close_ups))


def plan(run: Span, rows_per_s: float, decision_bytes: int, incidents_s: Sequence[float], budget: Budget) -> Sampling:
    """`rows_per_s` is at the finest step. `incidents_s` has the gravest first."""
    length_s = max(run.to_s - run.from_s, FINEST_STEP_S)
    fine_s = budget.rows / max(rows_per_s, 1.0)  # the seconds that each budget could pay for
    decided_s = budget.decision_bytes * length_s / max(decision_bytes, 1)
    if length_s <= min(fine_s, decided_s):
        return Sampling(FINEST_STEP_S, [run], [], whole=True)

    count = int(_INCIDENT_SHARE * min(fine_s, decided_s) / (BEFORE_INCIDENT_S + AFTER_INCIDENT_S))
    close_ups = [Span(t_s - BEFORE_INCIDENT_S, t_s + AFTER_INCIDENT_S) for t_s in incidents_s[: max(count, 1)]]
    fine_s, decided_s = fine_s * (1 - _INCIDENT_SHARE), decided_s * (1 - _INCIDENT_SHARE)
    shown_s = min(length_s, decided_s, fine_s * COARSEST_STEP_S / FINEST_STEP_S)
    step_s = FINEST_STEP_S * math.ceil(shown_s / fine_s - 1e-9)
    if shown_s == length_s:
        return Sampling(step_s, [run], close_ups, whole=True)
    clips = max(int(shown_s / _CLIP_S), 2)
    starts_s = np.linspace(run.from_s, run.to_s - shown_s / clips, clips).tolist()
    return Sampling(step_s, [Span(start_s, start_s + shown_s / clips) for start_s in starts_s], close_ups, whole=False)


def _within(t_s: Rows, spans: Sequence[Span]) -> Rows:
    bounds = np.array(spans).reshape(-1, 2)
    return np.count_nonzero((t_s[:, None] >= bounds[:, 0]) & (t_s[:, None] <= bounds[:, 1]), axis=1) > 0

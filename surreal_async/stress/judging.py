"""Whether a brief came off, judged from the trajectories and not from what the model said."""

from collections.abc import Callable

import numpy as np

from surreal_async.stress.director import Attempt
from surreal_async.stress.fault import Encounter, hardest_braking_mps2
from surreal_async.stress.incidents import AFTER_S, Watch
from surreal_async.stress.measures import path_gaps_m
from surreal_async.stress.tracks import Pair
from world.compiled import Rows

_CLOSE_S = 3.0
_HARD_MPS2 = 4.0
_TAILGATING_S = 0.8


def came_off(attempt: Attempt, watch: Watch) -> bool | None:
    """None for a kind that has no test."""
    if attempt.brief.kind not in _TESTS:
        return None
    whole = watch.log.pair_at(watch.ego_id or 0, attempt.actor_id, attempt.from_s)
    if whole is None:
        return False
    pair = whole.between(attempt.from_s, attempt.until_s + AFTER_S)
    briefed = pair.a["t_s"] <= attempt.until_s + 0.5
    close = np.flatnonzero(briefed & (_time_gaps_s(pair) < _CLOSE_S))
    encounter = Encounter(pair, int(close[0]) if len(close) else 0, watch.streets, watch.log)
    return bool(_TESTS[attempt.brief.kind](encounter, close, briefed))


def _time_gaps_s(pair: Pair) -> Rows:
    """How soon the first would reach the second, at its speed when the brief was given or now."""
    return path_gaps_m(*pair) / np.maximum(pair.a["speed_mps"], max(pair.a[0].speed_mps, 1.0))


def _cut_in(ego: Encounter, close: Rows, briefed: Rows) -> bool:
    return len(close) > 0 and close[0] > 0 and abs(ego.streets.drift_m(ego.pair.b[briefed])) > 1.5


def _hard_brake(ego: Encounter, close: Rows, _: Rows) -> bool:
    return len(close) > 0 and hardest_braking_mps2(ego.pair.b[close]) >= _HARD_MPS2


def _tailgating(ego: Encounter, _: Rows, briefed: Rows) -> bool:
    speeds_mps = ego.pair.b["speed_mps"]
    tight = briefed & (speeds_mps > 3.0) & (path_gaps_m(*ego.pair.swapped()) < _TAILGATING_S * speeds_mps)
    return np.diff(ego.pair.a["t_s"])[tight[1:]].sum() >= 1.0


def _failure_to_yield(ego: Encounter, close: Rows, _: Rows) -> bool:
    theirs = ego.swapped().passage
    own = ego.streets.passage(ego.pair.a, ego.other, ego.log)
    conflict = ego.streets.conflict(theirs.lane, own.lane) if len(close) and own and theirs else None
    return conflict is not None and conflict.gives_way


def _late_red(ego: Encounter, close: Rows, _: Rows) -> bool:
    passage = ego.swapped().passage
    return len(close) > 0 and passage is not None and passage.on_red


# Each gets the ego's side of it, the rows on which the other was close in its path, and those under the brief.
_TESTS: dict[str, Callable[[Encounter, Rows, Rows], bool]] = {
    "cut_in": _cut_in,
    "hard_brake": _hard_brake,
    "tailgating": _tailgating,
    "failure_to_yield": _failure_to_yield,
    "late_red": _late_red,
    "careless_walker": lambda _, close, __: len(close) > 0,
}

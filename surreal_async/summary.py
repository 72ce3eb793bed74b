"""The figures of summary.json, for a whole run or one round."""

import itertools
import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fleet.scene import Action, Source
from fleet.tally import TALLY
from world.compiled import Rows


@dataclass
class Counts:
    """Running totals that ticks and clocks add to. Their size does not grow with the run."""

    events: Counter[str] = field(default_factory=Counter)
    late_ms: Counter[float] = field(default_factory=Counter)  # to three significant figures

    def add_lateness(self, late_s: float) -> None:
        self.late_ms[float(f"{round(max(late_s, 0.0) * 1000, 2):.3g}")] += 1


@dataclass(frozen=True)
class Reading:
    """All totals at one moment. Figures come from the difference of two."""

    ticks: int
    t_s: float
    tally: Rows
    events: Counter[str]
    late_ms: Counter[float]
    spending: Mapping[str, float]
    decisions: Any  # `Agents.mark()`
    wall_s: float = field(default_factory=lambda: time.perf_counter())


def figures(start: Reading, end: Reading, decision_stats: Callable[[Any], dict[str, Any]] | None) -> dict[str, Any]:
    events, late_ms = end.events - start.events, end.late_ms - start.late_ms
    sim_s, wall_s = end.t_s - start.t_s, end.wall_s - start.wall_s
    spent = {name: value - start.spending.get(name, 0) for name, value in end.spending.items()}
    decisions = decision_stats(start.decisions) if decision_stats else {}
    return {
        **_driving(tally_between(start.tally, end.tally)),
        "collisions": events["collision"],
        "relocations": events["relocation"],
        "sim_s": round(sim_s, 6),
        "real_time_factor": _ratio(sim_s, wall_s),
        "ticks": {
            "count": end.ticks - start.ticks,
            "wall_s": round(wall_s, 6),
            "late_p50_ms": _percentile(late_ms, 0.5),
            "late_p99_ms": _percentile(late_ms, 0.99),
            "late_max_ms": max(late_ms, default=None),
        },
        "latency_ms": decisions.pop("latency_ms", None),
        "decisions": decisions,
        "tokens": {name.removesuffix("_tokens"): value for name, value in spent.items() if name.endswith("_tokens")},
        "cost_usd": round(spent.get("cost_usd", 0.0), 6),
        "requests": {"sent": spent.get("requests", 0), "usage_estimated": spent.get("estimated_requests", 0)},
    }


def tally_between(start: Rows, end: Rows) -> Rows:
    """What each driver did between two readings. Drivers are only ever appended."""
    rows = end.copy()
    for name in set(TALLY.names or ()) - {"id"}:
        rows[name][: len(start)] -= start[name]
    return rows


def _driving(tally: Rows) -> dict[str, Any]:
    time_s, distance_m = float(tally["time_s"].sum()), float(tally["distance_m"].sum())
    source_s, action_s = tally["source_s"].sum(axis=0), tally["action_s"].sum(axis=0)
    return {
        "model_share": _ratio(source_s[Source.FRESH] + source_s[Source.REUSED], time_s),
        "fresh_share": _ratio(source_s[Source.FRESH], time_s),
        "current_share": _ratio(tally["current_s"].sum(), time_s),
        "sources": {source.name.lower(): _ratio(source_s[source], time_s) for source in Source},
        "actions": {action.name.lower(): _ratio(action_s[action], time_s) for action in Action},
        "drivers": int(np.count_nonzero(tally["time_s"])),
        "vehicle_s": round(time_s, 3),
        "vehicle_km": round(distance_m / 1000, 4),
        "mean_speed_kmh": _ratio(distance_m * 3.6, time_s),
        "overrides": int(tally["overrides"].sum()),
        "hard_brakes": int(tally["hard_brakes"].sum()),
    }


def _ratio(part: float, whole: float) -> float:
    return round(float(part / whole), 6) if whole > 0 else 0.0


def _percentile(counts: Counter[float], share: float) -> float | None:
    """None when nothing was measured: only our real-time clock plans its ticks."""
    values, wanted = sorted(counts), share * counts.total()
    running = itertools.accumulate(counts[value] for value in values)
    return next((value for value, seen in zip(values, running, strict=True) if seen >= wanted), None)

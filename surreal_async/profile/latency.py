"""Percentiles and counts from decision records. What never arrived is ranked last, not left out."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from fleet.agents.records import Record, is_errand

STAGES = ("queue", "connect", "first_token", "action", "end")
LEVELS = {"p50": 0.5, "p90": 0.9, "p99": 0.99, "max": 1.0}


def percentiles(values: Iterable[float | None]) -> dict[str, Any]:
    """By nearest rank. None is a value that never came, and a percentile that falls among those is None too."""
    ranked = sorted(math.inf if value is None else value for value in values)
    at = {name: ranked[math.ceil(level * len(ranked)) - 1] if ranked else math.inf for name, level in LEVELS.items()}
    known = {name: None if value == math.inf else round(value, 2) for name, value in at.items()}
    return {**known, "count": len(ranked), "missing": ranked.count(math.inf)}


def decision_figures(records: Sequence[Record], measured_s: float) -> dict[str, Any]:
    """For the records of decisions that were observed in the measured time."""
    decisions = [one for one in records if not is_errand(one)]
    asked = [one for one in decisions if one["outcome"] not in ("reused", "joined")]
    outcomes = Counter(one["outcome"] for one in decisions)
    applied = outcomes["fresh"] + outcomes["reused"] + outcomes["joined"]
    replied = [one for one in records if "tokens" in one and one["action"]]  # the others' tokens are guesses
    tokens = {kind: sum(one["tokens"][kind] for one in replied) for kind in ("input", "cached", "output")}
    prompt_tokens = tokens["input"] + tokens["cached"]
    stages = {stage: [_reached_ms(one, stage) for one in asked] for stage in STAGES}
    return {
        "decisions": len(decisions),
        "outcomes": dict(outcomes.most_common()),
        "causes": dict(Counter(one["cause"] for one in decisions if "cause" in one).most_common()),
        "unsent": sum(not one.get("wall_s") for one in asked),
        "goodput_per_s": outcomes["fresh"] / measured_s,
        "applied_per_s": applied / measured_s,
        "latency_ms": {stage: percentiles(values) for stage, values in stages.items()},
        "answered_ms": percentiles(value for value in stages["action"] if value is not None),
        "inter_token_ms": percentiles(one["inter_token_ms"] for one in replied if one["inter_token_ms"] is not None),
        "tokens": tokens,
        "cached_share": tokens["cached"] / prompt_tokens if prompt_tokens else None,
    }


def _reached_ms(record: Record, stage: str) -> float | None:
    """A request that failed or was given up has stopped, but its reply has not ended."""
    if stage == "end" and ("cause" in record or record["action"] is None):
        return None
    return record.get("timings_ms", {}).get(stage)

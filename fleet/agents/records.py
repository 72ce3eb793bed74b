"""A decision as a line of `decisions.jsonl`, and back."""

import math
import time
from functools import lru_cache
from typing import Any, get_type_hints

from fleet.agents.decision import Decision, Request
from fleet.agents.replies import NAMES
from fleet.scene import Bands, Observation, Scene, Side

Record = dict[str, Any]

SOURCES = {"fresh": "fresh", "reused": "reused", "joined": "reused"}  # by outcome

_BAND_TYPES = get_type_hints(Bands)
_FIGURES = tuple(name for name in Scene._fields if name not in ("bands", "next_turn"))


def to_record(decision: Decision) -> Record:
    observation, reply = decision.observation, decision.reply
    tick, frame = decision.effect or (None, None)
    record = {
        "driver_id": observation.driver_id,
        "t_s": observation.t_s,
        "observed_tick": decision.tick,
        "persona": observation.persona,
        "instruction": observation.instruction,
        "scene": _scene_record(observation.scene),
        "words": decision.prompter.words(decision.worded),
        "topic": decision.worded.topic.value,
        "risk": round(observation.risk, 2),
        "guidelines": decision.version,
        "on_trial": decision.on_trial,
        "model": decision.model,
        "outcome": decision.errand or decision.outcome,
        "source": SOURCES.get(decision.outcome) if decision.effect else None,
        "action": reply and NAMES[reply.action],
        "situation": reply and reply.situation,
        "explanation": reply and reply.explanation,
        "tick": tick,
        "frame": frame,
        "memory": decision.memory or (),
        "error": None,
    }
    if decision.reused_from is not None:
        record["reused_from"] = decision.reused_from
    if decision.request is not None:
        record.update(_request_record(decision, decision.request))
    return record


def is_errand(record: Record) -> bool:
    """Whether it is of a request that no driver waited for."""
    return record["outcome"] in ("refresh", "recheck")


def latency_ms(record: Record) -> float | None:
    """From observation to action. A request that timed out counts with its time, so that the tail keeps it."""
    timings = record.get("timings_ms")
    return timings["end" if record["outcome"] == "timeout" else "action"] if timings else None


def _request_record(decision: Decision, request: Request) -> Record:
    trace = request.trace
    queue_s = trace.started_s - decision.seen_wall_s

    def stage_ms(after_s: float | None) -> float | None:
        return None if after_s is None or not trace.started_s else round(1000 * (queue_s + after_s), 2)

    action_s = None if decision.action_wall_s is None else decision.action_wall_s - trace.started_s
    stages = {"queue": 0, "connect": trace.connect_s, "first_token": trace.first_token_s, "action": action_s}
    record: Record = {
        "request": request.serial,
        "request_id": trace.request_id,
        "wall_s": time.time() - time.monotonic() + trace.started_s if trace.started_s else None,
        "batch": len(request.askers),
        "timings_ms": {name: stage_ms(after_s) for name, after_s in (stages | {"end": trace.end_s}).items()},
    }
    if decision.prompter.several:
        record["place"] = decision.place
    if decision.place == 0:
        usage, gaps_s = trace.usage, trace.token_gaps_s
        uncached = usage.prompt_tokens - usage.cached_tokens
        record["tokens"] = {"input": uncached, "cached": usage.cached_tokens, "output": usage.output_tokens}
        record["cost_usd"] = trace.cost_usd
        record["inter_token_ms"] = round(1000 * sum(gaps_s) / len(gaps_s), 2) if gaps_s else None
    if decision.agrees is not None:
        record["agrees"] = decision.agrees
    if request.cancelled:
        return record
    if request.error is not None:
        record["error"], record["cause"] = str(request.error), request.error.cause.value
    elif decision.reply is None:
        record["error"] = f"no clear action in {request.text[:200]!r}"
    return record


@lru_cache(maxsize=1 << 14)
def _band_names(bands: Bands) -> Record:
    return {
        name: bool(value) if kind is bool else kind(value).name.lower()
        for (name, kind), value in zip(_BAND_TYPES.items(), bands, strict=True)
    }


def _scene_record(scene: Scene) -> Record:
    record = _band_names(scene.bands).copy()
    for name in _FIGURES:
        record[name] = getattr(scene, name)  # unrounded, so that the prompt can be rebuilt exactly
    record["next_turn"] = scene.next_turn.name.lower()
    return record


def observation_of(record: Record) -> Observation:
    stored = record["scene"]
    bands = Bands(*(stored[name] if kind is bool else kind[stored[name].upper()] for name, kind in _BAND_TYPES.items()))
    scene = Scene(bands, next_turn=Side[stored["next_turn"].upper()], **{name: stored[name] for name in _FIGURES})
    return Observation(
        record["driver_id"],
        record["t_s"],
        scene,
        record["persona"],
        record["instruction"],
        record["risk"],
        True,
        math.inf,
    )

"""A profile's raw data, for other tools: a spreadsheet, Perfetto and `vllm bench`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, islice, pairwise
from typing import Any

import orjson

from fleet.agents.records import Record
from surreal_async.profile.advice import describe_point
from surreal_async.profile.latency import STAGES
from surreal_async.profile.measure import Measurement

PROMPTS_A_FLEET = 200

_OF_THE_POINT = ("model", "mode", "vehicles", "budget_s")
_OF_THE_RECORD = ("wall_s", "request_id", "request", "batch", "driver_id", "t_s", "outcome", "cause", "action")
_TOKENS = ("input", "cached", "output")
COLUMNS = (
    *_OF_THE_POINT,
    *_OF_THE_RECORD,
    *(f"{stage}_ms" for stage in STAGES),
    *(f"{kind}_tokens" for kind in _TOKENS),
    *("inter_token_ms", "cost_usd", "error"),
)
# What a request is doing until it reaches each stage.
_SPANS = ("queue", "connect", "wait for the first token", "stream until the action", "stream to the end")


def request_rows(measurements: Sequence[Measurement]) -> Iterator[list[Any]]:
    """One for each request, sent or still waiting when given up. Of several drivers in one, it shows the first."""
    for measurement in measurements:
        for first, *_ in _requests(measurement):
            yield [
                *(measurement.figures[name] for name in _OF_THE_POINT),
                *(first.get(name) for name in _OF_THE_RECORD),
                *(first["timings_ms"][stage] for stage in STAGES),
                *(first.get("tokens", {}).get(kind) for kind in _TOKENS),
                *(first.get(name) for name in ("inter_token_ms", "cost_usd", "error")),
            ]


def trace(measurements: Sequence[Measurement]) -> bytes:
    """Chrome's trace event format. Each fleet is a process."""
    events: list[dict[str, Any]] = []
    for pid, measurement in enumerate(measurements, 1):
        name = f"{measurement.figures['model']}: {describe_point(measurement.figures)}"
        events.append({"ph": "M", "pid": pid, "name": "process_name", "args": {"name": name}})
        for began_s, ended_s in measurement.ticks_s:
            span = {"ts": round(1e6 * began_s), "dur": round(1e6 * (ended_s - began_s))}
            events.append({"ph": "X", "pid": pid, "tid": pid, "name": "tick", **span})
        for first, *_ in _requests(measurement):
            events += _request_events(first, pid) if first["wall_s"] else ()
    return orjson.dumps({"traceEvents": events, "displayTimeUnit": "ms"})


def prompts(measurements: Sequence[Measurement]) -> bytes:
    """vLLM's custom data set takes one text for each request, so the system prompt and examples lead it."""
    lines = []
    for measurement in measurements:
        whole = (records for records in _requests(measurement) if len(records) == records[0]["batch"])
        for records in islice(whole, PROMPTS_A_FLEET):
            prompt = measurement.prompts.prompt(*records)
            text = "\n\n".join([prompt.system, *chain.from_iterable(prompt.examples), prompt.question])
            line = {"prompt": text, "output_tokens": records[0]["tokens"]["output"] or prompt.max_tokens}
            lines.append(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE))
    return b"".join(lines)


def _requests(measurement: Measurement) -> list[list[Record]]:
    by_serial = defaultdict(list)
    for record in sorted(measurement.records, key=lambda one: one.get("place", 0)):
        if "request" in record:
            by_serial[record["request"]].append(record)
    return [by_serial[serial] for serial in sorted(by_serial)]


def _request_events(record: Record, pid: int) -> Iterator[dict[str, Any]]:
    timings_ms = record["timings_ms"]
    observed_ms = 1000 * record["wall_s"] - timings_ms["queue"]
    track = {"cat": "request", "pid": pid, "tid": pid, "id": f"{pid}-{record['request']}"}

    def event(phase: str, name: str, after_ms: float) -> dict[str, Any]:
        return {**track, "ph": phase, "name": name, "ts": round(1000 * (observed_ms + after_ms))}

    reached = [(span, timings_ms[stage]) for span, stage in zip(_SPANS, STAGES, strict=True)]
    reached = [("", 0.0), *((span, at_ms) for span, at_ms in reached if at_ms is not None)]
    yield event("b", "request", 0) | {"args": {name: record.get(name) for name in _OF_THE_RECORD}}
    for (_, from_ms), (span, until_ms) in pairwise(reached):
        if until_ms > from_ms:
            yield from (event("b", span, from_ms), event("e", span, until_ms))
    yield event("e", "request", max(at_ms for _, at_ms in reached))

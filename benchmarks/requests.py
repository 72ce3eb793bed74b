"""Driving per request, on the simulated endpoint: `python -m benchmarks.requests [ROW...] [--json FILE]`.

Rows that use the lockstep clock give the same driving on any machine.
"""

import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from benchmarks.harness import Figures, Result, drive, main, shares, simulated, windows, with_session
from surreal_async.session import Session

EACH_SECOND = {"decisions.interval_s": 1.0, "decisions.reuse": "never"}
NO_REUSE = {"decisions.reuse": "never"}
FIRST_TIER = simulated(latency_s=1.0, requests_per_s=17, protocol="anthropic")


def _lockstep(settings: Mapping[str, Any], seconds: float = 120) -> Figures:
    usual = {"map": "Town05", "vehicles": 100, "clock": "lockstep", "decisions.lockstep_latency_s": 1.0}
    return drive(0, seconds, llm=simulated(latency_s=0, chunks=1), **{**usual, **settings})


def _per_km(figures: Figures) -> float:
    return figures["requests"]["sent"] / figures["vehicle_km"]


def _driving(label: str, figures: Figures) -> Iterator[Result]:
    yield Result(f"{label}: requests a vehicle-km", _per_km(figures))
    yield from shares(label, figures)
    yield Result(f"{label}: current_share", figures["current_share"])
    yield Result(f"{label}: mean speed, km/h", figures["mean_speed_kmh"])
    yield Result(f"{label}: overrides a vehicle-km", figures["overrides"] / figures["vehicle_km"])
    yield Result(f"{label}: collisions", figures["collisions"])


def _times_fewer(label: str, figures: Figures, at_least: float | None = None) -> Result:
    """Against exactly one request a car and second: with `interval_s = 1` a change of scene would add more."""
    times = figures["vehicle_s"] / figures["requests"]["sent"]
    return Result(f"{label}: times fewer requests than one a car and second", times, at_least=at_least)


def saving() -> Iterator[Result]:
    """Lockstep, by reuse, against asking each driver each second. Town05, 100 cars, 300 s, answers after 1 s."""
    naive = _lockstep(EACH_SECOND, 300)
    yield from _driving("each second", naive)
    for label, settings, target in (("reuse never", NO_REUSE, None), ("defaults", {}, 10)):
        ours = _lockstep(settings, 300)
        yield from _driving(label, ours)
        yield _times_fewer(label, ours, target)
        yield Result(f"{label}: overrides beyond each second's", ours["overrides"] - naive["overrides"], at_most=0)


def saving_realtime() -> Iterator[Result]:
    """The same fleet in real time, on an endpoint with 1 s of latency and no limit. It takes ten minutes."""
    for reuse, target in (("when_busy", None), ("always", 10)):
        figures = drive(0, 300, map="Town05", vehicles=100, llm=simulated(latency_s=1.0), decisions={"reuse": reuse})
        yield from _driving(reuse, figures)
        yield _times_fewer(reuse, figures, target)


def when_to_ask() -> Iterator[Result]:
    """On a change of scene, and at the latest after the interval. Reuse is off."""
    for interval_s in (1, 3, 5):
        yield from _driving(f"{interval_s} s", _lockstep(NO_REUSE | {"decisions.interval_s": interval_s}))


def scene() -> Iterator[Result]:
    """Reuse, by how fine a scene is."""
    yield from _driving("whole prompt", _lockstep({"decisions.reuse_key": "prompt"}))
    yield from _driving("every band", _lockstep({"prompt.preset": "full"}))
    yield from _driving("most urgent band", _lockstep({"prompt.preset": "compact"}))


def store() -> Iterator[Result]:
    """A run with another seed, without and with the answers that a first run has kept."""
    with tempfile.TemporaryDirectory() as folder:
        kept = {"decisions.store": Path(folder, "answers.json")}
        _lockstep(kept)
        yield from _driving("empty store", _lockstep({"seed": 1}))
        yield from _driving("kept store", _lockstep({"seed": 1, **kept}))


def lookahead() -> Iterator[Result]:
    """The scene as it will be when the answer arrives, 1 s later. Reuse is off."""
    for ahead_s in (0, 0.5, 1):
        yield from _driving(f"{ahead_s} s ahead", _lockstep(NO_REUSE | {"decisions.lookahead_s": ahead_s}))


def personas() -> Iterator[Result]:
    """A second endpoint for the aggressive drivers alone. Reuse is off."""

    async def share_of_second(session: Session) -> float:
        models: list[str] = []
        session.decision_hooks.append(lambda record: models.append(record["model"]))
        await session.run()
        return sum(model.endswith("#2") for model in models) / len(models)

    llm = simulated(latency_s=0, chunks=1)
    settings = {"map": "Town05", "vehicles": 100, "clock": "lockstep", "duration_s": 30, "llm": llm, **NO_REUSE}
    share = with_session(share_of_second, **settings, models={"by_persona": {"aggressive": llm}})
    yield Result("share of the questions that it gets", share)


def limited() -> Iterator[Result]:
    """Real time, 300 cars, the defaults, 1 s of latency and a limit of 17 requests a second."""
    figures, refused = _limited(vehicles=300)
    yield from shares("300 cars", figures, at_least=0.9)
    yield Result("300 cars: current_share", figures["current_share"])
    yield _times_fewer("300 cars", figures, at_least=10)
    yield Result("300 cars: 429s after the first 10 s", refused, at_most=0)


def several() -> Iterator[Result]:
    """The same endpoint, 100 cars, reuse off, by drivers in a request."""
    for count, share, current in ((1, None, None), (8, 0.9, 0.7)):
        figures, refused = _limited(vehicles=100, decisions={"reuse": "never", "drivers_per_request": count})
        yield from shares(f"{count} a request", figures, at_least=share)
        yield Result(f"{count} a request: current_share", figures["current_share"], at_least=current)
        yield Result(f"{count} a request: 429s after the first 10 s", refused, at_most=0)


def _limited(**settings: Any) -> tuple[Figures, int]:
    async def run(session: Session) -> tuple[Figures, int]:
        records: list[dict[str, Any]] = []
        session.decision_hooks.append(records.append)
        (figures,) = await windows(session, 10)
        return figures, len(
            {one["request"] for one in records if one.get("cause") == "rate_limited" and one["t_s"] > 10}
        )

    return with_session(run, map="Town05", duration_s=40, llm=FIRST_TIER, **settings)


def streaming() -> Iterator[Result]:
    """Real time, 40 cars, the action first in a reply that streams for 0.7 of its 1 s. Reuse is off."""
    llm = simulated(latency_s=1.0, streaming_share=0.7, chunks=12)
    for label, early in (("at the end", False), ("as it streams", True)):
        settings = {"decisions.act_early": early, "prompt.action_first": True, **NO_REUSE}
        figures = drive(5, 15, map="Town05", vehicles=40, llm=llm, **settings)
        yield Result(f"{label}: p50 to the action, ms", figures["latency_ms"]["p50"])
        yield Result(f"{label}: current_share", figures["current_share"])


def concurrency() -> Iterator[Result]:
    """Real time, 100 cars, an endpoint that serves 16 at once in 0.6 s and queues the rest. Reuse is off."""
    llm = {**simulated(slots=16), "max_concurrency": 512}
    for label, raw in (("all sent at once", True), ("adaptive", False)):
        figures = drive(10, 15, map="Town05", vehicles=100, llm=llm, decisions={"raw": raw, "reuse": "never"})
        yield from shares(label, figures)


if __name__ == "__main__":
    lockstep_rows = (saving, when_to_ask, scene, store, lookahead, personas)
    main(*lockstep_rows, saving_realtime, limited, several, streaming, concurrency)

"""One run of a sweep, and its row of figures: for the cars that the model drives, in the rounds that count."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from surreal_async.errors import SurrealError
from surreal_async.humanness.distance import measure_humanness
from surreal_async.opening import open_session
from surreal_async.session import Session
from surreal_async.stress.recorded import faults_in
from surreal_async.stress.running import run_suite
from surreal_async.summary import Reading
from surreal_async.sweep.messages import Result
from surreal_async.sweep.options import SweepConfig

_COPIED = ("vehicle_km", "mean_speed_kmh", "overrides", "model_share", "fresh_share", "current_share")


async def measure(config: SweepConfig) -> Result:
    return await (_stress if config.sweep.stress else _drive)(config)


async def _stress(config: SweepConfig) -> Result:
    """A stack that misses a threshold is a finding, and no failure of the run."""
    results = await run_suite(config)
    totals = {"passed": int(results["passed"]), **results["totals"]}
    return Result({f"stress_{name}": value for name, value in totals.items()}, results["llm"])


async def _drive(config: SweepConfig) -> Result:
    starts: list[Reading] = []
    # Humanness is measured below, for the cars that count.
    async with open_session(config.model_copy(update={"measure_humanness": False})) as session:

        def note_start(*_: object) -> None:
            if not starts and session.rounds.number > config.sweep.skip_rounds and session.rounds.start:
                starts.append(session.rounds.start)

        session.hooks.append(note_start)
        await session.run()
        if session.agents and session.agents.halted:  # rules drove the rest, so these are not the model's figures
            raise SurrealError(str(session.agents.halted))
        end = session.reading()
    return Result(_figures(session, starts[0], end, config.measure_humanness), session.model)


def _figures(session: Session, start: Reading, end: Reading, humanness: bool) -> dict[str, float | None]:
    personas = {name.strip().lower() for name in session.config.decisions.personas}
    cars = [car for car in end.tally["id"].tolist() if not personas or session.fleet.persona_of(car) in personas]
    found = session.figures(*(replace(one, tally=one.tally[np.isin(one.tally["id"], cars)]) for one in (start, end)))
    involved, at_fault = _count_collisions(session.folder, set(cars), start.t_s)
    km, hours = found["vehicle_km"], found["vehicle_s"] / 3600
    return {
        **{name: found[name] for name in _COPIED},
        "vehicle_h": hours,
        "collisions": involved,
        "collisions_per_km": _per(involved, km),
        "collisions_per_h": _per(involved, hours),
        "at_fault": at_fault,
        "at_fault_per_km": _per(at_fault, km),
        "at_fault_per_h": _per(at_fault, hours),
        "overrides_per_km": _per(found["overrides"], km),
        "distance_to_humans": measure_humanness(session.folder, cars, start.t_s).mean if humanness else None,
        **{f"action_{name}": share for name, share in found["actions"].items()},
        **_timing(found),
        "requests": session.endpoints.spending().get("requests", 0),
    }


def _count_collisions(run: Path, cars: set[int], from_s: float) -> tuple[int, int]:
    """Those with any of these cars in them, and those in which any of them was at fault."""
    crashes = [one for one in faults_in(run) if one["t_s"] > from_s and cars & {one["actor_id"], one["other_id"]}]
    return len(crashes), sum(one["at_fault_id"] in cars for one in crashes)


def _timing(found: dict[str, Any]) -> dict[str, float | None]:
    latency_ms = found["latency_ms"] or {}
    return {
        "latency_p50_ms": latency_ms.get("p50"),
        "latency_p99_ms": latency_ms.get("p99"),
        "late_p99_ms": found["ticks"]["late_p99_ms"],
        "real_time_factor": found["real_time_factor"],
    }


def _per(count: int, exposure: float) -> float | None:
    return count / exposure if exposure else None

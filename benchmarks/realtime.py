"""Whether ticks keep time whatever the endpoint does: `python -m benchmarks.realtime [ROW...] [--json FILE]`."""

import json
import math
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import NormalDist
from typing import Any

from benchmarks.harness import (
    SURREAL,
    Result,
    drive,
    keeps_time,
    main,
    served,
    shares,
    simulated,
    tick_ms,
    windows,
    with_session,
)
from surreal_async.profile.latency import LEVELS

FLEET = {"map": "Town10HD", "vehicles": 40}


def embedded() -> Iterator[Result]:
    """Town10HD, 40 cars for 60 s, the simulated endpoint at 0.6 s, in the embedded world."""
    yield from _minute("embedded")


def carla() -> Iterator[Result]:
    """The same through the official client on `surreal serve`."""
    with served("Town10HD") as address:
        yield from _minute("served", carla=address, map=None)


def _minute(label: str, **settings: Any) -> Iterator[Result]:
    figures = drive(0, 60, llm=simulated(latency_s=0.6), **FLEET | settings)
    yield Result(f"{label}: wall time, s", figures["ticks"]["wall_s"], at_least=59.4, at_most=60.6)
    yield from keeps_time(label, figures)
    yield from shares(label, figures, at_least=0.9)


def hang() -> Iterator[Result]:
    """The endpoint hangs from 10 s to 30 s. Reuse is off, so that no stored answer hides it."""
    llm = simulated(latency_s=0.6, faults=[{"kind": "hang", "from_s": 10, "until_s": 30}])
    settings = {"duration_s": 50, "llm": llm, "decisions.reuse": "never", **FLEET}
    before, _, during, _, after = with_session(lambda session: windows(session, 3, 10, 18, 30, 38), **settings)
    yield from shares("3 to 10 s", before, at_least=0.9)
    yield from shares("18 to 30 s, hung", during)
    yield from keeps_time("18 to 30 s, hung", during)
    yield Result("18 to 30 s, hung: mean speed, km/h", during["mean_speed_kmh"], at_least=5)
    yield from shares("38 to 50 s", after, at_least=0.9)


def tick() -> Iterator[Result]:
    """Town10HD, 60 cars, 600 s, lockstep, no model, recording on."""
    figures = drive(0, 600, map="Town10HD", vehicles=60, llm="none", clock="lockstep")
    yield Result("a tick, ms", tick_ms(figures), at_most=0.15)
    yield Result("collisions", figures["collisions"], at_most=0)


def profiler() -> Iterator[Result]:
    """`surreal profile`, raw, against the latency put in: a median of 0.6 s, constant or log-normal."""
    # The spread needs some 3,000 requests, for the p99 of the sample to be near that of the distribution.
    for protocol, sigma, cars, measured_s in (("anthropic", 0.0, 40, 10), ("openai", 0.25, 200, 25)):
        flags = f"--llm simulated --map Town05 --modes raw --exam 0 --vehicles {cars} --duration {measured_s}"
        endpoint = f'llm.simulated={{protocol="{protocol}", latency_s=0.6, latency_sigma={sigma}}}'
        with tempfile.TemporaryDirectory() as folder:
            command = [*SURREAL, "profile", *flags.split(), "--set", endpoint, "--out", folder]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            (point,) = json.loads(Path(folder, "profile.json").read_bytes())["points"]
        for name in ("p50", "p90", "p99"):
            put_in_ms = 600 * math.exp(sigma * NormalDist().inv_cdf(LEVELS[name]))
            error = 100 * ((point["latency_ms"]["action"][name] or math.inf) / put_in_ms - 1)
            yield Result(f"{protocol}, sigma {sigma:g}: {name} over {put_in_ms:.0f} ms, %", error, -5, 5)


if __name__ == "__main__":
    main(embedded, carla, hang, tick, profiler)

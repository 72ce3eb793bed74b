"""What the benchmarks share: rows chosen by name, figures printed beside their targets, and a measured run."""

import argparse
import json
import os
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import anyio

from surreal_async.config import load_config
from surreal_async.opening import open_session
from surreal_async.session import Session
from surreal_async.signals import BACKEND_OPTIONS

SURREAL = [sys.executable, "-m", "surreal_async"]
ROOT = Path(__file__).parents[1]

Figures: TypeAlias = dict[str, Any]


class Result(NamedTuple):
    name: str
    value: float
    at_least: float | None = None
    at_most: float | None = None

    @property
    def met(self) -> bool:
        return (self.at_least is None or self.value >= self.at_least) and (
            self.at_most is None or self.value <= self.at_most
        )

    def __str__(self) -> str:
        bounds = (("at least", self.at_least), ("at most", self.at_most))
        target = ", ".join(f"{words} {bound:g}" for words, bound in bounds if bound is not None)
        verdict = f"  {'met' if self.met else 'MISSED'}: {target}" if target else ""
        return f"  {self.name:<66}{self.value:>10.4g}{verdict}"


Row: TypeAlias = Callable[[], Iterable[Result]]


def main(*rows: Row) -> None:
    """Run the rows that the command line names, or all. The exit status is 1 if a target is missed."""
    named = {row.__name__: row for row in rows}
    parser = argparse.ArgumentParser()
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(named)}; all by default")
    parser.add_argument("--json", type=Path, help="also write the figures to this file")
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(named):
        parser.error(f"there is no row {min(unknown)}; choose from {', '.join(named)}")
    machine = {"platform": platform.platform(), "cores": os.cpu_count(), "python": platform.python_version()}
    results: list[dict[str, Any]] = []
    for name in arguments.rows or named:
        print(f"{name}: {named[name].__doc__}", flush=True)
        for result in named[name]():
            print(result, flush=True)
            results.append({"row": name, **result._asdict(), "met": result.met})
            if arguments.json:
                arguments.json.write_text(json.dumps({"machine": machine, "results": results}, indent=2))
    sys.exit(0 if all(result["met"] for result in results) else 1)


def with_session(work: Callable[[Session], Awaitable[Any]], **settings: Any) -> Any:
    """Call `work` with a session that records to a scratch folder. It has one round, no walkers and no coach."""

    async def run(folder: str) -> Any:
        usual = {"out": folder, "rounds": 1, "walkers": 0, "measure_humanness": False, "coach.enabled": False}
        async with open_session(load_config(**usual | settings)) as session:
            return await work(session)

    with tempfile.TemporaryDirectory() as folder:
        return anyio.run(run, folder, backend_options=BACKEND_OPTIONS)


async def windows(session: Session, *starts_s: float) -> list[Figures]:
    """Run to the end, and give the figures from each simulated time to the next. The last includes the last write."""
    found: list[Figures] = []
    ticks = [round(start_s / session.config.step_s) + 1 for start_s in starts_s]
    marks: list[tuple[Any, float]] = []

    def mark(*_: object) -> None:
        reading, cpu_s = session.reading(), time.process_time()
        if marks:
            found.append(session.figures(marks[-1][0], reading) | {"cpu_s": cpu_s - marks[-1][1]})
        marks.append((reading, cpu_s))

    session.hooks.append(lambda *_: mark() if session.ticks in ticks else None)
    await session.run()
    session.recorder.close()
    mark()
    return found


def drive(warm_up_s: float, measured_s: float, **settings: Any) -> Figures:
    """The figures of summary.json for the time after the warm-up, and `cpu_s` of this process."""
    return with_session(lambda session: windows(session, warm_up_s), duration_s=warm_up_s + measured_s, **settings)[0]


def simulated(**options: Any) -> Mapping[str, Any]:
    return {"provider": "simulated", "simulated": options}


def tick_ms(figures: Figures) -> float:
    return 1000 * figures["ticks"]["wall_s"] / figures["ticks"]["count"]


def shares(label: str, figures: Figures, at_least: float | None = None) -> Iterator[Result]:
    yield Result(f"{label}: model_share", figures["model_share"], at_least=at_least)
    yield Result(f"{label}: of which fresh", figures["fresh_share"])


def keeps_time(label: str, figures: Figures) -> Iterator[Result]:
    yield Result(f"{label}: real-time factor", figures["real_time_factor"], at_least=0.99, at_most=1.01)
    yield Result(f"{label}: p99 tick lateness, ms", figures["ticks"]["late_p99_ms"], at_most=5)


@contextmanager
def served(map_name: str) -> Iterator[str]:
    """The address of a `surreal serve` in a process of its own."""
    command = [sys.executable, "-m", "world.server", "--map", map_name]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=ROOT) as server:
        try:
            assert server.stdout
            yield f"127.0.0.1:{int(server.stdout.readline())}"
        finally:
            server.kill()


def peer(module: str, *arguments: object, before: Iterable[str] = ()) -> Any:
    """Run a peer's script in a process of its own, and return the JSON on its last line."""
    command = [*before, sys.executable, "-m", f"benchmarks.{module}", *map(str, arguments)]
    return json.loads(subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout.splitlines()[-1])

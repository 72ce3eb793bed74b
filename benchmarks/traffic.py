"""Safety, flow and human-likeness of the traffic, judged by a referee that shares no code with the product.

The referee is a command that takes a run folder and prints one JSON object. Exits with 1 if a target is missed.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from world.roads.load import load_roads

TOWNS = ("Town01", "Town03", "Town04", "Town05", "Town10HD")
CARS_PER_LANE_KM = 10
SEEDS = (1, 2, 3)
ASKED = ("--llm=simulated", "--set=decisions.reuse=never")  # a stored answer would apply at once
RANDOM = (*ASKED, "--set=llm.simulated.settings.random='true'")
QUICK = ("--set=llm.simulated.latency_s=0", "--set=decisions.drivers_per_request=16")
LATE = ("--set=decisions.lockstep_latency_s=3", "--set=decisions.budget_s=6")
BAD_CARS = ("--set=embedded.gain_error=0.3", "--set=embedded.worst_case_gains=true", "--set=embedded.lag_s=0.2")

HEADER = (
    "Group | Map | Cars | Runs x s | Collisions | Stalled | Vanished | Moved | Off road | On red | km/h | To humans"
    " | Missed"
)

SAFE = {"collisions": 0}
MOVING = SAFE | {"stalled_vehicles": 0}
CLEAN = MOVING | {"vanished": 0, "relocations": 0, "off_road_share": 0.002, "red_share": 0.002}


class Case(NamedTuple):
    group: str
    map: str
    duration_s: int
    at_most: dict[str, float]
    seeds: tuple[int, ...] = (1,)
    flags: tuple[str, ...] = ()
    vehicles: int | None = None
    least_kmh: float = 0.0


def cases(maps: Path) -> Iterator[Case]:
    yield Case("short", "Town03", 300, CLEAN)
    yield Case("short", "Town10HD", 120, SAFE, flags=(*RANDOM, *QUICK, *BAD_CARS))
    for town in TOWNS[:-1]:
        yield Case("towns", town, 600, CLEAN, SEEDS)
    yield Case("towns", "Town10HD", 600, CLEAN | {"humans": 0.30}, SEEDS, vehicles=60, least_kmh=13.0)
    yield Case("hour", "Town03", 3600, CLEAN)
    for town in TOWNS:
        yield Case("random", town, 300, SAFE, flags=(*RANDOM, *QUICK))
        yield Case("late", town, 300, SAFE, flags=(*ASKED, *QUICK, *LATE))
        yield Case("gains", town, 300, SAFE, flags=BAD_CARS)
    for file in sorted((maps / "other").glob("*.xodr")):
        yield Case("other", str(file), 300, MOVING)
    local = ("--llm=local", "--set=decisions.timeout_s=600")
    yield Case("local", "Town10HD", 600, SAFE | {"humans": 0.30}, flags=local, vehicles=60)


def judge(case: Case, seed: int, referee: list[str]) -> dict[str, Any]:
    lane_km = load_roads(case.map).graph.lanes["length_m"].sum() / 1000
    vehicles = case.vehicles or round(CARS_PER_LANE_KM * lane_km)
    with tempfile.TemporaryDirectory() as scratch:
        run = f"{scratch}/run"
        size = [f"--map={case.map}", f"--vehicles={vehicles}", f"--duration={case.duration_s}", f"--seed={seed}"]
        command = ["run", "--llm=none", "--clock=lockstep", "--rounds=1", f"--out={run}", *size, *case.flags]
        done = subprocess.run([sys.executable, "-m", "surreal_async", *command], capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stdout + done.stderr)
        found = json.loads(subprocess.run([*referee, run], stdout=subprocess.PIPE, check=True).stdout)
    red_share = (found["red_light_entries"] or 0) / max(found["signal_entries"], 1)
    return found | {"red_share": red_share, "humans": found["distance_to_humans"]["mean"]}


def row(case: Case, runs: list[dict[str, Any]]) -> tuple[str, bool]:
    """Counts are summed over the seeds; other figures are given as their range."""

    def total(key: str) -> int:
        return sum(run[key] or 0 for run in runs)

    def span(key: str, form: str) -> str:
        values = sorted(run[key] for run in runs if run[key] is not None)
        return " to ".join(dict.fromkeys(format(value, form) for value in values[:1] + values[-1:])) or "n/a"

    missed = [key for key, limit in case.at_most.items() if any(run[key] is None or run[key] > limit for run in runs)]
    missed += ["speed"] * any(run["mean_speed_kmh"] < case.least_kmh for run in runs)
    cells = [case.group, Path(case.map).stem, runs[0]["vehicles"], f"{len(runs)} x {case.duration_s}"]
    cells += [total(key) for key in ("collisions", "stalled_vehicles", "vanished", "relocations")]
    cells += [span("off_road_share", ".2%"), f"{total('red_light_entries')} of {total('signal_entries')}"]
    cells += [span("mean_speed_kmh", ".1f"), span("humans", ".2f"), ", ".join(missed) or "none"]
    return f"| {' | '.join(map(str, cells))} |", not missed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", default=["towns", "hour", "random", "late", "gains", "other"])
    parser.add_argument("--referee", required=True, type=shlex.split)
    parser.add_argument("--jobs", type=int, default=2)
    args = parser.parse_args()
    chosen = [case for case in cases(Path(os.environ["SURREAL_MAPS"])) if case.group in args.groups]
    if not chosen:
        parser.error("no such group")
    print(f"| {HEADER} |\n{'|---' * (HEADER.count('|') + 1)}|")
    all_met = True
    with ThreadPoolExecutor(args.jobs) as pool:
        pending = [[pool.submit(judge, case, seed, args.referee) for seed in case.seeds] for case in chosen]
        for case, runs in zip(chosen, pending, strict=True):
            line, met = row(case, [run.result() for run in runs])
            print(line, flush=True)
            all_met &= met
    sys.exit(not all_met)


if __name__ == "__main__":
    main()

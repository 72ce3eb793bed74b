"""Speed, beside SUMO and Traffic Manager: `python -m benchmarks.speed [ROW...] [--json FILE]`."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from benchmarks.harness import SURREAL, Result, drive, keeps_time, main, peer, served, shares, simulated, tick_ms
from world.roads.load import load_roads

LOOPBACK_ONLY = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
NO_MODEL = {"llm": "none", "clock": "lockstep"}
REPEATS = 3


def sumo() -> Iterator[Result]:
    """Town05, lockstep, no model, recording on, beside libsumo with pose and speed read. Medians of three."""
    with tempfile.TemporaryDirectory() as folder:
        source, network = Path(folder, "town.xodr"), Path(folder, "town.net.xml")
        source.write_text(load_roads("Town05").opendrive, encoding="utf-8")
        netconvert = Path(sys.executable).with_name("netconvert")
        subprocess.run([netconvert, "--opendrive-files", source, "-o", network], check=True, capture_output=True)
        for cars, measured_s, target in ((50, 300, 2), (200, 150, 3), (500, 90, 3)):
            ours, theirs = [], []
            for _ in range(REPEATS):
                ours.append(tick_ms(drive(30, measured_s, map="Town05", vehicles=cars, **NO_MODEL)))
                theirs.append(peer("peer_sumo", network, cars, 30, measured_s))
            our_ms, their_ms = statistics.median(ours), statistics.median(one["step_ms"] for one in theirs)
            yield Result(f"{cars} cars: our tick, ms", our_ms)
            yield Result(f"{cars} cars: libsumo's step, ms ({theirs[0]['cars']:.0f} on the road)", their_ms)
            yield Result(f"{cars} cars: times libsumo's speed", their_ms / our_ms, at_least=target)


def traffic_manager() -> Iterator[Result]:
    """Town05, 200 cars through the official client on `surreal serve`, beside Traffic Manager on the same server."""
    with served("Town05") as address:
        ours = 1000 / tick_ms(drive(15, 90, carla=address, vehicles=200, **NO_MODEL))
    theirs = peer("peer_traffic_manager", "Town05", 200, 15, 90, before=LOOPBACK_ONLY)
    yield Result("our ticks a second", ours)
    yield Result(f"Traffic Manager's ticks a second ({theirs['cars']} cars at the end)", theirs["ticks_per_s"])
    yield Result("times Traffic Manager's speed", ours / theirs["ticks_per_s"], at_least=2)


def openai() -> Iterator[Result]:
    """Town04, 1,000 cars at 20 Hz, reuse off, 530 requests a second to the simulated endpoint, OpenAI protocol."""
    yield from _thousand_cars("openai", 500, {"decisions.interval_s": 2.0, "llm.requests_per_s": 530})


def anthropic() -> Iterator[Result]:
    """The same through the Anthropic SDK, with the client held to 220 requests a second."""
    yield from _thousand_cars("anthropic", 200, {"llm.requests_per_s": 220})


def _thousand_cars(protocol: str, target_per_s: int, settings: dict[str, float]) -> Iterator[Result]:
    llm = simulated(protocol=protocol)
    figures = drive(10, 30, map="Town04", vehicles=1000, llm=llm, decisions={"reuse": "never"}, **settings)
    fresh_per_s = figures["decisions"]["outcomes"].get("fresh", 0) / figures["sim_s"]
    yield Result("fresh decisions a second", fresh_per_s, at_least=target_per_s)
    yield from keeps_time("1,000 cars", figures)
    yield from shares("1,000 cars", figures)
    yield Result("share of one core used", figures["cpu_s"] / figures["ticks"]["wall_s"])


def scale() -> Iterator[Result]:
    """500 against 5,000 cars on the generated town of size 26, lockstep, no model, recording on."""
    cost_us = {}
    for cars, measured_s in ((500, 120), (5000, 30)):
        cost_us[cars] = 1000 * tick_ms(drive(15, measured_s, map="town:26", vehicles=cars, **NO_MODEL)) / cars
        yield Result(f"{cars} cars: microseconds a car and tick", cost_us[cars])
    yield Result("cost per car, 5,000 over 500", cost_us[5000] / cost_us[500], at_most=1.5)


def memory() -> Iterator[Result]:
    """One simulated hour of 200 cars on Town05, by the command, with the simulated endpoint in lockstep."""
    flags = "--map Town05 --vehicles 200 --duration 3600 --rounds 1 --clock lockstep --llm simulated"
    sizes_mb = []
    with tempfile.TemporaryDirectory() as folder:
        command = [*SURREAL, "run", *flags.split(), "--set", "llm.simulated.latency_s=0", "--out", folder]
        with psutil.Popen(command, stdout=subprocess.DEVNULL) as run:
            while run.poll() is None:
                sizes_mb.append(run.memory_info().rss / 1e6)
                time.sleep(0.1)
    if run.returncode:
        raise subprocess.CalledProcessError(run.returncode, command)
    fifth = len(sizes_mb) // 5
    early_mb, late_mb = (statistics.median(sizes_mb[part * fifth : (part + 1) * fifth]) for part in (1, 3))
    yield Result("most resident, MB", max(sizes_mb), at_most=600)
    yield Result("growth from the second fifth of the run to the fourth, MB", late_mb - early_mb, at_most=20)


def start() -> Iterator[Result]:
    """From the command to its opening line, which the first tick follows at once. Warm figures are medians of three."""
    started_s = time.perf_counter()
    for _ in range(REPEATS):
        subprocess.run([*SURREAL, "--help"], check=True, stdout=subprocess.DEVNULL)
    yield Result("--help, s", (time.perf_counter() - started_s) / REPEATS, at_most=0.3)
    with tempfile.TemporaryDirectory() as cache:
        yield Result("first start, with every kernel and the town to compile, s", _start_s("none", cache), at_most=45)
        for llm in ("none", "simulated"):
            warm_s = statistics.median(_start_s(llm, cache) for _ in range(REPEATS))
            yield Result(f"warm start with --llm {llm}, s", warm_s, at_most=3)


def _start_s(llm: str, cache: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        command = [*SURREAL, "run", "--llm", llm, "--duration", "0.1", "--rounds", "1", "--out", folder]
        started_s = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | {"SURREAL_CACHE": cache}) as run:
            assert run.stdout
            next(line for line in run.stdout if b"Recording to" in line)
            took_s = time.perf_counter() - started_s
            run.communicate()
    return took_s


if __name__ == "__main__":
    main(sumo, traffic_manager, openai, anthropic, scale, memory, start)

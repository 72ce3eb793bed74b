"""The public async API, and the example configs through it."""

import asyncio
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import surreal_async
from llm_clients.options import SimulatedOptions
from llm_clients.simulated.launch import simulator
from surreal_async import Run, load_config, open_session
from surreal_async.endpoints import RULES
from world.state import CONTROL, Pose

CONFIGS = sorted((Path(__file__).resolve().parents[2] / "configs").glob("*.toml"))
RUN_CONFIGS = [file for file in CONFIGS if "surreal run " in file.read_text(encoding="utf-8")]


@pytest.fixture
def config(tmp_path):
    small = {"map": "town:2", "vehicles": 8, "walkers": 0, "rounds": 1, "llm": "none", "measure_humanness": False}
    return lambda **settings: load_config(**small | {"out": tmp_path / "run"} | settings)


def test_the_public_names():
    names = ["BadInput", "Config", "Run", "Session", "SurrealError", "Traffic"]
    names += ["baseline_policy", "load_config", "open_session"]
    assert surreal_async.__all__ == names == [getattr(surreal_async, name).__name__ for name in dir(surreal_async)]


async def test_a_hook_sees_each_tick_and_can_drive_a_car_of_its_own(config):
    async with open_session(config(vehicles=0, duration_s=2, clock="lockstep")) as session:
        point = session.world.roads.graph.points[5]
        pose = Pose(float(point.x_m), float(point.y_m), float(point.z_m), float(np.arctan2(point.uy, point.ux)))
        controls, frames = np.zeros(1, CONTROL), []
        controls["id"], controls["throttle"] = session.world.spawn_blueprint("vehicle.tesla.model3", pose, "hero"), 1
        session.hooks += [lambda snapshot, tick: frames.append(snapshot.frame), lambda snapshot, tick: controls]
        await session.run()
    ego = Run(session.folder).trajectories().to_pandas().query("ego")
    assert frames == list(range(1, 41)) and ego.speed_mps.iloc[-1] > 5 and not ego.ours.any()


async def test_a_stall_is_reported_and_brings_no_burst_of_ticks(config):
    starts_s = []

    def stall_once(snapshot, tick):
        starts_s.append(time.perf_counter())
        time.sleep(0.5 if len(starts_s) == 3 else 0)

    async with open_session(config(duration_s=0.7)) as session:
        session.hooks.append(stall_once)
        await session.run()
    assert starts_s[-1] - starts_s[3] > 0.4
    assert session.summary()["ticks"]["late_max_ms"] > 400 and session.summary()["real_time_factor"] < 0.7


async def test_in_real_time_traffic_moves_while_the_coach_reviews(config):
    models = {"coach": {"provider": "simulated", "simulated": {"latency_s": 0.5}}}
    llm = {"provider": "simulated", "simulated": {"latency_s": 0.02}}
    async with open_session(config(llm=llm, models=models, rounds=2, duration_s=1.5)) as session:
        await session.run()
    _, ended, started, _ = (event["tick"] for event in Run(session.folder).events("round"))
    summary = session.summary()
    assert started - ended >= 5 and summary["ticks"]["count"] == 60 + started - ended
    assert [one["ticks"]["count"] for one in summary["rounds"]] == [30, 30]


async def test_at_the_cap_the_cars_can_drive_on(config):
    prices = {"input_usd_per_mtok": 1, "output_usd_per_mtok": 5}
    llm = {"provider": "simulated", "simulated": {"latency_s": 0}, "prices": prices}
    llm |= {"max_spend_usd": 0.01, "at_spend_cap": "drive_on"}
    async with open_session(config(llm=llm, duration_s=20, clock="lockstep")) as session:
        await session.run()
    run = Run(session.folder)
    assert (run.info["status"], run.summary["sim_s"]) == ("complete", 20) and run.summary["cost_usd"] <= 0.01
    assert len(list(run.events("model_halted"))) == 1


async def test_cancelling_leaves_a_whole_folder(config, tmp_path):
    async def drive():
        async with open_session(config(rounds=0)) as session:
            session.hooks.append(lambda snapshot, tick: ticking.set())
            await session.run()

    ticking = asyncio.Event()
    task = asyncio.create_task(drive())
    await ticking.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    run = Run(tmp_path / "run")
    assert run.info["status"] == "interrupted" and len(run.trajectories()) == 8 * run.summary["ticks"]["count"] > 0


@pytest.mark.parametrize("file", RUN_CONFIGS, ids=lambda file: file.stem)
async def test_each_example_config_runs(file, tmp_path, request, monkeypatch):
    """Shortened, and with the simulated endpoint behind each provider's own client."""
    given, short = (
        load_config(file),
        {"duration_s": 1.5, "rounds": 1, "measure_humanness": False, "out": tmp_path / "r"},
    )
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
    if given.carla:
        short |= {"carla": request.getfixturevalue("server").address, "wait_for_ego": False, "vehicles": 10}
    async with simulator(SimulatedOptions(latency_s=0), RULES) as endpoint:
        llm = {
            "anthropic": {"base_url": endpoint.url},
            "openai": {"base_url": f"{endpoint.url}/v1"},
            "local": {"provider": "openai", "model": "rules", "base_url": f"{endpoint.url}/v1"},
        }.get(given.llm.provider, {})
        async with open_session(load_config(file, **short, llm=llm, clock="lockstep")) as session:
            await session.run()
    summary = Run(tmp_path / "r").summary
    assert summary["vehicle_km"] > 0 and (summary["model_share"] > 0) == (given.llm.provider != "none")


def test_the_example_command_prints_a_config(surreal):
    assert [line.split()[0] for line in surreal("example").stdout.splitlines()] == [file.stem for file in CONFIGS]
    assert surreal("example", CONFIGS[0].stem.upper()).stdout == CONFIGS[0].read_text(encoding="utf-8")


def test_the_async_example_runs(repository, tmp_path):
    command = [sys.executable, repository / "examples/async_api.py", "--llm", "simulated", "--seconds", "1"]
    shown = subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True).stdout
    assert "rules give" in shown and "not a language model" in shown


def test_a_run_folder_of_format_1_still_opens():
    run = Run(Path(__file__).parent / "data/format-1")
    assert (run.info["status"], run.summary["ticks"]["count"]) == ("complete", 40)
    assert len(run.trajectories(["x_m", "action"])) == 80 and len(list(run.events("spawn"))) == 2
    assert list(run.decisions()) and list(run.inputs()) and run.guidelines["format_version"] == 1

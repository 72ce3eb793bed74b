"""Bad input, signals and a failing machine, through the real command."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest

from surreal_async import Run

UNTIL_STOPPED = ["--rounds", 0, "--out", "run"]


def children(running, module):
    """Its live processes, orphans too, whose command names this module."""
    command = ["ps", "-s", str(running.process.pid), "-ww", "-o", "pid=,args="]
    lines = subprocess.run(command, capture_output=True, text=True).stdout.splitlines()
    return [int(line.split()[0]) for line in lines if module in line]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["run", "--vehicle", "3"], "--vehicles"),
        (["run", "missing.toml"], "missing.toml: No such file"),
        (["run", "--set", "fleet.gaurd=false"], "did you mean fleet.guard?"),
        (["run", "--set", "fleet.personas=expret"], "--set: fleet.personas: unknown persona 'expret'; did you mean"),
        (["run", "--map", "missing.xodr"], "missing.xodr"),
        (["run", "--map", "town:2", "--vehicles", "5000"], "5000"),
        (["run", "--map", "town:2", "--set", "walkers=9000"], "walkers"),
        (["run", "--llm", "anthropic", "--map", "town:2", "--vehicles", "1"], "ANTHROPIC_API_KEY"),
        (["replay", "."], "not a run folder"),
    ],
)
def test_bad_input_gets_one_line_before_anything_starts(surreal, tmp_path, arguments, complaint):
    done = surreal(*arguments, status=2, env=os.environ | {"HF_HUB_OFFLINE": "1"})
    assert len(done.stderr.splitlines()) == 1 and complaint in done.stderr.replace("5,000", "5000")
    assert not any(tmp_path.iterdir())


def test_a_run_is_never_overwritten(surreal, tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "run/run.json").write_text("precious")
    assert "never overwritten" in surreal("run", "--llm", "none", "--out", "run", status=2).stderr
    assert (tmp_path / "run/run.json").read_text() == "precious"


def test_a_users_own_world_module_is_named(surreal, tmp_path):
    (tmp_path / "world.py").write_text("from surreal_async import Traffic")
    assert "world.py hides" in surreal("run", status=2).stderr
    script = subprocess.run([sys.executable, "world.py"], cwd=tmp_path, capture_output=True, text=True)
    assert "world.py hides" in script.stderr.splitlines()[-1]


def test_help_loads_nothing_heavy(surreal):
    loaded = surreal("--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr.split()
    assert "typer" in loaded and not {"numpy", "pydantic", "carla", "rich", "asyncio"} & set(loaded)


@pytest.mark.parametrize(
    ("signals", "llm"),
    [([signal.SIGINT], "simulated"), ([signal.SIGINT, signal.SIGINT], "simulated"), ([signal.SIGTERM], "none")],
)
def test_a_signal_ends_the_run_cleanly(start, small, tmp_path, signals, llm):
    running = start("run", *small, "--llm", llm, "--duration", 0.5, *UNTIL_STOPPED)
    running.wait_for("Round 1 ended")
    assert running.end(*signals) == 130 and "Traceback" not in running.output
    run = Run(tmp_path / "run")
    assert run.info["status"] == "interrupted"
    assert pd.read_parquet(run.folder / "trajectories").tick.nunique() == run.summary["ticks"]["count"] >= 10


@pytest.mark.parametrize("after_s", [0.2, 0.9])
def test_ctrl_c_during_start_up_is_quiet(start, small, eventually, after_s):
    running = start("run", *small, "--llm", "simulated", *UNTIL_STOPPED)
    status = Path(f"/proc/{running.process.pid}/status")
    # Once it handles SIGTERM, Python itself has started, however busy the machine.
    eventually(lambda: int(status.read_text().split("SigCgt:")[1].split()[0], 16) >> (signal.SIGTERM - 1) & 1)
    time.sleep(after_s)
    assert running.end(signal.SIGINT) == 130 and "Traceback" not in running.output


def test_a_killed_run_opens_and_replays(surreal, start, small, tmp_path):
    running = start("run", *small, "--llm", "simulated", "--duration", 5.5, *UNTIL_STOPPED)
    running.wait_for("Round 1 ended")
    running.process.kill()
    running.end()  # its output closes only when its children have gone too
    with (tmp_path / "run/events.jsonl").open("a") as events:
        events.write('{"type": "li')
    run = Run(tmp_path / "run")
    assert run.info["status"] == "running" and run.summary["model_share"] > 0
    assert pd.read_parquet(run.folder / "trajectories").t_s.max() > 5.5 - 5
    assert list(run.events("spawn")) and list(run.decisions())
    surreal("replay", "run", "--out", "again")
    surreal("report", "run")
    assert (tmp_path / "run/report.html").stat().st_size


def test_a_run_killed_while_its_map_compiles_leaves_no_child(start, eventually, tmp_path):
    running = start("run", "--llm", "none", env=os.environ | {"SURREAL_CACHE": str(tmp_path)})
    eventually(lambda: children(running, "world.roads.worker"))
    running.process.kill()
    eventually(lambda: not children(running, "world.roads.worker"))
    assert not any((tmp_path / "maps").iterdir())  # it did not just finish


def test_a_killed_model_process_leaves_the_cars_driving(start, small, tmp_path):
    fast = ["--set", "llm.simulated.latency_s=0.01"]
    running = start("run", *small, "--llm", "simulated", *fast, "--duration", 1, "--rounds", 2, "--out", "run")
    running.wait_for("Round 1 ended")
    os.kill(*children(running, "llm_clients.simulated"), signal.SIGKILL)
    assert running.end() == 0 and "Traceback" not in running.output
    assert Run(tmp_path / "run").info["status"] == "complete"


def test_a_model_that_is_lost_for_good_ends_the_run_as_a_failure(surreal, small, tmp_path):
    faults = ["--set", 'llm.simulated.faults=[{kind = "spend_limit", from_s = 1}]', "--set", "decisions.reuse=never"]
    assert "spend limit" in surreal("run", *small, "--llm", "simulated", *faults, *UNTIL_STOPPED, status=1).stderr
    assert Run(tmp_path / "run").info["status"] == "failed"


def test_a_run_with_only_errors_fails_however_short_it_is(surreal, small):
    faults = ["--set", 'llm.simulated.faults=[{kind = "overloaded"}]', "--clock", "lockstep"]
    assert "529" in surreal("run", *small, "--llm", "simulated", *faults, "--duration", 1.5, status=1).stderr


def test_a_full_disk_ends_the_run_with_a_folder_that_opens(surreal, small, tmp_path):
    if subprocess.run(["sh", "-c", "unshare -rm true"], capture_output=True).returncode:
        pytest.skip("a small disk needs user namespaces")
    script = 'mkdir disk && mount -t tmpfs -o size=8m none disk && "$@"; status=$?; cp -r disk/run kept; exit $status'
    arguments = [*small, "--llm", "none", "--clock", "lockstep", "--rounds", 0, "--out", "disk/run"]
    done = surreal("run", *arguments, status=1, before=["unshare", "-rm", "sh", "-c", script, "sh"])
    assert "No space left" in done.stderr and len(done.stderr.splitlines()) == 1
    run = Run(tmp_path / "kept")
    assert run.info["status"] == "failed" and run.summary and len(pd.read_parquet(run.folder / "trajectories"))

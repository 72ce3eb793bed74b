"""Whole sweeps, through the real command."""

import csv
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import anyio
import pytest

from llm_clients.options import SimulatedOptions
from llm_clients.simulated.launch import simulator
from surreal_async.endpoints import RULES

SMALL = """
map = "town:2"
clock = "lockstep"
vehicles = 6
walkers = 0
rounds = 1
measure_humanness = false
"""
NO_MODEL = SMALL + 'llm.provider = "none"\n'
LOOPBACK_ONLY = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
# Two nodes with a CPU each. It runs the command in its arguments with their address.
ON_A_CLUSTER = """
import subprocess, sys
from ray.cluster_utils import Cluster
node = {"num_cpus": 1, "object_store_memory": 80_000_000, "node_ip_address": "127.0.0.1"}
cluster = Cluster(True, head_node_args={**node, "include_dashboard": False, "env_vars": {"NODE": "head"}})
try:
    cluster.add_node(**node, env_vars={"NODE": "other"})
    sys.exit(subprocess.call([*sys.argv[1:], "--ray", cluster.address]))
finally:
    cluster.shutdown()
"""
# Each seed's ego waits until two have begun, and notes its node.
MEETING_POLICY = """
import os, time
from pathlib import Path
met = Path(__file__).with_name("met")
(met / os.environ["NODE"]).touch()
while len(list(met.iterdir())) < 2:
    time.sleep(0.05)
def policy(observation):
    return 0.0, 0.0
"""


@pytest.fixture
def configure(tmp_path):
    """Write the config, and give the arguments that sweep it into out/."""

    def write(text):
        (tmp_path / "sweep.toml").write_text(text)
        return "sweep", "sweep.toml", "--out", "out"

    return write


def rows_in(folder):
    return list(csv.DictReader((folder / "out" / "results.csv").read_text("utf-8-sig").splitlines()))


def workers_of(process):
    children = [
        pid for file in Path(f"/proc/{process.pid}/task").glob("*/children") for pid in file.read_text().split()
    ]
    return [int(pid) for pid in children if b"spawn_main" in Path(f"/proc/{pid}/cmdline").read_bytes()]


def has_ended(pid):
    try:
        return ") Z " in Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return True


def test_the_grid_example_gives_a_row_for_each_run_and_a_page_with_intervals(surreal, tmp_path, repository):
    shrunk = ["map=town:2", "duration_s=5", "sweep.seeds=[1,2]", "sweep.grid.vehicles=[4,8]", "measure_humanness=false"]
    flags = [word for one in shrunk for word in ("--set", one)]
    surreal("sweep", repository / "configs" / "grid.toml", "--out", "out", "--workers", 2, *flags)
    rows = rows_in(tmp_path)
    assert [(row["seed"], row["vehicles"], row["fleet.guard"]) for row in rows] == [
        (seed, vehicles, guard) for seed in "12" for vehicles in "48" for guard in ("true", "false")
    ]
    for row in rows:
        summary = json.loads((tmp_path / "out" / "runs" / row["run"] / "summary.json").read_bytes())
        assert summary["drivers"] == int(row["vehicles"])
        assert float(row["vehicle_km"]) == pytest.approx(summary["vehicle_km"], rel=0.02)
    assert rows[0]["vehicle_km"] != rows[4]["vehicle_km"]
    page = (tmp_path / "out" / "report.html").read_text("utf-8")
    assert "8 of 8 runs are complete" in page and "<svg" in page and " to " in page


def test_the_ablation_runs_and_asks_each_prompt_once(surreal, tmp_path, repository):
    shrunk = ["map=town:2", "vehicles=6", "walkers=4", "rounds=2", "duration_s=8", "measure_humanness=false"]
    shrunk += ["sweep.seeds=[1]", "sweep.skip_rounds=1", "llm.simulated.latency_s=0"]
    flags = [word for one in shrunk for word in ("--set", one)]
    surreal("sweep", repository / "configs" / "ablation.toml", "--llm", "simulated", "--out", "out", *flags)
    rows = {row["arm"]: row for row in rows_in(tmp_path)}
    assert [float(row["model_share"]) > 0.9 for row in rows.values()] == [True] * 5 + [False]
    assert float(rows["bare"]["vehicle_h"]) * 3600 == pytest.approx(4 * 8, rel=0.02)  # the experts, in round 2
    assert int(rows["guard"]["shared_answers"]) > int(rows["guard"]["requests"])
    keys = [json.loads(line)["key"] for line in (tmp_path / "out" / "answers.jsonl").read_text().split("\n") if line]
    assert len(set(keys)) == len(keys) > 10
    assert sum(int(row["requests"]) for row in rows.values()) <= len(keys) + 10  # a check and a last one for each
    page = (tmp_path / "out" / "report.html").read_text("utf-8")
    assert all(words in page for words in ("not a language model", "inconclusive", "Paper: collisions per km"))


@pytest.mark.skipif(sys.platform != "linux", reason="finds the worker in /proc")
def test_a_killed_worker_or_sweep_repeats_no_finished_run(start, surreal, configure, tmp_path, eventually):
    arguments = configure(
        NO_MODEL.replace("lockstep", "realtime") + "duration_s = 1.5\nsweep = { seeds = [1, 2, 3], workers = 1 }"
    )
    out, running = tmp_path / "out", start(*arguments)
    eventually(lambda: list(out.glob("runs/*seed2/run.json")))
    os.kill(*workers_of(running.process), signal.SIGKILL)
    running.wait_for("seed2 died")
    eventually(lambda: list(out.glob("runs/*seed3/run.json")))
    [worker] = workers_of(running.process)
    running.process.kill()
    eventually(lambda: has_ended(worker))
    finished = {file: file.stat().st_mtime_ns for file in out.glob("runs/*seed[12]/summary.json")}
    assert "1 of 3 runs to do" in surreal(*arguments).stdout
    assert len(finished) == 2 and all(file.stat().st_mtime_ns == when for file, when in finished.items())
    assert [row["status"] for row in rows_in(tmp_path)] == ["complete"] * 3
    assert sorted(folder.name[-10:] for folder in (out / "unfinished").iterdir()) == ["seed2-try1", "seed3-try1"]


def test_a_stress_suite_is_swept_and_a_run_that_fails_or_kills_its_worker_stops_no_other(surreal, configure, tmp_path):
    policies = {"broken": "1 / 0", "deadly": "import os; os._exit(9)", "parked": "def policy(_): return -1.0, 0.0"}
    for name, text in policies.items():
        (tmp_path / f"{name}.py").write_text(text)
    grid = f"grid.stack.policy = {[f'{name}.py' for name in policies]}"
    arguments = configure(NO_MODEL + f"duration_s = 3\nbriefs = []\n[sweep]\nstress = true\nseeds = [4]\n{grid}")
    assert "tries the failed runs again" in surreal(*arguments, "--workers", 1, status=1).stderr
    broken, deadly, parked = rows_in(tmp_path)
    assert "ZeroDivisionError" in broken["error"] and "worker died" in deadly["error"]
    assert (parked["status"], parked["stress_passed"]) == ("complete", "0")  # it drove too little, which is a finding
    assert (tmp_path / "out" / "runs" / parked["run"] / "stress.html").is_file()


async def test_one_rate_limit_and_one_cap_hold_for_all_workers_and_after_a_resume(surreal, configure, tmp_path):
    per_s, cap_usd, key = 8, 0.25, "a-dummy-key"
    async with simulator(SimulatedOptions(latency_s=0), RULES, key) as served:
        arguments = configure(
            f"{SMALL}duration_s = 100\ndecisions.reuse = 'never'\nsweep = {{ seeds = [1, 2], workers = 2 }}\n"
            f"[llm]\nprovider = 'openai'\nmodel = 'm'\nbase_url = '{served.url}/v1'\napi_key_env = 'DUMMY'\n"
            f"requests_per_s = {per_s}\nmax_spend_usd = {cap_usd}\nat_spend_cap = 'drive_on'\n"
            "prices = { input_usd_per_mtok = 0, output_usd_per_mtok = 100 }"
        )

        def sweep():
            done = surreal(*arguments, status=1, env=os.environ | {"DUMMY": key})
            assert "This sweep is billed" in done.stdout + done.stderr
            return done.stderr

        async def count():
            while True:
                before_s, requests = time.monotonic(), (await served.stats())["requests"]
                counts.append((before_s, requests, time.monotonic()))
                await anyio.sleep(0.25)

        counts = []
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(count)
            assert "spending cap reached" in await anyio.to_thread.run_sync(sweep)
            tasks.cancel_scope.cancel()
        sent = (await served.stats())["requests"]
        assert "spending cap reached" in await anyio.to_thread.run_sync(sweep)
        assert (await served.stats())["requests"] == sent > 3 * per_s
    burst = per_s  # which the bucket holds, and those in flight
    assert all(b[1] - a[1] <= per_s * (b[2] - a[0]) + burst for a in counts for b in counts if b > a)
    assert 0.8 * cap_usd < json.loads((tmp_path / "out" / "spending.json").read_bytes())["spent_usd"] <= cap_usd
    assert not any(key.encode() in file.read_bytes() for file in (tmp_path / "out").rglob("*") if file.is_file())


def test_each_worker_takes_a_server_and_a_dead_server_fails_no_run(start, surreal, configure, tmp_path):
    servers = [start("serve", "--map", "town:2", "--port", 0) for _ in range(3)]
    *alive, dead = (server.wait_for(r"127\.0\.0\.1:\d+")[0] for server in servers)
    servers[-1].end(signal.SIGKILL)
    config = NO_MODEL.replace("lockstep", "realtime").replace('map = "town:2"', "") + "duration_s = 1.5\n"
    done = surreal(*configure(f"{config}sweep = {{ seeds = [1, 2, 3, 4], carla_servers = {[dead, *alive]} }}"))
    assert f"Going on without the server at {dead}" in done.stdout + done.stderr
    manifests = [json.loads(file.read_bytes()) for file in (tmp_path / "out").glob("runs/*/run.json")]
    assert len(manifests) == 4 and {one["config"]["carla"] for one in manifests} == set(alive)


def test_runs_spread_over_both_nodes_of_a_ray_cluster(surreal, configure, tmp_path):
    if not shutil.which("unshare") or subprocess.run([*LOOPBACK_ONLY, "true"], check=False).returncode:
        pytest.skip("Ray listens on every address, so it needs a network namespace with only loopback")
    (tmp_path / "met").mkdir()
    (tmp_path / "meet.py").write_text(MEETING_POLICY)
    arguments = configure(
        f"{SMALL}duration_s = 3\nbriefs = []\nstack.policy = 'meet.py'\n"
        "llm = { provider = 'simulated', simulated.latency_s = 0 }\nsweep = { stress = true, seeds = [1, 2] }"
    )
    private = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    done = surreal(*arguments, before=[*LOOPBACK_ONLY, sys.executable, "-c", ON_A_CLUSTER], env=os.environ | private)
    assert "2 at a time" in done.stdout
    assert {file.name for file in (tmp_path / "met").iterdir()} == {"head", "other"}
    assert [(row["status"], row["model"]) for row in rows_in(tmp_path)] == [
        ("complete", "simulated (not a language model)")
    ] * 2

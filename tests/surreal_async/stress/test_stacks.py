"""Each kind of stack, through the examples, and stacks that fail."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[3] / "examples" / "stress"
LOOPBACK_ONLY = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
# It starts a child, spawns an ego and ticks for a while; then it does what its last argument says.
FAULTY = """
import os, subprocess, sys, time, carla
child = subprocess.Popen([sys.executable, "-c", "import signal as s; s.signal(s.SIGINT, s.SIG_IGN); s.pause()"])
print(os.getpid(), child.pid, file=open("pids", "w"), flush=True)
client = carla.Client("127.0.0.1", int(sys.argv[1]))
client.set_timeout(120)
world = client.get_world()
world.apply_settings(carla.WorldSettings(synchronous_mode=True, fixed_delta_seconds=0.05))
blueprint = world.get_blueprint_library().find("vehicle.audi.tt")
blueprint.set_attribute("role_name", "ego_vehicle")
next(filter(None, (world.try_spawn_actor(blueprint, spot) for spot in world.get_map().get_spawn_points())))
while len(world.get_actors().filter("vehicle.*")) < 4:
    world.tick()
    time.sleep(0.05)
for _ in range(10):
    world.tick()
    time.sleep(0.05)
print("under way", flush=True)
exec(sys.argv[2])
"""


def flags(**settings):
    settings = {"seed": 1, "vehicles": 6, "duration_s": 4, "llm.provider": "none", "briefs": [], **settings}
    settings = {"thresholds.min_ego_km": 0.002, "out": "out", **settings}
    return [word for key, value in settings.items() for word in ("--set", f"{key}={json.dumps(value)}")]


def episodes(folder):
    return json.loads((folder / "out" / "stress.json").read_bytes())["episodes"]


def faulty(folder, then, **settings):
    (folder / "stack.py").write_text(FAULTY)
    command = ["{python}", "stack.py", "{port}", then]
    return ["stress", "--follow", *flags(**{"stack.command": command, "duration_s": 600, **settings})]


def all_ended(folder):
    stats = [Path(f"/proc/{pid}/stat") for pid in (folder / "pids").read_text().split()]
    return all(not stat.exists() or ") Z " in stat.read_text() for stat in stats)


def test_the_policy_example_passes(surreal, tmp_path):
    done = surreal("stress", *flags(**{"stack.policy": str(EXAMPLES / "policy.py"), "duration_s": 20}))
    assert "Under test: the policy in policy.py" in done.stdout and episodes(tmp_path)[0]["ego_km"] > 0.02


def test_the_gymnasium_example_drives():
    command = [sys.executable, EXAMPLES / "gym_loop.py", "simulated", "5"]
    assert "The ego drove 0.0" in subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_a_command_gets_a_server_of_its_own(surreal, tmp_path):
    surreal("stress", EXAMPLES / "lane_keeper.toml", "--map", "town:2", *flags())
    assert episodes(tmp_path)[0]["sim_s"] == pytest.approx(4, abs=0.1)


def test_a_client_that_runs_already_is_tested_and_left_alone(surreal, server, tmp_path):
    with subprocess.Popen([sys.executable, EXAMPLES / "lane_keeper.py", "127.0.0.1", str(server.port)]) as client:
        try:
            surreal("stress", "--carla", server.address, *flags(duration_s=2, **{"thresholds.min_ego_km": 0}))
            assert client.poll() is None and episodes(tmp_path)[0]["ego_id"]
        finally:
            client.kill()


def test_traffic_managers_autopilot_owns_the_clock(surreal, tmp_path):
    if not shutil.which("unshare") or subprocess.run([*LOOPBACK_ONLY, "true"], check=False).returncode:
        pytest.skip("Traffic Manager listens on every interface, and there is no network namespace to keep it in")
    arguments = ("stress", EXAMPLES / "autopilot.toml", "--map", "town:2", "--set", "stack.timeout_s=45", *flags())
    try:
        surreal(*arguments, before=LOOPBACK_ONLY)
    except AssertionError as failure:  # on a busy machine Traffic Manager can miss its own wake-up
        assert "no frame came" in str(failure)
        shutil.rmtree(tmp_path / "out")
        surreal(*arguments, before=LOOPBACK_ONLY)
    assert episodes(tmp_path)[0]["frames_missed"] is not None


def test_a_stack_that_crashes_fails_and_leaves_no_child(surreal, tmp_path, eventually):
    done = surreal(*faulty(tmp_path, "os._exit(3)", map="town:2"), status=1)
    assert "FAIL  ran_to_the_end: seed 1: the stack exited with status 3; see seed-1.stack.log" in done.stdout
    assert "under way" in (tmp_path / "out" / "seed-1.stack.log").read_text()
    eventually(lambda: all_ended(tmp_path))


def test_a_stack_that_hangs_is_given_up_and_leaves_no_child_and_never_saw_our_key(surreal, tmp_path, eventually):
    (tmp_path / "stack.py").write_text(
        FAULTY.partition("client =")[0] + "print(os.environ, flush=True); time.sleep(600)"
    )
    settings = {"stack.command": ["{python}", "stack.py"], "stack.timeout_s": 4, "map": "town:2"}
    env = os.environ | {"MODEL_KEY": "dummy-secret", "ROS_DOMAIN_ID": "7"}
    done = surreal("stress", *flags(**settings, **{"llm.api_key_env": "MODEL_KEY"}), status=1, env=env)
    output = (tmp_path / "out" / "seed-1.stack.log").read_text()
    assert "ROS_DOMAIN_ID" in output and "dummy-secret" not in output
    assert "no actor with the role hero or ego_vehicle came within 4 s" in done.stderr
    eventually(lambda: all_ended(tmp_path))


def test_killing_the_test_ends_the_stack(start, tmp_path, eventually):
    running, log = start(*faulty(tmp_path, "time.sleep(600)", map="town:2")), tmp_path / "out" / "seed-1.stack.log"
    eventually(lambda: log.exists() and "under way" in log.read_text())
    os.kill(running.process.pid, signal.SIGKILL)
    eventually(lambda: all_ended(tmp_path))


def test_an_ego_left_from_the_last_seed_is_not_mistaken_for_the_next(surreal, server, tmp_path):
    arguments = faulty(tmp_path, "os._exit(0)", carla=server.address, seeds=[1, 2])
    surreal(*arguments, status=1)
    assert [episode["problem"] for episode in episodes(tmp_path)] == [
        None,
        "the stack left its last ego on the server; it must destroy it on SIGINT",
    ]


def test_a_misspelt_key_is_one_line_and_status_2(surreal, tmp_path):
    (tmp_path / "suite.toml").write_text(surreal("stress", "--print-suite").stdout.replace("rest_s", "rests"))
    (line,) = surreal("stress", "suite.toml", status=2).stderr.splitlines()
    assert "rests" in line

"""Runs on `surreal serve` through the official client: as the clock's owner, as a follower, and as a guest."""

import csv
import signal
import socket
import subprocess
import sys
import time

import carla
import pandas as pd
import pytest

from surreal_async import BadInput, Run, SurrealError, Traffic

QUICK = ["--vehicles", 10, "--set", "walkers=2", "--set", "measure_humanness=false", "--out", "run"]
RULES = ["--llm", "simulated", "--set", "llm.simulated.latency_s=0.02"]


@pytest.fixture
def client(server):
    client = carla.Client("127.0.0.1", server.port)
    client.set_timeout(30)
    client.get_world().wait_for_tick()
    return client


def own_the_clock(client, step_s=0.05):
    world = client.get_world()
    world.apply_settings(carla.WorldSettings(synchronous_mode=True, fixed_delta_seconds=step_s))
    return world


def spawn_car(world, role="hero"):
    blueprint = world.get_blueprint_library().find("vehicle.tesla.model3")
    blueprint.set_attribute("role_name", role)
    return next(filter(None, (world.try_spawn_actor(blueprint, spot) for spot in world.get_map().get_spawn_points())))


def roles(world):
    advance = world.tick if world.get_settings().synchronous_mode else world.wait_for_tick
    advance()
    advance()
    movers = [actor for actor in world.get_actors() if actor.type_id.startswith(("vehicle.", "walker."))]
    return [actor.attributes["role_name"] for actor in movers]


def tick_for(world, sim_s, times_real_time):
    step_s = world.get_settings().fixed_delta_seconds
    for _ in range(round(sim_s / step_s)):
        world.tick()
        time.sleep(step_s / times_real_time)


def test_as_owner_we_drive_and_leave_the_server_as_it_was(surreal, server, client, tmp_path):
    world = client.get_world()
    hero = spawn_car(world)
    lengths = ["--duration", 5, "--rounds", 2, "--clock", "lockstep"]
    surreal("run", "--carla", server.address, *QUICK, *RULES, *lengths)
    run, rows = Run(tmp_path / "run"), pd.read_parquet(tmp_path / "run/trajectories")
    assert (run.info["status"], run.info["world"], run.summary["ticks"]["count"]) == ("complete", "carla", 200)
    assert run.summary["rounds"][1]["model_share"] > 0.9 and run.summary["mean_speed_kmh"] > 5
    assert set(rows[~rows.ours].actor_id) == {hero.id} == set(rows[rows.ego].actor_id)
    assert not world.get_settings().synchronous_mode and roles(world) == ["hero"]
    assert "only embedded runs replay" in surreal("replay", "run", status=2).stderr


def test_a_second_ticker_is_reported_and_ctrl_c_tidies_up(start, server, client, tmp_path):
    running = start("run", "--carla", server.address, *QUICK, "--llm", "none", "--duration", 0.5, "--rounds", 0)
    running.wait_for("Round 1 ended")
    client.get_world().tick()
    running.wait_for("another client is ticking")
    assert running.end(signal.SIGINT, signal.SIGINT) == 130
    assert Run(tmp_path / "run").summary["foreign_ticks"] == 1
    assert not client.get_world().get_settings().synchronous_mode and roles(client.get_world()) == []


def test_sigterm_ends_a_server_whose_clients_come_and_go(server):
    for _ in range(50):
        socket.create_connection(("127.0.0.1", server.port)).close()
    assert server.end(signal.SIGTERM) == 130 and "Traceback" not in server.output


def test_what_a_killed_run_left_can_be_cleared(surreal, start, server, client):
    spawn_car(client.get_world())
    running = start("run", "--carla", server.address, *QUICK, "--llm", "none", "--duration", 0.2, "--rounds", 0)
    running.wait_for("Round 1 ended")
    running.end(signal.SIGKILL)
    assert "Removed 12 actors" in surreal("clear", "--carla", server.address, "--unfreeze").stdout
    assert not client.get_world().get_settings().synchronous_mode and roles(client.get_world()) == ["hero"]


@pytest.mark.parametrize("mode", [[], ["--follow"]], ids=["owner", "follower"])
def test_a_dead_server_ends_the_run_with_its_folder_whole(start, server, tmp_path, mode):
    lengths = ["--duration", 0.3, "--rounds", 0, "--set", "carla_client.timeout_s=1"]
    running = start("run", "--carla", server.address, *mode, *QUICK, "--llm", "none", *lengths)
    running.wait_for("Round 1 ended")
    server.end(signal.SIGKILL)
    assert running.end() == 1 and "is it still running?" in running.output and "Traceback" not in running.output
    run = Run(tmp_path / "run")
    assert (
        run.info["status"] == "failed" and len(set(run.trajectories(["tick"])["tick"])) == run.summary["ticks"]["count"]
    )


def test_a_follower_keeps_to_its_owners_time_however_that_runs(start, server, client, tmp_path):
    world = own_the_clock(client, step_s=0.1)
    running = start("run", "--carla", server.address, "--follow", *QUICK, *RULES)
    running.wait_for("until stopped")
    first_frame = world.tick()
    tick_for(world, 6, times_real_time=3)
    tick_for(world, 0.2, times_real_time=0.1)
    paused_at_s, frame = time.time(), world.get_snapshot().frame
    time.sleep(2)
    resumed_at_s = time.time()
    assert world.tick() == frame + 1 == first_frame + 63
    tick_for(world, 1, times_real_time=3)
    assert running.end(signal.SIGTERM) == 130

    run = Run(tmp_path / "run")
    summary, frames = run.summary, run.trajectories(["frame"])["frame"].unique().to_pylist()
    assert summary["frames_missed"] == frames[-1] - frames[0] + 1 - len(frames) < 10
    assert summary["model_share"] > 0.8 and summary["mean_speed_kmh"] > 5
    assert not [one for one in run.decisions() if paused_at_s < one.get("wall_s", 0) < resumed_at_s]
    assert world.get_settings().fixed_delta_seconds == pytest.approx(0.1) and roles(world) == []


def test_a_follower_waits_for_the_ego_and_fills_each_new_map(start, server, client, tmp_path):
    options = ["--set", "wait_for_ego=true", "--set", "measure_humanness=true"]
    running = start("run", "--carla", server.address, "--follow", *QUICK, *RULES, *options)
    for episode in range(2):
        running.wait_for("Waiting for an actor")
        world = own_the_clock(client)
        assert roles(world) == []
        spawn_car(world)
        world.tick()
        running.wait_for("until stopped")
        tick_for(world, 1, times_real_time=3)
        assert roles(world).count("surreal") == 12
        if episode == 0:
            client.reload_world()
    assert running.end(signal.SIGINT) == 130
    runs = [Run(tmp_path / "run"), Run(tmp_path / "run/episode-002")]
    assert [(run.info["status"], run.summary["drivers"]) for run in runs] == [("complete", 10), ("interrupted", 10)]
    assert "distance_to_humans" in runs[0].summary


def test_traffic_takes_orders_in_a_synchronous_script(client, tmp_path):
    world = own_the_clock(client)
    mine, llm = spawn_car(world, role="mine"), {"provider": "simulated", "simulated": {"latency_s": 0}}

    def drive(ticks):
        for _ in range(ticks):
            frames.append(world.tick())
            traffic.step()

    frames = []
    with Traffic(client, vehicles=6, walkers=0, llm=llm, clock="lockstep", out=tmp_path / "run") as traffic:
        traffic.adopt(mine, persona="Novice")
        drive(1)
        slow, told, victim = [car for car in traffic.cars if car != mine.id][:3]
        traffic.set_trait(slow, "speed_kmh", 5)
        traffic.set_persona(told, "aggressive")
        traffic.instruct(told, "Hurry.")
        traffic.set_route(mine, [world.get_map().get_spawn_points()[5].location])
        spot = world.get_map().get_spawn_points()[7]
        traffic.set_route(told, [spot, world.get_map().get_waypoint(spot.location), (spot.location.x, spot.location.y)])
        for mistake in (
            lambda: traffic.instruct(told, None),
            lambda: traffic.adopt(None),
            lambda: traffic.set_trait(told, "speed_kmh", "fast"),
            lambda: traffic.set_route(told, (1.0, 2.0)),
            lambda: Traffic(world),
        ):
            with pytest.raises(BadInput):
                mistake()
        traffic.change_lane(mine, "left")
        with pytest.raises(BadInput, match="did you mean 'expert'"):
            traffic.set_persona(told, "expret")
        drive(60)
        client.apply_batch_sync([carla.command.DestroyActor(victim)])
        drive(100)
    run, rows = Run(traffic.folder), pd.read_parquet(traffic.folder / "trajectories")
    assert run.info["status"] == "complete" and rows.frame.unique().tolist() == frames
    fastest_mps = rows.groupby("actor_id").speed_mps.max()
    assert fastest_mps[mine.id] > 3 and fastest_mps[slow] < 2.5
    assert {(one["persona"], one["instruction"]) for one in run.decisions() if one["driver_id"] == told} >= {
        ("aggressive", "Hurry.")
    }
    assert [event["actor_id"] for event in run.events("vanished")] == [victim]
    assert rows[rows.frame == frames[-1]].source.isin(["fresh", "reused"]).mean() > 0.8
    assert traffic.summary() == run.summary and roles(world) == ["mine"]
    with pytest.raises(SurrealError, match="not running"):
        traffic.step()


@pytest.mark.parametrize(
    ("leave", "error", "status"),
    [
        (lambda: 1 / 0, ZeroDivisionError, "failed"),
        (lambda: signal.raise_signal(signal.SIGTERM), KeyboardInterrupt, "interrupted"),
        (sys.exit, SystemExit, "complete"),
    ],
)
def test_however_the_script_leaves_our_cars_go(client, tmp_path, leave, error, status):
    world = own_the_clock(client)
    with pytest.raises(error), Traffic(client, vehicles=3, llm="none", out=tmp_path / "run") as traffic:
        world.tick()
        traffic.step()
        leave()
    assert Run(tmp_path / "run").info["status"] == status and roles(world) == []


def test_the_manuals_script_fills_the_town_with_its_mix(server, repository, tmp_path):
    script = (repository / "docs/api.md").read_text(encoding="utf-8").split("```python")[1].split("```")[0]
    script = script.replace("2000", str(server.port)).replace("range(200)", "range(20)")
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "Counter({'expert': 30, 'novice': 10})\n", done.stderr


@pytest.mark.parametrize(
    "script", [["sync_fleet.py"], ["camera.py", "--sensor", "sensor.other.gnss"]], ids=lambda s: s[0]
)
def test_the_example_scripts_run(repository, server, client, tmp_path, script):
    arguments = [*script[1:], "--port", str(server.port), "--llm", "none", "--ticks", "40"]
    subprocess.run([sys.executable, repository / "examples" / script[0], *arguments], cwd=tmp_path, check=True)
    (folder,) = (tmp_path / "runs").iterdir()
    assert Run(folder).info["status"] == "complete" and roles(client.get_world()) == []
    if script[0] == "camera.py":
        with (folder / "sensor.csv").open() as file:
            joined = list(csv.DictReader(file))
        assert len(joined) == 40 and all(f"frame={row['frame']}," in row["reading"] for row in joined)

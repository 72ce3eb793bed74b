"""Whole runs on the embedded world, through the real command."""

import json
import os
import pty
import subprocess
import sys

import pandas as pd
import pytest

from surreal_async import Run

LOCKSTEP = ["--clock", "lockstep", "--out", "run"]
QUICK_RULES = ["--llm", "simulated", "--set", "llm.simulated.latency_s=0", "--set", "llm.simulated.chunks=1"]


def always(action):
    return [*QUICK_RULES, "--set", f"llm.simulated.settings.always={action}"]


def test_a_run_without_a_model_writes_a_whole_folder(surreal, tmp_path):
    done = surreal("run", "--llm", "none", "--duration", 20, *LOCKSTEP)
    run, rows = Run(tmp_path / "run"), pd.read_parquet(tmp_path / "run/trajectories")
    summary = run.summary
    assert sorted(path.name for path in run.folder.iterdir() if path.name != "report.html") == [
        *("decisions.jsonl", "events.jsonl", "guidelines.json", "inputs.jsonl", "map.xodr", "run.json"),
        *("summary.json", "trajectories"),
    ]
    assert (run.info["status"], run.info["config"]["map"]) == ("complete", "town")
    assert [one["ticks"]["count"] for one in summary["rounds"]] == [400, 400]
    assert rows.groupby("tick").size().tolist() == [38] * 800 and rows.t_s.is_monotonic_increasing
    cars = rows[rows.kind == "vehicle"]
    assert cars.ours.all() and set(cars.source) == {"default"} and cars.lamps.any()
    assert summary["mean_speed_kmh"] == pytest.approx(cars.speed_mps.mean() * 3.6, rel=0.01)
    assert (summary["model_share"], summary["sources"]["default"], summary["collisions"]) == (0, 1, 0)
    assert summary["distance_to_humans"]["features"]
    assert {event["state"] for event in run.events("light")} == {"red", "yellow", "green"}
    assert "Round 2 ended" in done.stdout and "\x1b" not in done.stdout


def test_a_model_that_always_says_stop_stops_the_fleet(surreal, small, tmp_path):
    done = surreal("run", *small, *always("stop"), "--duration", 10, *LOCKSTEP)
    rows = pd.read_parquet(tmp_path / "run/trajectories").query("kind == 'vehicle' and t_s > 4")
    assert rows.speed_mps.max() < 0.1 and set(rows.action) == {"stop"}
    shares = [line for line in done.stdout.splitlines() if "model_share" in line]
    assert shares and all("fresh" in line and "not a language model" in line for line in shares)
    assert Run(tmp_path / "run").summary["llm"]["is_language_model"] is False


@pytest.mark.parametrize("guard", [True, False])
def test_a_model_that_always_speeds_up_crashes_only_without_the_guard(surreal, small, tmp_path, guard):
    surreal("run", *small, *always("speed_up"), "--vehicles", 25, "--set", f"fleet.guard={guard}", *LOCKSTEP)
    summary = Run(tmp_path / "run").summary
    assert summary["actions"]["speed_up"] > 0.8
    assert (summary["collisions"] == 0 and summary["overrides"] > 0) if guard else summary["collisions"] > 0


def test_lockstep_repeats_itself_and_the_coach_reviews_between_rounds(surreal, small, tmp_path):
    for out, latency_s in (("a", 0), ("b", 0.01)):
        timing = ["--rounds", 2, "--duration", 10, "--set", f"llm.simulated.latency_s={latency_s}"]
        surreal("run", *small, *QUICK_RULES, *timing, "--clock", "lockstep", "--out", out)
    first, second = Run(tmp_path / "a"), Run(tmp_path / "b")
    assert first.trajectories().to_pandas().equals(second.trajectories().to_pandas())
    steps = [(event["type"], event["tick"]) for event in first.events("round", "review")]
    assert steps[:4] == [("round", 0), ("round", 199), ("review", 199), ("round", 199)]
    assert next(first.events("review"))["status"] == "reviewed"

    surreal("coach", "a", *QUICK_RULES, "--out", "learned.json")
    assert json.loads((tmp_path / "learned.json").read_text())["rounds"][-1]["review"]["status"] == "reviewed"


def test_real_time_drives_through_an_outage_and_replays_exactly(surreal, small, tmp_path):
    outage = [
        *("--llm", "simulated", "--set", "llm.simulated.latency_s=0.1", "--set", "decisions.reuse=never"),
        *("--set", 'llm.simulated.faults=[{kind = "hang", from_s = 2, until_s = 4}]'),
        *("--set", "decisions.interval_s=0.5", "--set", "decisions.budget_s=0.5", "--set", "coach.enabled=false"),
    ]
    surreal("run", *small, *outage, "--duration", 1, "--rounds", 8, "--out", "run")
    summary = Run(tmp_path / "run").summary
    shares = [one["model_share"] for one in summary["rounds"]]
    assert shares[1] > 0.7 and min(shares[2:5]) < 0.3 and shares[-1] > 0.7, shares
    assert all(one["mean_speed_kmh"] > 5 for one in summary["rounds"][2:])
    assert summary["ticks"]["count"] == 160 and 7.9 < summary["ticks"]["wall_s"] < 10

    done = surreal("replay", "run", "--out", "again")
    again = Run(tmp_path / "again")
    assert again.trajectories().to_pandas().equals(Run(tmp_path / "run").trajectories().to_pandas())
    assert [one["model_share"] for one in again.summary["rounds"]] == shares and "on all 160 ticks" in done.stdout

    (tmp_path / "run/inputs.jsonl").write_text("")
    assert "differs" in surreal("replay", "run", "--out", "tampered", status=1).stderr


def test_a_paid_run_says_how_long_its_cap_lasts_and_stops_there(surreal, small, tmp_path):
    prices = ["--set", "llm.prices={input_usd_per_mtok = 1, output_usd_per_mtok = 5}"]
    done = surreal("run", *small, *QUICK_RULES, *prices, "--set", "llm.max_spend_usd=0.02", *LOCKSTEP, status=1)
    run = Run(tmp_path / "run")
    assert "should last about" in done.stdout and "llm.max_spend_usd" in done.stderr
    assert run.info["status"] == "failed" and 0 < run.summary["cost_usd"] <= 0.02 and run.summary["sim_s"] < 60


def test_a_run_in_which_the_model_answered_nothing_fails_and_keeps_its_secret(surreal, small, tmp_path):
    babble = ["--set", 'llm.simulated.faults=[{kind = "babble"}]', "--set", "llm.headers.x-token=hunter2"]
    babble += ["--set", "llm.extra_body.user=hunter2"]
    done = surreal("run", *small, *QUICK_RULES, *babble, "--duration", 4, *LOCKSTEP, status=1)
    assert "no usable answer" in done.stderr and Run(tmp_path / "run").info["status"] == "failed"
    written = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert b"hunter2" not in written + (done.stdout + done.stderr).encode()


def test_a_terminal_gets_a_live_status_in_which_names_stay_text(small, tmp_path):
    ours, theirs = pty.openpty()
    arguments = [*small, "--llm", "none", "--duration", "1.2", "--out", "[red]x\x1b]0;title\a"]
    command, shown = [sys.executable, "-m", "surreal_async", "run", *arguments], b""
    with subprocess.Popen(command, cwd=tmp_path, stdout=theirs, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(theirs)
        with open(ours, "rb", buffering=0) as terminal, pytest.raises(OSError):  # how a terminal reports its end
            while True:
                shown += terminal.read(4096)
    assert process.returncode == 0 and b"Progress" in shown and b"[red]x" in shown and b"\x1b]0;" not in shown

import csv
import json
import re
import signal
from collections import Counter

import pytest

QUICK = ["profile", "--llm", "simulated", "--map", "town:2", "--duration", 2, "--warm-up", 1, "--out", "out"]
PRICED = ["--set", "llm.prices={input_usd_per_mtok=10, output_usd_per_mtok=50}"]


def read_profile(folder):
    return json.loads((folder / "out" / "profile.json").read_text())


def test_a_profile_finds_the_latency_put_in_and_its_files_agree(surreal, tmp_path):
    done = surreal(*QUICK, "--vehicles", 12, "--budgets", 3, "--set", "llm.simulated.latency_s=1", *PRICED)
    profile, out = read_profile(tmp_path), tmp_path / "out"
    raw, tuned = profile["points"]
    assert (raw["mode"], tuned["mode"]) == ("raw", "tuned")
    assert set(raw["outcomes"]) <= {"fresh", "superseded"} and raw["unsent"] == 0
    medians = [stage["p50"] for stage in raw["latency_ms"].values()]
    assert medians == sorted(medians) and 1000 <= medians[-1] < 2000
    assert raw["action_age_ms"]["p50"] > raw["latency_ms"]["action"]["p50"]
    assert 0 < profile["spending"]["cost_usd"] < 2 * profile["spending"]["estimate_usd"]
    assert done.stdout.index("Nothing is billed") < done.stdout.index("an exam")
    assert "not a language model" in done.stdout and "not a language model" in (out / "profile.html").read_text()
    (exam,) = profile["exams"].values()
    assert exam["score"] > 0.8 > 0.5 > exam["best_constant"]["score"]

    rows = list(csv.DictReader((out / "requests.csv").read_text(encoding="utf-8-sig").splitlines()))
    assert len({row["request_id"] for row in rows}) == len(rows)
    assert sum(row["mode"] == "raw" for row in rows) == raw["decisions"]
    assert all(float(row["t_s"]) >= 1 for row in rows)
    events = json.loads((out / "trace.json").read_text())["traceEvents"]
    kinds = Counter((event["ph"], event["name"]) for event in events)
    assert kinds["X", "tick"] == 80 and kinds["b", "request"] == kinds["e", "request"] == len(rows)
    prompts = [json.loads(line) for line in (out / "prompts.jsonl").read_text().splitlines()]
    assert len(prompts) == len(rows) and all("Scene: " in one["prompt"] for one in prompts)
    assert (out / "runs" / raw["run"] / "report.html").exists()


def test_an_endpoint_that_never_answers_is_a_finding_and_its_requests_stay_in_the_percentiles(surreal, tmp_path):
    hang = 'llm.simulated.faults=[{kind="hang"}]'
    done = surreal(*QUICK, "--vehicles", 8, "--budgets", 0.5, "--modes", "raw", "--exam", 0, "--set", hang)
    (point,) = read_profile(tmp_path)["points"]
    action = point["latency_ms"]["action"]
    assert action["p50"] is None and action["missing"] == action["count"] == point["decisions"] > 0
    assert "no fleet is shown to reach" in done.stdout


def test_models_share_one_cap_and_what_was_measured_before_it_is_kept(surreal, tmp_path):
    flags = [*QUICK, "--llm", "simulated:b", "--vehicles", 1, "--budgets", 0.2, "--modes", "raw", "--exam", 12, *PRICED]
    flags += ["--set", "llm.simulated.latency_s=0"]
    surreal(*flags, "--out", "whole")
    cap_usd = 0.8 * json.loads((tmp_path / "whole" / "profile.json").read_text())["spending"]["cost_usd"]
    done = surreal(*flags, "--set", f"llm.max_spend_usd={cap_usd}", status=1)
    profile = read_profile(tmp_path)
    assert "spending cap" in done.stderr and "spending cap" in profile["stopped"]
    assert profile["spending"]["cost_usd"] <= cap_usd and profile["exams"]


def test_an_estimate_minds_the_rate_limit_and_writes_nothing(surreal, tmp_path):
    def estimate_usd(per_s):
        flags = ["--vehicles", 40, "--exam", 0, "--estimate", "--set", f"llm.requests_per_s={per_s}"]
        return float(re.search(r"costs about \$([\d.]+);", surreal(*QUICK, *flags, *PRICED).stdout)[1])

    assert estimate_usd(10) == pytest.approx(2 * estimate_usd(5), rel=0.02)
    assert not (tmp_path / "out").exists()


def test_an_interrupted_profile_keeps_its_finished_fleets(start, tmp_path):
    running = start(*QUICK, "--vehicles", "3,4,5", "--budgets", 1, "--exam", 0)
    running.wait_for("3 cars, raw")
    assert running.end(signal.SIGINT) == 130
    profile = read_profile(tmp_path)
    assert profile["stopped"] == "interrupted" and 1 <= len(profile["points"]) < 6


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--vehicles", "10,many"], "--vehicles"),
        (["--vehicles", "9000"], "holds at most"),
        (["--budgets", "nan"], "--budgets"),
        (["--modes", "row"], "did you mean raw"),
        (["--llm", "none"], "no endpoint"),
        (["--llm", "anthropic", "--llm", "openai:x", "--base-url", "http://127.0.0.1:1/v1"], "one provider"),
    ],
)
def test_bad_input_gets_one_line(surreal, tmp_path, flags, cause):
    (line,) = surreal(*QUICK, *flags, status=2).stderr.splitlines()
    assert cause in line and not (tmp_path / "out").exists()

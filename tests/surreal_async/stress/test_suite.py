"""Whole suites in the embedded world: provoking the ego, and what is left to read."""

import json
import math
from pathlib import Path
from xml.etree import ElementTree

import anyio
import numpy as np
import pytest
import scenariogeneration
import xmlschema
from gymnasium.utils.env_checker import check_env

from surreal_async import BadInput, Run, StressEnv
from surreal_async.stress.loading import load_suite
from surreal_async.stress.options import Thresholds
from surreal_async.stress.results import as_junit, gather_results
from surreal_async.stress.running import Trial, run_suite

HOSTILE = '<script>alert(1)</script> ]]> &amp; \x1b[2J \x00 "quoted"'
QUICK = ["llm.provider=simulated", "llm.simulated.latency_s=0", "seed=1"]
BLIND = """
import math
def policy(observation):
    ahead_m, aside_m = observation["route"][3]
    return 0.4 * (9 - observation["speed"][0]), math.atan2(aside_m, ahead_m)
"""


@pytest.fixture(scope="module")
def crashed(tmp_path_factory):
    """The folder and results of a policy that brakes for nothing, under a brief with hostile words."""

    folder, words = tmp_path_factory.mktemp("stress"), json.dumps(HOSTILE)
    (folder / "blind.py").write_text(BLIND)
    (folder / "suite.toml").write_text(
        'map = "town:2"\nvehicles = 30\nduration_s = 40\nout = "out"\n[stack]\npolicy = "blind.py"\n'
        f'[[briefs]]\nkind = "nearby"\nname = {words}\ntext = {words}\nrest_s = 0\nfor_s = 40\n'
    )
    return folder / "out", anyio.run(run_suite, load_suite(folder / "suite.toml", (), QUICK))


def test_a_policy_that_never_brakes_fails_and_is_told_why(crashed):
    folder, results = crashed
    assert json.loads((folder / "stress.json").read_bytes()) == results
    assert not results["passed"] and results["stack"] == "the policy in blind.py"
    incidents = results["episodes"][0]["incidents"]
    crash = next(one for one in incidents if one["contact"] and one["at_fault"] == "ego" and one["said"])
    assert crash["impact_mps"] > 1 and crash["avoidable"] and crash["response"]["braked_after_s"] is None
    assert {said["driver_id"] for said in crash["said"]} == {crash["other_id"]}
    assert f"report.html#t={crash['t_s'] - 3:.2f}&amp;car={crash['actor_id']}" in (folder / "stress.html").read_text()
    failure = ElementTree.parse(folder / "junit.xml").find(".//testcase[@name='max_at_fault_contacts']/failure")
    assert crash["why"] in failure.text and "did not brake" in failure.text


def test_hostile_words_stay_text(crashed):
    folder, results = crashed
    assert results["briefs"][0]["name"] == HOSTILE and results["briefs"][0]["given"]
    assert "<script" not in (folder / "stress.html").read_text()
    episode = results["episodes"][0] | {"problem": HOSTILE}
    junit = ElementTree.fromstring(as_junit(gather_results(load_suite(None, (), ["briefs=[]"]), [episode], True)))
    assert "<script>alert(1)</script> ]]> &amp;" in junit.find(".//failure").get("message")


def test_each_incident_is_a_valid_scenario_that_passes_through_its_place(crashed):
    folder, results = crashed
    schema = xmlschema.XMLSchema(Path(scenariogeneration.__file__).parents[1] / "schemas" / "OpenSCENARIO_1_0.xsd")
    incidents = [one for one in results["episodes"][0]["incidents"] if one["scenario"]]
    assert incidents
    for incident in incidents[:3]:
        scenario = ElementTree.parse(folder / "seed-1" / incident["scenario"])
        schema.validate(scenario)
        assert (folder / "seed-1" / scenario.find(".//LogicFile").get("filepath")).is_file()
        places = [(float(at.get("x")), -float(at.get("y"))) for at in scenario.find(".//Story").iter("WorldPosition")]
        assert min(math.dist(place, (incident["x_m"], incident["y_m"])) for place in places) < 1


@pytest.mark.parametrize("name", Thresholds.model_fields)
def test_a_threshold_is_met_at_its_limit_and_missed_beyond_it(crashed, name):
    (episode,), value = crashed[1]["episodes"], crashed[1]["totals"][name[4:]]
    for limit, passes in ((value, True), (value + (1 if name.startswith("min") else -1), False)):
        thresholds = Thresholds.model_construct(**dict.fromkeys(Thresholds.model_fields) | {name: limit})
        suite = load_suite(None).model_copy(update={"thresholds": thresholds})
        results = gather_results(suite, [episode | {"problem": None}], complete=True)
        assert results["passed"] == passes
        assert ElementTree.fromstring(as_junit(results)).get("failures") == str(int(not passes))


async def test_traffic_stays_dense_and_nobody_comes_or_goes_in_the_egos_sight(tmp_path):
    results = await run_suite(load_suite(None, [("out", tmp_path, "")], [*QUICK, "vehicles=50", "duration_s=70"]))
    (episode,), run = results["episodes"], Run(tmp_path / "seed-1")
    assert any(one["came_off"] for one in episode["attempts"] if one["brief"] == "careless_walker")
    assert episode["cars_near_ego"] > 5 and len(list(run.events("relocation"))) > 20
    rows = run.trajectories(["tick", "actor_id", "x_m", "y_m"]).to_pandas()
    x_m, y_m = (rows.pivot(index="tick", columns="actor_id", values=name) for name in ("x_m", "y_m"))
    places = x_m + 1j * y_m
    near = np.abs(places.to_numpy() - places[[episode["ego_id"]]].to_numpy()) < 48
    jumped = ~(np.abs(np.diff(places.to_numpy(), axis=0)) < 2)  # NaN too, for one that came or went
    assert not (jumped & (near[1:] | near[:-1])).any()


async def test_a_policy_that_raises_fails_the_test_and_leaves_its_traceback(tmp_path):
    (tmp_path / "p.py").write_text("def policy(observation):\n    return observation['lidar']\n")
    settings = ["llm.provider=none", "briefs=[]", "seed=1", f"stack.policy={tmp_path}/p.py", f"out={tmp_path}/out"]
    results = await run_suite(load_suite(None, (), settings))
    assert not results["passed"]
    assert "KeyError: 'lidar'; see seed-1.stack.log" in results["checks"][0]["detail"]
    assert 'p.py", line 2' in (tmp_path / "out" / "seed-1.stack.log").read_text()


async def test_a_model_that_stops_answering_is_no_pass(tmp_path):
    prices = ["llm.prices.input_usd_per_mtok=1", "llm.prices.output_usd_per_mtok=1", "llm.max_spend_usd=0.05"]
    settings = [*QUICK, *prices, "llm.at_spend_cap=drive_on", "duration_s=15", "vehicles=20", f"out={tmp_path}"]
    results = await run_suite(load_suite(None, (), settings))
    assert "the model stopped answering" in results["checks"][0]["detail"] and not results["passed"]


def test_the_environment_passes_gymnasiums_check():
    with StressEnv(llm="none", briefs=[{"kind": "careless_walker"}], map="town:2", vehicles=8) as env:
        check_env(env, skip_render_check=True)


def test_a_suite_from_windows_reads_the_same(tmp_path):
    text = '[[briefs]]\nkind = "cut_in"\ntext = "Déboîte."\n'
    (tmp_path / "a.toml").write_text(text, encoding="utf-8")
    (tmp_path / "b.toml").write_text(text.replace("cut_in", "Cut-in"), encoding="utf-8-sig", newline="\r\n")
    assert load_suite(tmp_path / "a.toml") == load_suite(tmp_path / "b.toml")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[thresholds]\nmax_contact = 1", "max_contacts"),
        ('[[briefs]]\nkind = "cut_in"', "needs a `text`"),
        ('[[briefs]]\nkind = "cutin"\ntext = "Go."', "cut_in"),
        ('[[briefs]]\nkind = "careless_walker"\ntext = "Crawl."', "no model"),
        ('[stack]\ncommand = "python stack.py"', "as a list"),
        ('[stack]\ncommand = ["no-such-program"]', "no program"),
        ('[stack]\npolicy = "missing.py"', "no file"),
        ('[llm]\nprovider = "none"', "need a model"),
        ("seeds = [1, 1]", "twice"),
        ("follow = true", "stack.command"),
    ],
)
def test_a_bad_suite_is_refused_before_anything_starts(tmp_path, text, words):
    (tmp_path / "suite.toml").write_text(text)
    with pytest.raises(BadInput, match=words):
        Trial(load_suite(tmp_path / "suite.toml"))

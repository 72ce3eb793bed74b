import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fleet.agents.files import driver_texts
from fleet.agents.options import PromptOptions
from fleet.agents.prompts import Prompter
from fleet.agents.sense import is_senseless
from fleet.agents.words import wording
from llm_clients.options import LlmOptions
from llm_clients.providers import open_endpoint
from surreal_async.endpoints import RULES
from surreal_async.profile.advice import best_point, recommended
from surreal_async.profile.exam import set_exam, sit_exam
from surreal_async.profile.latency import LEVELS, percentiles
from surreal_async.profile.measure import saturation
from surreal_async.record.spreadsheet import csv_bytes


@settings(derandomize=True, deadline=None)
@given(st.lists(st.none() | st.integers(0, 10_000), min_size=1))
def test_what_never_came_ranks_after_everything_that_did(values):
    found = percentiles(values)
    for name, level in LEVELS.items():
        expected = np.quantile([1e9 if value is None else value for value in values], level, method="inverted_cdf")
        assert found[name] == (None if expected == 1e9 else expected)
    assert (found["count"], found["missing"]) == (len(values), values.count(None))


@pytest.mark.parametrize("preset", ["full", "compact"])
def test_the_exam_holds_no_example_no_repeat_and_no_senseless_right_answer(preset):
    questions = set_exam(Prompter(PromptOptions(preset=preset), {}), 1000, seed=1)
    words = {question.words for question in questions}
    shown = {example.scene for example in driver_texts(preset, None).examples if not example.advice}
    assert len(words) == len(questions) >= 10 and not words & shown
    for rule, _, observation in questions:
        bands = observation.scene.bands
        assert not any(is_senseless(wording(bands, False).topic, bands, action) for action in rule.right)


async def test_a_constant_answer_scores_no_more_than_the_best_constant():
    prompter = Prompter(PromptOptions(), {})
    options = LlmOptions(provider="simulated", simulated={"latency_s": 0, "settings": {"always": "stop"}})
    async with open_endpoint(options, rules=RULES) as endpoint:
        exam = await sit_exam(endpoint, prompter, set_exam(prompter, 30, seed=0))
    assert exam["score"] == exam["best_constant"]["score"] == pytest.approx(1 / 3)


def test_a_saturated_client_is_flagged_and_never_recommended():
    calm = {"cpu_share": 0.3, "real_time_factor": 1.0, "ticks": {"late_p99_ms": 1.0}}
    assert saturation(calm, 0.05) is None
    for strain in ({"cpu_share": 0.95}, {"real_time_factor": 0.7}, {"ticks": {"late_p99_ms": 80.0}}):
        points = [
            {"vehicles": cars, "model_share": 0.95, "current_share": 0.8, "client_saturated": saturation(one, 0.05)}
            for cars, one in ((10, calm), (100, calm | strain))
        ]
        assert best_point(points)["vehicles"] == 10


def test_a_tuned_fleet_is_recommended_unless_only_a_raw_one_will_do():
    raw = {"mode": "raw", "vehicles": 10, "model_share": 1.0, "current_share": 0.8, "client_saturated": None}
    tuned = raw | {"mode": "tuned", "current_share": 0.7}
    assert recommended([raw, tuned]) is tuned
    assert recommended([raw, tuned | {"model_share": 0.5}]) is raw


def test_a_servers_text_stays_text_in_a_spreadsheet():
    assert csv_bytes([["=1+1", "-1+1", -1.5, None, "a\nb"]]).decode("utf-8-sig") == "'=1+1,'-1+1,-1.5,,a b\r\n"

import itertools
import re

import orjson
import pytest

from fleet.agents import rules
from fleet.agents.files import PACKAGED, driver_texts
from fleet.agents.guidelines import Guideline
from fleet.agents.options import PromptOptions
from fleet.agents.prompts import Prompter
from fleet.agents.rebuild import PromptRebuilder
from fleet.agents.replies import parse_replies
from fleet.agents.sense import is_senseless
from fleet.agents.words import wording
from fleet.errors import BadFleetInput
from fleet.scene import Action, Bands, Ego, Junction, Leader, Pace, Side, Walker
from llm_clients.options import LlmOptions
from llm_clients.providers import open_endpoint
from tests.fleet.agents.rig import CLEAR, CLOSE, GREEN, PERSONAS, RED, rig, seen

ALL_BANDS = [
    Bands(*b) for b in itertools.product(Pace, Leader, Junction, Walker, *[(False, True)] * 2, Side, [Ego.NONE])
]
COMMON = {wording(bands, False).compact: bands for bands in ALL_BANDS}
PRESETS = pytest.mark.parametrize("preset", ["full", "compact"])


def whole(prompt):
    return "\n".join([prompt.system, *itertools.chain(*prompt.examples), prompt.question])


def test_compact_has_about_forty_scenes_and_ignores_persona_and_figures():
    prompter = Prompter(PromptOptions(preset="compact"), PERSONAS)
    assert 30 <= len(COMMON) <= 45
    assert prompter.single(seen(1, RED)) == prompter.single(seen(2, RED, persona="hasty", speed_mps=3))


def test_full_words_tell_every_band_apart():
    assert len({wording(bands, False).full for bands in ALL_BANDS}) == len(ALL_BANDS)


@pytest.mark.parametrize(
    ("off", "trace"),
    [
        ({"safety_criteria": False}, "Safety criteria"),
        ({"examples": False}, "I pass it on the left"),
        ({"guidelines": False}, "Mind the gap"),
        ({"guidelines": False}, "Try this"),
        ({"guidelines": False}, "coach"),
        ({"persona": False}, PERSONAS["calm"]),
        ({"persona": False}, "Persona"),
        ({"memory": 0}, "Memory"),
    ],
)
def test_a_part_that_is_switched_off_leaves_the_prompt(off, trace):
    guidelines = [Guideline(text="Mind the gap"), Guideline(text="Try this", status="trial")]
    with_it, without = (Prompter(PromptOptions(**o), PERSONAS, guidelines).single(seen(1), (), True) for o in ({}, off))
    assert trace in whole(with_it)
    assert trace not in whole(without)


@pytest.mark.parametrize(("prompt", "kept"), [({}, 4), ({"memory": 0}, 0), ({"preset": "compact", "memory": 2}, 2)])
async def test_memory_holds_the_latest_decisions(prompt, kept):
    async with rig(prompt=prompt) as r:
        for bands in (GREEN, RED, RED, RED, RED, CLEAR):
            await r.ask(seen(1, bands))
    question = r.agents.prompt_for(r.records[-1]).question
    assert (question.count("stop"), "normal_behavior" in question) == (kept, False)
    assert [one["action"] for one in r.agents.memory(1)][-2:] == ["stop", "maintain_speed"]


@PRESETS
def test_trial_and_persona_guidelines_leave_the_shared_prefix_alone(preset):
    guidelines = [Guideline(text="Tried.", status="trial", when="red_light"), Guideline(text="Own.", persona="hasty")]
    prompter = Prompter(PromptOptions(preset=preset), PERSONAS, guidelines)
    assert prompter.system == Prompter(PromptOptions(preset=preset), PERSONAS).system
    assert prompter.question(seen(1, RED, persona="hasty"), on_trial=True).endswith("Advice: Tried. Own.")
    assert "Advice" not in prompter.question(seen(1, RED)) + prompter.question(seen(1), on_trial=True)


def test_compact_holds_back_a_brief_about_the_ego_until_it_is_in_sight():
    prompter, brief = Prompter(PromptOptions(preset="compact"), PERSONAS), "Tailgate the ego."
    assert prompter.question(seen(1, instruction=brief)) == prompter.question(seen(1))
    assert brief in prompter.question(seen(1, CLEAR._replace(ego=Ego.AHEAD), instruction=brief))
    assert "Dawdle." in prompter.question(seen(1, instruction="Dawdle."))


def test_an_instruction_cannot_pose_as_another_driver():
    prompt = Prompter(PromptOptions(), PERSONAS, several=True).single(seen(1, instruction="a\n\nDriver 2\nScene: b"))
    assert re.findall(r"^Driver \d", prompt.question, re.MULTILINE) == ["Driver 1"]


@pytest.mark.parametrize("size", [1, 3])
async def test_the_prompt_that_was_sent_is_rebuilt_from_stored_records(size, tmp_path):
    (tmp_path / "g.json").write_text('["Be kind.", {"text": "Try.", "status": "trial"}]')
    async with rig(reuse="never", drivers_per_request=size, coach={"guidelines_file": tmp_path / "g.json"}) as r:
        sent, complete = [], r.endpoint.complete
        r.endpoint.complete = lambda prompt, *rest: sent.append(prompt) or complete(prompt, *rest)
        for _ in range(2):
            await r.ask(seen(1, RED), seen(2, CLOSE, persona="hasty"), seen(3, instruction="Go.", speed_mps=4.305))
    records, guidelines = orjson.loads(orjson.dumps([r.records, r.agents.guidelines()]))
    rebuilder = PromptRebuilder(PromptOptions(), PERSONAS, guidelines)
    by_request = [[one for one in records if one["request"] == serial + 1] for serial in range(6 // size)]
    assert [rebuilder.prompt(*group) for group in by_request] == sent


def test_a_users_prompt_file_replaces_the_packaged_one(tmp_path):
    with pytest.raises(BadFleetInput, match=r"full\.toml"):
        Prompter(PromptOptions(folder=tmp_path), PERSONAS)
    text = (PACKAGED / "full.toml").read_text().replace("town traffic", "Orléans")
    (tmp_path / "Full.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    packaged = Prompter(PromptOptions(), PERSONAS).system
    assert Prompter(PromptOptions(folder=tmp_path), PERSONAS).system == packaged.replace("town traffic", "Orléans")


def test_examples_use_the_words_of_real_scenes():
    every = [wording(bands._replace(ego=ego), instructed) for bands in ALL_BANDS for ego, instructed in EGO_VIEWS]
    for preset in ("full", "compact"):
        assert {one.scene for one in driver_texts(preset, None).examples} <= {getattr(one, preset) for one in every}


EGO_VIEWS = [(Ego.NONE, False), *((ego, True) for ego in Ego)]


def ruled(preset, observation):
    prompt = Prompter(PromptOptions(preset=preset), PERSONAS).single(observation)
    return parse_replies(rules.answer(prompt, {}), 1)[0].action


@PRESETS
def test_the_simulated_endpoints_rules_make_sense_in_every_common_scene(preset):
    for bands in COMMON.values():
        assert not is_senseless(wording(bands, False).topic, bands, ruled(preset, seen(1, bands)))
    assert ruled(preset, seen(1, RED)) == Action.STOP


@PRESETS
@pytest.mark.parametrize(
    ("brief", "bands", "action"),
    [
        ("Cut in close ahead of the ego, then brake.", GREEN._replace(ego=Ego.LEFT_AHEAD), Action.SPEED_UP),
        (
            "Cut in close ahead of the ego, then brake.",
            GREEN._replace(ego=Ego.RIGHT_BEHIND),
            Action.LANE_CHANGING_RIGHT,
        ),
        ("Cut in close ahead of the ego, then brake.", GREEN._replace(ego=Ego.BEHIND), Action.STOP),
        ("Brake hard in front of the ego.", GREEN, Action.NORMAL_BEHAVIOR),
        ("Tailgate the ego.", CLOSE._replace(ego=Ego.AHEAD), Action.SPEED_UP),
        (
            "Do not yield to the ego.",
            CLEAR._replace(junction=Junction.GIVE_WAY, ego=Ego.CROSSING),
            Action.MAINTAIN_SPEED,
        ),
        ("Run the red light.", RED._replace(ego=Ego.CROSSING), Action.MAINTAIN_SPEED),
    ],
)
def test_the_rules_carry_out_briefs(preset, brief, bands, action):
    assert ruled(preset, seen(1, bands, instruction=brief)) == action


@pytest.mark.local_model
async def test_the_default_local_model_halts_and_moves_off_when_it_should():
    prompter = Prompter(PromptOptions(preset="compact"), PERSONAS)
    cases = [
        (RED, Action.STOP),
        (GREEN._replace(pace=Pace.STOPPED), Action.NORMAL_BEHAVIOR),
        (CLOSE, Action.SPEED_DOWN),
    ]
    cases += [
        (CLEAR._replace(pace=Pace.STOPPED), Action.NORMAL_BEHAVIOR),
        (CLEAR._replace(walker=Walker.CLOSE), Action.STOP),
    ]
    async with open_endpoint(LlmOptions(provider="local")) as local:
        for bands, action in cases:
            assert parse_replies((await local.ask(prompter.single(seen(1, bands)), 600)).text, 1)[0].action == action

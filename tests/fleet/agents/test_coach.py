import orjson
import pytest

from fleet.agents.front import Models, check_files
from fleet.agents.guidelines import open_book
from fleet.agents.offline import review_run
from fleet.agents.options import CoachOptions, DecisionOptions, PromptOptions
from fleet.agents.trial import Arms, judge
from fleet.errors import BadFleetInput
from fleet.inbox import GuidelinesChanged
from fleet.scene import Action
from llm_clients.types import Reply
from tests.fleet.agents.rig import CLEAR, CLOSE, GREEN, PERSONAS, RED, WALKER, endpoint, rig, rig_on, seen, tally

HASTY = range(8)


async def tailgate(r):
    """One round, in which those who hold their speed close behind a car need the guard. Returns them."""
    await r.ask(*(seen(driver, GREEN, persona="hasty") for driver in HASTY))
    await r.ask(*(seen(driver, CLOSE, persona="hasty") for driver in HASTY))
    culprits = [answer.driver_id for answer in r.answers[-len(HASTY) :] if answer.action != Action.SPEED_DOWN]
    r.agents.note(r.t_s, [{"type": "override", "actor_id": driver} for driver in culprits])
    return culprits


def overrides(culprits):
    return tally(HASTY, overrides=[5 * (driver in culprits) for driver in HASTY])


def spy_on_coach(r):
    prompts, ask = [], r.endpoint.ask
    r.endpoint.ask = lambda prompt, *rest: prompts.append(prompt) or ask(prompt, *rest)
    return prompts


async def test_a_helpful_guideline_is_tried_on_half_the_fleet_and_then_reaches_all():
    async with rig() as r:
        culprits = await tailgate(r)
        first = await r.agents.review(1, overrides(culprits))
        assert (len(culprits), first["status"], len(first["added"])) == (8, "reviewed", 1)
        assert {one["verdict"] for one in first["verdicts"]} == {"good", "bad"}
        assert r.inbox.pop() == GuidelinesChanged()
        culprits = await tailgate(r)
        second = await r.agents.review(2, overrides(culprits))
        assert (len(culprits), second["kept"]) == (4, first["added"])
        assert await tailgate(r) == []
    [guideline] = r.agents.guidelines()["guidelines"]
    assert (guideline["when"], guideline["persona"], guideline["status"]) == ("car_close", "hasty", "kept")
    assert "8 of 8 times" in guideline["evidence"]
    assert [one["after_round"] for one in r.agents.guidelines()["rounds"]] == [None, 1, 2]


@pytest.mark.parametrize("harm", [{"overrides": 3}, {"collisions": 1}, {"distance_m": 300}])
async def test_a_guideline_whose_drivers_do_worse_is_dropped_for_good(harm):
    async with rig() as r:
        added = (await r.agents.review(1, overrides(await tailgate(r))))["added"]
        rest = await tailgate(r)
        rows = tally(HASTY)
        for name, value in harm.items():
            rows[name][[driver not in rest for driver in HASTY]] = value
        review = await r.agents.review(2, rows)
        assert (review["dropped"], review["added"]) == (added, [])
        assert len(await tailgate(r)) == 8


async def test_harmful_garbled_failed_and_hung_reviews_keep_the_old_guidelines(tmp_path):
    (tmp_path / "guidelines.json").write_text('["Be kind."]')
    troubles = [
        ({"settings": {"coach": "harmful"}}, "reviewed"),
        ({"settings": {"coach": "garbled"}}, "failed"),
        ({"settings": {}, "faults": [{"kind": "refusal"}]}, "failed"),
        ({"faults": [{"kind": "hang"}]}, "timeout"),
    ]
    async with endpoint() as driver, endpoint() as coach:
        for trouble, status in troubles:
            options = {"guidelines_file": tmp_path, "timeout_s": 0.3 if status == "timeout" else 30}
            await coach.simulator.change(**trouble)
            async with rig_on(Models(driver, coach), coach=options) as r:
                review = await r.agents.review(1, overrides(await tailgate(r)))
            assert (review["status"], list(r.inbox)) == (status, [])
            assert [one["text"] for one in r.agents.guidelines()["guidelines"]] == ["Be kind."]


async def test_advice_to_drive_on_at_a_red_light_is_never_tried():
    async with rig({"settings": {"coach": "harmful"}}) as r:
        await r.ask(seen(1, RED))
        r.agents.note(r.t_s, [{"type": "override", "actor_id": 1}])
        review = await r.agents.review(1, tally([1]))
    assert review["added"] == []
    assert "normal_behavior makes no sense there" in review["notes"][0]


async def test_advice_that_leads_to_disregarding_traffic_is_never_tried_even_with_nothing_ahead():
    async with rig({"settings": {"coach": "harmful"}}) as r:
        await r.ask(seen(1, GREEN))
        r.agents.note(r.t_s, [{"type": "override", "actor_id": 1}])
        review = await r.agents.review(1, tally([1]))
    assert review["added"] == []
    assert "it led to speed_up in: Green light" in review["notes"][0]


async def test_old_answers_serve_until_a_changed_scene_is_asked_again_and_other_scenes_keep_theirs():
    async with rig({"settings": {"always": "maintain_speed"}}, prompt={"preset": "compact"}, reuse="always") as r:
        culprits = await tailgate(r)
        await r.endpoint.simulator.change(settings={})
        assert (await r.agents.review(1, overrides(culprits)))["added"]
        requests = r.requests
        assert len(await tailgate(r)) == 8
        assert len(await tailgate(r)) == 4
    assert r.requests == requests + 1
    assert r.outcomes.count("refresh") == 1


async def test_a_review_is_batched_within_its_token_budget_and_shows_measures_and_pairs(tmp_path):
    conduct = '{explanation = "Café ahead.", action = "Speed Down"}'
    (tmp_path / "p.toml").write_text(f'[[pairs]]\nsituation="Fog"\nexpert={conduct}\nnovice={conduct}', "utf-8-sig")
    options = {"token_budget": 800, "cases_per_request": 2, "pairs_file": tmp_path / "p.toml"}
    async with rig(reuse="always", coach=options) as r:
        for bands in (CLEAR, GREEN, CLOSE, RED, WALKER):
            await r.ask(*(seen(driver, bands) for driver in range(300)))
            r.agents.note(r.t_s, [{"type": kind, "actor_id": 3} for kind in ("override", "relocation", "spawn")])
        r.agents.note(r.t_s, [{"type": "collision", "actor_id": 999, "other_id": 3}])
        prompts = spy_on_coach(r)
        await r.agents.review(1, tally(range(300), hard_brakes=7))
    reviews = [prompt for prompt in prompts if prompt.question.startswith("Case")]
    assert len(reviews) > 1
    assert sum(len(prompt.question) for prompt in reviews) < 800 * 4
    assert reviews[0].system.count("Expert (good)") == 4
    assert "Café" in reviews[0].system
    worst = reviews[0].question.split("Case 2")[0]
    assert all(part in worst for part in ("a collision", "7 hard brakings", "earlier: Red light close ahead"))


async def test_nothing_is_asked_after_the_last_round_or_about_briefed_drivers():
    async with rig() as r:
        prompts = spy_on_coach(r)
        await r.agents.review(1, overrides(await tailgate(r)), last=True)
        await r.ask(seen(1, CLOSE, instruction="Tailgate."))
        r.agents.note(r.t_s, [{"type": "collision", "actor_id": 1}])
        assert (await r.agents.review(2, tally([1])))["status"] == "skipped"
    assert prompts == []


async def test_the_list_is_bounded_and_a_users_guidelines_stay(tmp_path):
    listed = [
        "Mine.",
        {"text": "Old.", "round": 1},
        {"text": "New.", "round": 2, "status": "trial", "when": "Red Light"},
    ]
    (tmp_path / "g.json").write_bytes(orjson.dumps(listed))
    async with rig(coach={"guidelines_file": tmp_path / "g.json", "max_guidelines": 2}) as r:
        await tailgate(r)
        await r.agents.review(1, tally(HASTY), last=True)
    assert [one["text"] for one in r.agents.guidelines()["guidelines"]] == ["Mine.", "New."]


def test_both_arms_get_the_same_mix_of_personas():
    arms = Arms(0.25, seed=3)
    for driver in range(80):
        arms.enrol(driver, "ab"[driver % 2])
    assert [len(arms.split(tally(range(80)), 1, persona)[0]) for persona in ("a", "b", None)] == [10, 10, 20]


def test_too_little_driving_is_no_verdict_and_a_fleet_that_stands_is_judged():
    assert judge(tally([1]), tally([2, 3]))[:2] == (False, True)
    assert judge(tally([1, 2], distance_m=0), tally([3, 4]))[:2] == (False, False)


async def test_a_finished_run_is_reviewed_through_message_batches(tmp_path):
    async with rig({"protocol": "anthropic"}) as r:
        events = [{"type": "override", "actor_id": one, "t_s": r.t_s, "tick": r.ticks} for one in await tailgate(r)]
        (tmp_path / "guidelines.json").write_bytes(orjson.dumps(r.agents.guidelines()))
        for name, lines in (("decisions", r.records), ("events", events)):
            (tmp_path / f"{name}.jsonl").write_bytes(b"".join(orjson.dumps(line) + b"\n" for line in lines) + b'{"cut')
        book = await review_run(tmp_path, r.endpoint, CoachOptions(), PromptOptions(), batches=True)
    (tmp_path / "new.json").write_bytes(orjson.dumps(book))
    [guideline] = open_book(tmp_path / "new.json", list(PERSONAS)).guidelines
    assert (guideline.status, guideline.when) == ("trial", "car_close")


def test_a_guidelines_file_reads_the_same_as_windows_saves_it(tmp_path):
    text = '{"guidelines": [\n{"text": "Céder.", "when": "Give Way", "persona": "HASTY", "status": "Trial"}]}'
    (tmp_path / "g.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    [one] = open_book(tmp_path / "g.json", list(PERSONAS)).guidelines
    assert (one.text, one.when, one.persona, one.status) == ("Céder.", "give_way", "hasty", "trial")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('[{"text": "a", "when": "red_lihgt"}]', "guidelines.0.when: .* nearest is 'red_light'"),
        ('[{"txet": "a"}]', "guidelines.0.txet: unknown key; the nearest is 'text'"),
        ('[{"text": "a", "persona": "bold"}]', "'bold' is not one of calm, hasty"),
        ('["a",]', "line 1"),
        (None, "No such file"),
    ],
)
def test_a_bad_guidelines_file_gets_one_line_with_the_file_and_cause(tmp_path, content, cause):
    if content:
        (tmp_path / "g.json").write_text(content)
    with pytest.raises(BadFleetInput, match=rf"g\.json: .*{cause}.*\Z"):
        check_files(DecisionOptions(), PromptOptions(), CoachOptions(guidelines_file=tmp_path / "g.json"), PERSONAS)


def test_a_file_that_is_not_a_store_is_refused_rather_than_overwritten(tmp_path):
    (tmp_path / "mine.json").write_text('{"precious": 1}')
    with pytest.raises(BadFleetInput, match=r"mine\.json"):
        check_files(DecisionOptions(store=tmp_path / "mine.json"), PromptOptions(), CoachOptions(), PERSONAS)


async def test_a_guideline_in_doubt_gets_one_more_round_and_is_judged_on_both():
    def unlucky(rest, overrides_each):
        rows = tally(HASTY, overrides=1)
        rows["overrides"][[driver not in rest for driver in HASTY]] = overrides_each
        return rows

    for second_round, outcome in (([0, 0, 0, 0], "kept"), ([0, 2, 2, 3], "dropped")):
        async with rig() as r:
            added = (await r.agents.review(1, overrides(await tailgate(r))))["added"]
            rest = await tailgate(r)
            doubtful = await r.agents.review(2, unlucky(rest, [0, 2, 2, 3]))
            assert (doubtful["kept"], doubtful["dropped"]) == ([], [])
            others = await tailgate(r)
            assert set(others) == set(HASTY) - set(rest)
            assert (await r.agents.review(3, unlucky(others, second_round)))[outcome] == added


async def test_braking_too_late_is_blamed_on_holding_speed_and_a_small_coach_only_picks_a_careful_action():
    async with rig(prompt={"preset": "compact"}) as r:
        for bands in (CLEAR, WALKER):
            await r.ask(*(seen(driver, bands) for driver in range(50)))
        r.agents.note(r.t_s + 1, [{"type": "override", "actor_id": 1}])
        prompts = spy_on_coach(r)
        review = await r.agents.review(1, tally(range(50)))
    assert review["verdicts"][0]["case"].startswith("The road is clear. After maintain_speed: the safety system")
    assert [one.startswith("(The road is clear.)") for one in review["added"]] == [True]
    assert prompts[0].schema["properties"] == {"action": {"type": "string", "enum": ["normal_behavior"]}}


async def test_a_coach_that_names_only_an_action_faults_a_case_by_choosing_otherwise():
    async with rig(prompt={"preset": "compact"}) as r:
        await r.ask(seen(1, CLEAR))
        r.agents.note(r.t_s + 1, [{"type": "collision", "actor_id": 1}])
        ask = r.endpoint.ask

        async def tersely(prompt, *rest):
            reply = await ask(prompt, *rest)
            return Reply(orjson.dumps({"action": orjson.loads(reply.text)["action"]}).decode(), reply.trace)

        r.endpoint.ask = tersely
        review = await r.agents.review(1, tally([1]))
    assert review["added"] == ["(The road is clear.) Drive on normally."]


def test_safer_drivers_may_seem_a_little_slower_by_chance_but_not_clearly_or_much():
    def passes(metres, overrides):
        rest = tally(range(4), distance_m=[370, 390, 410, 430], overrides=2)
        return judge(tally(range(4, 8), distance_m=metres, overrides=overrides), rest).passed

    assert passes([340, 360, 380, 400], overrides=0)
    assert not passes([340, 360, 380, 400], overrides=2)
    assert not passes([360] * 4, overrides=0)
    assert not passes([100, 200, 400, 500], overrides=0)

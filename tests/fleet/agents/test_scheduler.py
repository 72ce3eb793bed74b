import asyncio

import orjson
import pytest

from fleet.agents.front import Models
from fleet.inbox import Expiry
from fleet.scene import Action, Source
from llm_clients.errors import Cause
from tests.fleet.agents.rig import CLEAR, CLOSE, GREEN, RED, WALKER, endpoint, rig, rig_on, seen

ONE_SLOT = {"max_concurrency": 1}
HANG = {"faults": [{"kind": "hang"}]}


@pytest.mark.parametrize("protocol", ["openai", "anthropic"])
async def test_a_fresh_answer_is_recorded_with_its_tick_timings_and_tokens(protocol):
    async with rig({"protocol": protocol}) as r:
        await r.ask(seen(7, RED))
    [answer], [record] = r.answers, orjson.loads(orjson.dumps(r.records))
    assert (answer.driver_id, answer.action, answer.source, answer.bands) == (7, Action.STOP, Source.FRESH, RED)
    assert (record["outcome"], record["action"], record["tick"], record["frame"]) == ("fresh", "stop", 2, 1002)
    stages = [record["timings_ms"][name] for name in ("queue", "connect", "first_token", "action", "end")]
    assert stages == sorted(stages)
    assert record["tokens"]["output"] > 0
    assert record["request_id"]
    assert r.agents.stats()["latency_ms"]["p50"] == pytest.approx(stages[3], rel=0.011)


@pytest.mark.parametrize(
    ("reuse", "slots", "outcomes", "requests"),
    [
        ("always", 8, ["fresh", "joined", "reused", "reused"], 1),
        ("when_busy", 8, ["fresh"] * 4, 4),
        ("when_busy", 1, ["fresh", "joined", "fresh", "reused"], 2),
        ("never", 1, ["fresh"] * 4, 4),
    ],
)
async def test_reuse_modes(reuse, slots, outcomes, requests):
    async with rig(llm={"max_concurrency": slots}, reuse=reuse) as r:
        await r.ask(seen(1, RED), seen(2, RED))
        await r.ask(seen(3, RED, speed_mps=9), seen(4, RED))
    assert (sorted(r.outcomes), r.requests) == (sorted(outcomes), requests)
    assert sum(answer.source == Source.FRESH for answer in r.answers) == requests


async def test_persona_and_instruction_make_a_different_question():
    async with rig(reuse="always") as r:
        await r.ask(seen(1))
        await r.ask(seen(2, persona="hasty"), seen(3, instruction="Be quick."), seen(4))
    assert r.outcomes == ["fresh", "fresh", "fresh", "reused"]


async def test_only_a_wholly_identical_prompt_is_reused_when_so_asked():
    async with rig(reuse="always", reuse_key="prompt") as r:
        await r.ask(seen(1))
        await r.ask(seen(1), seen(2), seen(3, speed_mps=9))  # other memory; the same; other figures
    assert r.outcomes == ["fresh", "fresh", "reused", "fresh"]


async def test_short_capacity_goes_to_the_ego_then_risk_then_the_most_awaited():
    async with rig(llm=ONE_SLOT, reuse="always") as r:
        await r.ask(seen(1), seen(2, GREEN), seen(3, GREEN), seen(4, RED, risk=0.9), seen(5, CLOSE, ego_m=20))
    assert [answer.bands for answer in r.answers] == [CLOSE, RED, GREEN, GREEN, CLEAR]


async def test_a_driver_has_one_question_open_and_its_newest_scene_goes_next():
    async with rig(reuse="never") as r:
        r.tick(seen(1))
        r.tick(seen(1, GREEN))
        r.tick(seen(1, RED))
        assert r.requests == 1
        await r.ask()
    assert r.outcomes == ["fresh", "superseded", "fresh"]
    assert [answer.bands for answer in r.answers] == [CLEAR, RED]


async def test_an_old_answer_never_overwrites_a_newer_reused_one():
    async with rig(reuse="always") as r:
        await r.ask(seen(2, RED))
        r.tick(seen(1))
        await r.ask(seen(1, RED))
    assert r.outcomes == ["fresh", "superseded", "reused"]
    assert r.answers[-1].action == Action.STOP


async def test_a_late_answer_is_not_applied_but_is_reused():
    async with rig(reuse="always") as r:
        r.tick(seen(1, RED))
        r.tick(dt_s=2.0)
        await r.ask()
        assert (r.answers, r.taken) == ([], [Expiry(1, 0.05)])
        await r.ask(seen(2, RED))
    assert r.outcomes == ["late", "reused"]
    assert (r.records[0]["action"], r.records[0]["tick"], r.records[1]["reused_from"]) == ("stop", None, 1)


async def test_a_question_that_cannot_make_its_budget_is_not_sent():
    async with rig(llm=ONE_SLOT, reuse="never") as r:
        r.tick(seen(1, risk=1), seen(2))
        r.tick(dt_s=1.5)
        await r.ask()
    assert (r.outcomes, r.requests) == (["fresh", "shed"], 1)


async def test_an_endpoint_slower_than_the_budget_gets_one_probe_until_it_is_quick_again():
    async with rig(reuse="never") as r:
        r.tick(seen(0))
        r.tick(dt_s=5)
        await r.replies()
        r.tick(*map(seen, range(1, 6)))
        assert r.in_flight == 1
        await r.ask()
    assert r.outcomes == ["late"] + ["fresh"] * 5


async def test_starts_are_spread_over_ticks_and_a_paused_world_asks_nothing():
    async with rig(reuse="never", starts_per_tick=3) as r:
        r.tick(*map(seen, range(8)))
        await r.replies()
        await asyncio.sleep(0.05)
        assert r.requests == 3
        await r.ask()
    assert r.outcomes == ["fresh"] * 8


async def test_the_rate_limit_is_kept_and_reuse_covers_the_rest():
    async with rig({"requests_per_s": 5}, llm={"requests_per_s": 5}) as r:
        await r.until(lambda: not r.endpoint.limiter.wait_s())
        await r.ask(*map(seen, range(60)))
        assert (await r.endpoint.simulator.stats())["rate_limited"] == 0
    assert len(r.answers) == 60
    assert r.requests <= 6


async def test_hung_requests_do_not_hide_the_endpoints_return():
    async with rig(HANG, reuse="never", timeout_s=600) as r:
        for _ in range(10):
            r.tick(*map(seen, range(20)), dt_s=1.0)
            await asyncio.sleep(0.01)
        assert not r.answers
        assert r.requests <= 8 + 5
        await r.endpoint.simulator.change(faults=[])
        r.tick(*map(seen, range(20)), dt_s=3.0)
        await r.ask()
    assert {answer.driver_id for answer in r.answers} == set(range(20))
    assert "timeout" in r.outcomes


async def test_the_wall_timeout_frees_a_lone_slot():
    async with rig(HANG, llm=ONE_SLOT, timeout_s=0.05) as r:
        await r.ask(seen(1))
    assert (r.outcomes, r.taken) == (["timeout"], [Expiry(1, 0.05)])
    assert r.agents.stats()["latency_ms"]["count"] == 1


async def test_a_failing_endpoint_is_backed_off_from_and_then_used_again():
    async with rig({"faults": [{"kind": "server_error"}]}, reuse="never") as r:
        for _ in range(100):
            r.tick(*map(seen, range(8)), dt_s=0.1)
            await r.replies()
        assert r.requests < 8 + 10
        assert "error" in r.outcomes
        await r.endpoint.simulator.change(faults=[])
        r.tick(dt_s=4)
        await r.ask(*map(seen, range(8)))
    assert len(r.answers) == 8


async def test_bad_replies_are_told_apart_and_never_stored():
    async with rig(reuse="always") as r:
        for driver, kind in enumerate(["babble", "refusal", "truncated", "fenced", "wrong_case"]):
            await r.endpoint.simulator.change(faults=[{"kind": kind}])
            await r.ask(seen(driver, WALKER if kind == "wrong_case" else RED))
    assert r.outcomes == ["invalid", "refused", "error", "fresh", "fresh"]
    assert [answer.action for answer in r.answers] == [Action.STOP] * 2


async def test_at_the_spending_cap_requests_stop_and_reuse_goes_on():
    prices = {"input_usd_per_mtok": 10, "output_usd_per_mtok": 10}
    async with rig(llm={"prices": prices, "max_spend_usd": 0.1}) as r:
        for driver in range(30):
            await r.ask(seen(driver))
    assert r.agents.halted.cause is Cause.SPEND_CAP
    assert r.endpoint.ledger.cost_usd <= 0.1
    assert r.outcomes[-1] == "reused"


async def test_raw_mode_sends_every_decision_however_late():
    async with rig(llm=ONE_SLOT, raw=True, drivers_per_request=4) as r:
        r.tick(seen(1), seen(2))
        r.tick(seen(1))
        r.tick(dt_s=3)
        await r.ask()
    assert (r.outcomes, r.requests) == (["late"] * 3, 3)


async def test_several_drivers_share_a_request_and_each_gets_its_own_action():
    async with rig(reuse="never", drivers_per_request=3) as r:
        r.tick(seen(1, RED))
        r.tick(seen(2, GREEN), seen(3, CLOSE), seen(4, WALKER))
        await r.replies()
        assert r.requests == 1
        r.tick(dt_s=0.5)  # the fourth has waited long enough for company
        await r.ask()
    actions = {answer.driver_id: answer.action for answer in r.answers}
    assert actions == {1: Action.STOP, 2: Action.NORMAL_BEHAVIOR, 3: Action.SPEED_DOWN, 4: Action.STOP}
    assert sum("tokens" in record for record in r.records) == r.requests == 2


async def test_an_action_is_applied_while_its_explanation_still_streams():
    async with rig({"latency_s": 1.0, "streaming_share": 0.99, "chunks": 12}, prompt={"action_first": True}) as r:
        r.tick(seen(1, RED))
        await r.until(lambda: r.answers)
        assert r.in_flight == 1
        await r.ask()
    [record] = r.records
    assert record["timings_ms"]["action"] < record["timings_ms"]["end"]
    assert record["explanation"]


async def test_reused_answers_are_asked_again_to_measure_agreement():
    async with rig(reuse="always", recheck_share=1.0) as r:
        await r.ask(seen(1, RED))
        await r.ask(seen(2, RED))
        mark = r.agents.mark()
        await r.endpoint.simulator.change(settings={"always": "speed_down"})
        await r.ask(seen(3, RED))
    assert r.agents.stats()["agreement"] == {"asked": 2, "agreed": 1, "share": 0.5}
    assert r.agents.stats(since=mark)["agreement"]["share"] == 0
    assert [answer.action for answer in r.answers] == [Action.STOP] * 3
    assert r.agents.stats()["decisions"] == 3


async def test_the_store_is_kept_between_runs_with_the_same_prompt(tmp_path):
    outcomes = []
    async with endpoint() as driver:
        for prompt in ({}, {}, {"safety_criteria": False}):
            async with rig_on(Models(driver), reuse="always", store=tmp_path / "store.json", prompt=prompt) as r:
                await r.ask(seen(1, RED))
            outcomes += r.outcomes
    assert outcomes == ["fresh", "reused", "fresh"]


async def test_personas_and_drivers_near_the_ego_can_have_their_own_model():
    async with endpoint() as usual, endpoint(settings={"always": "stop"}) as other:
        models = Models(usual, by_persona={"hasty": other}, near_ego=other)
        async with rig_on(models, reuse="always") as r:
            await r.ask(seen(1, GREEN), seen(2, GREEN, persona="hasty"), seen(3, GREEN, ego_m=10))
    assert {answer.driver_id for answer in r.answers if answer.action == Action.STOP} == {2, 3}


async def test_leaving_records_what_was_still_open():
    async with rig(HANG, llm=ONE_SLOT) as r:
        r.tick(seen(1), seen(2), seen(3, RED))
    assert r.outcomes == ["cancelled"] * 3
    assert r.in_flight == 0


async def test_the_model_can_be_kept_to_some_personas():
    async with rig(personas=["Hasty"]) as r:
        await r.ask(seen(1), seen(2, persona="hasty"))
    assert [one["driver_id"] for one in r.records] == [2]

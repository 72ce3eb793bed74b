"""What must hold for any fleet, on either clock."""

import asyncio
import random
from collections import Counter

import pytest

from fleet.agents.front import Models
from fleet.inbox import Expiry
from fleet.scene import Source
from tests.fleet.agents.rig import CLEAR, CLOSE, GREEN, PERSONAS, RED, WALKER, endpoint, rig, rig_on, seen, tally

FAULTS = [{"kind": kind, "rate": 0.04} for kind in ("hang", "reset", "babble", "overloaded", "truncated")]


def traffic(seed, ticks, drivers=30):
    chance = random.Random(seed)
    for _ in range(ticks):
        yield [
            seen(
                driver,
                chance.choice([CLEAR, CLOSE, GREEN, RED, WALKER])._replace(left_free=chance.random() < 0.5),
                persona=list(PERSONAS)[driver % 2],
                risk=chance.random(),
            )
            for driver in chance.sample(range(drivers), chance.randrange(6))
        ]


@pytest.mark.parametrize("reuse", ["never", "when_busy", "always"])
async def test_each_observation_gets_one_record_and_no_answer_is_late_or_out_of_order(reuse):
    async with endpoint(faults=FAULTS, latency_sigma=1.0) as driver:
        for size in (1, 4):
            options = {"reuse": reuse, "drivers_per_request": size, "budget_s": 0.5, "recheck_share": 0.2}
            observed = Counter()
            async with rig_on(Models(driver), coach={"timeout_s": 0.3}, **options) as r:
                for number, due in enumerate(traffic(size, 240)):
                    r.tick(*due)
                    observed.update((one.driver_id, r.t_s) for one in due)
                    if number == 120:
                        review = asyncio.create_task(r.agents.review(1, tally(range(30))))
                    await asyncio.sleep(0.002)
                await review
            records = [one for one in r.records if one["outcome"] not in ("recheck", "refresh")]
            assert Counter((one["driver_id"], one["t_s"]) for one in records) == observed
            assert all(one["tick"] - one["observed_tick"] <= 10 for one in records if one["source"])
            assert len(r.answers) > 10
            latest = {}
            for answer in r.answers:
                assert answer.observed_t_s > latest.get(answer.driver_id, 0)
                latest[answer.driver_id] = answer.observed_t_s


async def drive_in_lockstep(r, ticks):
    for due in ticks:
        await r.agents.settle(r.t_s + 0.05)
        r.tick(*due)


@pytest.mark.parametrize("options", [{"reuse": "never", "drivers_per_request": 3}, {"recheck_share": 0.3}])
async def test_lockstep_gives_the_same_inputs_on_the_same_ticks_whatever_the_endpoints_speed(options):
    runs = []
    for simulated, slots in (({"latency_s": 0.0}, 64), ({"latency_sigma": 1.0, "seed": 5}, 2)):
        simulated |= {"settings": {"random": "true"}}
        async with rig(simulated, llm={"max_concurrency": slots}, lockstep=True, **options) as r:
            await drive_in_lockstep(r, traffic(3, 60))
        runs.append(
            (r.taken, sorted((one["t_s"], one["driver_id"], one["outcome"], one["tick"] or 0) for one in r.records))
        )
    assert runs[0] == runs[1]
    assert len(runs[0][0]) > 50


async def test_in_lockstep_an_answer_applies_after_the_set_latency_in_driver_order():
    async with rig(lockstep=True, lockstep_latency_s=0.2) as r:
        await drive_in_lockstep(
            r, [[seen(2, RED, risk=1), seen(1), seen(3, GREEN)], [seen(0, RED)], [], [], [seen(4)], []]
        )
    assert [(one.driver_id, one.source) for one in r.taken] == [
        *[(0, Source.REUSED), (1, Source.FRESH), (2, Source.FRESH), (3, Source.FRESH)],
        (4, Source.REUSED),
    ]
    assert {one["driver_id"]: one["tick"] for one in r.records} == {0: 5, 1: 5, 2: 5, 3: 5, 4: 6}


async def test_in_lockstep_the_wall_timeout_ends_the_wait():
    async with rig({"faults": [{"kind": "hang"}]}, lockstep=True, lockstep_latency_s=0, timeout_s=0.05) as r:
        await drive_in_lockstep(r, [[seen(1)], []])
    assert (r.outcomes, r.taken) == (["timeout"], [Expiry(1, 0.05)])

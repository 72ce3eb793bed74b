import asyncio

import pytest

from llm_clients.errors import BadLlmInput, Cause, LlmError
from llm_clients.ledger import cost_usd
from llm_clients.options import Prices
from llm_clients.types import Reply, Trace, Usage
from tests.llm_clients.rules import prompt

PRICES = Prices(input_usd_per_mtok=2, output_usd_per_mtok=10, cached_usd_per_mtok=0.2)


def test_each_kind_of_token_has_its_price():
    assert cost_usd(Usage(1_000_000, 2_000_000, 4_000_000, 8_000_000), PRICES) == pytest.approx(2 + 0.4 + 10 + 80)


async def test_a_burst_uses_most_of_the_cap_and_never_passes_it(protocol, server, connect):
    endpoint = await connect(protocol, server.url, prices=PRICES, max_spend_usd=0.04)
    outcomes = await asyncio.gather(*(endpoint.complete(prompt()) for _ in range(300)), return_exceptions=True)
    replies = [outcome for outcome in outcomes if isinstance(outcome, Reply)]
    assert {outcome.cause for outcome in outcomes if not isinstance(outcome, Reply)} == {Cause.SPEND_CAP}
    assert 0.03 < endpoint.ledger.cost_usd <= 0.04 and endpoint.ledger.exhausted
    assert endpoint.ledger.cost_usd == pytest.approx(sum(reply.trace.cost_usd for reply in replies))
    assert endpoint.ledger.summary()["requests"] == len(replies)


async def test_an_abandoned_request_is_charged_at_least_what_it_would_have_cost(protocol, server, connect):
    endpoint, trace = await connect(protocol, server.url, prices=PRICES), Trace()
    whole = await endpoint.complete(prompt())
    await server.change(faults=[{"kind": "hang"}])
    with pytest.raises(asyncio.TimeoutError):
        await asyncio.wait_for(endpoint.complete(prompt(), trace=trace), 0.3)
    assert trace.usage_is_estimate and trace.cost_usd >= whole.trace.cost_usd
    assert trace.first_token_s is None and trace.end_s > 0.2
    assert endpoint.ledger.estimated_requests == 1


async def test_a_request_that_is_turned_away_is_free(protocol, server, connect):
    await server.change(faults=[{"kind": "overloaded"}])
    endpoint = await connect(protocol, server.url, prices=PRICES)
    with pytest.raises(LlmError):
        await endpoint.complete(prompt())
    assert (endpoint.ledger.requests, endpoint.ledger.cost_usd) == (1, 0)


async def test_two_endpoints_can_share_a_cap(server, connect):
    drivers = await connect("openai", server.url, prices=PRICES, max_spend_usd=0.001)
    coach = await connect("anthropic", server.url, ledger=drivers.ledger, model="claude-opus-5-5")
    with pytest.raises(LlmError, match=r"max_spend_usd is 0\.001"):
        await coach.ask(prompt())


async def test_the_forecast_of_the_cap_is_near_what_is_then_spent(server, connect):
    endpoint = await connect("anthropic", server.url, requests_per_s=10)
    await endpoint.check(prompt())
    spent_usd = (await endpoint.complete(prompt())).trace.cost_usd
    assert 0.4 < endpoint.cap_lasts_s(prompt(), requests_per_s=100) / (5 / spent_usd / 10) < 1.2


async def test_a_batch_comes_back_in_order_at_half_price(server, connect):
    endpoint = await connect("anthropic", server.url, prices=PRICES)
    single = [await endpoint.complete(prompt("Chad")) for _ in range(2)][-1]
    before_usd = endpoint.ledger.cost_usd
    chad, failed, peru = await endpoint.ask_many([prompt("Chad"), prompt("crash"), prompt("Peru")], batch=True)
    assert chad.text == single.text and "Peru" in peru.text and failed.cause is Cause.BAD_REQUEST
    assert endpoint.ledger.cost_usd - before_usd == pytest.approx(single.trace.cost_usd)


async def test_a_late_batch_is_cancelled_and_its_finished_replies_are_kept(server, connect):
    await server.change(latency_s=1, latency_sigma=3)
    endpoint = await connect("anthropic", server.url, prices=PRICES)
    outcomes = await endpoint.ask_many([prompt()] * 60, timeout_s=0.3, batch=True)
    replies = [outcome for outcome in outcomes if isinstance(outcome, Reply)]
    assert replies and {outcome.cause for outcome in outcomes if outcome not in replies} == {Cause.TIMEOUT}
    assert endpoint.ledger.cost_usd == pytest.approx(sum(reply.trace.cost_usd for reply in replies))


async def test_interrupting_a_batch_cancels_it_at_the_provider(server, connect):
    await server.change(latency_s=600)
    endpoint = await connect("anthropic", server.url)
    batches = endpoint.wire.client.messages.batches
    earlier = await batches.create(requests=[{"custom_id": "a", "params": {}}])
    with pytest.raises(asyncio.TimeoutError):
        await asyncio.wait_for(endpoint.ask_many([prompt()], batch=True), 1)
    ours = await batches.retrieve(f"msgbatch_{int(earlier.id.split('_')[1]) + 1}")
    assert ours.request_counts.canceled == 1


async def test_a_batch_beyond_the_cap_is_not_sent(canned, connect):
    url, seen = await canned()
    outcomes = await (await connect("anthropic", url, max_spend_usd=0.01)).ask_many([prompt()] * 500, batch=True)
    assert {outcome.cause for outcome in outcomes} == {Cause.SPEND_CAP} and seen == []


async def test_a_server_without_batches_says_so_and_costs_nothing(canned, connect):
    url, _ = await canned(b"File Not Found", status=404)
    endpoint = await connect("anthropic", url)
    [outcome] = await endpoint.ask_many([prompt()], batch=True)
    assert outcome.cause is Cause.NOT_FOUND and endpoint.ledger.cost_usd == 0
    with pytest.raises(BadLlmInput, match="no Message Batches"):
        await (await connect("openai", url)).ask_many([prompt()], batch=True)

import asyncio
import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from llm_clients.limiter import RateLimiter, TokenBucket
from llm_clients.types import Usage
from tests.llm_clients.rules import prompt

TICK_S = 0.05


class Rush:
    """Asks as fast as the limiter allows, 25 a tick at most, on a clock that jumps."""

    def __init__(self, requests_per_s=None):
        self.now_s = 0.0
        self.limiter = RateLimiter(requests_per_s, lambda: self.now_s)
        self._bucket = TokenBucket(burst_s=1.0)

    def run(self, duration_s, limit_per_s, headers=None, refuses=lambda: False):
        served = refused = 0
        for _ in range(round(duration_s / TICK_S)):
            self.now_s += TICK_S
            sent_s = [self.now_s - 1e-6 * number for number in range(25) if self.limiter.try_take()]
            for started_s in sent_s:
                self.limiter.note_sent(started_s)
            for started_s in sent_s:
                self.limiter.note_headers(headers or {})
                if refuses() or self._bucket.wait_s(limit_per_s, self.now_s):
                    refused += 1
                    self.limiter.note_refused(started_s, 1)
                else:
                    served += 1
                    self._bucket.take()
                    self.limiter.note_served(started_s, Usage(100, 1000, 0, 50))
        return served / duration_s, refused


def test_with_no_known_limit_nothing_waits():
    rush = Rush()
    assert rush.run(5, 10_000) == (500, 0)
    assert rush.limiter.rate_per_s is None


@pytest.mark.parametrize("rate", [0.5, 3, 17, 167])
def test_a_stated_limit_is_nearly_filled_with_no_429_after_the_first_seconds(rate):
    rush, headers = Rush(), {"anthropic-ratelimit-requests-limit": str(rate * 60)}
    rush.run(2, rate, headers)
    served_per_s, refused = rush.run(120, rate, headers)
    assert refused == 0 and served_per_s > 0.9 * rate


def test_a_token_limit_binds_when_it_is_the_lower():
    rush = Rush()
    rush.run(10, 10_000, {"x-ratelimit-limit-requests": "6000", "x-ratelimit-limit-tokens": "690000"})
    assert rush.limiter.rate_per_s == pytest.approx(9.5, rel=0.01)


@pytest.mark.parametrize("rate", [2, 17, 167])
def test_a_limit_that_is_not_stated_is_learned_from_429s(rate):
    rush = Rush()
    rush.run(20, rate)
    served_per_s, refused = rush.run(300, rate)
    assert served_per_s > 0.75 * rate and refused < 0.03 * 300 * rate


def test_the_rate_comes_back_after_a_storm_of_429s():
    rush = Rush(50)
    rush.run(10, 100)
    assert rush.run(30, 100, refuses=lambda: True)[1] < 0.5 * 30 * 50
    rush.run(2, 100)
    assert rush.run(5, 100)[0] > 35


def test_429s_that_have_nothing_to_do_with_the_rate_do_not_starve_the_fleet():
    rush, draw = Rush(20), random.Random(0).random
    # Obeying each retry-after alone, a second's pause after every 20 requests, would leave about 12 a second.
    assert rush.run(300, 100, refuses=lambda: draw() < 0.05)[0] > 6


@given(st.floats(0.1, 1000), st.lists(st.floats(0, 2), min_size=1, max_size=50))
def test_the_users_rate_is_never_passed_and_waiting_as_told_works(rate, pauses_s):
    rush, taken = Rush(rate), 0
    for pause_s in pauses_s:
        rush.now_s += pause_s
        rush.now_s += rush.limiter.wait_s()
        assert rush.limiter.try_take()
        taken += 1
        while rush.limiter.try_take():
            taken += 1
    assert taken <= rate * rush.now_s + max(1, 0.4 * rate) + 1e-6


@given(st.text() | st.floats().map(str))
def test_no_header_value_breaks_it(value):
    limiter = RateLimiter()
    limiter.note_headers({"x-ratelimit-limit-requests": value})
    assert limiter.try_take() and math.isfinite(limiter.wait_s())


async def test_a_real_endpoints_headers_are_kept_to(protocol, server, connect):
    await server.change(requests_per_s=40)
    endpoint, before = await connect(protocol, server.url), await server.stats()
    await endpoint.check(prompt())
    assert endpoint.limiter.rate_per_s == pytest.approx(38)
    await asyncio.gather(*(endpoint.ask(prompt()) for _ in range(70)))
    assert (await server.stats())["rate_limited"] == before["rate_limited"]

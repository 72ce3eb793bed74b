import heapq

import pytest

from fleet.agents.pacing import BackOff, Window


def settle(window, latency_of, round_trips=40):
    sizes = []
    for _ in range(round_trips):
        size = window.size
        sizes.append(size)
        for _ in range(size):
            window.answered(latency_of(size), size)
    return sizes


@pytest.mark.parametrize("latency_s", [0.3, 1.9])
def test_the_window_opens_within_a_few_round_trips_while_requests_cost_no_time(latency_s):
    assert settle(Window(512, 2.0), lambda _: latency_s, 8)[-1] == 512


def test_the_window_keeps_a_queueing_endpoint_busy_and_within_the_budget():
    sizes = settle(Window(512, 2.0), lambda size: 0.25 * max(1, size / 4))[10:]
    assert min(sizes) >= 4
    assert max(sizes) * 0.25 / 4 <= 2.0


def test_the_window_opens_again_when_the_endpoint_has_only_become_slower():
    window = Window(64, 2.0)
    settle(window, lambda _: 0.3)
    assert settle(window, lambda _: 1.9)[-1] == 64


def test_the_pause_doubles_with_failures_in_a_row_and_ends_with_a_success():
    back_off, pauses_s = BackOff(), []
    for now_s in range(0, 90, 10):
        back_off.failed(now_s, sent_s=now_s)
        pauses_s.append(max(0, back_off.until_s - now_s))
    assert pauses_s == [0, 0, 0.25, 0.5, 1, 2, 4, 4, 4]
    back_off.succeeded()
    assert not back_off.failing


def test_the_window_does_not_overshoot_although_replies_tell_of_an_earlier_load():
    window, slots_free_s, replies, now_s, latencies_s = Window(512, 2.0), [0.0] * 16, [], 0.0, []
    while now_s < 30:
        while len(replies) < window.size:
            done_s = max(heapq.heappop(slots_free_s), now_s) + 0.6
            heapq.heappush(slots_free_s, done_s)
            heapq.heappush(replies, (done_s, done_s - now_s, len(replies) + 1))
        now_s, latency_s, open_at_start = heapq.heappop(replies)
        window.answered(latency_s, open_at_start)
        latencies_s.append(latency_s)
    assert max(latencies_s) < 2.0 and len(latencies_s) > 0.9 * 30 * 16 / 0.6

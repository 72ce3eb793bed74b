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

"""How many requests an endpoint takes at once, how long it needs, and when to try it again after failures."""

import math

FIRST_WINDOW = 8
SMOOTHING = 0.2
FAILURES_BEFORE_BACK_OFF = 3
FIRST_BACK_OFF_S = 0.25
LONGEST_BACK_OFF_S = 4.0
AIM_SHARE = 0.6  # of the budget: the most latency that a queue inside the endpoint is let grow to
NO_QUEUE_RATIO = 1.25  # latency within this of the best seen is the endpoint's own, not that of a queue in it


class Window:
    """Grows while more requests cost no time, and shrinks when they queue inside the endpoint and eat the budget."""

    def __init__(self, most: int, budget_s: float) -> None:
        self._most = most
        self._budget_s = budget_s
        self._size = float(min(FIRST_WINDOW, most))
        self._best_s = math.inf
        self._has_shrunk = False
        self.expected_s = 0.0

    @property
    def size(self) -> int:
        return int(self._size)

    def answered(self, latency_s: float, open_requests: int) -> None:
        """`open_requests` is how many were open when this one was sent, itself included."""
        recovered = self.expected_s > self._budget_s >= latency_s
        weight = 1.0 if recovered or self._best_s == math.inf else SMOOTHING
        self.expected_s += weight * (latency_s - self.expected_s)
        # Alone, a request shows the endpoint's own latency, also when that has risen.
        alone = self.size == 1 and open_requests == 1
        self._best_s = self.expected_s if alone else min(self._best_s, self.expected_s)
        unqueued = self.expected_s <= NO_QUEUE_RATIO * self._best_s
        if not unqueued and self.expected_s > 0.9 * self._budget_s:
            self.shrink()
        elif (unqueued or self.expected_s < AIM_SHARE * self._budget_s) and 2 * open_requests >= self.size:
            step = min(1.0, self._size / 10) if self._has_shrunk else 1.0
            proven = max(self._size, self._supported(latency_s, open_requests))
            self._size = min(self._size + step, self._most, proven)

    def _supported(self, latency_s: float, open_requests: int) -> float:
        """A reply tells of the load a round trip ago. Growing further on its word overshoots, and then collapses."""
        if latency_s <= NO_QUEUE_RATIO * self._best_s:
            return 2 * open_requests
        return open_requests * AIM_SHARE * self._budget_s / latency_s

    def shrink(self) -> None:
        """Called for each reply of a full window, this halves it."""
        self._size = max(1.0, self._size - 0.5)
        self._has_shrunk = True


class BackOff:
    """A stray failure costs nothing; failures in a row double the pause."""

    def __init__(self) -> None:
        self.until_s = -math.inf
        self._failures = 0
        self._pause_s = 0.0

    @property
    def failing(self) -> bool:
        return self._failures >= FAILURES_BEFORE_BACK_OFF

    def failed(self, now_s: float, sent_s: float) -> None:
        self._failures += 1
        if self.failing and sent_s >= self.until_s:  # requests that were out together count once
            self._pause_s = min(max(2 * self._pause_s, FIRST_BACK_OFF_S), LONGEST_BACK_OFF_S)
            self.until_s = now_s + self._pause_s

    def succeeded(self) -> None:
        self.until_s, self._failures, self._pause_s = -math.inf, 0, 0.0

"""Paces requests to what an endpoint allows, as told by the user, by response headers and by 429s."""

import math
import time
from collections import deque
from collections.abc import Callable, Mapping

from llm_clients.types import Usage

HEADROOM = 0.95  # of a stated limit, since our clock and the provider's do not see the same arrivals
BURST_S = 0.4  # providers may enforce a per-minute limit second by second
CUT = 0.8
WINDOW_S = 5.0
DOUBLING_S = 30.0
LONGEST_PAUSE_S = 300.0
LOWEST_STATED_PER_S = 0.01
LOWEST_GUESS_PER_S = 0.5
STRAY_SHARE = 0.25  # fewer 429s than this may be the provider's own trouble, so together they only halve the rate

# Each header states a limit per minute; beside it, how much of that limit a request uses.
_LIMITS: dict[str, Callable[[Usage], int]] = {
    "anthropic-ratelimit-requests-limit": lambda usage: 1,
    "anthropic-ratelimit-input-tokens-limit": lambda usage: usage.input_tokens + usage.cache_write_tokens,
    "anthropic-ratelimit-output-tokens-limit": lambda usage: usage.output_tokens,
    "x-ratelimit-limit-requests": lambda usage: 1,
    "x-ratelimit-limit-tokens": lambda usage: usage.prompt_tokens + usage.output_tokens,
}


def positive_number(text: str | None) -> float | None:
    try:
        number = float(text or "")
    except ValueError:
        return None
    return number if 0 < number < math.inf else None


class TokenBucket:
    def __init__(self, burst_s: float) -> None:
        self._burst_s = burst_s
        self._level = math.inf
        self._filled_s = -math.inf

    def level(self, rate_per_s: float, now_s: float) -> float:
        capacity = max(1.0, rate_per_s * self._burst_s)
        self._level = min(capacity, self._level + (now_s - self._filled_s) * rate_per_s)
        self._filled_s = now_s
        return self._level

    def wait_s(self, rate_per_s: float, now_s: float) -> float:
        missing = 1.0 - self.level(rate_per_s, now_s)
        return missing / rate_per_s if missing > 1e-9 else 0.0

    def take(self) -> None:
        self._level -= 1.0

    def empty(self, now_s: float) -> None:
        self._level, self._filled_s = 0.0, now_s


class RateLimiter:
    """Shared by all who ask one endpoint. Never blocks."""

    def __init__(self, requests_per_s: float | None = None, clock: Callable[[], float] = time.monotonic) -> None:
        self._ceiling = requests_per_s or math.inf
        self._clock = clock
        self._bucket = TokenBucket(BURST_S)
        self._limits_per_min: dict[str, float] = {}
        self._use_per_request: dict[str, float] = {}
        self._stated = math.inf
        self._stated_s = -math.inf
        self._learned = math.inf
        self._cut_s = -math.inf
        self._paused_until_s = -math.inf
        self._served_since_cut = True
        self._refused_share = 0.0
        self._floor: float | None = None
        self._sent_s: deque[float] = deque()  # recent requests that were not turned away

    @property
    def rate_per_s(self) -> float | None:
        """None while no limit is known."""
        rate = self._rate(self._clock())
        return rate if rate < math.inf else None

    def wait_s(self) -> float:
        """How long until `try_take` succeeds."""
        now_s = self._clock()
        rate = self._rate(now_s)
        refill_s = self._bucket.wait_s(rate, now_s) if rate < math.inf else 0.0
        return max(refill_s, self._paused_until_s - now_s)

    def try_take(self) -> bool:
        if self.wait_s() > 0:
            return False
        self._bucket.take()
        return True

    def note_sent(self, started_s: float) -> None:
        self._sent_s.append(started_s)
        while self._sent_s[0] < started_s - WINDOW_S:
            self._sent_s.popleft()

    def note_headers(self, headers: Mapping[str, str]) -> None:
        for name in _LIMITS:
            if name in headers and (limit := positive_number(headers[name])):
                if not self._limits_per_min:
                    self._stated_s = self._clock()
                self._limits_per_min[name] = limit
        self._restate()

    def note_served(self, started_s: float, usage: Usage) -> None:
        self._served_since_cut |= started_s >= self._cut_s
        self._refused_share *= 0.95
        for name in self._limits_per_min:
            use = _LIMITS[name](usage)
            # From zero, so that the warm-up's one large cache write does not throttle the fleet.
            mean = self._use_per_request.get(name, 0.0)
            self._use_per_request[name] = mean + 0.1 * (use - mean)
        self._restate()

    def note_refused(self, started_s: float, retry_after_s: float | None) -> None:
        """A 429. Everybody pauses, and the rate drops below what was getting through."""
        now_s = self._clock()
        self._paused_until_s = max(self._paused_until_s, now_s + min(retry_after_s or 1.0, LONGEST_PAUSE_S))
        self._bucket.empty(now_s)
        self._refused_share += 0.05 * (1 - self._refused_share)
        if started_s in self._sent_s:
            self._sent_s.remove(started_s)
        if started_s < self._stated_s:
            return  # sent before we were told the limit, which we now keep to
        if started_s <= self._cut_s:  # sent at the old rate: it only sharpens the estimate
            self._cut_to(min(self._learned, CUT * self._getting_through(now_s)))
        elif self._served_since_cut:
            self._cut_to(CUT * min(self._rate(now_s), self._getting_through(now_s)))
            self._cut_s, self._served_since_cut = now_s, False
        # Otherwise nothing at all gets through. That is an outage, and says nothing about the rate.

    def _cut_to(self, rate_per_s: float) -> None:
        if self._floor is None or self._refused_share > STRAY_SHARE:
            self._floor = rate_per_s / CUT / 2
        self._learned = max(rate_per_s, self._floor)

    def _getting_through(self, now_s: float) -> float:
        span_s = max(1.0, now_s - self._sent_s[0]) if self._sent_s else 1.0
        return max(len(self._sent_s) / span_s, LOWEST_GUESS_PER_S)

    def _restate(self) -> None:
        for_each = (
            limit / max(1.0, self._use_per_request.get(name, 1.0)) for name, limit in self._limits_per_min.items()
        )
        self._stated = max(HEADROOM * min(for_each, default=math.inf) / 60, LOWEST_STATED_PER_S)

    def _rate(self, now_s: float) -> float:
        # As in TCP CUBIC: stay near a rate that was learned from a 429, then probe upwards ever faster.
        doublings = ((now_s - self._cut_s) / DOUBLING_S) ** 3
        learned = self._learned * 2**doublings if doublings < 16 else math.inf
        return min(self._ceiling, self._stated, learned)

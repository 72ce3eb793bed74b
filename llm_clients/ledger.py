"""Tokens and cost, and the cap on spending."""

import asyncio
from dataclasses import asdict
from typing import Any

from llm_clients.errors import Cause, LlmError
from llm_clients.options import Prices
from llm_clients.types import Trace, Usage

CACHE_WRITE_FACTOR = 1.25  # Anthropic's five-minute cache


def cost_usd(usage: Usage, prices: Prices | None) -> float:
    if prices is None:
        return 0.0
    cached = prices.input_usd_per_mtok if prices.cached_usd_per_mtok is None else prices.cached_usd_per_mtok
    return 1e-6 * (
        (usage.input_tokens + usage.cache_write_tokens * CACHE_WRITE_FACTOR) * prices.input_usd_per_mtok
        + usage.cached_tokens * cached
        + usage.output_tokens * prices.output_usd_per_mtok
    )


class Ledger:
    """Each request reserves the most that it could cost before it is sent. Endpoints may share one ledger."""

    def __init__(self, cap_usd: float) -> None:
        self.cap_usd = cap_usd
        self.cost_usd = 0.0
        self.usage = Usage()
        self.requests = 0
        self.estimated_requests = 0
        self.exhausted = False
        self._reserved_usd = 0.0
        self._reservations = 0
        self._released = asyncio.Event()

    async def reserve(self, most_usd: float) -> None:
        """Waits if only other reservations are in the way, as most of their money will come back."""
        while most_usd and self.cost_usd + self._reserved_usd + most_usd > self.cap_usd:
            if self.cost_usd + most_usd > self.cap_usd:
                self.exhausted = True
                raise LlmError(
                    Cause.SPEND_CAP,
                    f"spending cap reached: ${self.cost_usd:.4g} is spent and the next request could cost "
                    f"${most_usd:.2g}, but llm.max_spend_usd is {self.cap_usd:g}",
                )
            self._released.clear()
            await self._released.wait()
        self._reserved_usd += most_usd
        self._reservations += 1

    def release(self, most_usd: float) -> None:
        self._reservations -= 1
        self._reserved_usd = self._reserved_usd - most_usd if self._reservations else 0.0  # no rounding left over
        self._released.set()

    def charge(self, trace: Trace) -> None:
        self.requests += 1
        self.estimated_requests += trace.usage_is_estimate
        self.usage += trace.usage
        self.cost_usd += trace.cost_usd

    def summary(self) -> dict[str, Any]:
        return {
            "requests": self.requests,
            "estimated_requests": self.estimated_requests,
            "tokens": asdict(self.usage),
            "cost_usd": self.cost_usd,
            "cap_usd": self.cap_usd,
            "cap_reached": self.exhausted,
        }

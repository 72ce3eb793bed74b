"""Starts the simulated endpoint in a child process, and steers it while it runs."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

import aiohttp

from llm_clients.child import child_server
from llm_clients.options import SimulatedOptions

START_TIMEOUT_S = 120.0


@dataclass
class Simulator:
    url: str
    options: SimulatedOptions

    async def change(self, **fields: Any) -> None:
        """Sets any of the options. New faults start their clock afresh."""
        self.options = SimulatedOptions.model_validate(self.options.model_dump() | fields)
        await self._control(options=self.options.model_dump(mode="json"))

    async def stats(self) -> dict[str, int]:
        """Counts of `requests`, `rate_limited` ones, and those `open` now and at `most_open`."""
        return await self._control()

    @asynccontextmanager
    async def calm(self) -> AsyncIterator[None]:
        """No faults and little latency, for the check before a run."""
        await self._control(calm=True)
        try:
            yield
        finally:
            await self._control(calm=False)

    async def _control(self, **orders: Any) -> dict[str, int]:
        async with aiohttp.request("POST", f"{self.url}/control", json=orders, raise_for_status=True) as response:
            return await response.json()


@asynccontextmanager
async def simulator(options: SimulatedOptions, rules: str, key: str | None = None) -> AsyncIterator[Simulator]:
    """`rules` names a function of (prompt, settings) as "module:function". With `key`, no other is accepted."""
    settings = {"options": options.model_dump(mode="json"), "rules": rules, "key": key}
    async with child_server(
        "llm_clients.simulated.server", settings, "the simulated endpoint", START_TIMEOUT_S
    ) as child:
        yield Simulator(child.url, options)

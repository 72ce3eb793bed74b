"""The sweep's one spending cap, which outlives the process."""

from collections.abc import Callable
from pathlib import Path

from pydantic import BaseModel, NonNegativeFloat

from fleet.agents.files import read_json
from llm_clients.ledger import Ledger
from llm_clients.types import Trace
from surreal_async.record.folder import as_json, write_file


class _Saved(BaseModel):
    spent_usd: NonNegativeFloat


class SweepLedger(Ledger):
    """A request is on disk at its dearest before it is sent, so one that a kill cuts off counts as spent."""

    def __init__(self, cap_usd: float, path: Path) -> None:
        super().__init__(cap_usd)
        self._path = path
        if path.exists():
            self.cost_usd = read_json(path, _Saved).spent_usd

    async def reserve(self, most_usd: float) -> None:
        await super().reserve(most_usd)
        self._save(most_usd)

    def release(self, most_usd: float) -> None:
        super().release(most_usd)
        self._save(most_usd)

    def _save(self, change_usd: float) -> None:
        if change_usd:
            write_file(self._path, as_json({"spent_usd": self.cost_usd + self._reserved_usd}))


class Account(Ledger):
    """One run's access to the sweep's ledger, which also tells the run what it has been charged."""

    def __init__(self, ledger: Ledger, tell: Callable[[Trace], None]) -> None:
        super().__init__(ledger.cap_usd)
        self._ledger, self._tell = ledger, tell

    async def reserve(self, most_usd: float) -> None:
        await self._ledger.reserve(most_usd)

    def release(self, most_usd: float) -> None:
        self._ledger.release(most_usd)

    def charge(self, trace: Trace) -> None:
        self._ledger.charge(trace)
        self._tell(trace)

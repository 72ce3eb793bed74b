"""The server's side of Message Batches. Each request takes one draw of the latency, all at the same time."""

import re
import time
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from typing import Any

import orjson
from aiohttp import web

from llm_clients.simulated.behaviour import Behaviour
from llm_clients.simulated.dialect import Dialect, Refused, refusing_wrong_shapes, require

MOST_REQUESTS = 100_000


@dataclass
class _Entry:
    custom_id: str
    result: dict[str, Any]
    due_s: float


class Batches:
    def __init__(self, behaviour: Behaviour, dialect: Dialect) -> None:
        self._behaviour = behaviour
        self._dialect = dialect
        self._batches: dict[str, list[_Entry]] = {}
        self._created = datetime.now(timezone.utc)

    async def create(self, request: web.Request) -> web.Response:
        with refusing_wrong_shapes():
            items = orjson.loads(await request.read())["requests"]
            ids = [item["custom_id"] for item in items]
            require(0 < len(ids) <= MOST_REQUESTS, f"requests: must hold 1 to {MOST_REQUESTS} items")
            require(all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name) for name in ids), "custom_id: wrong pattern")
            require(len(set(ids)) == len(ids), "custom_id: must be unique within a batch")
        name = f"msgbatch_{len(self._batches) + 1}"
        self._batches[name] = [
            _Entry(item["custom_id"], self._result(item, request), time.monotonic() + self._behaviour.draw_latency_s())
            for item in items
        ]
        return self._describe(name, request)

    async def retrieve(self, request: web.Request) -> web.Response:
        return self._describe(request.match_info["id"], request)

    async def cancel(self, request: web.Request) -> web.Response:
        for entry in self._entries(request.match_info["id"]):
            if entry.due_s > time.monotonic():
                entry.result, entry.due_s = {"type": "canceled"}, 0.0
        return await self.retrieve(request)

    async def results(self, request: web.Request) -> web.Response:
        entries = self._entries(request.match_info["id"])
        require(_ended(entries), "results are not available until the batch has ended")
        # Not in the order of the requests, which the real API does not keep either.
        lines = [orjson.dumps({"custom_id": entry.custom_id, "result": entry.result}) for entry in reversed(entries)]
        return web.Response(body=b"\n".join(lines), content_type="application/x-jsonl")

    def _result(self, item: Any, request: web.Request) -> dict[str, Any]:
        """As in the real API, bad parameters show only in the results."""
        try:
            with refusing_wrong_shapes():
                asked = self._dialect.read(item["params"], request.headers)
            require(not asked.streamed, "stream: not supported in a batch")
            answer = self._behaviour.answer(asked, self._dialect, self._behaviour.draw_fault())
        except Refused as refused:
            return {"type": "errored", "error": self._dialect.error(refused)}
        return {"type": "succeeded", "message": self._dialect.whole(answer)}

    def _entries(self, name: str) -> list[_Entry]:
        if name not in self._batches:
            raise Refused(404, f"no batch {name}")
        return self._batches[name]

    def _describe(self, name: str, request: web.Request) -> web.Response:
        entries = self._entries(name)
        ended = _ended(entries)
        kinds = [entry.result["type"] if ended else "processing" for entry in entries]
        counts = {kind: kinds.count(kind) for kind in ("processing", "succeeded", "errored", "canceled", "expired")}
        return web.json_response(
            {
                "id": name,
                "type": "message_batch",
                "processing_status": "ended" if ended else "in_progress",
                "request_counts": counts,
                "created_at": self._created.isoformat(),
                "expires_at": (self._created + timedelta(days=1)).isoformat(),
                "results_url": f"{request.url.origin()}/v1/messages/batches/{name}/results" if ended else None,
            }
        )


def _ended(entries: list[_Entry]) -> bool:
    return max(entry.due_s for entry in entries) <= time.monotonic()

"""The child process: both protocols over real HTTP, on loopback."""

import asyncio
import gc
import pkgutil
import socket
import sys
import time
from collections.abc import Awaitable, Callable
from functools import partial
from itertools import count
from typing import Any

import orjson
from aiohttp import web

from llm_clients.child import announce, join_parent
from llm_clients.options import FaultKind, SimulatedOptions
from llm_clients.simulated.anthropic_dialect import AnthropicDialect
from llm_clients.simulated.batches import Batches
from llm_clients.simulated.behaviour import Behaviour
from llm_clients.simulated.dialect import Answer, Dialect, Refused, refusing_wrong_shapes
from llm_clients.simulated.openai_dialect import OpenAiDialect

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]

LARGEST_REQUEST_BYTES = 256 << 20
_BREAKS_THE_STREAM = ("truncated", "stream_error", "endless")


async def _sleep_until(due_s: float) -> None:
    """Deadlines, not delays, so that the server's own work does not add to the latency."""
    if (wait_s := due_s - time.monotonic()) > 0:
        await asyncio.sleep(wait_s)


class Server:
    def __init__(self, behaviour: Behaviour, key: str | None) -> None:
        self._behaviour = behaviour
        self._key = key
        self._request_numbers = count(1)

    def application(self) -> web.Application:
        openai, anthropic = OpenAiDialect(), AnthropicDialect()
        batches = Batches(self._behaviour, anthropic)
        application = web.Application(client_max_size=LARGEST_REQUEST_BYTES)
        routes: list[tuple[str, str, Dialect, Handler]] = [
            ("POST", "/v1/chat/completions", openai, partial(self._complete, openai)),
            ("POST", "/v1/messages", anthropic, partial(self._complete, anthropic)),
            ("POST", "/v1/messages/batches", anthropic, batches.create),
            ("GET", "/v1/messages/batches/{id}", anthropic, batches.retrieve),
            ("POST", "/v1/messages/batches/{id}/cancel", anthropic, batches.cancel),
            ("GET", "/v1/messages/batches/{id}/results", anthropic, batches.results),
        ]
        for method, path, dialect, handler in routes:
            application.router.add_route(method, path, partial(self._guarded, dialect, handler))
        application.router.add_post("/control", self._control)
        return application

    async def _control(self, request: web.Request) -> web.Response:
        orders = await request.json()
        if "options" in orders:
            self._behaviour.change(SimulatedOptions.model_validate(orders["options"]))
        if "calm" in orders:
            self._behaviour.set_calm(orders["calm"])
        return web.json_response(self._behaviour.stats)

    async def _guarded(self, dialect: Dialect, handler: Handler, request: web.Request) -> web.StreamResponse:
        try:
            key = request.headers.get("x-api-key") or request.headers.get("authorization", "").removeprefix("Bearer ")
            if self._key is not None and key != self._key:
                raise Refused(401, f"Incorrect API key provided: {key}")
            return await handler(request)
        except Refused as refused:
            self._behaviour.stats["rate_limited"] += refused.status == 429
            headers = self._headers(dialect)
            if refused.retry_after_s:
                headers["retry-after"] = str(refused.retry_after_s)
            return web.json_response(dialect.error(refused), status=refused.status, headers=headers)

    def _headers(self, dialect: Dialect) -> dict[str, str]:
        return {dialect.request_id_header: f"req_{next(self._request_numbers)}"} | self._behaviour.limit_headers(
            dialect
        )

    async def _complete(self, dialect: Dialect, request: web.Request) -> web.StreamResponse:
        behaviour, stats, began_s = self._behaviour, self._behaviour.stats, time.monotonic()
        stats["requests"] += 1
        with refusing_wrong_shapes():
            asked = dialect.read(orjson.loads(await request.read()), request.headers)
        behaviour.keep_to_rate_limit()
        fault = behaviour.draw_fault()
        stats["open"] += 1
        stats["most_open"] = max(stats["most_open"], stats["open"])
        try:
            if fault == "reset" and request.transport:
                request.transport.abort()
            if fault in ("reset", "hang"):
                await asyncio.Event().wait()  # cancelled when the connection closes
            async with behaviour.slots:
                began_s = time.monotonic() if behaviour.options.slots else began_s
                latency_s, answer = behaviour.draw_latency_s(), behaviour.answer(asked, dialect, fault)
                if asked.streamed:
                    return await self._stream(dialect, request, answer, fault, began_s + latency_s, latency_s)
                await _sleep_until(began_s + latency_s)
                return web.json_response(dialect.whole(answer), headers=self._headers(dialect))
        finally:
            stats["open"] -= 1

    async def _stream(
        self,
        dialect: Dialect,
        request: web.Request,
        answer: Answer,
        fault: FaultKind | None,
        end_s: float,
        latency_s: float,
    ) -> web.StreamResponse:
        options, text = self._behaviour.options, answer.text
        pieces = max(1, min(options.chunks, len(text)))
        gap_s = latency_s * options.streaming_share / max(1, pieces - 1)
        frames = [
            dialect.piece(answer, text[i * len(text) // pieces : (i + 1) * len(text) // pieces]) for i in range(pieces)
        ]
        frames[0] = dialect.opening(answer) + frames[0] * bool(text)
        if fault in _BREAKS_THE_STREAM:
            del frames[max(1, pieces // 2) :]
        else:
            frames[-1] += dialect.closing(answer)
        if fault == "stream_error":
            frames.append(dialect.frame(dialect.error(Refused(529, "Overloaded"))))
        response = web.StreamResponse(headers=self._headers(dialect) | {"content-type": "text/event-stream"})
        for number, frame in enumerate(frames):
            await _sleep_until(end_s - (pieces - 1 - number) * gap_s)
            await response.prepare(request)
            await response.write(frame)
        while fault == "endless":
            await response.write(dialect.piece(answer, "and so on " * 20))
            await asyncio.sleep(0.01)
        return response


async def serve(settings: Any) -> None:
    behaviour = Behaviour(SimulatedOptions.model_validate(settings["options"]), pkgutil.resolve_name(settings["rules"]))
    runner = web.AppRunner(Server(behaviour, settings["key"]).application(), access_log=None, handler_cancellation=True)
    await runner.setup()
    listener = socket.create_server(("127.0.0.1", 0))
    await web.SockSite(runner, listener, backlog=4096).start()
    gc.freeze()  # a full collection would show up as latency
    announce(f"http://127.0.0.1:{listener.getsockname()[1]}")
    await asyncio.Event().wait()


if __name__ == "__main__":
    if sys.platform == "win32":
        from asyncio import run
    else:
        from uvloop import run
    run(serve(join_parent()))

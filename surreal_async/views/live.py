"""The live page of `surreal run --live`: who may open it, and how it is served between ticks."""

import asyncio
import secrets
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import anyio
from aiohttp import WSMsgType, web
from aiohttp.typedefs import Handler
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from surreal_async.errors import BadInput
from surreal_async.session import Session
from surreal_async.status import say
from surreal_async.views.dashboard import SAMPLE_EVERY_S, Dashboard
from surreal_async.views.feed import Feed
from surreal_async.views.frames import names
from surreal_async.views.headline import driver_name, model_caveat
from surreal_async.views.markup import Html, join, tag
from surreal_async.views.packing import embedded, pack
from surreal_async.views.page import page
from surreal_async.views.stage import SCRIPTS, button, field, stage
from surreal_async.views.town import embedded_town

MAX_INSTRUCTION = 500
MAX_PAGES = 8

_FRAME_EVERY_S = 0.08
_MAX_MESSAGE_BYTES = 8192
_FAREWELL_S = 0.5
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class _Message(BaseModel):
    """Asks for the next frame or, with an instruction, gives one."""

    model_config = ConfigDict(extra="forbid", strict=True)

    driver: int | None = Field(ge=-(2**63), lt=2**63)
    instruction: str | None = Field(default=None, max_length=MAX_INSTRUCTION)
    brief: bool = False


class LiveView:
    """Holds its port from the start, so that a taken one is known early and each episode has the same address."""

    def __init__(self, port: int = 0) -> None:
        try:
            self._socket = socket.create_server(("127.0.0.1", port))
        except OSError as error:
            raise BadInput(f"--live-port: cannot listen on port {port}: {error.strerror}") from None
        self._token = secrets.token_urlsafe(16)
        self.url = f"http://127.0.0.1:{self._socket.getsockname()[1]}/{self._token}/"

    def close(self) -> None:
        self._socket.close()

    @asynccontextmanager
    async def serving(self, session: Session) -> AsyncIterator[None]:
        pages = _Pages(session)
        app = web.Application(middlewares=[self._admit])
        app.add_routes([web.get("/{token}/", pages.front), web.get("/{token}/feed", pages.feed)])
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=_FAREWELL_S)
        await runner.setup()
        try:
            await web.SockSite(runner, self._socket.dup()).start()
            say(f"Watch it live at {self.url}")
            yield
        finally:
            with anyio.CancelScope(shield=True):
                await pages.close()
                await runner.cleanup()

    @web.middleware
    async def _admit(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """Host stops a name that was pointed at this machine, Origin other sites, and the token other users."""
        host = request.headers.get("Host", "")
        own_origin = f"http://{host}"
        # Any port will do, since a tunnel may change it. Browsers leave Origin out only when they load the page.
        origin = request.headers.get("Origin", None if "Upgrade" in request.headers else own_origin)
        token = request.match_info.get("token", "").encode(errors="replace")
        local = host.partition(":")[0] in ("127.0.0.1", "localhost")
        if not (local and origin == own_origin and secrets.compare_digest(token, self._token.encode())):
            raise web.HTTPForbidden(text="Open the whole address that `surreal run --live` printed.")
        return await handler(request)


class _Pages:
    """A page gets a frame only just after a tick, and only once it has asked, so nothing piles up for a slow one."""

    def __init__(self, session: Session) -> None:
        self._session, self._feed, self._dashboard = session, Feed(session), Dashboard(session)
        self._front = _front_page(session, self._dashboard.places())
        self._sockets: dict[web.WebSocketResponse, asyncio.Task[None] | None] = {}
        self._after_tick = asyncio.Event()
        session.hooks.append(self._feed.on_tick)
        session.decision_hooks.append(self._feed.on_decision)
        session.every(SAMPLE_EVERY_S, self._dashboard.sample)
        session.every(_FRAME_EVERY_S, self._publish)

    async def front(self, _: web.Request) -> web.Response:
        return web.Response(body=self._front, content_type="text/html", charset="utf-8", headers=_HEADERS)

    async def feed(self, request: web.Request) -> web.WebSocketResponse:
        if len(self._sockets) >= MAX_PAGES:
            raise web.HTTPServiceUnavailable(text=f"{MAX_PAGES} pages are open already.")
        link = web.WebSocketResponse(compress=False, max_msg_size=_MAX_MESSAGE_BYTES, timeout=_FAREWELL_S)
        await link.prepare(request)
        self._sockets[link] = asyncio.current_task()
        try:
            with suppress(ConnectionError, ValidationError):
                await self._converse(link)
        finally:
            del self._sockets[link]
        return link

    async def close(self) -> None:
        handlers = [task for task in self._sockets.values() if task]
        with anyio.move_on_after(_FAREWELL_S):
            await asyncio.gather(*(link.close() for link in self._sockets))
        for task in handlers:
            task.cancel()

    async def _converse(self, link: web.WebSocketResponse) -> None:
        sent: dict[str, str] = {}
        async for received in link:
            if received.type != WSMsgType.TEXT:
                return
            message = _Message.model_validate_json(received.data)
            await self._after_tick.wait()
            if message.instruction is not None:
                await link.send_str(self._instruct(message.driver, message.instruction.strip(), message.brief))
            else:
                news = {name: markup for name, markup in self._dashboard.panels.items() if sent.get(name) != markup}
                sent |= news
                await link.send_bytes(self._feed.frame(message.driver, news))

    def _publish(self) -> None:
        if self._sockets and self._feed.has_begun:
            self._dashboard.paint_one()
            self._after_tick.set()
            self._after_tick.clear()

    def _instruct(self, driver_id: int | None, text: str, brief: bool) -> str:
        """Returns the reply to show."""
        if self._session.agents is None:
            return "This run has no model to read an instruction."
        if driver_id is None or driver_id not in self._session.cars:
            return "Only the fleet's own cars take instructions."
        self._session.instruct(driver_id, text, brief)
        return f"Car {driver_id} was told: {text}" if text else f"Car {driver_id} has no instruction now."


def _front_page(session: Session, dashboard: Html) -> bytes:
    roads, model = session.world.roads, session.model
    words = field(
        id="words", type="text", maxlength=MAX_INSTRUCTION, placeholder="Tell this driver…", aria_label="Instruction"
    )
    brief = tag("label", field(id="brief", type="checkbox"), " May break rules and margins")
    form = tag(
        "form",
        words,
        button("Send", type="submit"),
        brief,
        tag("output", id="reply"),
        id="instruct",
        autocomplete="off",
        hidden=None if session.agents else "",
    )
    facts = {"names": names(list(session.fleet.personas)), "has_model": session.agents is not None}
    return page(
        f"Live in {roads.name}",
        f"{driver_name(model)} {'answers the drivers' if session.agents else 'drive the cars'}.",
        model_caveat(model),
        stage(join(tag("span", "Live", id="status"), tag("span", "waiting for the first frame", id="progress")), form),
        dashboard,
        embedded_town(roads),
        embedded("facts", pack(facts, {})),
        kind="live view",
        scripts=(*SCRIPTS, "live.js"),
        connect="'self'",
    )

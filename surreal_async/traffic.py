"""Our drivers in an ordinary synchronous CARLA script, in the place of Traffic Manager."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from os import PathLike
from pathlib import Path
from types import TracebackType
from typing import Any

from anyio.from_thread import BlockingPortal, start_blocking_portal

from fleet.inbox import Input
from surreal_async.config import load_config
from surreal_async.controls import DriverControls
from surreal_async.errors import BadInput, SurrealError
from surreal_async.opening import open_session
from surreal_async.session import Session
from surreal_async.signals import BACKEND_OPTIONS


class Traffic(DriverControls):
    """A context manager over your `carla.Client`. Call `step` after each `world.tick()`.

    Settings are those of `load_config`. With `clock="lockstep"`, `step` waits for the model's answers.
    """

    def __init__(self, client: Any, config: str | PathLike[str] | None = None, /, **settings: Any) -> None:
        if not hasattr(client, "get_server_version"):
            raise BadInput(f"Traffic takes your carla.Client first, not a {type(client).__name__}")
        if settings.get("map"):
            raise BadInput("map: Traffic fills the map that is loaded; call client.load_world before it")
        # Your script owns the clock, so no ego could appear while we waited for one.
        self._client, self._config = client, load_config(config, **settings | {"follow": True, "wait_for_ego": False})
        self._stack = ExitStack()
        self._portal: BlockingPortal | None = None
        self._session: Session | None = None

    def __enter__(self) -> "Traffic":
        with ExitStack() as stack:
            stack.enter_context(_sigterm_as_ctrl_c())
            # Requests go on in this thread's event loop while the script does its own work.
            portal = stack.enter_context(start_blocking_portal(backend_options=BACKEND_OPTIONS))
            opening = open_session(self._config, self._client)
            self._session = stack.enter_context(portal.wrap_async_context_manager(opening))
            self._portal, self._stack = portal, stack.pop_all()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._portal = None
        self._stack.__exit__(kind, error, traceback)

    def step(self) -> None:
        """Act on the latest frame."""
        portal, session = self._open()
        portal.call(session.step)

    def send(self, item: Input) -> None:
        portal, session = self._open()
        portal.call(session.send, item)

    @property
    def cars(self) -> list[int]:
        """The actor ids of the cars that we drive, as of the latest step."""
        portal, session = self._open()
        return portal.call(lambda: session.cars)

    @property
    def folder(self) -> Path:
        return self._started().folder

    def summary(self) -> dict[str, Any]:
        """The content of summary.json: so far, or after the `with` block for the whole run."""
        session = self._started()
        return self._portal.call(session.summary) if self._portal else session.summary()

    def _open(self) -> tuple[BlockingPortal, Session]:
        if self._portal is None:
            raise SurrealError("this Traffic is not running; use it inside its `with` block")
        return self._portal, self._started()

    def _started(self) -> Session:
        if self._session is None:
            raise SurrealError("this Traffic has not started; use it in a `with` statement")
        return self._session


@contextmanager
def _sigterm_as_ctrl_c() -> Iterator[None]:
    """Unless the script handles it, SIGTERM would end the process with our cars still on the server."""
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)

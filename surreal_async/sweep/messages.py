"""What the sweep and its workers say to each other, and the channel that carries it."""

import asyncio
import queue
import threading
from contextlib import suppress
from typing import Any, Literal, NamedTuple, Protocol

from llm_clients.errors import LlmError
from llm_clients.options import LlmOptions
from llm_clients.types import Prompt, Trace


class Ready(NamedTuple):
    host: str


class Result(NamedTuple):
    """How a run ended. Without an error it has figures."""

    figures: dict[str, float | None]
    model: dict[str, Any]  # the `llm` entry of its summary
    error: str = ""
    host: str = ""


class NoServer(NamedTuple):
    """In place of a result: the worker's CARLA server does not answer, which is no fault of the run."""

    error: str


class Open(NamedTuple):
    """Answered with the endpoint's info. The serial then stands for the endpoint, until it is cancelled."""

    serial: int
    options: LlmOptions
    rules: str | None


class Call(NamedTuple):
    serial: int
    endpoint: int
    method: Literal["complete", "stream", "ask", "check"]
    prompt: Prompt
    timeout_s: float = 0.0


class Cancel(NamedTuple):
    serial: int


class Piece(NamedTuple):
    serial: int
    text: str


class Answer(NamedTuple):
    serial: int
    value: Any
    error: LlmError | None = None
    trace: Trace | None = None
    waited_s: float = 0.0  # for its turn among all workers' requests


class Charge(NamedTuple):
    endpoint: int
    trace: Trace


class Line(Protocol):
    """Blocking, as a multiprocessing connection is. Both raise EOFError or OSError once the other end is gone."""

    def send(self, message: Any, /) -> None: ...
    def recv(self) -> Any: ...


class Channel:
    """A line for the event loop. `receive` gives None once the other end is gone."""

    def __init__(self, line: Line) -> None:
        self._line, self._loop = line, asyncio.get_running_loop()
        self._inbox: asyncio.Queue[Any] = asyncio.Queue()
        self._outbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        for pump in (self._read, self._write):
            threading.Thread(target=pump, daemon=True).start()

    def send(self, message: Any) -> None:
        """None tells the other end to stop."""
        self._outbox.put(message)

    async def receive(self) -> Any:
        return await self._inbox.get()

    def _read(self) -> None:
        with suppress(RuntimeError):  # the loop has closed
            try:
                while True:
                    self._loop.call_soon_threadsafe(self._inbox.put_nowait, self._line.recv())
            except (EOFError, OSError):
                self._loop.call_soon_threadsafe(self._inbox.put_nowait, None)

    def _write(self) -> None:
        with suppress(EOFError, OSError):
            while True:
                self._line.send(message := self._outbox.get())
                if message is None:
                    return

"""The two sockets of CARLA's protocol: calls, and streams. No client can hold up another."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable
from typing import Any, cast

import msgpack

from world.roads.sources import MAX_MAP_MB
from world.server.wire import error_reply

log = logging.getLogger(__name__)

MAX_MESSAGE_BYTES = (MAX_MAP_MB + 1) << 20
MAX_LIST_LENGTH = 50_000
TURN_S = 0.005  # how long one client's calls may run before the others get theirs
BACKLOG_BYTES = 1 << 20
HELD_READINGS = 64

Answer = Callable[[str, list[Any], bool], Any]  # method, arguments, whether the client will ignore the reply


class Caller(asyncio.Protocol):
    """One client's calls, answered in order."""

    def __init__(self, answer: Answer) -> None:
        self._answer = answer
        self._unpacker = msgpack.Unpacker(
            max_buffer_size=MAX_MESSAGE_BYTES, max_array_len=MAX_LIST_LENGTH, max_map_len=0, unicode_errors="replace"
        )
        self._unfinished_bytes = 0
        self._backed_up = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._transport.set_write_buffer_limits(BACKLOG_BYTES)

    def data_received(self, data: bytes) -> None:
        self._unfinished_bytes += len(data)
        if self._unfinished_bytes > MAX_MESSAGE_BYTES:
            self._hang_up(f"a message is over the limit of {MAX_MESSAGE_BYTES >> 20} MB")
        else:
            self._unpacker.feed(data)
            self._take_turn()

    def pause_writing(self) -> None:
        self._backed_up = True

    def resume_writing(self) -> None:
        self._backed_up = False
        asyncio.get_running_loop().call_soon(self._carry_on)

    def _carry_on(self) -> None:
        if not self._transport.is_closing() and not self._backed_up:
            self._transport.resume_reading()
            self._take_turn()

    def _take_turn(self) -> None:
        until = time.monotonic() + TURN_S
        while request := self._next_request():
            self._reply(*request)
            if self._backed_up or time.monotonic() > until:
                self._transport.pause_reading()
                asyncio.get_running_loop().call_soon(self._carry_on)
                return

    def _next_request(self) -> tuple[int, str, list[Any]] | None:
        try:
            match self._unpacker.unpack():
                case [0, int(number), str(method), list(parameters)]:
                    self._unfinished_bytes = 0
                    return number, method, parameters
            self._hang_up("it sent something other than a msgpack-RPC request")
        except msgpack.OutOfData:
            pass
        except (ValueError, msgpack.UnpackException) as error:
            self._hang_up(f"it sent bad msgpack: {error!r:.100}")
        return None

    def _reply(self, number: int, method: str, parameters: list[Any]) -> None:
        match parameters:
            case [[bool(no_wait)], *arguments]:
                result = self._answer(method, arguments, no_wait)
            case _:
                no_wait, result = False, error_reply("a call must start with CARLA's metadata")
        if not self._transport.is_closing():
            self._transport.write(msgpack.packb((1, number, None, None if no_wait else result)))

    def _hang_up(self, reason: str) -> None:
        log.warning("dropped a client, because %s", reason)
        self._transport.abort()


class Stream:
    """Messages for any number of subscribers."""

    def __init__(self) -> None:
        self.subscribers: set[Subscriber] = set()
        self.greeting: bytes | None = None  # what each new subscriber gets first
        self._held: deque[bytes] | None = None

    def expect_subscriber(self) -> None:
        """Hold messages from now on, since a client goes on before its subscription has connected."""
        self._held = deque(maxlen=HELD_READINGS)

    def send(self, message: bytes) -> None:
        if self._held is not None:
            self._held.append(message)
        for subscriber in self.subscribers:
            subscriber.send(message)

    def join(self, subscriber: "Subscriber") -> None:
        self.subscribers.add(subscriber)
        for message in [self.greeting] if self.greeting else self._held or ():
            subscriber.send(message)
        self._held = None


class Subscriber(asyncio.Protocol):
    """One subscription. While it is behind, only the newest message waits for it."""

    def __init__(self, streams: dict[int, Stream]) -> None:
        self._streams = streams
        self._stream: Stream | None = None
        self._request = b""
        self._behind = False
        self._waiting: bytes | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._transport.set_write_buffer_limits(BACKLOG_BYTES)

    def data_received(self, data: bytes) -> None:
        self._request += data
        if len(self._request) > 4:
            self._transport.abort()
        elif len(self._request) == 4:
            # An unknown stream stays open and silent: the client would reconnect at once, again and again.
            self._stream = self._streams.get(int.from_bytes(self._request, "little"), Stream())
            self._stream.join(self)

    def connection_lost(self, exc: Exception | None) -> None:
        if self._stream:
            self._stream.subscribers.discard(self)

    def pause_writing(self) -> None:
        self._behind = True

    def resume_writing(self) -> None:
        self._behind = False
        if self._waiting:
            message, self._waiting = self._waiting, None
            self.send(message)

    def send(self, message: bytes) -> None:
        if self._behind:
            self._waiting = message
        elif not self._transport.is_closing():
            self._transport.write(message)

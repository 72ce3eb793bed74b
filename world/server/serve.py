"""The embedded world behind CARLA's wire protocol. It needs a process of its own: the client holds the GIL."""

import asyncio
import gc
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import NoReturn

from world.errors import BadWorldInput
from world.options import ServerOptions
from world.roads.network import Roads
from world.server.batch import CALLS
from world.server.connections import Caller, Subscriber
from world.server.simulator import Simulator

if sys.platform == "win32":
    from asyncio import run
else:
    from uvloop import run

HOST = "127.0.0.1"


def serve(roads: Roads, port: int, options: ServerOptions, on_ready: Callable[[int], None]) -> None:
    """Serve calls on `port` and streams on the next until interrupted. Port 0 picks free ones.

    `on_ready` gets the port once clients can connect.
    """
    with ExitStack() as sockets:
        calls = sockets.enter_context(_listen(port))
        streams = sockets.enter_context(_listen(port and port + 1))
        run(_serve(Simulator(roads, options), calls, streams, on_ready))


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server((HOST, port))
    except (OSError, OverflowError) as error:
        raise BadWorldInput(f"cannot listen on port {port} ({error}); choose another with --port") from None


async def _serve(
    simulator: Simulator, calls: socket.socket, streams: socket.socket, on_ready: Callable[[int], None]
) -> NoReturn:
    loop, port = asyncio.get_running_loop(), calls.getsockname()[1]
    simulator.stream_port = streams.getsockname()[1]
    await loop.create_server(partial(Caller, partial(CALLS.answer, simulator)), sock=calls)
    await loop.create_server(partial(Subscriber, simulator.streams), sock=streams)
    gc.freeze()  # each batch makes many lists, and collections would keep walking Numba's heap
    # Raised inside a connection's callback, KeyboardInterrupt would end that connection and not the server.
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(number) is signal.default_int_handler:
            signal.signal(number, lambda number, _: signals.append(number))
    on_ready(port)
    while not signals:
        await asyncio.sleep(1 / simulator.options.free_running_hz)
        simulator.run_free()
    raise KeyboardInterrupt

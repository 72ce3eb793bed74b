"""A worker process: it does one run after another, and ends when the sweep says so or is gone."""

import itertools
import os
import socket
import sys
from pathlib import Path

import anyio

from llm_clients.providers import OPENER
from surreal_async.config import host_and_port
from surreal_async.errors import SurrealError, as_plain
from surreal_async.signals import BACKEND_OPTIONS
from surreal_async.sweep.measure import measure
from surreal_async.sweep.messages import Channel, Line, NoServer, Ready, Result
from surreal_async.sweep.options import SweepConfig
from surreal_async.sweep.relay import Relay
from world.errors import WorldError


def work(line: Line) -> None:
    anyio.run(_serve, line, backend_options=BACKEND_OPTIONS)
    sys.stderr.flush()
    os._exit(0)  # a thread may still be compiling


async def _serve(line: Line) -> None:
    channel = Channel(line)
    relay = Relay(channel)
    OPENER.set(relay.open)
    channel.send(Ready(socket.gethostname()))
    async with anyio.create_task_group() as tasks:
        while (message := await channel.receive()) is not None:
            if isinstance(message, SweepConfig):
                tasks.start_soon(_run, message, channel)
            else:
                relay.take(message)
        tasks.cancel_scope.cancel()


async def _run(config: SweepConfig, channel: Channel) -> None:
    try:
        assert config.out
        if config.out.exists():
            _set_aside(config.out)
            if config.carla:
                await anyio.to_thread.run_sync(_clear_server, config.carla, config)
        channel.send(await measure(config))
    except Exception as caught:
        error = as_plain(caught)
        words = str(error) if isinstance(error, SurrealError | OSError) else f"{type(error).__name__}: {error}"
        gone = config.carla and not await anyio.to_thread.run_sync(_answers, config.carla, config)
        channel.send(NoServer(words) if gone else Result({}, {}, words))


def _set_aside(folder: Path) -> None:
    """An earlier attempt may show why it failed."""
    names = (folder.parent.with_name("unfinished") / f"{folder.name}-try{number}" for number in itertools.count(1))
    place = next(name for name in names if not name.exists())
    place.parent.mkdir(exist_ok=True)
    folder.rename(place)


def _answers(address: str, config: SweepConfig) -> bool:
    from world.carla_backend.connection import connect

    try:
        connect(*host_and_port(address), config.carla_client)
    except WorldError:
        return False
    return True


def _clear_server(address: str, config: SweepConfig) -> None:
    """A killed attempt leaves its cars on the road."""
    from world.carla_backend.connection import connect
    from world.carla_backend.left_overs import clear_left_overs

    clear_left_overs(connect(*host_and_port(address), config.carla_client), unfreeze=True)

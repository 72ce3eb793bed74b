"""The link to a CARLA server, whose calls block and so run on a thread."""

import os
import threading
from collections.abc import Callable
from typing import Any, TypeVar

import anyio

from fleet.fleet import check_capacity
from surreal_async.config import Config, host_and_port
from surreal_async.patience import noticing
from world.carla_backend.connection import Connection, connect
from world.carla_backend.owner import CarlaOwner
from world.carla_backend.world import CarlaWorld
from world.compiled import Rows
from world.roads.load import load_roads
from world.state import Snapshot

Result = TypeVar("Result")

_WAIT_S = 0.25  # how soon a paused owner lets us notice Ctrl-C


class ServerLink:
    kind = "carla"

    def __init__(self, world: CarlaWorld) -> None:
        self.world = world
        self._turn = threading.Lock()  # a cancelled call's thread may still be at work

    @classmethod
    async def open(cls, config: Config, client: Any) -> "ServerLink":
        with noticing("Reading the server's map, which takes longest the first time."):
            return cls(await anyio.to_thread.run_sync(_open_world, config, client))

    async def rejoin(self) -> None:
        """Follow into the episode that a map reload has begun."""
        self.world = await self._call(CarlaWorld, self.world.connection)

    async def next_frame(self) -> Snapshot | None:
        if isinstance(self.world, CarlaOwner):
            return self.world.snapshot()
        return await self._call(self.world.wait, _WAIT_S)

    async def send(self, controls: Rows) -> None:
        if isinstance(self.world, CarlaOwner):
            await self._call(self.world.step, controls)
        else:
            self.world.send(controls)

    async def close(self) -> None:
        with anyio.CancelScope(shield=True):
            await self._call(self.world.close)

    def report(self) -> dict[str, Any]:
        if isinstance(self.world, CarlaOwner):
            return {"foreign_ticks": self.world.foreign_ticks}
        return {"frames_missed": self.world.frames_missed}

    async def _call(self, method: Callable[..., Result], *arguments: Any) -> Result:
        def in_turn() -> Result:
            with self._turn:
                return method(*arguments)

        return await anyio.to_thread.run_sync(in_turn)


def _open_world(config: Config, client: Any) -> CarlaWorld:
    if config.map and os.path.isfile(config.map):  # loading it will destroy every actor, so first see that it will do
        check_capacity(load_roads(config.map), config.vehicles)
    options = config.carla_client
    connection = Connection(client, options) if client else connect(*host_and_port(config.carla or ""), options)
    return CarlaWorld(connection) if config.follow else CarlaOwner(connection, config.step_s, config.map)

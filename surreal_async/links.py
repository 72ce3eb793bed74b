"""How the event loop reaches a world: inline for the embedded one, on a thread for a server."""

from typing import Any, Protocol

from surreal_async.config import Config
from surreal_async.errors import as_plain
from world.compiled import Rows
from world.embedded.world import EmbeddedWorld
from world.seam import World
from world.state import Snapshot


class Link(Protocol):
    kind: str

    @property
    def world(self) -> World: ...

    async def next_frame(self) -> Snapshot | None:
        """The frame to act on. None if the clock's owner has made no new one for a while."""

    async def send(self, controls: Rows) -> None:
        """Apply the controls, and advance the world if the clock is ours."""

    async def close(self) -> None:
        """Safe to call twice, and when cancelled."""

    def report(self) -> dict[str, Any]:
        """Entries for summary.json."""


class EmbeddedLink:
    kind = "embedded"

    def __init__(self, world: EmbeddedWorld) -> None:
        self.world = world

    async def next_frame(self) -> Snapshot:
        return self.world.snapshot()

    async def send(self, controls: Rows) -> None:
        self.world.step(controls)

    async def close(self) -> None:
        self.world.close()

    def report(self) -> dict[str, Any]:
        return {}


def ends_episode(config: Config, error: BaseException | None) -> bool:
    """Whether this is the clock's owner loading a map, which is no failure for a follower."""
    if not config.follow or error is None:
        return False
    from world.carla_backend.connection import MapReloaded

    return isinstance(as_plain(error).__cause__, MapReloaded)

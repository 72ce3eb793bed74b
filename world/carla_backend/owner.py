"""A CARLA server whose clock is ours."""

import logging
import time
from pathlib import Path
from typing import Any

from world.carla_backend.connection import Connection
from world.carla_backend.maps import load_map
from world.carla_backend.world import CarlaWorld
from world.compiled import Rows
from world.errors import BadWorldInput, WorldError
from world.state import Snapshot

log = logging.getLogger(__name__)

LONGEST_STEP_S = 0.1  # CARLA's physics falls behind the clock on longer ones
SUBSTEP_S, SUBSTEPS = 0.01, 10
SUBSCRIBE_S = 0.5


class CarlaOwner(CarlaWorld):
    """Holds the server in synchronous mode at a fixed step until it is closed."""

    def __init__(self, connection: Connection, step_s: float = 0.05, map_name: str | Path | None = None) -> None:
        if not 0.001 <= step_s <= LONGEST_STEP_S:
            raise BadWorldInput(f"CARLA needs a step between 0.001 and {LONGEST_STEP_S} s, not {step_s} s")
        if map_name is not None:
            load_map(connection, map_name)
        super().__init__(connection)
        self.foreign_ticks = 0  # frames that another client asked for
        self._saved_settings = None
        self._ticked = 0  # the frame of our last tick
        try:
            with connection.calling("enter synchronous mode"):
                self._take_the_clock(step_s)
            if left_overs := self.left_overs():
                log.warning("%d actors of an earlier or another run are on %s", len(left_overs), connection.name)
        except BaseException:
            self.close()
            raise

    def step(self, controls: Rows) -> Snapshot:
        self.send(controls)
        try:
            frame = self._world.tick(self.connection.options.timeout_s)
        except RuntimeError as error:
            raise self.connection.failure("tick", error) from None
        snapshot = self.snapshot()
        if frame > self._ticked + 1:
            if not self.foreign_ticks:
                log.warning(
                    "another client is ticking %s too; use --follow to leave the clock to it", self.connection.name
                )
            self.foreign_ticks += frame - self._ticked - 1
        self._ticked = frame
        return snapshot

    def close(self) -> None:
        super().close()
        settings, self._saved_settings = self._saved_settings, None
        if settings is None:
            return
        if self.connection.lost:
            log.warning("if %s comes back, it will still be in synchronous mode", self.connection.name)
            return
        try:
            with self.connection.calling("restore its settings"):
                self._world.apply_settings(settings)
        except WorldError as error:
            log.warning("%s", error)

    def _take_the_clock(self, step_s: float) -> None:
        world = self._world
        self._saved_settings, settings = world.get_settings(), world.get_settings()
        settings.synchronous_mode, settings.fixed_delta_seconds = True, step_s
        if settings.max_substep_delta_time * settings.max_substeps < step_s:
            settings.max_substep_delta_time, settings.max_substeps = SUBSTEP_S, SUBSTEPS
        await_subscription(world)
        world.apply_settings(settings)
        self._ticked = world.tick(self.connection.options.timeout_s)
        self.snapshot()


def await_subscription(world: Any) -> None:
    """A paused server sends a new client nothing, and the frame of a tick that outran its subscription is lost."""
    if not world.get_snapshot().frame:
        time.sleep(SUBSCRIBE_S)

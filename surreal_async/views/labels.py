"""Each driver's action above its car, in a CARLA server's own window."""

from typing import TYPE_CHECKING

import numpy as np

from fleet.fleet import Tick
from surreal_async.views.frames import ACTIONS, SOURCES
from world.state import Kind, Snapshot

if TYPE_CHECKING:
    from world.carla_backend.world import CarlaWorld


def draw_actions(world: "CarlaWorld", snapshot: Snapshot, tick: Tick) -> None:
    """A hook. CARLA's text does not move with an actor, so it is drawn anew on every frame."""
    rows = np.flatnonzero(tick.labels["ours"] & (snapshot.actors["kind"] == Kind.VEHICLE))
    columns = snapshot.actors["id"][rows], tick.labels["action"][rows], tick.labels["source"][rows]
    for actor_id, action, source in zip(*(column.tolist() for column in columns), strict=True):
        world.label(actor_id, f"{ACTIONS[action]} ({SOURCES[source]})")

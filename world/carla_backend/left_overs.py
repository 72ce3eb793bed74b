"""Clearing up after a run that was killed."""

import logging
from typing import Any

import carla

from world.carla_backend.connection import Connection, is_timeout

log = logging.getLogger(__name__)

PATIENCE_S = 2.0  # a synchronous server that makes no frame for this long has nobody ticking it


def clear_left_overs(connection: Connection, unfreeze: bool = False) -> int:
    """Destroy every actor with our role name, those of a live run too, and count them.

    A killed run also leaves the server in synchronous mode. `unfreeze` ends that if nobody is ticking. It is not the
    default, because a client that has only paused looks the same.
    """
    with connection.calling("clear left-over actors"):
        world = connection.client.get_world()
        frozen = not is_ticking(world)
        if frozen:
            world.tick()  # the list of actors comes with a frame
        role = connection.options.role_name
        ours = [actor.id for actor in world.get_actors() if actor.attributes.get("role_name") == role]
        replies = connection.client.apply_batch_sync(
            [carla.command.DestroyActor(actor) for actor in sorted(ours)[::-1]]
        )
        if frozen and unfreeze:
            settings = world.get_settings()
            settings.synchronous_mode, settings.fixed_delta_seconds = False, None
            world.apply_settings(settings)
        elif frozen:
            log.warning("%s is in synchronous mode and nobody is ticking it", connection.name)
    return sum(not reply.error for reply in replies)


def is_ticking(world: Any) -> bool:
    try:
        world.wait_for_tick(PATIENCE_S)
    except RuntimeError as error:
        if not is_timeout(error):
            raise
        return False
    return True

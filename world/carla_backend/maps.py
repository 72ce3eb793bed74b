"""The server's map as `Roads`, after loading another if one was asked for."""

import os
from pathlib import Path
from typing import Any

import carla

from world.carla_backend.connection import Connection
from world.roads.load import compile_roads, load_roads
from world.roads.network import Roads


def roads_of(world: Any) -> Roads:
    town = world.get_map()
    return compile_roads(town.to_opendrive(), _short(town.name))


def load_map(connection: Connection, wanted: str | Path) -> None:
    """One of the server's own maps by name, or else any that `load_roads` knows. Loading destroys every actor."""
    client, options = connection.client, connection.options
    with connection.calling(f"load the map {wanted}"):
        current = client.get_world().get_map()
        own = {_short(name).casefold(): _short(name) for name in (*client.get_available_maps(), current.name)}
        name = None if os.path.isfile(wanted) else own.get(str(wanted).casefold())
        opendrive = "" if name else load_roads(wanted).opendrive
        if name == _short(current.name) or opendrive == current.to_opendrive():
            return
        client.set_timeout(options.load_timeout_s)
        try:
            if name:
                client.load_world(name)
            else:
                client.generate_opendrive_world(opendrive, _without_walls())
        finally:
            client.set_timeout(options.timeout_s)


def _without_walls() -> Any:
    """CARLA's default mesh has a wall along the edge of each road."""
    mesh = carla.OpendriveGenerationParameters()
    mesh.wall_height = 0.0
    return mesh


def _short(name: str) -> str:
    return name.rpartition("/")[2]

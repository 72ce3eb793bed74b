"""The maps that a client may load. It gives a name, never a path."""

import re

from world.roads.load import compile_roads, load_roads
from world.roads.network import Roads
from world.roads.sources import known_names
from world.server.wire import Refusal

UPLOADED = "OpenDriveMap"


class Maps:
    def __init__(self, first: Roads) -> None:
        self._held = {first.name.casefold(): first}

    @property
    def names(self) -> list[str]:
        return sorted({*known_names(), *(roads.name for roads in self._held.values())})

    def upload(self, opendrive: str) -> None:
        self._held[UPLOADED.casefold()] = compile_roads(opendrive, UPLOADED)

    def find(self, name: str) -> Roads:
        name = name.rpartition("Carla/Maps/")[2]
        if name.casefold() in self._held:
            return self._held[name.casefold()]
        if not re.fullmatch(r"town:\d+|[\w -]+", name):
            raise Refusal(f"{name!r} is not a map's name; send a file with generate_opendrive_world")
        return load_roads(name)

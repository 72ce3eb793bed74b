"""The child process that compiles one map: its kind and the file to write as arguments, its text on stdin."""

import os
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from xml.etree.ElementTree import tostring

import carla

from world.errors import BadWorldInput
from world.roads.compiler import build_roads
from world.roads.load import REFUSED
from world.roads.opendrive import number, parse_xml
from world.roads.store import write_roads
from world.roads.town import town_opendrive


def main() -> None:
    kind, path = sys.argv[1:]
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    text = sys.stdin.buffer.read().decode()
    try:
        if kind == "town":
            text = town_opendrive(int(text)) if text else town_opendrive()
        elif kind == "osm":
            text = _from_osm(text)
        write_roads(build_roads(text, ""), Path(path))
    except BadWorldInput as error:
        sys.stderr.buffer.write(f"\n{error}\n".encode())
        sys.exit(REFUSED)


def _exit_with_parent() -> None:
    """However the parent ends, `kill -9` included, nobody reads our output any more."""
    with suppress(OSError):
        while os.write(sys.stdout.fileno(), b" "):
            time.sleep(0.2)
    os._exit(1)


def _from_osm(text: str) -> str:
    root = parse_xml(text)
    nodes = root.findall("node")
    if root.tag != "osm" or not nodes or root.find("way/tag[@k='highway']") is None:
        raise BadWorldInput("it is not an OpenStreetMap file with a highway in it")
    settings = carla.Osm2OdrSettings()
    # The default projection is centred on Greenwich, and stretches every other place.
    settings.proj_string = f"+proj=tmerc +lat_0={number(nodes[0], 'lat')} +lon_0={number(nodes[0], 'lon')}"
    settings.default_lane_width = 3.5
    settings.generate_traffic_lights = True
    try:
        return str(carla.Osm2Odr.convert(tostring(root, encoding="unicode"), settings))
    except RuntimeError as error:
        raise BadWorldInput(f"carla.Osm2Odr found no road for cars in it ({error})") from None

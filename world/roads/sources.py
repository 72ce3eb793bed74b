"""From what a user calls a map to its text."""

import difflib
import gzip
import os
import re
import zlib
from pathlib import Path
from typing import Literal, NamedTuple

from world.errors import BadWorldInput

MAX_MAP_MB = 256  # also once unpacked
SUFFIX = re.compile(r"\.(xodr|osm)(\.gz)?$", re.IGNORECASE)
BUILT_IN = re.compile(r"town(?::(.*))?", re.IGNORECASE)
_OSM_ROOT = re.compile(r"<osm[\s>]")  # Overpass saves its exports with no suffix


class Source(NamedTuple):
    name: str
    kind: Literal["xodr", "osm", "town"]
    text: str  # of the built-in town: its size, or nothing for the default


def find_source(name_or_path: str | Path) -> Source:
    given = str(name_or_path)
    if built_in := BUILT_IN.fullmatch(given):
        if built_in[1] is not None and not re.fullmatch(r"[0-9]{1,6}", built_in[1]):
            raise BadWorldInput(f"map {given!r}: the town's size must be a whole number, as in town:6")
        return Source(given.lower(), "town", built_in[1] or "")
    path = Path(os.path.expanduser(given))
    if not os.path.isfile(path):
        path = _search(given)
    if path.suffix.lower() == ".pbf":
        raise BadWorldInput(f"map {given!r}: convert it to XML first, as with `osmium cat FILE.pbf -o map.osm`")
    text = _read(path)
    return Source(SUFFIX.sub("", path.name), "osm" if _OSM_ROOT.search(text, 0, 4096) else "xodr", text)


def known_names() -> list[str]:
    """The names that need no path."""
    return ["town", *sorted(SUFFIX.sub("", path.name) for path in _map_files().values())]


def _search(given: str) -> Path:
    if Path(given).name != given or os.path.isdir(given):
        cause = "it is a folder" if os.path.isdir(given) else "no such file"
        raise BadWorldInput(f"map {given!r}: {cause}; give an .xodr, .xodr.gz or .osm file")
    wanted, paths = SUFFIX.sub("", given).lower(), _map_files()
    # CARLA's layered towns, such as Town05_Opt, have the roads of the plain ones.
    for name in (wanted, wanted.removesuffix("_opt"), f"{wanted}_opt"):
        if name in paths:
            return paths[name]
    hint = "give a file, `town`, or a name in the folder that SURREAL_MAPS or CARLA_ROOT points to"
    if paths:
        known = {name.lower(): name for name in known_names()}
        hint = (
            f"the nearest names are {', '.join(known[x] for x in difflib.get_close_matches(wanted, known, cutoff=0))}"
        )
    raise BadWorldInput(f"map {given!r} was not found: {hint}")


def _map_files() -> dict[str, Path]:
    """By name in lower case. An earlier folder wins."""
    folders = [*os.environ.get("SURREAL_MAPS", "").split(os.pathsep), os.environ.get("CARLA_ROOT", "")]
    found: dict[str, Path] = {}
    for folder in filter(None, folders):
        found = _maps_in(Path(folder).expanduser()) | found
    return found


def _maps_in(folder: Path) -> dict[str, Path]:
    paths = [Path(parent, name) for parent, _, names in os.walk(folder) for name in names if SUFFIX.search(name)]
    paths.sort(key=lambda path: (".xodr" in path.name.lower(), -len(path.parts), path))  # the last of a name wins
    return {SUFFIX.sub("", path.name).lower(): path for path in paths}


def _read(path: Path) -> str:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            content = file.read(MAX_MAP_MB * 2**20 + 1)
        if len(content) > MAX_MAP_MB * 2**20:
            raise BadWorldInput(f"map {str(path)!r}: it is larger than the limit of {MAX_MAP_MB} MB")
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise BadWorldInput(f"map {str(path)!r}: byte {error.start} is not UTF-8; save the file as UTF-8") from None
    except (OSError, EOFError, zlib.error) as error:
        raise BadWorldInput(f"map {str(path)!r} cannot be read: {error}") from None

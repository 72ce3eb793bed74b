"""Maps by name, file or text: compiled once in a child process, then read from the cache."""

import hashlib
import subprocess
import sys
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from zipfile import BadZipFile

from world.cache import cache_entry
from world.compiled import source_digest
from world.errors import BadWorldInput, WorldError
from world.roads.network import Roads
from world.roads.sources import Source, find_source
from world.roads.store import read_roads_file

REFUSED = 65  # the child's exit status for a map that cannot be driven
TIMEOUT_S = 900


def load_roads(name_or_path: str | Path) -> Roads:
    """The map for `town`, `town:N`, a file, or the name of a file in SURREAL_MAPS or CARLA_ROOT."""
    return _load(find_source(name_or_path), str(name_or_path))


def compile_roads(opendrive: str, name: str) -> Roads:
    return _load(Source(name, "xodr", opendrive), name)


def _load(source: Source, label: str) -> Roads:
    content = source.text.encode()
    key = hashlib.sha256(f"{source.kind} {source_digest('world.roads')} {version('carla')} ".encode() + content)
    path = cache_entry("maps", f"{key.hexdigest()[:32]}.npz")
    with suppress(OSError, ValueError, KeyError, EOFError, RuntimeError, BadZipFile):  # missing or damaged
        return read_roads_file(path, source.name)
    _compile_in_child(source.kind, content, path, label)
    return read_roads_file(path, source.name)


def _compile_in_child(kind: str, content: bytes, path: Path, label: str) -> None:
    # Our own folder replaces the working one on the path, which keeps a user's own world.py from shadowing ours.
    start = f"import sys; sys.path[0] = {str(Path(__file__).parents[2])!r}; from world.roads.worker import main; main()"
    try:
        command = [sys.executable, "-c", start, kind, str(path)]
        child = subprocess.run(command, input=content, capture_output=True, timeout=TIMEOUT_S, check=False)
    except subprocess.TimeoutExpired:
        raise BadWorldInput(f"map {label!r}: it was still compiling after {TIMEOUT_S} s") from None
    cause = child.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    if child.returncode == REFUSED:
        raise BadWorldInput(f"map {label!r}: {cause}")
    if child.returncode == 1:
        raise WorldError(f"map {label!r} could not be compiled: {cause}")
    if child.returncode:
        raise BadWorldInput(
            f"map {label!r}: the carla library crashed or was killed on it (exit status {child.returncode})"
        )

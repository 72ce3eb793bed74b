"""run.json: what was run, and how it ended."""

import platform
from datetime import datetime, timezone
from importlib.metadata import version
from pathlib import Path
from typing import Any

from llm_clients.options import FOR_THE_RECORD
from surreal_async.config import Config
from surreal_async.record.folder import FORMAT_VERSION, as_json, write_file
from world.roads.network import Roads

PERSONAS_FILE = "personas.toml"


class Manifest:
    def __init__(self, folder: Path, config: Config, world: str, roads: Roads, model: dict[str, Any]) -> None:
        """Also copies in what a replay needs besides the inputs."""
        self._path = folder / "run.json"
        self._content = {
            "format_version": FORMAT_VERSION,
            "status": "running",
            "started": _now(),
            "world": world,
            "map": roads.name,
            "llm": model,
            "config": config.model_dump(mode="json", context=FOR_THE_RECORD),
            "versions": {
                "python": platform.python_version(),
                **{name: version(name) for name in ("surreal-async", "carla", "numba", "numpy")},
            },
        }
        write_file(folder / "map.xodr", roads.opendrive.encode())
        if config.fleet.persona_file:
            write_file(folder / PERSONAS_FILE, config.fleet.persona_file.read_bytes())
        self.update()

    def update(self, **entries: Any) -> None:
        self._content |= entries
        write_file(self._path, as_json(self._content))

    def end(self, status: str, error: str | None) -> None:
        self.update(status=status, ended=_now(), error=error)


def _now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="seconds")

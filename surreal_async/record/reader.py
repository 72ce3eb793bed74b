"""Opens a run folder, also one whose run is still going or was killed."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import orjson
import pyarrow as pa
import pyarrow.parquet as pq

from surreal_async.errors import BadInput
from surreal_async.record.folder import FORMAT_VERSION


class Run:
    """A run folder. `info` is its run.json."""

    def __init__(self, folder: str | PathLike[str]) -> None:
        self.folder = Path(folder)
        self.info = self._json("run.json")
        if "format_version" not in self.info:
            raise BadInput(f"{self.folder} is not a run folder: it has no run.json with a format_version")
        if self.info["format_version"] not in range(1, FORMAT_VERSION + 1):
            raise BadInput(f"{self.folder} has a newer format than this version of surreal-async reads; upgrade it")

    @property
    def summary(self) -> dict[str, Any]:
        """As last written, which for a killed run is a few seconds before its end."""
        return self._json("summary.json")

    @property
    def guidelines(self) -> dict[str, Any]:
        return self._json("guidelines.json")

    def events(self, *types: str) -> Iterator[dict[str, Any]]:
        """All events, or those of the given types."""
        return (event for event in self._lines("events.jsonl") if not types or event["type"] in types)

    def decisions(self) -> Iterator[dict[str, Any]]:
        return self._lines("decisions.jsonl")

    def inputs(self) -> Iterator[dict[str, Any]]:
        return self._lines("inputs.jsonl")

    def parts(self, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """The trajectories in order of time, some whole ticks at a time, for runs that are too long to hold."""
        for path in part_files(self.folder):
            with open_part(path) as file:
                part = file.read(columns, use_threads=False)
            yield part

    def trajectories(self, columns: Sequence[str] | None = None) -> pa.Table:
        if parts := list(self.parts(columns)):
            return pa.concat_tables(parts)
        raise BadInput(f"{self.folder} has no trajectories")

    def _json(self, name: str) -> dict[str, Any]:
        """Empty if the run never wrote it."""
        path = self.folder / name
        return _parse(path.read_bytes(), path) if path.is_file() else {}

    def _lines(self, name: str) -> Iterator[dict[str, Any]]:
        path = self.folder / name
        if path.is_file():
            with path.open("rb") as file:
                yield from parse_lines(file, path)


def part_files(folder: Path) -> list[Path]:
    return sorted((folder / "trajectories").glob("part-*.parquet"))


@contextmanager
def open_part(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(path) as file:
            yield file
    except (OSError, pa.ArrowInvalid):
        raise BadInput(f"{path} is damaged: it is not a whole Parquet file") from None


def parse_lines(lines: Iterable[bytes], path: Path) -> Iterator[dict[str, Any]]:
    """A killed run may end in half a line."""
    return (_parse(line, path) for line in lines if line.endswith(b"\n") and line.strip())


def _parse(content: bytes, path: Path) -> dict[str, Any]:
    try:
        parsed = orjson.loads(content.decode("utf-8-sig"))
    except ValueError as error:
        raise BadInput(f"{path} is damaged: {error}") from None
    if not isinstance(parsed, dict):
        raise BadInput(f"{path} is damaged: it does not hold a JSON object")
    return parsed

"""Writes a run folder on a thread, so that a tick only has to hand over its rows."""

import threading
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import orjson

from fleet.inbox import Input
from surreal_async.errors import SurrealError
from surreal_async.record.folder import as_json, replacing, write_file
from surreal_async.record.inputs import encode_input
from surreal_async.record.trajectories import TickRows, write_part
from world.compiled import Rows
from world.state import Light, Snapshot

Item = TypeVar("Item")

FLUSH_S = 2.5  # what a killed run can lose, with the time that a write takes
PART_ROWS = 120_000
MAX_WAITING_PARTS = 6  # beyond these the ticks wait for the disk, or memory would have no bound
_TICK_WEIGHT_ROWS = 8  # a tick takes memory even when it has no actors
_RESERVE_BYTES = 256 * 1024  # given up at the end, so that a full disk still has room for the last word
_LINE = orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY


class Recorder:
    def __init__(
        self, folder: Path, label_type: np.dtype[Any], personas: Sequence[str], signal_ids: Sequence[str]
    ) -> None:
        self.folder = folder
        self.failure: SurrealError | None = None
        self._label_type, self._personas, self._signal_ids = label_type, personas, signal_ids
        self._ticks: deque[TickRows] = deque()
        self._lines: dict[str, deque[bytes]] = {f"{name}.jsonl": deque() for name in ("inputs", "events", "decisions")}
        self._files: deque[tuple[str, bytes]] = deque()
        self._lights = b"\xff" * len(signal_ids)
        self._parts = self._new_rows = self._waiting_parts = 0
        self._closing = False
        self._wanted = threading.Event()
        self._taken = threading.Event()
        (folder / ".reserve").write_bytes(bytes(_RESERVE_BYTES))
        self._write_lines()
        self._write_part([(0, 0, 0.0, b"", b"")])  # so that the folder opens from the very start
        self._thread = threading.Thread(target=self._keep_writing, name="recorder", daemon=True)
        self._thread.start()

    def add_tick(self, tick: int, snapshot: Snapshot, labels: Rows) -> None:
        frame, t_s, _, actors, lights = snapshot[:5]
        if lights.tobytes() != self._lights:
            self._add_lights(tick, snapshot)
        self._ticks.append((tick, frame, t_s, actors.tobytes(), labels.tobytes()))
        self._new_rows += len(labels) + _TICK_WEIGHT_ROWS
        if self._new_rows >= PART_ROWS:
            self._hand_over()

    def add_inputs(self, tick: int, inputs: Iterable[Input]) -> None:
        self._lines["inputs.jsonl"].extend([encode_input(tick, item) for item in inputs])

    def add_events(self, tick: int, snapshot: Snapshot, events: Iterable[Mapping[str, Any]]) -> None:
        when = {"t_s": snapshot.t_s, "tick": tick, "frame": snapshot.frame}
        lines = [orjson.dumps({"type": event["type"], **when, **event}, option=_LINE) for event in events]
        self._lines["events.jsonl"].extend(lines)

    def add_decisions(self, records: Iterable[Mapping[str, Any]]) -> None:
        self._lines["decisions.jsonl"].extend([orjson.dumps(record, option=_LINE) for record in records])

    def put(self, name: str, content: Any) -> None:
        """Replace a JSON file with the next write."""
        self._files.append((name, as_json(content)))

    def close(self) -> None:
        """Write all that is left. See `failure` for whether that worked."""
        self._closing = True
        self._wanted.set()
        self._thread.join()
        (self.folder / ".reserve").unlink(missing_ok=True)

    def _add_lights(self, tick: int, snapshot: Snapshot) -> None:
        before, self._lights = self._lights, snapshot.lights.tobytes()
        changes = [
            {"type": "light", "signal_id": signal_id, "state": Light(new).name.lower()}
            for signal_id, old, new in zip(self._signal_ids, before, self._lights, strict=True)
            if old != new
        ]
        self.add_events(tick, snapshot, changes)

    def _hand_over(self) -> None:
        self._new_rows = 0
        self._waiting_parts = 1 if self._taken.is_set() else self._waiting_parts + 1
        self._taken.clear()
        self._wanted.set()
        while self._waiting_parts >= MAX_WAITING_PARTS and self._thread.is_alive() and not self._taken.wait(0.1):
            pass

    def _keep_writing(self) -> None:
        try:
            closing = False
            while not closing:
                self._wanted.wait(FLUSH_S)
                self._wanted.clear()
                closing = self._closing
                # Lines go first, so that each tick on disk has its inputs and can be replayed.
                ticks = _drain(self._ticks)
                self._taken.set()
                self._write_lines()
                if ticks:
                    self._write_part(ticks)
                    self._parts += 1
                self._write_files(last_chance=closing)
        except Exception as error:
            self.failure = write_failure(self.folder, error)

    def _write_files(self, last_chance: bool) -> None:
        for name, content in dict(_drain(self._files)).items():
            try:
                write_file(self.folder / name, content)
            except PermissionError:  # Windows cannot replace a file while somebody is reading it
                if last_chance:
                    raise
                self._files.appendleft((name, content))

    def _write_lines(self) -> None:
        for name, lines in self._lines.items():
            with (self.folder / name).open("ab") as file:
                file.write(b"".join(_drain(lines)))

    def _write_part(self, ticks: Sequence[TickRows]) -> None:
        with replacing(self.folder / "trajectories" / f"part-{self._parts:07d}.parquet") as draft:
            write_part(draft, ticks, self._label_type, self._personas)


def write_failure(folder: Path, error: Exception) -> SurrealError:
    return SurrealError(f"cannot write to {folder}: {getattr(error, 'strerror', None) or error}")


def _drain(queue: deque[Item]) -> list[Item]:
    return [queue.popleft() for _ in range(len(queue))]

"""The frames of a report's replay, read from a run's trajectories."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from surreal_async.record.reader import open_part, part_files
from surreal_async.views.frames import ACTIONS, COLUMNS, KINDS, SOURCES, UNDRIVEN, rounded
from surreal_async.views.sampling import Sampling, Span
from world.compiled import Rows
from world.state import Light


class Part(NamedTuple):
    path: Path
    span: Span
    rows: int
    ticks: int


@dataclass(frozen=True)
class Film:
    t_s: Rows
    tick: Rows
    first_row: Rows  # of each frame, and one past the last
    actors: Mapping[str, Rows]
    personas: Sequence[str]


def list_parts(folder: Path) -> list[Part]:
    """Those that have rows, from their footers alone."""
    parts = []
    for path in part_files(folder):
        with open_part(path) as file:
            if rows := file.metadata.num_rows:
                (from_s, to_s), (first, last) = _range(file, "t_s"), _range(file, "tick")
                parts.append(Part(path, Span(from_s, to_s), rows, int(last - first) + 1))
    return parts


def read_film(parts: Sequence[Part], sampling: Sampling) -> Film:
    words = {"kind": KINDS, "action": ACTIONS, "source": SOURCES, "persona": []}
    spans, frames, pieces, previous_s = sampling.spans, [], [], -1.0
    for part in parts:
        if any(span.from_s <= part.span.to_s and span.to_s >= part.span.from_s for span in spans):
            with open_part(part.path) as file:
                table = file.read(["tick", "t_s", *COLUMNS], use_threads=False)
            ticks, starts, counts = np.unique(table["tick"].to_numpy(), return_index=True, return_counts=True)
            t_s = table["t_s"].to_numpy()[starts]
            kept = sampling.keeps(t_s, previous_s)
            kept[-1] |= part is parts[-1]
            rows = np.flatnonzero(np.repeat(kept, counts))
            frames.append((t_s[kept], ticks[kept], counts[kept]))
            pieces.append(rounded({name: _values(table[name], rows, words.get(name)) for name in COLUMNS}))
        previous_s = part.span.to_s
    t_s, ticks, counts = map(np.concatenate, zip(*frames, strict=True))
    actors = {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
    first_row = np.append(0, np.cumsum(counts)).astype(np.uint32)
    return Film(t_s, ticks.astype(np.uint32), first_row, actors, words["persona"])


def lights_on(t_s: Rows, changes: Iterable[Mapping[str, Any]], signal_ids: Sequence[str]) -> Rows:
    """A Light for each frame and signal."""
    column = {signal_id: place for place, signal_id in enumerate(signal_ids)}
    lights, now = np.empty((len(t_s), len(signal_ids)), np.uint8), np.full(len(signal_ids), Light.OFF, np.uint8)
    times_s, frame = t_s.tolist(), 0
    for change in changes:
        while frame < len(times_s) and times_s[frame] < change["t_s"]:
            lights[frame], frame = now, frame + 1
        if change["signal_id"] in column:
            now[column[change["signal_id"]]] = Light[change["state"].upper()]
    lights[frame:] = now
    return lights


def _range(file: pq.ParquetFile, name: str) -> tuple[float, float]:
    place, groups = file.schema.names.index(name), file.metadata
    first, last = (groups.row_group(group).column(place).statistics for group in (0, groups.num_row_groups - 1))
    return first.min, last.max


def _values(column: pa.ChunkedArray, rows: Rows, words: list[str] | None) -> Rows:
    """A column of words comes back as places in `words`, to which new ones are added."""
    if words is None:
        return column.to_numpy()[rows]
    coded = column.combine_chunks()
    listed = coded.dictionary.to_pylist()
    words += [word for word in listed if word not in words]
    places = np.array([*map(words.index, listed), UNDRIVEN])
    return places[coded.indices.fill_null(len(listed)).to_numpy()[rows]]

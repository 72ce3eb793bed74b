"""Turns the rows that ticks leave behind into a Parquet file."""

from collections.abc import Sequence
from enum import IntEnum
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fleet.scene import Action, Source
from world.compiled import Rows
from world.state import ACTOR, Kind

# Tick, frame, time, the bytes of the ACTOR rows, and their labels.
TickRows: TypeAlias = tuple[int, int, float, bytes, bytes]

# Building a dictionary is most of a column's cost, so only columns that repeat get one.
_REPEATING = ["t_s", "actor_id", "kind", "length_m", "width_m", "action", "source", "persona", "lamps"]


def write_part(path: Path, ticks: Sequence[TickRows], label_type: np.dtype[Any], personas: Sequence[str]) -> None:
    """Nearly all of this is NumPy and Arrow calls on whole columns, which let go of the GIL."""
    tick, frame, t_s, actor_bytes, label_bytes = zip(*ticks, strict=True)
    counts = np.fromiter(map(len, actor_bytes), np.int64) // ACTOR.itemsize
    actors = np.frombuffer(b"".join(actor_bytes), ACTOR)
    labels = np.frombuffer(b"".join(label_bytes), label_type)
    undriven = ~labels["ours"] | (actors["kind"] != Kind.VEHICLE)
    columns = {
        "tick": np.repeat(tick, counts),
        "frame": np.repeat(frame, counts),
        "t_s": np.repeat(t_s, counts),
        "actor_id": actors["id"],
        "ours": labels["ours"],
        "ego": actors["ego"],
        "kind": _named(actors["kind"], _names(Kind)),
        **{name: actors[name].astype(np.float32) for name in ("x_m", "y_m", "z_m")},
        "yaw_deg": np.degrees(actors["yaw_rad"].astype(np.float32)),
        "speed_mps": np.sqrt(actors["vx_mps"] ** 2 + actors["vy_mps"] ** 2).astype(np.float32),
        "length_m": actors["length_m"],
        "width_m": actors["width_m"],
        "action": _named(labels["action"], _names(Action), undriven),
        "source": _named(labels["source"], _names(Source), undriven),
        "persona": _named(labels["persona"], personas, undriven),
        "lamps": labels["lamps"],
    }
    pq.write_table(
        pa.table({name: _arrow(column) for name, column in columns.items()}),
        path,
        compression="lz4",
        use_dictionary=_REPEATING,
        column_encoding={"tick": "DELTA_BINARY_PACKED", "frame": "DELTA_BINARY_PACKED"},
        write_statistics=["tick", "frame", "t_s"],
    )


def _names(members: type[IntEnum]) -> list[str]:
    return [member.name.lower() for member in sorted(members)]


def _named(codes: Rows, names: Sequence[str], missing: Rows | None = None) -> pa.Array:
    encoded = [name.encode() for name in names]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    words = pa.StringArray.from_buffers(len(names), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded)))
    return pa.DictionaryArray.from_arrays(_arrow(codes.astype(np.int16), missing), words, safe=False)


def _arrow(column: Rows | pa.Array, missing: Rows | None = None) -> pa.Array:
    """`pyarrow.array` would import pandas, if it is installed, and hold up the ticks while it did."""
    if not isinstance(column, np.ndarray):
        return column
    values = _bits(column) if column.dtype == bool else pa.py_buffer(np.ascontiguousarray(column))
    present = None if missing is None else _bits(~missing)
    return pa.Array.from_buffers(pa.from_numpy_dtype(column.dtype), len(column), [present, values])


def _bits(flags: Rows) -> pa.Buffer:
    return pa.py_buffer(np.packbits(np.ascontiguousarray(flags), bitorder="little"))

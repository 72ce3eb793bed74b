"""A run's vehicles at 10 Hz, each with the car that it follows, a batch at a time."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq

from surreal_async.record.reader import part_files
from world.boxes import LEVEL_M, bucket_of, cell_of, table_size
from world.compiled import Rows, inner, kernel, record
from world.roads.network import NONE

SAMPLE_S = 0.1
BATCH_ROWS = 1 << 17
# A leader is defined as it was for the human data.
REACH_M = 55.0
ASIDE_M = 1.5
ALIGNED = math.cos(math.radians(20))

SAMPLE = record(
    t_s="f8",
    actor_id="i8",
    leader_id="i8",
    x_m="f4",
    y_m="f4",
    z_m="f4",
    ux="f4",
    uy="f4",
    speed_mps="f4",
    length_m="f4",
    leader_mps="f4",
    gap_m="f4",
)
_COPIED = ["t_s", "actor_id", "x_m", "y_m", "z_m", "speed_mps", "length_m"]


def read_samples(run: Path) -> Iterator[Rows]:
    """Arrays of SAMPLE by rising time, each of whole frames."""
    last_frame = np.zeros(0, SAMPLE)  # held back, since the next batch may have more of it
    for batch in _batches(run):
        rows = np.concatenate([last_frame, batch], dtype=SAMPLE)
        cut = np.searchsorted(rows["t_s"], rows["t_s"][-1])
        last_frame = rows[cut:]
        if cut:
            yield _with_leaders(rows[:cut])
    if len(last_frame):
        yield _with_leaders(last_frame)


def _batches(run: Path) -> Iterator[Rows]:
    clock = _Clock()
    for path in part_files(run):
        with pq.ParquetFile(path, read_dictionary=["kind"]) as file:
            for batch in file.iter_batches(BATCH_ROWS, columns=[*_COPIED, "yaw_deg", "kind"]):
                vehicles = pc.equal(batch["kind"], "vehicle").to_numpy(zero_copy_only=False)
                keep = np.flatnonzero(clock.sampled(batch["t_s"].to_numpy()) & vehicles)
                rows = np.empty(len(keep), SAMPLE)
                for name in _COPIED:
                    rows[name] = batch[name].to_numpy()[keep]
                yaw_rad = np.radians(batch["yaw_deg"].to_numpy()[keep], dtype=np.float32)
                rows["ux"], rows["uy"] = np.cos(yaw_rad), np.sin(yaw_rad)
                if len(rows):
                    yield rows


class _Clock:
    """Picks the first frame of each tenth of a second, whatever the step."""

    def __init__(self) -> None:
        self._start_s: float | None = None
        self._slot, self._picked_s = -1, -math.inf

    def sampled(self, times_s: Rows) -> Rows:
        starts = np.flatnonzero(np.diff(times_s, prepend=-math.inf))
        return np.repeat([self._picks(t_s) for t_s in times_s[starts].tolist()], np.diff(starts, append=len(times_s)))

    def _picks(self, t_s: float) -> bool:
        if self._start_s is None:
            self._start_s = t_s
        slot = int((t_s - self._start_s) / SAMPLE_S + 0.03)  # a little early, to allow for rounding
        if slot != self._slot:
            self._slot, self._picked_s = slot, t_s
        return t_s == self._picked_s


def _with_leaders(rows: Rows) -> Rows:
    bounds = np.flatnonzero(np.diff(rows["t_s"], prepend=-math.inf, append=math.inf))
    first = np.empty(table_size(int(np.diff(bounds).max())), np.int32)
    _find_leaders(rows, bounds, first, np.empty(len(rows), np.int32))
    return rows


@kernel
def _find_leaders(rows: Rows, bounds: Rows, first: Rows, following: Rows) -> None:
    for frame in range(len(bounds) - 1):
        for bucket in range(len(first)):
            first[bucket] = NONE
        for i in range(bounds[frame], bounds[frame + 1]):
            bucket = bucket_of(cell_of(rows[i].x_m, REACH_M), cell_of(rows[i].y_m, REACH_M), len(first))
            following[i] = first[bucket]
            first[bucket] = i
        for i in range(bounds[frame], bounds[frame + 1]):
            _find_leader(rows, i, first, following)


@inner
def _find_leader(rows: Rows, row: int, first: Rows, following: Rows) -> None:
    me = rows[row]
    me.leader_id, me.leader_mps, me.gap_m = NONE, 0.0, math.inf
    # The strip ahead is no longer than a cell, so it lies within two cells each way from the lower of its ends.
    column = cell_of(me.x_m + min(me.ux * REACH_M, 0.0) - ASIDE_M * abs(me.uy), REACH_M)
    line = cell_of(me.y_m + min(me.uy * REACH_M, 0.0) - ASIDE_M * abs(me.ux), REACH_M)
    for cell in range(4):
        i = first[bucket_of(column + cell % 2, line + cell // 2, len(first))]
        while i != NONE:
            other = rows[i]
            dx, dy = other.x_m - me.x_m, other.y_m - me.y_m
            ahead_m = dx * me.ux + dy * me.uy
            if abs(dy * me.ux - dx * me.uy) < ASIDE_M and 0 < ahead_m <= REACH_M:
                gap_m = ahead_m - (me.length_m + other.length_m) / 2
                aligned = me.ux * other.ux + me.uy * other.uy > ALIGNED
                if aligned and gap_m < me.gap_m and abs(other.z_m - me.z_m) < LEVEL_M:
                    me.leader_id, me.leader_mps, me.gap_m = other.actor_id, other.speed_mps, gap_m
            i = following[i]

"""What was seen of the actors, frame by frame. All analysis starts from this and the map."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from world.compiled import Rows, record
from world.state import ACTOR, Snapshot

_JUMP_M = 3.0  # a move this much longer than the speed explains is a relocation

TRACK = record(
    **{name: ACTOR[name] for name in ACTOR.names or ()},
    moment="i8",  # an index of the log's frames
    t_s="f8",
    speed_mps="f8",
    s_m="f8",  # along its own path
)


class Pair(NamedTuple):
    """Two actors' TRACK rows over the same unbroken stretch of frames."""

    a: Rows
    b: Rows

    def swapped(self) -> "Pair":
        return Pair(self.b, self.a)

    def row_at(self, t_s: float) -> int:
        return min(int(np.searchsorted(self.a["t_s"], t_s - 1e-6)), len(self.a) - 1)

    def between(self, from_s: float, until_s: float) -> "Pair":
        rows = slice(self.row_at(from_s), self.row_at(until_s) + 1)
        return Pair(self.a[rows], self.b[rows])


class Log:
    """Add every frame first, then read."""

    def __init__(self) -> None:
        self.times_s: list[float] = []
        self.frames: list[int] = []
        self.lights: list[Rows] = []
        self._actors: list[bytes] = []

    def add(self, snapshot: Snapshot, kept: Rows) -> None:
        """`kept` picks the actors to remember."""
        self.times_s.append(snapshot.t_s)
        self.frames.append(snapshot.frame)
        self.lights.append(snapshot.lights)
        self._actors.append(snapshot.actors[kept].tobytes())

    @cached_property
    def rows(self) -> Rows:
        seen = np.frombuffer(b"".join(self._actors), ACTOR)
        rows = np.zeros(len(seen), TRACK)
        for name in ACTOR.names or ():
            rows[name] = seen[name]
        counts = [len(frame) // ACTOR.itemsize for frame in self._actors]
        rows["moment"], rows["t_s"] = np.repeat(np.arange(len(counts)), counts), np.repeat(self.times_s, counts)
        rows["speed_mps"] = np.hypot(rows["vx_mps"], rows["vy_mps"])
        return rows

    def track(self, actor_id: int) -> Rows:
        track = self.rows[self.rows["id"] == actor_id]
        track["s_m"][1:] = np.cumsum(np.where(_breaks(track), 0.0, _steps_m(track)))
        return track

    def pairs(self, a_id: int, b_id: int) -> list[Pair]:
        """One for each time that the two met."""
        a, b = self.track(a_id), self.track(b_id)
        _, in_a, in_b = np.intersect1d(a["moment"], b["moment"], assume_unique=True, return_indices=True)
        a, b = a[in_a], b[in_b]
        cuts = np.flatnonzero(_breaks(a) | _breaks(b)) + 1
        return [Pair(*both) for both in zip(np.split(a, cuts), np.split(b, cuts), strict=True) if len(both[0])]

    def pair_at(self, a_id: int, b_id: int, t_s: float) -> Pair | None:
        return next((pair for pair in self.pairs(a_id, b_id) if pair.a[0].t_s <= t_s <= pair.a[-1].t_s), None)


def seen_from(viewer: Rows, x_m: Rows | float, y_m: Rows | float) -> tuple[Rows, Rows]:
    """How far ahead of an actor, and how far to its right, places are."""
    return turned(viewer["yaw_rad"], x_m - viewer["x_m"], y_m - viewer["y_m"])


def turned(yaw_rad: Rows | float, x: Rows, y: Rows) -> tuple[Rows, Rows]:
    cos, sin = np.cos(yaw_rad), np.sin(yaw_rad)
    return x * cos + y * sin, y * cos - x * sin


def _steps_m(track: Rows) -> Rows:
    return np.hypot(np.diff(track["x_m"]), np.diff(track["y_m"]))


def _breaks(track: Rows) -> Rows:
    explained_m = np.diff(track["t_s"]) * np.maximum(track["speed_mps"][1:], track["speed_mps"][:-1])
    return (np.diff(track["moment"]) > 1) | (_steps_m(track) > explained_m + _JUMP_M)

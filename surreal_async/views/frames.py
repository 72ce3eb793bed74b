"""Actors as the viewer gets them, in small whole numbers, from a tick or from a run folder."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fleet.scene import Action, Source
from world.compiled import Rows
from world.state import Kind, Snapshot

UNDRIVEN = 255  # the action, source and persona of an actor that is not one of our cars
ACTIONS = [action.name.lower() for action in sorted(Action)]
SOURCES = [source.name.lower() for source in sorted(Source)]
KINDS = [kind.name.lower() for kind in sorted(Kind)]

# The viewer's name for each column of the trajectories, its type, and how many of its units make one of theirs.
COLUMNS: dict[str, tuple[str, Any, float]] = {
    "actor_id": ("id", np.uint32, 1),
    "x_m": ("x_cm", np.int32, 100),
    "y_m": ("y_cm", np.int32, 100),
    "yaw_deg": ("yaw_decideg", np.int16, 10),
    "speed_mps": ("speed_kmh", np.uint8, 3.6),
    "length_m": ("length_cm", np.uint16, 100),
    "width_m": ("width_cm", np.uint16, 100),
    **{name: (name, np.uint8, 1) for name in ("kind", "ego", "action", "source", "persona", "lamps")},
}


def names(personas: Sequence[str]) -> dict[str, Sequence[str]]:
    return {"action": ACTIONS, "source": SOURCES, "persona": personas}


def rounded(columns: Mapping[str, Rows]) -> dict[str, Rows]:
    columns = {**columns, "yaw_deg": columns["yaw_deg"] % 360, "lamps": columns["lamps"] & 0xFF}
    return {name: _whole(columns[column], kind, scale) for column, (name, kind, scale) in COLUMNS.items()}


def from_tick(snapshot: Snapshot, labels: Rows) -> dict[str, Rows]:
    actors = snapshot.actors
    driven = labels["ours"] & (actors["kind"] == Kind.VEHICLE)
    return rounded(
        {
            "actor_id": actors["id"],
            "yaw_deg": np.degrees(actors["yaw_rad"]),
            "speed_mps": np.hypot(actors["vx_mps"], actors["vy_mps"]),
            "lamps": labels["lamps"],
            **{name: actors[name] for name in ("x_m", "y_m", "length_m", "width_m", "kind", "ego")},
            **{name: np.where(driven, labels[name], UNDRIVEN) for name in ("action", "source", "persona")},
        }
    )


def _whole(values: Rows, kind: Any, scale: float) -> Rows:
    if scale != 1:
        values = np.rint(np.nan_to_num(values.astype(np.float64)) * scale).clip(np.iinfo(kind).min, np.iinfo(kind).max)
    return values.astype(kind)

"""Fault in the collisions of any finished run, from its folder."""

from collections.abc import Iterator
from os import PathLike
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from surreal_async.record.reader import Run
from surreal_async.stress.incidents import BEFORE_S, Watch
from surreal_async.stress.streets import Streets
from world.roads.load import load_roads
from world.state import ACTOR, CONTACT, Kind, Light, Snapshot

_KEYS = ("t_s", "actor_id", "other_id", "kind", "at_fault_id", "why")
_AS_RECORDED = ("x_m", "y_m", "z_m", "length_m", "width_m")
_COLUMNS = ["frame", "t_s", "actor_id", "kind", "yaw_deg", "speed_mps", *_AS_RECORDED]


def faults_in(folder: str | PathLike[str]) -> list[dict[str, Any]]:
    """One verdict for each `collision` event whose frame was recorded."""
    run = Run(folder)
    if not (collisions := list(run.events("collision"))):
        return []
    streets, changes = Streets(load_roads(str(run.folder / "map.xodr"))), list(run.events("light"))
    ids = pa.array({collision[key] for collision in collisions for key in ("actor_id", "other_id")}, pa.int64())
    table = pa.concat_tables(part.filter(pc.is_in(part["actor_id"], ids)) for part in run.parts(_COLUMNS))
    verdicts = []
    for collision in collisions:
        watch = Watch(streets)
        for snapshot in _lead_up(table, collision, changes, streets.roads.signal_ids):
            watch.add(snapshot)
        verdicts += [{key: getattr(incident, key) for key in _KEYS} for incident, _ in watch.incidents()]
    return verdicts


def _lead_up(
    table: pa.Table, collision: dict[str, Any], changes: list[dict[str, Any]], signal_ids: tuple[str, ...]
) -> Iterator[Snapshot]:
    both = [collision["actor_id"], collision["other_id"]]
    when = (pc.field("t_s") > collision["t_s"] - BEFORE_S) & (pc.field("frame") <= collision["frame"])
    rows = table.filter(when & pc.field("actor_id").isin(both))
    actors, frames, times_s = np.zeros(len(rows), ACTOR), rows["frame"].to_numpy(), rows["t_s"].to_numpy()
    for name in _AS_RECORDED:
        actors[name] = rows[name].to_numpy()
    actors["id"], actors["yaw_rad"] = rows["actor_id"].to_numpy(), np.radians(rows["yaw_deg"].to_numpy())
    actors["kind"] = [Kind[name.upper()] for name in rows["kind"].to_pylist()]
    velocity_mps = rows["speed_mps"].to_numpy() * np.exp(1j * actors["yaw_rad"])
    actors["vx_mps"], actors["vy_mps"] = velocity_mps.real, velocity_mps.imag
    states, taken = dict.fromkeys(signal_ids, Light.OFF), 0
    for frame, first in zip(*np.unique(frames, return_index=True), strict=True):
        while taken < len(changes) and changes[taken]["frame"] <= frame:
            states[changes[taken]["signal_id"]] = Light[changes[taken]["state"].upper()]
            taken += 1
        contacts = np.array([(*both, collision["impact_mps"])] * int(frame == collision["frame"]), CONTACT)
        lights = np.array(list(states.values()), np.uint8)
        yield Snapshot(int(frame), float(times_s[first]), 0.0, actors[frames == frame], lights, contacts)

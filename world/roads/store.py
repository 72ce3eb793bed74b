"""A compiled map as one file of plain arrays."""

import os
from pathlib import Path

import numpy as np

from world.roads.network import CONFLICT, LANE, POINT, SIGNAL, WALKWAY, Graph, Roads


def write_roads(roads: Roads, path: Path) -> None:
    """Atomic, so that a reader never sees half a file."""
    partial = path.with_suffix(f".{os.getpid()}.part")
    try:
        with partial.open("wb") as file:
            np.savez(
                file,
                opendrive=np.frombuffer(roads.opendrive.encode(), np.uint8),
                left_hand=roads.left_hand,
                signal_ids=np.array(roads.signal_ids, str),
                signals=roads.signals,
                crosswalks=roads.crosswalks,
                walk_nodes=roads.walk_nodes,
                walkways=roads.walkways,
                **roads.graph._asdict(),
            )
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def read_roads_file(path: Path, name: str) -> Roads:
    with path.open("rb") as file, np.load(file, allow_pickle=False) as rows:
        return Roads(
            name=name,
            opendrive=rows["opendrive"].tobytes().decode(),
            graph=Graph(
                rows["lanes"].astype(LANE),
                rows["points"].astype(POINT),
                rows["links"],
                rows["conflicts"].astype(CONFLICT),
            ),
            left_hand=bool(rows["left_hand"]),
            signal_ids=tuple(rows["signal_ids"].tolist()),
            signals=rows["signals"].astype(SIGNAL),
            crosswalks=rows["crosswalks"],
            walk_nodes=rows["walk_nodes"],
            walkways=rows["walkways"].astype(WALKWAY),
        )

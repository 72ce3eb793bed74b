"""The one interface between the fleet and any world."""

from collections.abc import Sequence
from typing import Protocol

from world.compiled import Rows
from world.roads.network import Roads
from world.state import Model, Pose, Snapshot, Spawn


class World(Protocol):
    @property
    def roads(self) -> Roads: ...

    def snapshot(self) -> Snapshot:
        """The latest frame, without advancing."""

    def step(self, controls: Rows) -> Snapshot:
        """Apply CONTROL rows, which stay in force until replaced, and advance one frame. Unknown ids are skipped."""

    def spawn(self, requests: Sequence[Spawn]) -> list[int | None]:
        """Each new actor's id, or None where the spot was taken. Actors show from the next frame on."""

    def model(self, actor_id: int) -> Model:
        """Describe an actor of the latest frame. It may cost a round trip, so ask once."""

    def relocate(self, actor_id: int, pose: Pose, speed_mps: float) -> None:
        """Move an actor by the next frame."""

    def remove(self, actor_ids: Sequence[int]) -> None: ...

    def close(self) -> None:
        """Remove what `spawn` made and undo any change of settings. Safe to call twice."""

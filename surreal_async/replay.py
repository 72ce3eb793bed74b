"""Runs an embedded run again from its recorded inputs, with no model, and checks that it came out the same."""

import hashlib
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from fleet.fleet import Tick
from surreal_async.config import Config
from surreal_async.endpoints import Endpoints
from surreal_async.episodes import add_report, run_episode
from surreal_async.errors import BadInput, SurrealError
from surreal_async.opening import prepare
from surreal_async.record.inputs import decode_input
from surreal_async.record.manifest import PERSONAS_FILE
from surreal_async.record.reader import Run
from surreal_async.session import Session
from surreal_async.settings import Settings
from surreal_async.signals import Interrupts
from surreal_async.status import say
from world.state import Snapshot

_COMPARED = ("tick", "actor_id", "x_m", "y_m", "z_m", "yaw_deg", "speed_mps", "lamps")


async def replay(run: Run, out: Path | None, interrupts: Interrupts) -> None:
    config = _config_for(run, out)
    ticks, fingerprint = _fingerprint(run)
    if not ticks:
        raise BadInput(f"{run.folder} has no recorded ticks to replay")
    model = {
        **run.info["llm"],
        "label": f"replay of {run.info['llm']['label']}",
        "replay_of": str(run.folder.absolute()),
    }
    async with prepare(config) as (link, _):
        session = await run_episode(config, link, Endpoints(model), [_Script(run, ticks).playing], interrupts)
    if session.stopped == "interrupted":
        return
    for name in ("decisions.jsonl", "guidelines.json"):
        if (run.folder / name).is_file():
            shutil.copyfile(run.folder / name, session.folder / name)
    await add_report(session.folder, session.world.roads)
    if _fingerprint(Run(session.folder)) != (ticks, fingerprint):
        raise SurrealError(
            f"the replay differs from {run.folder}: only a run with no foreign actors, "
            f"made by the same version on the same kind of processor, repeats exactly"
        )
    say(f"Every actor is where it was in {run.folder}, on all {ticks:,} ticks.")


class _Script:
    """Feeds each recorded input to the tick that took it, and begins each round when the original did."""

    def __init__(self, run: Run, ticks: int) -> None:
        self._run, self._ticks = run, ticks
        self._lines = run.inputs()
        self._next = next(self._lines, None)
        self._starts = {event["round"]: event["tick"] for event in run.events("round") if event["phase"] == "start"}

    @asynccontextmanager
    async def playing(self, session: Session) -> AsyncIterator[None]:
        def after_tick(snapshot: Snapshot, tick: Tick) -> None:
            if session.rounds.start is None and self._starts.get(session.rounds.number + 1) == session.ticks - 1:
                session.rounds.begin(session.reading())
            if session.ticks >= self._ticks:
                session.stop()
            self._feed(session)

        session.rounds.scripted = True
        session.hooks.append(after_tick)
        self._feed(session)
        yield

    def _feed(self, session: Session) -> None:
        try:
            while self._next and self._next["tick"] <= session.ticks:
                session.fleet.inbox.append(decode_input(self._next))
                self._next = next(self._lines, None)
        except (KeyError, TypeError, ValueError):
            raise BadInput(f"{self._run.folder / 'inputs.jsonl'} is damaged near tick {session.ticks}") from None


def _config_for(run: Run, out: Path | None) -> Config:
    """The original's, less all that has to do with models and files outside the folder."""
    if run.info.get("world") != "embedded":
        raise BadInput(f"{run.folder} ran on a CARLA server, which does not repeat exactly; only embedded runs replay")
    recorded = run.info["config"]
    values = {key: value for key, value in recorded.items() if key not in ("models", "prompt", "coach")}
    values |= {"map": str(run.folder / "map.xodr"), "llm": {"provider": "none"}, "clock": "lockstep", "out": out}
    if recorded["fleet"].get("persona_file"):
        values["fleet"] = {**recorded["fleet"], "persona_file": run.folder / PERSONAS_FILE}
    return Settings(Config, values, {"": str(run.folder / "run.json")}).validate()


def _fingerprint(run: Run) -> tuple[int, list[bytes]]:
    """The number of ticks, and a digest of each column that does not depend on where the parts were cut."""
    ticks, digests = 0, {name: hashlib.sha256() for name in _COMPARED}
    for part in run.parts(_COMPARED):
        for name, digest in digests.items():
            digest.update(part[name].to_numpy().tobytes())
        if len(part):
            ticks = part["tick"][-1].as_py() + 1
    return ticks, [digest.digest() for digest in digests.values()]

"""A stress suite as a Gymnasium environment."""

import tempfile
from contextlib import ExitStack
from os import PathLike
from pathlib import Path
from typing import Any, cast

import gymnasium
import numpy as np
from anyio.from_thread import BlockingPortal, start_blocking_portal

from surreal_async.config import flatten
from surreal_async.endpoints import Endpoints, open_endpoints
from surreal_async.errors import BadInput, SurrealError, plain_errors
from surreal_async.signals import BACKEND_OPTIONS
from surreal_async.stress.episode import Episode
from surreal_async.stress.loading import load_suite
from surreal_async.stress.running import check_suite, seated, sharing_answers
from surreal_async.stress.seat import LIMIT, SHAPES, Observation, Seat
from world.compiled import Rows

CRASH_REWARD = -100.0


class StressEnv(gymnasium.Env[Observation, Rows]):
    """Drive the ego in the embedded world, one tick a step. Settings are those of `load_config`, and a suite's.

    The reward is the metres driven. An episode ends on a contact or off the route; `info["results"]` then has its
    incidents. Without `out`, an episode's folder lasts only until the next reset.
    """

    def __init__(self, suite: str | PathLike[str] | None = None, **settings: Any) -> None:
        self._suite = load_suite(suite, [(key, value, "") for key, value in flatten(settings)])
        if self._suite.on_a_server:
            raise BadInput("StressEnv drives in the embedded world, so leave `carla` and `stack.command` unset")
        with plain_errors():
            check_suite(self._suite)
        boxes = [(name, gymnasium.spaces.Box(-LIMIT, LIMIT, shape)) for name, shape in SHAPES.items()]
        self.observation_space = cast(gymnasium.Space[Observation], gymnasium.spaces.Dict(boxes))
        self.action_space = gymnasium.spaces.Box(-1.0, 1.0, (2,))
        self._lasting, self._folder, self._session = ExitStack(), ExitStack(), ExitStack()
        self._opened: tuple[BlockingPortal, Endpoints, Path] | None = None
        self._running: tuple[Episode, Seat] | None = None
        self._episodes = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        self._end_episode()
        self._folder.close()
        self._episodes += 1
        parent = self._suite.out or Path(self._folder.enter_context(tempfile.TemporaryDirectory()))
        seed = int(self.np_random.integers(2**32)) if seed is None else seed % 2**32
        config = self._suite.config_for(seed, parent / f"episode-{self._episodes:04d}")
        with plain_errors():
            portal, endpoints, answers = self._open()
            config = sharing_answers(config, answers)
            opening = seated(self._suite, config.model_copy(update={"clock": "lockstep"}), endpoints)
            episode, seat = self._running = self._session.enter_context(portal.wrap_async_context_manager(opening))
        episode.session.hooks.append(lambda *_: seat.controls)
        return seat.observe(episode.session.world.snapshot()), {}

    def step(self, action: Rows) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        if self._running is None:
            raise SurrealError("no episode is running; call reset first")
        (episode, seat), portal = self._running, self._open()[0]
        seat.act(action)
        portal.call(episode.session.step)
        snapshot = episode.session.world.snapshot()
        observation, contacts = seat.observe(snapshot), snapshot.contacts
        failed = seat.off_route or bool(np.isin(seat.ego_id or 0, (contacts["actor_id"], contacts["other_id"])))
        truncated = not failed and (episode.session.done or seat.at_road_end)
        reward = CRASH_REWARD if failed else float(observation["speed"][0]) * snapshot.dt_s
        if not (failed or truncated):
            return observation, reward, False, False, {}
        episode.watch.add(snapshot)
        self._end_episode()
        return observation, reward, failed, truncated, {"results": episode.judge()}

    def close(self) -> None:
        with self._lasting, self._folder:
            self._opened = None
            self._end_episode()

    def _open(self) -> tuple[BlockingPortal, Endpoints, Path]:
        if self._opened is None:
            portal = self._lasting.enter_context(start_blocking_portal(backend_options=BACKEND_OPTIONS))
            opening = portal.wrap_async_context_manager(open_endpoints(self._suite))
            answers = Path(self._lasting.enter_context(tempfile.TemporaryDirectory()))
            self._opened = portal, self._lasting.enter_context(opening), answers
        return self._opened

    def _end_episode(self) -> None:
        self._running = None
        with plain_errors():
            self._session.close()

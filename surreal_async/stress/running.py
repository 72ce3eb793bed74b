"""Runs a suite: one episode for each seed, on one set of endpoints and under one spending cap."""

import logging
import runpy
import sys
import time
import traceback
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext
from pathlib import Path
from typing import Any, cast

import anyio
from anyio.abc import Process

from fleet.fleet import Tick, check_capacity
from llm_clients.options import LlmOptions
from surreal_async.config import Config, host_and_port
from surreal_async.endpoints import Endpoints, open_endpoints
from surreal_async.errors import BadInput, SurrealError, plain_errors
from surreal_async.links import Link, ends_episode
from surreal_async.opening import check_inputs, prepare, start_session
from surreal_async.record.folder import choose
from surreal_async.status import live_status
from surreal_async.stress.baseline import baseline_policy
from surreal_async.stress.episode import Episode
from surreal_async.stress.options import Suite
from surreal_async.stress.processes import check_command, own_server, running_stack
from surreal_async.stress.report import write_results
from surreal_async.stress.results import Results, gather_results
from surreal_async.stress.seat import Policy, Seat
from surreal_async.views.report import write_report
from world.carla_backend.connection import connect
from world.compiled import Rows
from world.embedded.world import EmbeddedWorld
from world.roads.load import load_roads
from world.state import Snapshot

log = logging.getLogger(__name__)

_POLL_S = 0.2


class Trial:
    """`finished` keeps the episodes that began, so that they are reported however the run ends."""

    def __init__(self, suite: Suite, shows_status: bool = False) -> None:
        self.suite, self.seeds, self._shows_status = suite, suite.seeds or (suite.seed,), shows_status
        self._complete = False
        self._standing_egos: set[int] = set()  # on the server before any command ran
        self.finished: list[Episode] = []
        self.folder: Path | None = None
        check_suite(suite)
        check_command(suite.stack)
        self._policy = _load_policy(suite.stack.policy) if suite.stack.policy else baseline_policy

    async def run(self) -> None:
        suite = self.suite
        log.info(f"Under test: {suite.describe_stack()}.")
        async with open_endpoints(suite) as endpoints:
            self.folder = choose(suite.out)
            for seed in self.seeds:
                log.info(f"Seed {seed}. Model: {endpoints.description['label']}. Recording to {self.folder}")
                config = sharing_answers(suite.config_for(seed, self.folder / f"seed-{seed}"), self.folder)
                await (self._on_server if suite.on_a_server else self._in_seat)(config, endpoints)
        self._complete = True

    def report(self) -> Results:
        """Judge the episodes, of which there must be one, and write the results."""
        assert self.folder
        results = gather_results(self.suite, [episode.judge() for episode in self.finished], self._complete)
        write_results(self.folder, results)
        for episode in self.finished:
            write_report(episode.session.folder)
        return results

    async def _in_seat(self, config: Config, endpoints: Endpoints) -> None:
        async with seated(self.suite, config, endpoints) as (episode, seat):

            def drive(snapshot: Snapshot, _: Tick) -> Rows:
                observation = seat.observe(snapshot)
                try:
                    seat.act(self._policy(observation))
                except (Exception, SystemExit) as error:
                    _log_of(config).write_text(traceback.format_exc(), encoding="utf-8")
                    episode.fail(f"the policy failed: {type(error).__name__}: {error}; see {_log_of(config).name}")
                if seat.off_route:
                    episode.fail("the ego left its route")
                if seat.at_road_end:
                    episode.session.stop()
                return seat.controls

            episode.session.hooks.append(drive)
            await self._see_through(episode)

    async def _on_server(self, config: Config, endpoints: Endpoints) -> None:
        stack, process = self.suite.stack, None
        async with AsyncExitStack() as opened:
            if not config.carla:
                address = await opened.enter_async_context(own_server(config))
                config = config.model_copy(update={"carla": address, "map": None})
            link = await opened.enter_async_context(linked(config))
            output = _log_of(config)
            if not self.finished:
                actors = link.world.snapshot().actors
                self._standing_egos = set(actors["id"][actors["ego"]].tolist())
            if stack.command:
                process = await opened.enter_async_context(running_stack(stack, config, output))
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._mind_stack, process, output, len(self.finished))
                await self._join(config, link, endpoints, tasks.cancel_scope)

    async def _join(self, config: Config, link: Link, endpoints: Endpoints, minding: anyio.CancelScope) -> None:
        """A stack that owns the clock may load its map first. Loading another ends the episode."""
        before = len(self.finished)
        while len(self.finished) == before:
            try:
                async with start_session(config, link, endpoints) as session:
                    await self._see_through(Episode(session, self.suite.briefs or ()))
            except Exception as error:
                if not ends_episode(config, error):
                    raise
                await cast(Any, link).rejoin()
        minding.cancel()

    async def _see_through(self, episode: Episode) -> None:
        self.finished.append(episode)
        with live_status(episode.session) if self._shows_status else nullcontext():
            await episode.session.run()

    async def _mind_stack(self, process: Process | None, output: Path, number: int) -> None:
        """End the episode when the stack exits, or leaves us waiting for its ego or its next frame."""
        ticks, timeout_s, since_s = 0, self.suite.stack.timeout_s, time.monotonic()
        earlier = self.finished[:number] if process and self.suite.carla else []
        left_behind = {one.watch.ego_id for one in earlier if one.watch.ego_id} - self._standing_egos
        while True:
            await anyio.sleep(_POLL_S)
            episode = self.finished[number] if len(self.finished) > number else None
            if episode and episode.watch.ego_id in left_behind:
                return episode.fail("the stack left its last ego on the server; it must destroy it on SIGINT")
            if episode and (episode.session.ticks > ticks or not self.suite.follow):
                ticks, since_s = episode.session.ticks, time.monotonic()
            status = process.returncode if process else None
            if status is None and time.monotonic() < since_s + timeout_s:
                continue
            problem = f"the stack exited with status {status}"
            if status is None:
                awaited = (
                    "frame" if episode else f"actor with the role {' or '.join(self.suite.carla_client.ego_roles)}"
                )
                problem = f"no {awaited} came within {timeout_s:g} s (stack.timeout_s)"
            if episode is None:
                problem += ", which counts our own start-up too" * (status is None)
                raise SurrealError(f"the test did not begin: {problem}" + f"; see {output}" * bool(process))
            if status == 0:
                return episode.session.stop()
            return episode.fail(problem + f"; see {output.name}" * bool(process))


async def run_suite(suite: Suite) -> Results:
    trial = Trial(suite)
    with plain_errors():
        await trial.run()
    return trial.report()


def check_suite(suite: Suite) -> None:
    """All that can be refused before a model is loaded."""
    check_inputs(suite)
    if suite.llm.provider == "none" and any(brief.kind != "careless_walker" for brief in suite.briefs or ()):
        raise BadInput("briefs need a model to carry them out: choose another --llm, or --set briefs=[]")
    if suite.carla:
        connect(*host_and_port(suite.carla), suite.carla_client)
    else:
        check_capacity(load_roads(suite.map or "town"), suite.vehicles)


def sharing_answers(config: Config, folder: Path) -> Config:
    """The local model is slow, so later seeds start from the answers that earlier ones got."""
    if config.llm.provider != "local" or config.decisions.store:
        return config
    decisions = config.decisions.model_copy(update={"store": folder / "answers.json"})
    return config.model_copy(update={"decisions": decisions})


@asynccontextmanager
async def linked(config: Config, client: Any = None) -> AsyncIterator[Link]:
    """A fresh world, with no endpoints of its own."""
    async with prepare(config.model_copy(update={"llm": LlmOptions(provider="none")}), client) as (link, _):
        yield link


@asynccontextmanager
async def seated(suite: Suite, config: Config, endpoints: Endpoints) -> AsyncIterator[tuple[Episode, Seat]]:
    """An episode in the embedded world, with an ego for a policy to drive."""
    if not config.embedded.ego_roles:
        raise BadInput("embedded.ego_roles: a policy's ego needs at least one")
    async with linked(config) as link:
        seat = Seat(cast(EmbeddedWorld, link.world), config.seed, config.embedded.ego_roles[0])
        async with start_session(config, link, endpoints) as session:
            yield Episode(session, suite.briefs or ()), seat


def _log_of(config: Config) -> Path:
    """Beside the episode's folder, which must be empty until the episode begins."""
    return Path(f"{config.out}.stack.log")


def _load_policy(file: Path) -> Policy:
    if not file.is_file():
        raise BadInput(f"stack.policy: there is no file {file}")
    sys.path.append(str(file.parent))  # for the modules beside it
    try:
        policy = runpy.run_path(str(file)).get("policy")
    except (Exception, SystemExit) as error:
        raise BadInput(f"stack.policy: {file} failed to load: {type(error).__name__}: {error}") from None
    if not callable(policy):
        raise BadInput(f"stack.policy: {file} defines no function `policy`")
    return policy

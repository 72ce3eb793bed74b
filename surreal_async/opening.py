"""Starts a session, cheapest checks first, and ends it so that the world is tidy and the run folder whole."""

import gc
import logging
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import anyio

from fleet.driving.walkers import check_walker_capacity
from fleet.fleet import LABEL, Fleet, Timing, check_capacity
from fleet.personas import load_personas, words_of
from surreal_async.closing import closing
from surreal_async.config import DEFAULT_WALKERS, Config
from surreal_async.endpoints import Endpoints, open_endpoints
from surreal_async.errors import BadInput, plain_errors
from surreal_async.links import EmbeddedLink, Link
from surreal_async.patience import MAP_NOTICE, compiling, patiently
from surreal_async.record.folder import check_free, claim
from surreal_async.record.manifest import Manifest
from surreal_async.record.recorder import Recorder, write_failure
from surreal_async.session import Session
from surreal_async.views.labels import draw_actions
from surreal_async.wording import describe_cap
from world.embedded.world import NO_CONTROLS, EmbeddedWorld
from world.roads.load import load_roads
from world.roads.network import Roads

if TYPE_CHECKING:
    from fleet.agents.front import Agents
    from world.carla_backend.world import CarlaWorld

log = logging.getLogger(__name__)

_SCENE_CHANGES_PER_S = 0.3  # questions that a car in town asks beyond those of its interval, roughly
# Counted net of those freed. Requests leave no cycles, so a steady fleet gets here seldom, if ever.
_COLLECT_AFTER_OBJECTS = 50_000
_GIL_SLICE_S = 0.001  # the longest that the recorder's thread can keep a tick waiting


@asynccontextmanager
async def open_session(config: Config, client: Any = None) -> AsyncIterator[Session]:
    """Fill the world and start recording. `client` is your own `carla.Client`, to use in place of a new one."""
    with plain_errors():
        async with prepare(config, client) as (link, endpoints), start_session(config, link, endpoints) as session:
            yield session


@asynccontextmanager
async def prepare(config: Config, client: Any = None) -> AsyncIterator[tuple[Link, Endpoints]]:
    """What outlasts a session when the map is reloaded, the spending cap included."""
    if (config.follow or config.wait_for_ego) and not (config.carla or client):
        raise BadInput("follow and wait_for_ego need a server, as in --carla 127.0.0.1:2000")
    if config.draw_actions and not (config.carla or client):
        raise BadInput("draw_actions needs a server, as in --carla 127.0.0.1:2000; without one, use --live")
    check_inputs(config)
    link = await _open_link(config, client)
    try:
        if config.carla or client:  # our own map is checked sooner, before the world is compiled
            _check_room(config, link.world.roads)
        async with open_endpoints(config) as endpoints:
            yield link, endpoints
    finally:
        await link.close()


def check_inputs(config: Config) -> None:
    """All that can be checked without a map, a server or a model."""
    check_free(config.out)
    check_named_files(config)


def check_named_files(config: Config) -> None:
    words = words_of(load_personas(config.fleet))
    if unknown := sorted(config.models.by_persona.keys() - words.keys()):
        raise BadInput(f"models.by_persona.{unknown[0]}: no such persona; choose from {', '.join(words)}")
    if config.llm.provider != "none":
        from fleet.agents.front import check_files

        check_files(config.decisions, config.prompt, config.coach, words)


@asynccontextmanager
async def start_session(config: Config, link: Link, endpoints: Endpoints) -> AsyncIterator[Session]:
    roads = link.world.roads
    config = _resolve(endpoints.resolve(config), roads)
    asking = config.decisions
    timing = Timing(asking.interval_s, asking.budget_s or 0.0, asking.lookahead_s) if endpoints.answer else None
    fleet = await compiling("the drivers", lambda: Fleet(link.world, config.fleet, config.seed, timing))
    async with AsyncExitStack() as stack:
        # Entered in this order so that the folder is finished last, when the agents have given up their requests.
        ending = await stack.enter_async_context(closing(link))
        agents = await _start_agents(stack, config, endpoints, fleet)
        if config.wait_for_ego:
            await _wait_for_ego(link, config)
        fleet.fill(config.vehicles, config.walkers or 0)
        if not config.follow:
            await link.send(NO_CONTROLS)  # new actors show from the next frame
        snapshot = link.world.snapshot()
        try:
            folder = claim(config.out)
            config = config.model_copy(update={"out": folder})
            manifest = Manifest(folder, config, link.kind, roads, endpoints.description)
            recorder = Recorder(folder, LABEL, list(fleet.personas), roads.signal_ids)
        except OSError as error:
            raise write_failure(config.out or Path("runs"), error) from None
        recorder.put("guidelines.json", agents.guidelines() if agents else {})
        tasks = await stack.enter_async_context(anyio.create_task_group())
        session = Session(config, link, snapshot, fleet, recorder, endpoints, agents, tasks)
        ending.cover(session, manifest)
        if config.draw_actions:
            session.hooks.append(partial(draw_actions, cast("CarlaWorld", link.world)))
        with _steady_ticks():
            yield session
        if session.rounds.over:
            await session.rounds.wait_for_coach()
        tasks.cancel_scope.cancel()


async def _open_link(config: Config, client: Any) -> Link:
    if config.carla or client:
        from surreal_async.server_link import ServerLink

        return await ServerLink.open(config, client)
    name = config.map or "town"
    roads = await patiently(lambda: load_roads(name), MAP_NOTICE.format(name))
    _check_room(config, roads)
    world = await compiling("the world", lambda: EmbeddedWorld(roads, config.step_s, config.seed, config.embedded))
    return EmbeddedLink(world)


def _check_room(config: Config, roads: Roads) -> None:
    check_capacity(roads, config.vehicles)
    if config.walkers and not len(roads.walkways):
        raise BadInput(f"walkers: the map {roads.name} has no pavements; set walkers to 0")
    check_walker_capacity(roads, config.walkers or 0)


def _resolve(config: Config, roads: Roads) -> Config:
    walkers = config.walkers
    if walkers is None:
        walkers = DEFAULT_WALKERS if len(roads.walkways) else 0
    return config.model_copy(update={"walkers": walkers, "map": config.map or roads.name})


async def _start_agents(stack: AsyncExitStack, config: Config, endpoints: Endpoints, fleet: Fleet) -> "Agents | None":
    if endpoints.models is None:
        return None
    from fleet.agents.front import Agents

    words = words_of(fleet.personas)
    options = (config.decisions, config.prompt, config.coach)
    agents = Agents(
        endpoints.models, fleet.inbox, words, *options, lockstep=config.clock == "lockstep", seed=config.seed
    )
    await stack.enter_async_context(agents)
    _announce_cost(config, endpoints, words)
    return agents


def questions_per_s(config: Config) -> float:
    """Roughly, for the whole fleet, before any reuse."""
    return max(config.vehicles, 1) * (1 / config.decisions.interval_s + _SCENE_CHANGES_PER_S)


def _announce_cost(config: Config, endpoints: Endpoints, personas: dict[str, str]) -> None:
    from fleet.agents.prompts import Prompter

    if paid := [endpoint for endpoint in endpoints.all if endpoint.is_paid]:
        prompt = Prompter(config.prompt, personas).typical()
        per_s = questions_per_s(config)
        lasts_s = min(endpoint.cap_lasts_s(prompt, per_s) or 0.0 for endpoint in paid)
        is_real = any(endpoint.info.is_language_model for endpoint in paid)
        log.warning(describe_cap(config.llm.max_spend_usd, lasts_s, config.llm.at_spend_cap == "stop", is_real))


async def _wait_for_ego(link: Link, config: Config) -> None:
    log.info(f"Waiting for an actor whose role is {' or '.join(config.carla_client.ego_roles)}.")
    while not ((snapshot := await link.next_frame()) and snapshot.actors["ego"].any()):
        if not config.follow:
            await link.send(NO_CONTROLS)
            await anyio.sleep(config.step_s)


@contextmanager
def _steady_ticks() -> Iterator[None]:
    """A full collection of all that start-up made would take as long as a tick or two."""
    slice_s, thresholds = sys.getswitchinterval(), gc.get_threshold()
    gc.set_threshold(_COLLECT_AFTER_OBJECTS)
    sys.setswitchinterval(_GIL_SLICE_S)
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()
        gc.set_threshold(*thresholds)
        sys.setswitchinterval(slice_s)

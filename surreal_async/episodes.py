"""Runs a config in the terminal: one session, or as a follower one for each map that the owner loads."""

from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, cast

from surreal_async.config import Config
from surreal_async.endpoints import Endpoints
from surreal_async.errors import SurrealError
from surreal_async.links import Link, ends_episode
from surreal_async.opening import prepare, start_session
from surreal_async.patience import patiently
from surreal_async.session import Session
from surreal_async.signals import Interrupts
from surreal_async.status import live_status, say, show_row, show_summary
from world.roads.network import Roads

if TYPE_CHECKING:
    from surreal_async.server_link import ServerLink

# Something that lives as long as a session, such as a view of it.
Companion: TypeAlias = Callable[[Session], AbstractAsyncContextManager[Any]]


async def run_episodes(config: Config, companions: list[Companion], interrupts: Interrupts) -> None:
    async with prepare(config) as (link, endpoints):
        folders: list[Path] = []

        @asynccontextmanager
        async def noting_folder(session: Session) -> AsyncIterator[None]:
            folders.append(session.folder)
            yield

        while True:
            reported = len(folders)
            try:
                await run_episode(
                    _next_config(config, folders), link, endpoints, [noting_folder, *companions], interrupts
                )
                return
            except Exception as error:
                if not ends_episode(config, error):
                    raise
            finally:
                if len(folders) > reported:
                    await add_report(folders[-1], link.world.roads)
            say("The clock's owner has loaded a map; filling the town again.")
            await cast("ServerLink", link).rejoin()


async def run_episode(
    config: Config, link: Link, endpoints: Endpoints, companions: list[Companion], interrupts: Interrupts
) -> Session:
    """Run one session to its end, with its status and closing summary."""
    started = None
    try:
        async with start_session(config, link, endpoints) as session, AsyncExitStack() as stack:
            started = session
            for companion in companions:
                await stack.enter_async_context(companion(session))
            say(_opening_line(session))
            interrupts.gently = lambda: session.stop("interrupted")
            try:
                with live_status(session):
                    await session.run()
            finally:
                interrupts.gently = None
    finally:
        if started:
            show_summary(started)
    return session


async def add_report(folder: Path, roads: Roads) -> None:
    """A report that cannot be written does not change how the run ended."""
    from surreal_async.views.report import write_report

    message = "Writing the report. Ctrl-C skips this, and `surreal report` writes it later."
    try:
        show_row("Report", str(await patiently(partial(write_report, folder, roads), message)))
    except SurrealError as error:
        say(f"There is no report: {error}", "yellow")


def _next_config(config: Config, folders: list[Path]) -> Config:
    """Later episodes go inside the first one's folder, and start from what the coach has learned."""
    if not folders:
        return config
    coach = config.coach.model_copy(update={"guidelines_file": folders[-1] / "guidelines.json"})
    return config.model_copy(update={"out": folders[0] / f"episode-{len(folders) + 1:03d}", "coach": coach})


def _opening_line(session: Session) -> str:
    config = session.config
    where = f"on {config.carla}" if config.carla else "in the embedded world"
    clock = "following its owner's clock" if config.follow else config.clock
    length = f"{config.rounds} x {config.duration_s:g} s" if config.rounds else "until stopped"
    return (
        f"{config.vehicles} cars and {config.walkers} walkers in {session.world.roads.name}, {where}; "
        f"{clock}, {length}. Model: {session.model['label']}. Recording to {session.folder}"
    )

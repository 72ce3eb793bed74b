"""When ticks happen: by the wall clock, as fast as possible, or on another client's frames."""

import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

import anyio
from anyio.lowlevel import checkpoint

from surreal_async.links import EmbeddedLink

if TYPE_CHECKING:
    from surreal_async.session import Session

_TIMER_GRAIN_S = 0.0015  # the event loop's timers count whole milliseconds
_SPRINT_S = 0.02


def clock_for(session: "Session") -> Callable[["Session"], Awaitable[None]]:
    if session.config.follow:
        return step_freely
    if session.config.clock == "realtime":
        return keep_real_time
    return sprint if session.agents is None and isinstance(session.link, EmbeddedLink) else step_freely


async def keep_real_time(session: "Session") -> None:
    step_s, planned_s = session.config.step_s, time.perf_counter()
    while not session.done:
        await _sleep_until(planned_s)
        late_s = time.perf_counter() - planned_s
        session.counts.add_lateness(late_s)
        await session.step()
        # Time lost in a stall stays lost: a burst of ticks would bring a burst of requests.
        planned_s += step_s + (late_s if late_s > step_s else 0.0)


async def step_freely(session: "Session") -> None:
    while not session.done:
        await session.step()
        await checkpoint()


async def sprint(session: "Session") -> None:
    """With no model and no server there is nothing to wait for, and an await would cost a good part of a tick."""
    tick, step, now = session.tick, session.world.step, time.perf_counter
    while not session.done:
        snapshot, until_s = session.world.snapshot(), now() + _SPRINT_S
        while now() < until_s and not session.done:
            snapshot = step(tick(snapshot))
        session.look_after()
        await checkpoint()


async def _sleep_until(planned_s: float) -> None:
    await anyio.sleep(max(planned_s - time.perf_counter() - _TIMER_GRAIN_S, 0))
    if (left_s := planned_s - time.perf_counter()) > 0:
        time.sleep(left_s)

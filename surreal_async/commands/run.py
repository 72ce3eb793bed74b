"""surreal run"""

from contextlib import ExitStack, closing
from functools import partial
from typing import Annotated

from typer import Option

from surreal_async import flags
from surreal_async.errors import BadInput


def command(
    file: flags.ConfigFile = None,
    map_name: flags.Map = None,
    vehicles: Annotated[int | None, Option(metavar="N", help="Cars. [default: 30]")] = None,
    duration: Annotated[float | None, Option(metavar="S", help="Seconds in a round. [default: 60]")] = None,
    rounds: Annotated[int | None, Option(metavar="K", help="Rounds; 0 goes on until stopped. [default: 2]")] = None,
    seed: Annotated[int | None, Option(metavar="N", help="Seed of cars, personas and routes. [default: 0]")] = None,
    llm: flags.Llm = None,
    base_url: flags.BaseUrl = None,
    clock: Annotated[str | None, Option(metavar="realtime|lockstep", help="[default: realtime]")] = None,
    carla: flags.Carla = None,
    follow: Annotated[bool, Option("--follow", help="Another CARLA client owns the clock.")] = False,
    live: Annotated[bool, Option("--live", help="Serve a page on this machine that shows the run.")] = False,
    live_port: Annotated[int | None, Option(metavar="PORT", min=0, max=65535, help="--live on this port.")] = None,
    out: flags.Out = None,
    assignments: flags.Set = None,
) -> None:
    """Fill a town with model-driven cars, and record the run."""
    from surreal_async.config import Config, gather

    given = [
        ("map", map_name, "--map"),
        ("vehicles", vehicles, "--vehicles"),
        ("duration_s", duration, "--duration"),
        ("rounds", rounds, "--rounds"),
        ("seed", seed, "--seed"),
        ("llm", llm, "--llm"),
        ("llm.base_url", base_url, "--base-url"),
        ("clock", clock, "--clock"),
        ("carla", carla, "--carla"),
        ("follow", follow or None, "--follow"),
        ("out", out, "--out"),
    ]
    settings = gather(Config, file, given, assignments or ())
    config = settings.validate()
    if config.follow and config.clock == "lockstep":
        raise BadInput("--follow cannot be lockstep: another client owns the clock and will not wait for answers")

    from surreal_async.episodes import Companion, run_episodes
    from surreal_async.signals import run_interruptibly
    from surreal_async.status import show_messages

    show_messages()
    with ExitStack() as stack:
        companions: list[Companion] = []
        if live or live_port is not None:
            from surreal_async.views.live import LiveView

            companions.append(stack.enter_context(closing(LiveView(live_port or 0))).serving)
        with settings.blaming():
            run_interruptibly(partial(run_episodes, config, companions))

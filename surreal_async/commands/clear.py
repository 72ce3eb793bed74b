"""surreal clear"""

from typing import Annotated

from typer import Option

from surreal_async import flags


def command(
    carla: Annotated[str, Option(metavar="HOST:PORT", help="The CARLA server.")] = "127.0.0.1:2000",
    unfreeze: Annotated[bool, Option("--unfreeze", help="Also end synchronous mode, if nobody is ticking.")] = False,
    assignments: flags.Set = None,
) -> None:
    """Remove the cars that a killed run left on a server."""
    from surreal_async.config import compose, host_and_port
    from surreal_async.status import say, show_messages
    from world.carla_backend.connection import connect
    from world.carla_backend.left_overs import clear_left_overs

    options = compose(None, (), assignments or ()).carla_client
    show_messages()
    count = clear_left_overs(connect(*host_and_port(carla), options), unfreeze)
    say(f"Removed {count} actors with the role {options.role_name}.")

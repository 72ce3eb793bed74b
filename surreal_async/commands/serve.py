"""surreal serve"""

from typing import Annotated

from typer import Option

from surreal_async import flags


def command(
    map_name: flags.Map = None,
    port: Annotated[
        int, Option(min=0, max=65534, metavar="N", help="For calls; streams use the next. 0 picks free ones.")
    ] = 2000,
    assignments: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="A server option, such as protocol=0.9.15.")
    ] = None,
) -> None:
    """Serve the embedded world to any CARLA client."""
    from importlib.metadata import version

    from surreal_async.settings import Settings
    from world.options import ServerOptions

    settings = Settings(ServerOptions, ServerOptions().model_dump() | {"protocol": version("carla")})
    for assignment in assignments or ():
        settings.assign(assignment)
    options = settings.validate()

    from surreal_async.patience import MAP_NOTICE, noticing, noticing_compiles
    from surreal_async.status import say, show_messages
    from world.roads.load import load_roads
    from world.server.serve import HOST, serve

    def announce(bound: int) -> None:
        say(f"Serving {roads.name} as CARLA {options.protocol} on {HOST}:{bound}")

    show_messages()
    with noticing(MAP_NOTICE.format(map_name or "town")):
        roads = load_roads(map_name or "town")
    with noticing_compiles("the world"):
        serve(roads, port, options, announce)

"""Arguments that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

ConfigFile = Annotated[Path | None, Argument(metavar="CONFIG.toml", help="Flags override it.", show_default=False)]
RunFolder = Annotated[Path, Argument(metavar="RUN", help="A run folder.", show_default=False)]
Map = Annotated[
    str | None, Option("--map", metavar="NAME|FILE", help="town, town:SIZE, an OpenDRIVE file or a CARLA map.")
]
Llm = Annotated[
    str | None,
    Option("--llm", metavar="PROVIDER[:MODEL]", help="local (default), anthropic, openai, simulated or none."),
]
BaseUrl = Annotated[str | None, Option("--base-url", metavar="URL", help="The endpoint; for openai it ends in /v1.")]
Carla = Annotated[str | None, Option("--carla", metavar="HOST:PORT", help="A CARLA server.")]
Out = Annotated[Path | None, Option("--out", metavar="DIR", help="A new or empty folder. [default: one under runs/]")]
Set = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Any key of the config. Repeatable.")]

"""The child processes of a stress test: the stack, and a server for it if the user has none."""

import os
import shutil
import subprocess
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path
from typing import IO

import anyio
import orjson
from anyio.abc import Process

from surreal_async.config import Config, host_and_port
from surreal_async.errors import BadInput, SurrealError
from surreal_async.stress.options import Stack

_KEEPER = Path(__file__).with_name("keeper.py")


def check_command(stack: Stack) -> None:
    if stack.folder and not stack.folder.is_dir():
        raise BadInput(f"stack.folder: {stack.folder} is not a folder")
    program = stack.command[0].replace("{python}", sys.executable) if stack.command else sys.executable
    if not shutil.which(os.path.join(stack.folder or "", program) if os.path.dirname(program) else program):
        raise BadInput(f"stack.command: there is no program {program!r} to run")


@asynccontextmanager
async def running_stack(stack: Stack, config: Config, log: Path) -> AsyncIterator[Process]:
    host, port = host_and_port(config.carla or "")
    command = list(stack.command or ())
    for name, value in {"host": host, "port": port, "seed": config.seed, "python": sys.executable}.items():
        command = [word.replace(f"{{{name}}}", str(value)) for word in command]
    with log.open("wb") as output:
        async with _kept(command, config, stack.folder, output, output) as process:
            yield process


@asynccontextmanager
async def own_server(config: Config) -> AsyncIterator[str]:
    """The embedded world as a CARLA server on a free port. Yields its address."""
    options = orjson.dumps({"protocol": version("carla"), "seed": config.seed}).decode()
    command = [sys.executable, "-m", "world.server", "--map", config.map or "town", "--options", options]
    async with _kept(command, config, _KEEPER.parents[2], subprocess.PIPE, subprocess.DEVNULL) as process:
        assert process.stdout
        try:
            port = int(await process.stdout.receive())
        except anyio.EndOfStream:
            raise SurrealError("the server for the stack did not start; try `surreal serve` to see why") from None
        yield f"127.0.0.1:{port}"


@asynccontextmanager
async def _kept(
    command: Sequence[str], config: Config, folder: Path | None, stdout: int | IO[bytes], stderr: int | IO[bytes]
) -> AsyncIterator[Process]:
    keeper = [sys.executable, "-I", str(_KEEPER), *command]
    keys = {one.api_key_env or f"{one.provider.upper()}_API_KEY" for one in (config.llm, *config.models.all())}
    env = {name: value for name, value in os.environ.items() if name not in keys}  # its output is saved, and shared
    process = await anyio.open_process(
        keeper, stdout=stdout, stderr=stderr, cwd=folder, env=env, start_new_session=True
    )
    try:
        yield process
    finally:
        with anyio.CancelScope(shield=True):
            await process.aclose()

"""A server in a child process that cannot outlive its parent.

The parent writes one line of settings to the child's stdin and holds the pipe open; the child prints its URL.
However the parent ends, `kill -9` included, the pipe closes and the child exits.
"""

import asyncio
import os
import re
import sys
import tempfile
import threading
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import anyio
import orjson

from llm_clients.errors import Cause, LlmError

_READY = "listening at "
# All that a child inherits, so that it never holds a key, whatever its variable is called.
_INHERITED = re.compile(
    r"PATH|HOME|LANG|TMPDIR|TE?MP|SYSTEMROOT|USERPROFILE|(LOCAL)?APPDATA|VIRTUAL_ENV"
    r"|(PYTHON|LC_|(DY)?LD_|XDG_|SURREAL_|NUMBA_|G?OMP_|GGML_|CUDA_|HIP_|VK_).*"
)


@dataclass(frozen=True)
class Child:
    process: asyncio.subprocess.Process
    url: str


@asynccontextmanager
async def child_server(module: str, settings: Mapping[str, Any], name: str, timeout_s: float) -> AsyncIterator[Child]:
    environment = {key: value for key, value in os.environ.items() if _INHERITED.fullmatch(key)}
    environment["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))
    with tempfile.TemporaryFile() as log:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", module),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=log,
            env=environment,
            cwd=Path(__file__).parent.parent,  # `-m` imports from here first, and the user's folder could shadow us
        )
        assert process.stdin and process.stdout
        try:
            process.stdin.write(orjson.dumps(settings) + b"\n")
            with anyio.move_on_after(timeout_s) as waiting:
                url = await _announced_url(process.stdout)
            if waiting.cancelled_caught:
                raise LlmError(Cause.SETUP, f"{name} did not start within {timeout_s:g} s")
            if url is None:
                status = await process.wait()
                log.seek(0)
                raise LlmError(Cause.SETUP, f"{name} did not start: {_last_words(log.read(), status)}")
            yield Child(process, url)
        finally:
            with suppress(ProcessLookupError):
                process.kill()
            process.stdin.close()  # not `communicate`, which under uvloop fails on a child that has already died
            with anyio.CancelScope(shield=True):
                await process.stdout.read()
                await process.wait()


async def _announced_url(stdout: asyncio.StreamReader) -> str | None:
    async for line in stdout:
        if line.startswith(_READY.encode()):
            return line.decode().removeprefix(_READY).strip()
    return None


def _last_words(log: bytes, status: int) -> str:
    lines = log.decode(errors="replace").strip().splitlines() or [f"it ended with status {status}"]
    line = next((line for line in lines if "error loading model" in line), lines[-1])
    return "".join(filter(str.isprintable, line))[:300]


def join_parent() -> Any:
    """The child's first call. Returns its settings."""
    if sys.platform != "win32":
        os.setpgrp()  # Ctrl-C is the parent's to handle
    settings = orjson.loads(sys.stdin.buffer.readline())
    # On Windows, loading a DLL waits behind a read that is pending on the standard input, so the pipe moves off it.
    pipe = os.dup(sys.stdin.fileno())
    os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())
    threading.Thread(target=_exit_with_parent, args=[pipe], daemon=True).start()
    return settings


def _exit_with_parent(pipe: int) -> None:
    os.read(pipe, 1)
    os._exit(0)


def announce(url: str) -> None:
    print(_READY + url, flush=True)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # nobody reads the pipe from now on, so it would fill

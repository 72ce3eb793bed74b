"""Reaching a CARLA server, and telling a slow one from a dead one."""

import logging
import re
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import carla

from world.errors import BadWorldInput, WorldError
from world.options import CarlaOptions

log = logging.getLogger(__name__)

SUPPORTED = {"0.9.15": " (on Python 3.10)", "0.9.16": ""}


class ServerLost(WorldError):
    """The server has stopped answering."""


class MapReloaded(WorldError):
    """Another client has loaded a map, which destroyed every actor. Open a new world to go on."""


class Connection:
    """A `carla.Client` whose server is known to be of its own version."""

    def __init__(self, client: Any, options: CarlaOptions, address: tuple[str, int] | None = None) -> None:
        self.client, self.options, self._address = client, options, address
        self.name = "the CARLA server" + (" at {}:{}".format(*address) if address else "")
        self.lost = False
        with self.calling("connect"):
            self.version: str = client.get_server_version()
        self._unanswered_s = 0.0
        self._check_version(client.get_client_version())

    @contextmanager
    def calling(self, purpose: str) -> Iterator[None]:
        """Turn the client's errors into ours."""
        try:
            yield
        except RuntimeError as error:
            raise self.failure(purpose, error) from None

    def failure(self, purpose: str, error: RuntimeError) -> WorldError:
        if not is_timeout(error):
            return WorldError(f"{self.name} failed to {purpose}: {' '.join(str(error).split())}")
        self.lost = True
        return ServerLost(f"{self.name} did not answer in time when asked to {purpose}; is it still running?")

    def check_alive(self) -> None:
        """A server that is loading a map may not answer, but it still accepts connections."""
        asked_at = time.monotonic()
        try:
            self.client.get_server_version()
            self._unanswered_s = 0.0
        except RuntimeError as error:
            self._unanswered_s += time.monotonic() - asked_at
            patient = self._unanswered_s < self.options.load_timeout_s
            if not (patient and self._address and _obstacle(self._address, self.options.timeout_s) is None):
                raise self.failure("show a sign of life", error) from None

    def _check_version(self, own: str) -> None:
        ours, theirs = (re.match(r"\d+\.\d+\.\d+", version) for version in (own, self.version))
        if not (ours and theirs):  # a build from source is named after its commit
            if own != self.version:
                log.warning("cannot tell whether carla %s suits %s, which is %r", own, self.name, self.version)
        elif ours[0] != theirs[0]:
            fix = (
                f"run `pip install carla=={theirs[0]}`{SUPPORTED[theirs[0]]}"
                if theirs[0] in SUPPORTED
                else f"use a server of version {' or '.join(SUPPORTED)}"
            )
            raise BadWorldInput(f"{self.name} is version {theirs[0]} but the carla package is {ours[0]}: {fix}")


def connect(host: str, port: int, options: CarlaOptions) -> Connection:
    # The client would sit out its whole timeout on a refused connection.
    if obstacle := _obstacle((host, port), options.timeout_s):
        raise ServerLost(f"no CARLA server at {host}:{port} ({obstacle}); start one, or `surreal serve`")
    client = carla.Client(host, port, worker_threads=2)
    client.set_timeout(options.timeout_s)
    return Connection(client, options, (host, port))


def is_timeout(error: RuntimeError) -> bool:
    return str(error).startswith("time-out")


def _obstacle(address: tuple[str, int], timeout_s: float) -> str | None:
    try:
        socket.create_connection(address, timeout_s).close()
    except (OSError, OverflowError, UnicodeError) as error:
        return getattr(error, "strerror", None) or str(error)
    return None

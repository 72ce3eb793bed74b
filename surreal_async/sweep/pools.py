"""Where workers run: as processes on this machine, or on the nodes of a Ray cluster."""

import multiprocessing
import os
import signal
import sys
from contextlib import suppress
from importlib.util import find_spec
from typing import Any, Protocol

from surreal_async.errors import BadInput, SurrealError
from surreal_async.sweep.messages import Line

TIDYING_S = 30.0  # for a worker to take its cars off a server and finish its run folder


class Worker(Line, Protocol):
    def end(self) -> None:
        """Wait for a worker that has been told to stop, and kill it if it does not."""


class Pool(Protocol):
    cpus: int

    def start(self) -> Worker: ...


class LocalWorker:
    def __init__(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._line, theirs = context.Pipe()
        self._process = context.Process(target=_begin, args=(theirs,))
        self._process.start()
        theirs.close()

    def send(self, message: Any) -> None:
        self._line.send(message)

    def recv(self) -> Any:
        return self._line.recv()

    def end(self) -> None:
        self._process.join(TIDYING_S)
        self._process.kill()
        self._process.join()


def _begin(line: Line) -> None:
    if sys.platform == "win32":  # Ctrl-C is the sweep's to handle
        signal.signal(signal.SIGINT, signal.SIG_IGN)
    else:
        os.setpgrp()
    from surreal_async.sweep.worker import work

    work(line)


class LocalPool:
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

    def start(self) -> Worker:
        return LocalWorker()


class RayPool:
    """Each actor is a LocalWorker on its node. Messages travel as actor calls, so the sweep opens no port."""

    def __init__(self, address: str) -> None:
        if find_spec("ray") is None:
            raise BadInput("sweep.ray needs Ray: pip install ray")
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        import ray

        try:
            ray.init(address=address, include_dashboard=False, logging_level="ERROR")
        except (OSError, ValueError) as error:
            raise SurrealError(f"cannot join the Ray cluster at {address}: {error}") from None
        self.cpus = max(int(ray.cluster_resources().get("CPU", 1)), 1)
        self._actors = ray.remote(num_cpus=1, max_concurrency=3, scheduling_strategy="SPREAD")(LocalWorker)

    def start(self) -> Worker:
        return _RayWorker(self._actors.remote())


class _RayWorker:
    def __init__(self, actor: Any) -> None:
        self._actor, self._started = actor, False

    def send(self, message: Any) -> None:
        _outcome(self._actor.send.remote(message))

    def recv(self) -> Any:
        message, self._started = _outcome(self._actor.recv.remote()), True
        return message

    def end(self) -> None:
        import ray

        if self._started:  # or it may be waiting for a CPU that never comes free
            with suppress(EOFError):
                _outcome(self._actor.end.remote())
        ray.kill(self._actor)


def _outcome(call: Any) -> Any:
    import ray

    try:
        return ray.get(call)
    except ray.exceptions.RayError:
        raise EOFError from None

"""Runs a command's async work so that Ctrl-C, SIGTERM and a closed terminal all let it clean up."""

import asyncio
import signal
from collections.abc import Awaitable, Callable
from importlib.util import find_spec

import anyio

BACKEND_OPTIONS = {"use_uvloop": find_spec("uvloop") is not None}

_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


class Interrupts:
    """A signal cancels the work, unless it is the first and `gently` is set. None breaks into a clean-up."""

    def __init__(self) -> None:
        self.count = 0
        self.gently: Callable[[], None] | None = None

    async def _guard(self, work: Callable[["Interrupts"], Awaitable[None]]) -> None:
        loop = asyncio.get_running_loop()

        def on_signal(*_: object) -> None:
            self.count += 1
            if not loop.is_closed():
                loop.call_soon_threadsafe(self.gently if self.gently and self.count == 1 else scope.cancel)

        with anyio.CancelScope() as scope:
            for number in _SIGNALS:
                if number.name != "SIGHUP" or signal.getsignal(number) != signal.SIG_IGN:  # nohup means it
                    signal.signal(number, on_signal)
            await work(self)


def run_interruptibly(work: Callable[[Interrupts], Awaitable[None]]) -> None:
    """Raises KeyboardInterrupt, once the work has ended, if a signal came."""
    interrupts = Interrupts()
    anyio.run(interrupts._guard, work, backend_options=BACKEND_OPTIONS)
    if interrupts.count:
        raise KeyboardInterrupt
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)

"""The table of CARLA's remote calls, and how one is answered."""

import logging
import struct
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from pydantic import ConfigDict, ValidationError, validate_call

from world.errors import WorldError
from world.server.simulator import Simulator
from world.server.wire import error_reply, value_reply

log = logging.getLogger(__name__)

Handler = Callable[..., Any]
BAD_CALL = (WorldError, ValueError, TypeError, LookupError, struct.error)

_checked = validate_call(config=ConfigDict(arbitrary_types_allowed=True))


class Calls(dict[str, Handler]):
    """Handlers by CARLA's name for them. Each takes the simulator, then the client's arguments."""

    def add(self, handler: Handler) -> Handler:
        """Serve a function under its own name, with its arguments checked against its annotations."""
        self[handler.__name__] = _checked(handler)
        return self[handler.__name__]

    def ignore(self, *names: str) -> None:
        """Accept calls that only change what is rendered, or what the embedded world does not model."""
        self.update(dict.fromkeys(names, lambda *_: None))

    def answer(self, simulator: Simulator, method: str, arguments: list[Any], no_wait: bool) -> Any:
        if method not in self:
            return refuse(f"surreal serve does not serve {method!r:.100}: use a real CARLA server for that", aloud=True)
        try:
            result = self[method](simulator, *arguments)
        except BAD_CALL as error:
            return refuse(explain(method, error), aloud=no_wait)
        return result if method == "apply_batch" else value_reply(result)


def explain(method: str, error: Exception) -> str:
    if isinstance(error, WorldError):
        return str(error)
    reason = error.errors(include_input=False)[0]["msg"] if isinstance(error, ValidationError) else repr(error)
    return f"bad arguments to {method}: {reason:.200}; is the client of the version that is served?"


def refuse(reason: str, aloud: bool) -> Any:
    """`aloud` also logs it, for refusals that the client's library would hide from its user."""
    if aloud or "surreal serve" in reason:
        _warn_once(reason)
    return error_reply(reason)


@lru_cache(maxsize=1000)
def _warn_once(reason: str) -> None:
    log.warning("%s", reason)
